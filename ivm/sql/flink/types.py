"""Flink's types. A name means one only if PostgreSQL and the user have no type of that name."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.flink.type_syntax import MAP, ROW
from ivm.sql.parsing.tree import Node, bare_name, error_at
from ivm.types import SqlType, definition, describe, map_of, record_of

ALIASES = {
    "string": "text",
    "double": "float8",
    "tinyint": "int2",
    "bytes": "bytea",
    "varbinary": "bytea",
    "timestamp_ltz": "timestamptz",
    "variant": "jsonb",
}
_KEY_TYPES = ("text", "varchar", "int2", "int4", "int8", "bool", "date", "uuid")  # Each value has one text.


def constructed(name: str, modifiers: Sequence[Node], find: Callable[[Node], SqlType]) -> SqlType | None:
    """A ROW or a MAP, as `type_syntax` writes it."""
    if name == "raw" and len(modifiers) == 2:
        raise unsupported("RAW", hint="Use bytea.")
    if name not in (ROW, MAP) or not modifiers or not all("TypeCast" in each for each in modifiers):
        return None
    parts = [each["TypeCast"] for each in modifiers]
    types = [find(part["typeName"]) for part in parts]
    for type in types:
        if definition(type).category in ("P", "X") and type.fields is None:
            message = f"a ROW or MAP cannot hold the pseudo-type {describe(type)}"
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
    if name == MAP:
        return checked_map(types[0], types[-1])
    fields: dict[str, SqlType] = {}
    for part, type in zip(parts, types, strict=True):
        if (field := bare_name(part["arg"]) or "") in fields:
            raise error_at(part, SqlState.DUPLICATE_COLUMN, f'field "{field}" specified more than once')
        fields[field] = type
    return record_of(fields.items())


def checked_map(key: SqlType, value: SqlType) -> SqlType:
    if definition(key).name not in _KEY_TYPES:
        hint = "Keys may be strings, integers, booleans, dates or UUIDs."
        raise unsupported(f"a MAP with keys of type {describe(key)}", hint=hint)
    return map_of(key, value)
