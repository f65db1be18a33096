"""JSON text as a value of any SQL type."""

from typing import Any

from msgspec.structs import replace

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types import JSON, JSONB, SqlType, definition, json
from ivm.types.arrays import Array, check_dimensions
from ivm.types.base import invalid_parameter


def expect(kind: str, document: str, function: str) -> str:
    if (found := json.type_of(document)) != kind:
        shown = f"an {found}" if found in ("array", "object") else "a scalar"
        raise invalid_parameter(f"cannot call {function} on {shown}")
    return document


def _array(element: SqlType, text: str, locale: Locale) -> Array:
    """The first element at each level decides whether there is a further dimension."""
    level, dims = [text], list[int]()
    while not dims or (level and level[0][0] == "["):
        if any(each[0] != "[" for each in level):
            raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, "expected JSON array")
        lists = list(map(json.elements, level))
        if len(set(map(len, lists))) > 1:
            detail = "Multidimensional arrays must have sub-arrays with matching dimensions."
            raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, "malformed JSON array", detail=detail)
        dims.append(len(lists[0]))
        check_dimensions(len(dims))
        level = [item for each in lists for item in each]
    return Array.shaped([read_value(element, item, locale) for item in level], dims, [1] * len(dims))


def read_value(type: SqlType, text: str, locale: Locale, base: Any = None) -> Any:
    form, plain = definition(type), json.as_text(text)
    if plain is None:
        return None
    if form.element and text[0] != '"':
        return _array(replace(form.element, typmod=type.typmod), text, locale)
    if type.fields is not None and text[0] != '"':
        return read_record(type, text, locale, base)
    value = form.parse(text if type.oid in (JSON.oid, JSONB.oid) else plain, locale)
    return value if type.typmod < 0 else form.fit(value, type.typmod, False)


def read_record(type: SqlType, text: str, locale: Locale, base: tuple[Any, ...] | None) -> tuple[Any, ...]:
    if type.fields is None:
        hint = "Call the function in the FROM clause, with a column definition list."
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "could not determine row type for result", hint=hint)
    members = dict(json.pairs(expect("object", text, "populate_composite")))
    return tuple(
        read_value(field.type, members[field.name], locale, default) if field.name in members else default
        for field, default in zip(type.fields, base or [None] * len(type.fields), strict=True)
    )
