"""Any SQL value as JSON text, spaced as PostgreSQL's json functions space it."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeAlias

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types import SqlType, definition
from ivm.types.arrays import Array, nested_text
from ivm.types.base import invalid_parameter
from ivm.types.json import quote

Writer: TypeAlias = Callable[[Any, Locale], str]

_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")
_WHOLE_HOURS = re.compile(r"(?<=:\d\d)((?:\.\d+)?[+-]\d\d)(?!:)")


def _array_writer(element: SqlType, separator: str) -> Writer:
    write = json_writer(element)

    def array(value: Array, locale: Locale) -> str:
        return nested_text([write(item, locale) for item in value.items], value.dims, "[]", separator)

    return array


def _record_writer(type: SqlType, separator: str) -> Writer:
    fields = [(f"{quote(field.name)}:", json_writer(field.type)) for field in type.fields or ()]

    def record(value: tuple[Any, ...], locale: Locale) -> str:
        members = [key + write(part, locale) for (key, write), part in zip(fields, value, strict=True)]
        return "{" + separator.join(members) + "}"

    return record


def _writer(type: SqlType, separator: str) -> Writer:
    form = definition(type)
    format = form.format
    if form.element:
        return _array_writer(form.element, separator)
    if type.fields is not None:
        return _record_writer(type, separator)
    if type.enum is None:
        if form.name in ("json", "jsonb"):
            return format
        if form.name == "bool":
            return lambda value, locale: "true" if value else "false"
        if form.name in _NUMBERS:
            return lambda value, locale: (
                text if (text := format(value, locale))[-1].isdigit() else quote(text)
            )
        if form.name in ("timestamp", "timestamptz"):
            return lambda value, locale: quote(
                _WHOLE_HOURS.sub(r"\1:00", format(value, locale).replace(" ", "T", 1))
            )
    return lambda value, locale: quote(format(value, locale))


@lru_cache(maxsize=1024)
def json_writer(type: SqlType, pretty: bool = False) -> Writer:
    """It takes a working value or None. `pretty` puts each outermost member on a line of its own."""
    write = _writer(type, ",\n " if pretty else ",")
    return lambda value, locale: "null" if value is None else write(value, locale)


def _is_structured(type: SqlType) -> bool:
    return type.fields is not None or definition(type).element is not None


def key_writer(type: SqlType, null_state: SqlState = SqlState.INVALID_PARAMETER_VALUE) -> Writer:
    write = json_writer(type)
    scalar = not _is_structured(type) and definition(type).name not in ("json", "jsonb")

    def key(value: Any, locale: Locale) -> str:
        if value is None:
            raise SqlError(null_state, "field name must not be null")
        if not scalar:
            raise invalid_parameter("key value must be scalar, not array, composite, or json")
        text = write(value, locale)
        return text if text[0] == '"' else f'"{text}"'

    return key


def aggregate_array(type: SqlType, texts: Iterable[str]) -> str:
    """As json_agg joins its values."""
    if _is_structured(type):
        texts = [f"\n {text}" if place and text != "null" else text for place, text in enumerate(texts)]
    return f"[{', '.join(texts)}]"


def object_members(pairs: Iterable[tuple[str, str]]) -> str:
    return ", ".join([f"{key} : {value}" for key, value in pairs])


def aggregate_object(pairs: Iterable[tuple[str, str]]) -> str:
    """As json_object_agg joins its keys and values."""
    return f"{{ {object_members(pairs)} }}"
