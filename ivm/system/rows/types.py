"""Types, casts and functions."""

from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import NamedTuple

from ivm.catalog import FIRST_ID, Relation, Routine, UserType
from ivm.catalog.access import SUPERUSER, ObjectKind
from ivm.expr.registry import all_casts
from ivm.system.acls import ownership
from ivm.system.built_in import conversion_stem
from ivm.system.objects import Derived, NamedType, Objects, schema_of, system_catalog
from ivm.system.rows.source import Row, rows_of
from ivm.system.trees import Tree, tree_text
from ivm.types import NAME, NUMERIC, RECORD, UUID, SqlType, definition, definitions, type_named
from ivm.types.arrays import Array
from ivm.types.object_names import ObjectName

INTERNAL, SQL, PYTHON = 12, 14, 15  # Languages.
_DEFAULT_COLLATION, _C_COLLATION = 100, 950
_CONVERSIONS = {"typinput": "in", "typoutput": "out", "typreceive": "recv", "typsend": "send"}


class Traits(NamedTuple):
    """What PostgreSQL says of how it stores a type."""

    length: int
    by_value: bool
    alignment: str
    storage: str
    collation: int


@cache
def traits(type: SqlType) -> Traits:
    form = definition(type)
    if form.element:
        element, vector = traits(form.element), not form.name.startswith("_")
        return Traits(
            -1, False, "d" if element.alignment == "d" else "i", "p" if vector else "x", element.collation
        )
    alignment = {-2: "c", 1: "c", 2: "s", 8: "d", 16: "d"}.get(form.size, "i")
    return Traits(
        form.size,
        form.size in (1, 2, 4, 8),
        {NAME.oid: "c", UUID.oid: "c", RECORD.oid: "d"}.get(type.oid, alignment),
        "m" if type.oid == NUMERIC.oid else "x" if form.size == -1 else "p",
        _C_COLLATION if type == NAME else _DEFAULT_COLLATION if form.category == "S" else 0,
    )


def _function(name: str) -> ObjectName:
    return ObjectName(system_catalog().routines_by_name[name][0].id, name)


def _type_row(objects: Objects, oid: int, named: NamedType) -> Row:
    type, member = named
    form, own = definition(type), traits(type)
    is_row, is_enum = isinstance(member, Relation), form.category == "E"
    owner, acl = SUPERUSER, None
    if member:
        kind = ObjectKind.TABLE if is_row else ObjectKind.TYPE
        owner, acl = ownership(objects.catalog.access, kind, member.id)
    stem = "enum_" if is_enum else conversion_stem(form)
    return {
        "oid": oid,
        "typname": "_" * bool(form.element) + member.name if member else form.name,
        "typnamespace": schema_of(named),
        "typowner": owner,
        "typlen": own.length,
        "typbyval": own.by_value,
        "typtype": "c" if is_row else "e" if is_enum else "p" if form.category in "PX" else "b",
        "typcategory": "C" if is_row else form.category,
        "typispreferred": form.preferred,
        "typrelid": member.id if member and is_row else 0,
        "typelem": form.element.oid if form.element else 0,
        "typarray": 0 if is_row else form.array_oid,
        "typalign": own.alignment,
        "typstorage": own.storage,
        "typcollation": own.collation,
        "typacl": acl if is_enum else None,
    } | {column: _function(stem + end) for column, end in _CONVERSIONS.items()}


@rows_of("pg_type", with_system=True)
def pg_type(objects: Objects) -> Iterator[Row]:
    return (_type_row(objects, oid, named) for oid, named in sorted(objects.types.items()))


@rows_of("pg_enum")
def pg_enum(objects: Objects) -> Iterator[Row]:
    oids = count(Derived.COUNTED)
    for id, entry in objects.catalog.of_type(UserType).items():
        for place, label in enumerate(entry.type.enum.labels if entry.type.enum else (), 1):
            yield {"oid": next(oids), "enumtypid": id, "enumsortorder": float(place), "enumlabel": label}


