"""Making json and jsonb from SQL values. The jsonb form of each function rewrites the json form's text."""

from collections.abc import Callable
from typing import Any

from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.expr.functions.casts import by_locale
from ivm.expr.functions.json_access import family
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Form
from ivm.types import JSONB, SqlType, json
from ivm.types.arrays import Array, subscript_error
from ivm.types.base import invalid_parameter
from ivm.types.json_output import json_writer, key_writer, object_members


def _built(args: tuple[SqlType, ...], result: SqlType, row: Form, *, strict: bool) -> Implementation:
    if result == JSONB:
        return by_locale(args, lambda *values: json.to_jsonb(row(*values)), strict=strict)
    return by_locale(args, row, strict=strict)


@family.generic("to_json(anyelement) -> json")
@family.generic("to_jsonb(anyelement) -> jsonb")
@family.generic("array_to_json(anyarray, bool=false) -> json")
@family.generic("row_to_json(record, bool=false) -> json")
def to_json(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """A value as JSON. A second argument that is true puts each outermost member on its own line."""
    writers = json_writer(args[0]), json_writer(args[0], pretty=True)

    def row(environment: Environment, value: Any, pretty: bool = False) -> str:
        return writers[pretty](value, environment.locale)

    return _built(args, result, row, strict=True)


def build_array(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    writers = list(map(json_writer, args))

    def row(environment: Environment, *values: Any) -> str:
        texts = [write(value, environment.locale) for write, value in zip(writers, values, strict=True)]
        return f"[{', '.join(texts)}]"

    return _built(args, result, row, strict=False)


def build_object(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    if len(args) % 2:
        raise invalid_parameter("argument list must have even number of elements")
    writers = [json_writer(type) if place % 2 else key_writer(type) for place, type in enumerate(args)]

    def row(environment: Environment, *values: Any) -> str:
        texts = [write(value, environment.locale) for write, value in zip(writers, values, strict=True)]
        return "{" + object_members(zip(texts[::2], texts[1::2], strict=True)) + "}"

    return _built(args, result, row, strict=False)


def _object_of_texts(finish: Callable[[str], str]) -> Form:
    def row(first: Array, second: Array | None = None) -> str:
        if second is None:
            if first.dims[1:] not in ((), (2,)) or len(first.items) % 2:
                raise subscript_error("array must have two columns or an even number of elements")
            keys, values = first.items[::2], first.items[1::2]
        elif len(first.dims) > 1 or first.dims != second.dims:
            raise subscript_error("mismatched array dimensions")
        else:
            keys, values = first.items, second.items
        if None in keys:
            raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, "null value not allowed for object key")
        texts = ("null" if value is None else json.quote(value) for value in values)
        return finish("{" + object_members(zip(map(json.quote, keys), texts, strict=True)) + "}")

    return row


for _type in ("json", "jsonb"):
    for _args in ("", "any..."):
        family.add_generic(
            f"{_type}_build_array({_args}) -> {_type}", "An array of the arguments.", build_array
        )
        family.add_generic(
            f"{_type}_build_object({_args}) -> {_type}", "An object of keys and values in turn.", build_object
        )
    _row = _object_of_texts(json.to_jsonb if _type == "jsonb" else str)
    family.add(f"{_type}_object(text[]) -> {_type}", "An object of keys and values in turn.", _row)
    family.add(
        f"{_type}_object(text[], text[]) -> {_type}", "An object of these keys and these values.", _row
    )
