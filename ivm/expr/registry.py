"""Every function, operator and cast, each under a key such as "+(int4,int4)".

Views store these keys in their plans. A key is the name and the parameter types of the declaration, so
neither may change once released.

A module in `ivm.expr.functions` makes a `Family` and declares its members by signature:

    sqrt(float8) -> float8                      types go by their names in pg_type
    round(numeric, int4=0) -> numeric           a default, written as the type's text
    make_interval(days int4=0) -> interval      a parameter that a call may name
    concat(any...) -> text                      one or more
    unnest(anyarray) -> setof anyelement        or: table(key text, value json)
"""

from __future__ import annotations

import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias, TypedDict, TypeVar, Unpack

from ivm.expr import functions
from ivm.expr.implementation import Implementation, Volatility
from ivm.python.calls import python_implementation
from ivm.python.keys import is_python
from ivm.types import SqlType, type_named

Form: TypeAlias = Callable[..., Any]
Builder: TypeAlias = Callable[[tuple[SqlType, ...], SqlType], Implementation]
_Declared = TypeVar("_Declared", bound=Form)

_SIGNATURE = re.compile(r"([^(]+)\((.*?)(\.\.\.)?\) -> (?:table\((.*)\)|(setof )?(\S+))")
_PARAMETER = re.compile(r"(?:(\w+) )?([\w\[\]]+)(?:=(.*))?")


class CastContext(IntEnum):
    """A cast applies in its own context and in the later ones."""

    IMPLICIT = 0
    ASSIGNMENT = 1
    EXPLICIT = 2


class Cast(NamedTuple):
    context: CastContext
    function: str | None  # None if the physical value stays as it is.


class Parameter(NamedTuple):
    name: str | None
    type: SqlType
    default: str | None


@dataclass(frozen=True, slots=True)
class Function:
    key: str
    name: str
    parameters: tuple[Parameter, ...]
    variadic: bool
    result: SqlType
    returns_set: bool
    columns: tuple[Parameter, ...]  # Of a set whose columns have names.
    build: Builder  # From the types of one call's arguments and result. May refuse them with a SqlError.
    family: Family
    doc: str


class Options(TypedDict, total=False):
    """As in `Implementation`. A function that is not immutable takes the Environment first."""

    strict: bool
    can_raise: bool
    safe_with: Callable[..., bool]
    volatility: Volatility
    blocks: bool
    quick_with: Callable[..., bool]


_BY_KEY: dict[str, Function] = {}
_BY_NAME: dict[str, list[Function]] = {}
_CASTS: dict[tuple[int, int], Cast] = {}


@cache
def _parameter(text: str) -> Parameter:
    match = _PARAMETER.fullmatch(text)
    assert match, text
    return Parameter(match[1], type_named(match[2].removesuffix("[]"), array="[" in match[2]), match[3])


def _parameters(text: str | None) -> tuple[Parameter, ...]:
    return tuple(map(_parameter, text.split(", "))) if text else ()


class Family:
    """A section of the reference. Members of an `internal` one are only reached by key.

    PostgreSQL lacks the members of one that `yields`, so a user's function of the same name hides them.
    """

    def __init__(self, title: str, *, internal: bool = False, yields: bool = False) -> None:
        self.yields = yields
        self.title = title
        self.internal = internal

    def add_generic(self, signature: str, doc: str, build: Builder) -> str:
        """Declares a function whose implementation depends on each call's types. Returns its key."""
        match = _SIGNATURE.fullmatch(signature)
        assert match, signature
        name, listed, dots, table, setof, result = match.groups("")
        parameters, columns = _parameters(listed), _parameters(table)
        type_names = (each.partition("=")[0].rpartition(" ")[2] for each in listed.split(", "))
        key = f"{name}({','.join(type_names)}{dots})"
        assert key not in _BY_KEY, key
        returned = columns[0].type if len(columns) == 1 else _parameter(result or "record").type
        function = Function(
            key, name, parameters, bool(dots), returned, bool(setof or table), columns, build, self, doc
        )
        _BY_KEY[key] = function
        if not self.internal:
            _BY_NAME.setdefault(name, []).append(function)
        return key

    def add(
        self, signature: str, doc: str, row: Form, vector: Form | None = None, **options: Unpack[Options]
    ) -> str:
        def build(arg_types: tuple[SqlType, ...], result: SqlType) -> Implementation:
            return Implementation(row, vector, uses_environment=bool(options.get("volatility")), **options)

        return self.add_generic(signature, doc, build)

    def __call__(
        self, signature: str, vector: Form | None = None, **options: Unpack[Options]
    ) -> Callable[[_Declared], _Declared]:
        """`add`, as a decorator of the row form. Its docstring goes into the reference."""

        def declare(row: _Declared) -> _Declared:
            self.add(signature, row.__doc__ or "", row, vector, **options)
            return row

        return declare

    def generic(self, signature: str) -> Callable[[Builder], Builder]:
        """`add_generic`, as a decorator of the builder."""

        def declare(build: Builder) -> Builder:
            self.add_generic(signature, build.__doc__ or "", build)
            return build

        return declare

    def cast(
        self,
        source: str,
        target: str,
        context: CastContext,
        row: Form | None = None,
        vector: Form | None = None,
        **options: Unpack[Options],
    ) -> None:
        """As in PostgreSQL, a cast that does any work is also a function named after its target."""
        key = self.add(f"{target}({source}) -> {target}", "", row, vector, **options) if row else None
        _CASTS[_parameter(source).type.oid, _parameter(target).type.oid] = Cast(context, key)

    def generic_cast(self, source: str, target: str, context: CastContext, build: Builder) -> None:
        key = self.add_generic(f"{target}({source}) -> {target}", "", build)
        _CASTS[_parameter(source).type.oid, _parameter(target).type.oid] = Cast(context, key)


@cache
def load() -> None:
    """Done at the first look-up, since the families import this module."""
    for module in pkgutil.iter_modules(functions.__path__):
        importlib.import_module(f"{functions.__name__}.{module.name}")


def all_functions() -> Iterable[Function]:
    load()
    return _BY_KEY.values()


def all_casts() -> dict[tuple[int, int], Cast]:
    """By the OIDs of source and target. Casts through text are not listed."""
    load()
    return _CASTS


def overloads(name: str) -> Sequence[Function]:
    load()
    return _BY_NAME.get(name, ())


def declaration(function: str) -> Function:
    load()
    return _BY_KEY[function]


@lru_cache(maxsize=8192)
def implementation(function: str, arg_types: tuple[SqlType, ...], result: SqlType) -> Implementation:
    if is_python(function):
        return python_implementation(function, arg_types, result)
    return declaration(function).build(arg_types, result)


def display_name(function: str) -> str:
    return function.partition("(")[0]
