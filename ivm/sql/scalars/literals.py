"""The short cut for literals of a known type, as in INSERT and IN, where there may be very many."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import Sizes, Vector, as_array, as_list
from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.expr.nodes import Const
from ivm.sql.parsing.tree import Node
from ivm.types import BOOL, CHAR, INT2, INT4, INT8, TEXT, VARCHAR, SqlType, TypeDefinition, definition
from storage.kinds import Kind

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


def spelled_values(spellings: Sequence[str], type: SqlType, locale: Locale) -> Sequence[Const]:
    """From literals as they were written. Empty if any needs the general route."""
    bound, _, is_boolean, takes_digits = _traits(type)
    written = as_array(list(spellings), Kind.TEXT)
    quoted = pc.starts_with(written, "'")
    null = pc.match_like(written, "null", ignore_case=True)
    bare = written.filter(pc.invert(pc.or_(quoted, null)))
    if len(bare):
        allowed = "(?i)^[tf]" if is_boolean else r"^\d|^-[0.]*[1-9]" if takes_digits or bound else None
        if allowed is None or not pc.all(pc.match_substring_regex(bare, allowed)).as_py():
            return ()
    if len(strings := written.filter(quoted)):
        ending = "'" + strings[0].as_py().rpartition("'")[2]
        casts = ("'", f"'::{definition(type).name}") if type.typmod < 0 and type != CHAR else ("'",)
        if ending not in casts or not pc.all(pc.ends_with(strings, ending)).as_py():
            return ()
        contents = pc.replace_substring(pc.utf8_slice_codeunits(strings, 1, -len(ending)), "''", "'")
        written = pc.replace_with_mask(written, quoted, contents)
    values = _read(pc.if_else(null, None, written), type, locale)
    constants = [value for value in values if value is not None]
    return constants if len(constants) == len(values) else ()


def _read(texts: Vector, type: SqlType, locale: Locale) -> Sequence[Const | None]:
    form, column = definition(type), None
    if len(texts) > Sizes.small:
        column = form.parse_column(as_array(texts, Kind.TEXT), locale)
    if column is not None and type.typmod >= 0:
        column = form.fit_column(column, type.typmod, False)
    if column is None:
        return [_read_one(text, type, form, locale) for text in as_list(texts, Kind.TEXT)]
    values = as_list(column, form.kind)
    if pa.types.is_floating(column.type):
        return list(map(Const.of, values, repeat(type)))
    return list(map(Const, repeat(type), values))


def _read_one(text: str | None, type: SqlType, form: TypeDefinition, locale: Locale) -> Const | None:
    if text is None:
        return Const(type, None)
    try:
        value = form.parse(text, locale)
        return Const.of(form.fit(value, type.typmod, False) if type.typmod >= 0 else value, type)
    except SqlError:
        return None
