"""The built-in functions, as entries of a catalog."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from ivm.catalog import CATALOG_SCHEMA, SYSTEM_SCHEMAS, Routine, RoutineParameter
from ivm.expr import registry
from ivm.expr.implementation import Volatility
from ivm.expr.overloads import PLACEHOLDERS
from ivm.types import BYTEA, RECORD, TEXT, SqlType, TypeDefinition, definitions

_FIRST_OID = 7000  # Between the system's tables and its views.
_JOINED_NAMES = ("bool", "bytea", "char", "name", "text", "bpchar", "varchar", "unknown", "aclitem", "xid")
_JOINED_STARTS = ("int2", "int4", "int8", "float", "oid", "reg")
_VOLATILITIES = {Volatility.IMMUTABLE: "immutable", Volatility.VOLATILE: "volatile"}


def conversion_stem(form: TypeDefinition) -> str:
    """Drivers tell a type's binary form by PostgreSQL's name for its functions: int4recv, date_recv."""
    if form.name.startswith("_"):
        return "array_"
    return (
        form.name if form.name in _JOINED_NAMES or form.name.startswith(_JOINED_STARTS) else f"{form.name}_"
    )


def _conversions(ids: Iterator[int]) -> Iterator[Routine]:
    """They are there to be named by pg_type, and cannot be called."""
    stems = {conversion_stem(form): SqlType(form.oid) for form in definitions()}
    for stem, type in (stems | {"enum_": SqlType(3500), "array_": SqlType(2277)}).items():
        ends = {"in": (TEXT, type), "out": (type, TEXT), "recv": (BYTEA, type), "send": (type, BYTEA)}
        for end, (source, result) in ends.items():
            parameters = (RoutineParameter(None, source),)
            yield Routine(next(ids), stem + end, parameters, result, stem + end, schema=CATALOG_SCHEMA)


def _routine(id: int, function: registry.Function) -> Routine:
    schema, _, name = function.name.rpartition(".")
    types = tuple(each.type for each in function.parameters)
    # How a generic function behaves depends on each call's types.
    generic = not (PLACEHOLDERS | {RECORD}).isdisjoint((*types, function.result))
    found = None if generic else function.build(types, function.result)
    return Routine(
        id,
        name,
        tuple(RoutineParameter(each.name, each.type) for each in function.parameters),
        function.result,
        function.key,
        outputs=tuple(RoutineParameter(each.name, each.type) for each in function.columns),
        returns_set=function.returns_set,
        variadic=function.variadic,
        strict=found is not None and found.strict,
        volatility=_VOLATILITIES.get(found.volatility, "stable") if found else "stable",
        schema=next((id for id, each in SYSTEM_SCHEMAS.items() if each.name == schema), CATALOG_SCHEMA),
        comment=" ".join(function.doc.split()) or None,
    )


def built_in_routines() -> Iterator[Routine]:
    ids = count(_FIRST_OID)
    yield from _conversions(ids)
    for function in sorted(registry.all_functions(), key=lambda each: each.key):
        if function.name[0].isalpha() and not function.family.internal:
            yield _routine(next(ids), function)
