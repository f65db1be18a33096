"""Text made of other values: concat, format and the quoting functions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Environment, Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.functions.casts import by_locale
from ivm.expr.functions.strings import check_size
from ivm.expr.implementation import Implementation
from ivm.expr.overloads import THROUGH_TEXT, find_cast
from ivm.expr.registry import Builder, Family, Form, implementation
from ivm.identifiers import quoted
from ivm.types import INT4, TEXT, SqlType, definition
from ivm.types.base import invalid_parameter, out_of_range
from ivm.types.buffers import join_texts, require, typed

family = Family("Strings")

_SPECIFIER = re.compile(
    r"%(?:%|(?:(\d++)\$)?(-*+)(?:(\d++)|(\*)(?:(\d++)(\$?))?)?(.?))", re.ASCII | re.DOTALL
)


family.add(
    "quote_ident(text) -> text", "As an identifier, in quotes only if it needs them.", quoted, can_raise=False
)


def quote_literal(text: str | None) -> str:
    if text is None:
        return "NULL"
    return ("E'" if "\\" in text else "'") + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _as_text(type: SqlType) -> Implementation:
    cast = find_cast(type, TEXT)
    return implementation((cast and cast.function) or THROUGH_TEXT, (type,), TEXT)


def _after_cast(place: int, row: Form, vector: Form | None = None, strict: bool = True) -> Builder:
    """A function of text, with one argument cast to text first."""

    def build(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
        cast = _as_text(args[place])

        def call(form: Form, *values: Any) -> Any:
            leading, texts = values[: cast.uses_environment], list(values[cast.uses_environment :])
            if isinstance(texts[place], pa.Array):
                texts[place] = cast.vector and cast.vector(*leading, texts[place])
                require(texts[place] is not None)
            elif texts[place] is not None:
                texts[place] = cast.row(*leading, texts[place])
            return form(*texts)

        return replace(cast, row=partial(call, row), vector=vector and partial(call, vector), strict=strict)

    return build


for _place, _parameters in enumerate(("anynonarray, text", "text, anynonarray")):
    _build = _after_cast(_place, str.__add__, lambda *parts: join_texts(parts))
    family.add_generic(f"||({_parameters}) -> text", "Concatenation.", _build)
for _type in ("text", "anyelement"):
    family.add_generic(
        f"quote_literal({_type}) -> text", "As a string literal.", _after_cast(0, quote_literal)
    )
    family.add_generic(
        f"quote_nullable({_type}) -> text",
        "As a string literal, or `NULL`.",
        _after_cast(0, quote_literal, strict=False),
    )


def _of_text_forms(row: Form, vector: Form | None = None, can_raise: bool = False) -> Builder:
    """A function of its arguments as the server would print them."""

    def build(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
        forms = [definition(arg) for arg in args]

        def call(form: Form, environment: Environment, *values: Any) -> Any:
            texts = []
            for type, value in zip(forms, values, strict=True):
                if isinstance(value, pa.Array):
                    texts.append(type.format_column(value, environment.locale))
                    require(texts[-1] is not None)
                else:
                    texts.append(None if value is None else type.format(value, environment.locale))
            return form(*texts)

        return by_locale(
            args, partial(call, row), vector and partial(call, vector), strict=False, can_raise=can_raise
        )

    return build


def _join(separator: str | None, *texts: str | None) -> str | None:
    return None if separator is None else separator.join(text for text in texts if text is not None)


def _join_columns(separator: Any, *texts: Any) -> pa.Array:
    """Each text brings a separator before it, and the first of those is cut off."""
    require(isinstance(separator, str))
    parts = [join_texts([separator, text]) if separator else typed(text, pa.large_string()) for text in texts]
    joined = pc.binary_join_element_wise(*parts, typed("", pa.large_string()), null_handling="replace")
    return pc.binary_replace_slice(joined, 0, len(separator.encode()), "") if separator else joined


family.add_generic(
    "concat(any...) -> text",
    "The arguments that are not null, joined.",
    _of_text_forms(partial(_join, ""), partial(_join_columns, "")),
)
family.add_generic(
    "concat_ws(text, any...) -> text",
    "The same, with the first argument between them.",
    _of_text_forms(_join, _join_columns),
)


class _Arguments:
    """format's. Each is taken by its number, or else after the one taken last."""

    def __init__(self, texts: Sequence[str | None]) -> None:
        self._texts, self._taken = texts, 0

    def take(self, number: str | None) -> str | None:
        self._taken = _count(number) if number else self._taken + 1
        if self._taken > len(self._texts):
            raise invalid_parameter("too few arguments for format()")
        return self._texts[self._taken - 1]


def _count(digits: str) -> int:
    if float(digits) >= 1 << 31:
        raise out_of_range("number is out of range")
    return int(float(digits))


def _substitute(arguments: _Arguments, specifier: re.Match[str]) -> str:
    if specifier[0] == "%%":
        return "%"
    number, flags, digits, star, width_number, dollar, kind = specifier.groups()
    width = _count(digits or "0")
    if any(each and not _count(each) for each in (number, width_number)):
        raise invalid_parameter("format specifies argument 0, but arguments are numbered from 1")
    if not kind:
        raise invalid_parameter("unterminated format() type specifier")
    if width_number and not dollar:
        raise invalid_parameter('width argument position must be ended by "$"')
    if kind not in "sIL":
        raise invalid_parameter(f'unrecognized format() type specifier "{kind}"')
    if star and (given := arguments.take(width_number)) is not None:
        width = definition(INT4).parse(given, Locale())
    text = arguments.take(number)
    if kind == "L":
        text = quote_literal(text)
    elif kind == "I":
        if text is None:
            message = "null values cannot be formatted as an SQL identifier"
            raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, message)
        text = quoted(text)
    check_size(_count(str(abs(width))))
    return (text or "").ljust(abs(width)) if flags or width < 0 else (text or "").rjust(width)


def _format(template: str | None, *texts: str | None) -> str | None:
    return template and _SPECIFIER.sub(partial(_substitute, _Arguments(texts)), template)


for _parameters in ("text", "text, any..."):
    family.add_generic(
        f"format({_parameters}) -> text",
        "Fills in `%s` (a value), `%I` (an identifier) and `%L` (a literal), with positions and widths.",
        _of_text_forms(_format, can_raise=True),
    )