@rows_of("pg_cast")
def pg_cast(objects: Objects) -> Iterator[Row]:
    functions = {each.body: each.id for each in system_catalog().of_type(Routine).values()}
    for oid, ((source, target), cast) in enumerate(all_casts().items(), Derived.COUNTED):
        yield {
            "oid": oid,
            "castsource": source,
            "casttarget": target,
            "castfunc": functions.get(cast.function or "", 0),
            "castcontext": "iae"[cast.context],
            "castmethod": "f" if cast.function else "b",
        }


def operator_class(type: SqlType) -> int:
    """Each type has one order, and so one class."""
    form = definition(type)
    name = "anyarray" if form.element else "anyenum" if type.enum else form.name.replace("varchar", "text")
    return Derived.COUNTED + type_named(name).oid


@rows_of("pg_opclass")
def pg_opclass(objects: Objects) -> Iterator[Row]:
    for form in definitions():
        oid = operator_class(SqlType(form.oid))
        if oid == Derived.COUNTED + form.oid and (form.sortable or form.name in ("anyarray", "anyenum")):
            yield {"oid": oid, "opcname": f"{form.name.removeprefix('any')}_ops", "opcintype": form.oid}


def argument_modes(routine: Routine) -> list[str]:
    """For its parameters, then its outputs."""
    inputs = ["i"] * (len(routine.parameters) - routine.variadic) + ["v"] * routine.variadic
    return inputs + ["t" if routine.returns_set else "o"] * len(routine.outputs)


@rows_of("pg_proc", with_system=True)
def pg_proc(objects: Objects) -> Iterator[Row]:
    for id, routine in objects.routines.items():
        owner, acl = ownership(objects.catalog.access, ObjectKind.FUNCTION, id)
        arguments, special = routine.parameters + routine.outputs, routine.variadic or routine.outputs
        settings = routine.code.settings if routine.code else ()
        last = routine.parameters[-1].type if routine.variadic else None
        yield {
            "oid": id,
            "proname": routine.name,
            "pronamespace": routine.schema,
            "proowner": owner,
            "prolang": INTERNAL if id < FIRST_ID else PYTHON if routine.code else SQL,
            "prokind": "a" if routine.is_aggregate else "f",
            "procost": 1.0 if id < FIRST_ID else 100.0,
            "prorows": 1000.0 * routine.returns_set,
            "provariadic": (definition(last).element or last).oid if last else 0,
            "proisstrict": routine.strict,
            "proretset": routine.returns_set,
            "provolatile": routine.volatility[0],
            "pronargs": len(routine.parameters),
            "pronargdefaults": sum(each.default is not None for each in routine.parameters),
            "prorettype": routine.result.oid,
            "proargtypes": Array.of((each.type.oid for each in routine.parameters), lower=0),
            "proallargtypes": Array.of(each.type.oid for each in arguments) if special else None,
            "proargmodes": Array.of(argument_modes(routine)) if special else None,
            "proargnames": Array.of(each.name or "" for each in arguments)
            if any(each.name for each in arguments)
            else None,
            "proargdefaults": tree_text(Tree.ARGUMENTS, id)
            if any(each.default for each in routine.parameters)
            else None,
            "prosrc": "" if routine.standard_body else routine.body,
            "proconfig": Array.of(map("=".join, settings)) if settings else None,
            "proacl": acl,
        }


@rows_of("pg_language")
def pg_language(objects: Objects) -> Iterator[Row]:
    yield {"oid": INTERNAL, "lanname": "internal"}
    yield {"oid": SQL, "lanname": "sql", "lanpltrusted": True}
    yield {"oid": PYTHON, "lanname": "python", "lanispl": True}


@rows_of("pg_collation")
def pg_collation(objects: Objects) -> Iterator[Row]:
    yield {"oid": _DEFAULT_COLLATION, "collname": "default", "collprovider": "d"}
    for oid, name in enumerate(("C", "POSIX"), _C_COLLATION):
        yield {"oid": oid, "collname": name, "collprovider": "c", "collcollate": name, "collctype": name}
