"""SQL types, each defined once."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from ivm.errors import SqlError, SqlState, unsupported
from ivm.types import (
    binary,
    boolean,
    catalog_columns,
    datetimes,
    floats,
    integers,
    interval,
    json,
    jsonpath,
    numeric,
    object_names,
    pseudo,
    records,
    strings,
)
from ivm.types.arrays import ArrayType
from ivm.types.base import Field, SqlType, TypeDefinition
from ivm.types.enums import EnumType
from ivm.types.interval import Interval

__all__ = ["Interval", "SqlType", "TypeDefinition"]

_FAMILIES = (
    boolean,
    integers,
    floats,
    numeric,
    strings,
    binary,
    datetimes,
    interval,
    json,
    jsonpath,
    records,
    pseudo,
    object_names,
    catalog_columns,
)
_BY_OID: dict[int, TypeDefinition] = {each.oid: each for family in _FAMILIES for each in family.DEFINITIONS}
_BY_OID |= {each.array_oid: ArrayType(SqlType(oid), each) for oid, each in _BY_OID.items() if each.array_oid}
_BY_NAME = {each.name: each for each in _BY_OID.values()}

# PostgreSQL has these, so naming one is not the user's mistake.
_UNSUPPORTED = frozenset(
    """bit box cid cidr circle datemultirange daterange inet int4multirange int4range int8multirange
    int8range line lseg macaddr macaddr8 money nummultirange numrange path pg_lsn pg_snapshot point
    polygon refcursor regcollation regconfig regdictionary regoper regoperator tid timetz
    tsmultirange tsquery tsrange tstzmultirange tstzrange tsvector txid_snapshot varbit xid8 xml""".split()  # noqa: SIM905
)


def definitions() -> Iterable[TypeDefinition]:
    return _BY_OID.values()


@lru_cache(maxsize=4096)
def _derived(type: SqlType) -> TypeDefinition:
    if type.enum:
        form: TypeDefinition = EnumType(type.enum)
    elif type.entries:
        from ivm.types.maps import Map  # It reads and writes values of every other type.

        form = Map(*type.entries)
    elif type.fields is not None:
        form = records.Record([definition(field.type) for field in type.fields])
    else:
        return _BY_OID[type.oid].modified(type.typmod)
    return form if type.oid == form.oid else ArrayType(replace(type, oid=form.oid), form)


def definition(type: SqlType) -> TypeDefinition:
    built_in = type.typmod < 0 and type.fields is None and type.enum is None and type.entries is None
    return _BY_OID[type.oid] if built_in else _derived(type)


def find_type(name: str) -> SqlType | None:
    """By its name in pg_type."""
    found = _BY_NAME.get(name)
    return SqlType(found.oid) if found else None


def is_missing_type(name: str) -> bool:
    return name.removeprefix("_") in _UNSUPPORTED


def type_named(name: str, modifiers: Sequence[int] = (), array: bool = False) -> SqlType:
    found = _BY_NAME.get(name)
    if found is None:
        if is_missing_type(name):
            raise unsupported(f"type {name}")
        raise SqlError(SqlState.UNDEFINED_OBJECT, f'type "{name}{"[]" if array else ""}" does not exist')
    type = SqlType(found.oid, found.typmod(modifiers) if modifiers else -1)
    return array_of(type) if array else type


def type_with_oid(oid: int) -> SqlType:
    if oid not in _BY_OID:
        raise unsupported(f"the type with OID {oid}")
    return SqlType(oid)


def array_of(element: SqlType) -> SqlType:
    form = definition(element)
    if not form.array_oid:
        raise SqlError(SqlState.UNDEFINED_OBJECT, f"could not find array type for data type {form.sql_name}")
    return replace(element, oid=form.array_oid)


def record_of(fields: Iterable[tuple[str, SqlType]]) -> SqlType:
    return SqlType(RECORD.oid, fields=tuple(Field(*field) for field in fields))


def map_of(key: SqlType, value: SqlType) -> SqlType:
    return SqlType(JSONB.oid, entries=(key, value))


def describe(type: SqlType) -> str:
    """As format_type() does: "character varying(10)"."""
    form = definition(type)
    return form.sql_name if type.typmod < 0 else form.describe(type.typmod)


BOOL = type_named("bool")
INT2 = type_named("int2")
INT4 = type_named("int4")
INT8 = type_named("int8")
OID = type_named("oid")
FLOAT4 = type_named("float4")
FLOAT8 = type_named("float8")
NUMERIC = type_named("numeric")
TEXT = type_named("text")
VARCHAR = type_named("varchar")
BPCHAR = type_named("bpchar")
NAME = type_named("name")
CHAR = type_named("char")
BYTEA = type_named("bytea")
UUID = type_named("uuid")
DATE = type_named("date")
TIME = type_named("time")
TIMESTAMP = type_named("timestamp")
TIMESTAMPTZ = type_named("timestamptz")
INTERVAL = type_named("interval")
JSON = type_named("json")
JSONB = type_named("jsonb")
RECORD = type_named("record")
REGCLASS = type_named("regclass")
REGROLE = type_named("regrole")
UNKNOWN = type_named("unknown")
