"""The short cut for literals of a known type, as in INSERT and IN, where there may be very many."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa

from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.expr.nodes import Const
from ivm.sql.tree import Node
from ivm.types import BOOL, INT2, INT4, INT8, TEXT, VARCHAR, SqlType, TypeDefinition, definition
from ivm.zset import Sizes, as_list

_INTEGER_BOUNDS = {INT2: 2**15, INT4: 2**31, INT8: 2**63}


@lru_cache(maxsize=1024)
def _traits(type: SqlType) -> tuple[int, bool, bool, bool]:
    """An integer type's bound, and whether the type takes as they are: strings, booleans, numbers' digits."""
    takes_digits = definition(type).name in ("int4", "int8", "numeric", "float4", "float8")
    return _INTEGER_BOUNDS.get(type, 0), type in (TEXT, VARCHAR), type == BOOL, takes_digits


def literal_values(nodes: Sequence[Node], type: SqlType, locale: Locale) -> list[Const | None]:
    """None for each node that needs the general route: an expression, a cast, or a value that is refused."""
    bound, is_text, is_boolean, takes_digits = _traits(type)
    values: list[Const | None] = []
    texts: dict[int, str] = {}
    for node in nodes:
        literal, value = node.get("A_Const", ()), None
        if "ival" in literal:
            number = literal["ival"].get("ival", 0)
            if -bound <= number < bound:
                value = Const(type, number)
            elif takes_digits:
                texts[len(values)] = str(number)
        elif "sval" in literal:
            if is_text:
                value = Const(type, literal["sval"].get("sval", ""))
            else:
                texts[len(values)] = literal["sval"].get("sval", "")
        elif "fval" in literal:
            digits = literal["fval"]["fval"]
            if takes_digits and digits.lstrip("-0.")[:1].isdigit():  # As a literal, -0.0 has no sign.
                texts[len(values)] = digits
        elif "isnull" in literal:
            value = Const(type, None)
        elif is_boolean and "boolval" in literal:
            value = Const(type, bool(literal["boolval"]))
        values.append(value)
    if texts:
        for place, value in zip(texts, _read(list(texts.values()), type, locale), strict=True):
            values[place] = value
    return values


def _read(texts: list[str], type: SqlType, locale: Locale) -> Sequence[Const | None]:
    form = definition(type)
    column = form.parse_column(pa.array(texts, pa.string()), locale) if len(texts) > Sizes.small else None
    if column is not None and type.typmod >= 0:
        column = form.fit_column(column, type.typmod, False)
    if column is None:
        return [_read_one(text, type, form, locale) for text in texts]
    make = Const.of if pa.types.is_floating(column.type) else lambda stored, type: Const(type, stored)
    return [make(stored, type) for stored in as_list(column, form.kind)]


def _read_one(text: str, type: SqlType, form: TypeDefinition, locale: Locale) -> Const | None:
    try:
        value = form.parse(text, locale)
        return Const.of(form.fit(value, type.typmod, False) if type.typmod >= 0 else value, type)
    except SqlError:
        return None
