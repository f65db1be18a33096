"""Functions of text, and those that bytea shares."""

import operator
from itertools import groupby
from typing import Any, AnyStr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import afford_values
from ivm.errors import SqlError, SqlState
from ivm.expr.functions.vectors import converted, varies, with_constants
from ivm.expr.registry import Family, Form
from ivm.types.base import invalid_parameter
from ivm.types.buffers import column, from_parts, join_texts, numbers, require, string_parts, typed, validity
from ivm.types.characters import is_alphanumeric, is_ascii, lower, lower_column, upper, upper_column
from ivm.types.integers import INTEGER
from ivm.types.strings import LONGEST_VALUE

family = Family("Strings")
binary = Family("Binary strings")

_END = (1 << 31) - 1  # Past the end of any value.


def check_size(size: int, widest: int = 1) -> None:
    if size * widest > LONGEST_VALUE:
        raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, "requested length too large")
    afford_values(size)


def _slices(texts: Any, start: Any, stop: Any = _END) -> pa.Array:
    """texts[start:stop], where each bound is an integer or a numpy array."""
    require(isinstance(texts, pa.Array))
    if texts.type == pa.large_string() and not is_ascii(texts):
        require(isinstance(start, int) and isinstance(stop, int) and (start >= 0 or stop == _END))
        return pc.utf8_slice_codeunits(texts, start, stop)
    if isinstance(start, int) and isinstance(stop, int):
        return pc.binary_slice(texts.view(pa.large_binary()), start, stop).view(texts.type)
    offsets, content = string_parts(texts)
    lengths = np.diff(offsets)
    start, stop = (np.clip(bound + lengths * (bound < 0), 0, lengths) for bound in (start, stop))
    # Cut at both bounds, the bytes alternate between a wanted part and a gap.
    cuts = np.column_stack([offsets[:-1] + start, offsets[:-1] + np.maximum(start, stop)]).ravel()
    return from_parts(cuts, content).view(texts.type).take(column(2 * np.arange(len(texts)), texts))


def _by_position(vector: Form) -> Form:
    """For a form that takes a text, and then integers as `_slices` does."""

    def with_nulls(texts: Any, *counts: Any) -> pa.Array:
        given = (numbers(typed(each, pa.int64())) if varies(each) else each for each in counts)
        result = vector(texts, *given)
        if validity(*counts) is None:
            return result
        return result.take(column(np.arange(len(result)), *counts))

    return with_nulls


def _measure(names: str, type: str, doc: str, row: Form, vector: Form) -> None:
    for name in names.split():
        section = binary if type == "bytea" else family
        section.add(f"{name}({type}) -> int4", doc, row, converted(vector, "int4"), can_raise=False)


def _bits(values: pa.Array) -> pa.Array:
    return pc.multiply(pc.binary_length(values), 8)


_LENGTHS, _CHARACTERS, _BYTES = (
    "length char_length character_length",
    "The count of characters.",
    "The count of bytes.",
)
_measure(_LENGTHS, "text", _CHARACTERS, len, pc.utf8_length)
_measure(
    _LENGTHS,
    "bpchar",
    _CHARACTERS,
    lambda text: len(text.rstrip(" ")),
    lambda texts: pc.utf8_length(pc.ascii_rtrim(texts, " ")),
)
for _type in ("text", "bpchar"):
    _measure("octet_length", _type, _BYTES, lambda text: len(text.encode()), pc.binary_length)
_measure("length octet_length", "bytea", _BYTES, len, pc.binary_length)
_measure("bit_length", "text", "The count of bits.", lambda text: 8 * len(text.encode()), _bits)
_measure("bit_length", "bytea", "The count of bits.", lambda data: 8 * len(data), _bits)

family.add(
    "||(text, text) -> text",
    "Concatenation.",
    operator.add,
    lambda *parts: join_texts(parts),
    can_raise=False,
)
binary.add(
    "||(bytea, bytea) -> bytea",
    "Concatenation.",
    operator.add,
    lambda *parts: pc.binary_join_element_wise(*(typed(part, pa.large_binary()) for part in (*parts, b""))),
    can_raise=False,
)
family.add("lower(text) -> text", "In lower case.", lower, lower_column, can_raise=False)
family.add("upper(text) -> text", "In upper case.", upper, upper_column, can_raise=False)
family.add("reverse(text) -> text", "Backwards.", lambda text: text[::-1], pc.utf8_reverse, can_raise=False)


@family("initcap(text) -> text", can_raise=False)
def initcap(text: str) -> str:
    """Each word with a capital first, and the rest in lower case."""
    runs = ("".join(run) for _, run in groupby(text, is_alphanumeric))
    return "".join([upper(run[0]) + lower(run[1:]) for run in runs])


def _declare_trim(name: str, method: str, kernel: Form, ends: str) -> None:
    doc = f"Without the given characters (or spaces) at {ends}."

    def row(value: Any, characters: Any = " ") -> Any:
        return getattr(value, method)(characters)

    vector = with_constants(lambda texts, characters=" ": kernel(texts, characters))
    for parameters in ("text", "text, text"):
        family.add(f"{name}({parameters}) -> text", doc, row, vector, can_raise=False)
    binary.add(f"{name}(bytea, bytea) -> bytea", f"Without the given bytes at {ends}.", row, can_raise=False)


_declare_trim("btrim", "strip", pc.utf8_trim, "either end")
_declare_trim("ltrim", "lstrip", pc.utf8_ltrim, "the start")
_declare_trim("rtrim", "rstrip", pc.utf8_rtrim, "the end")


def substring(value: AnyStr, start: int, count: int | None = None) -> AnyStr:
    if count is not None and count < 0:
        raise SqlError(SqlState.SUBSTRING_ERROR, "negative substring length not allowed")
    return value[max(start - 1, 0) : None if count is None else max(start - 1 + count, 0)]


def _substrings(values: pa.Array, start: Any, count: Any = None) -> pa.Array:
    require(count is None or np.all(count >= 0))
    first, stop = start - 1, _END if count is None else start - 1 + count
    return _slices(values, first * (first > 0), stop * (stop > 0))


def _position(value: AnyStr, part: AnyStr) -> int:
    return value.find(part) + 1


def _positions(values: pa.Array, part: str | bytes) -> pa.Array:
    require(part and (isinstance(part, bytes) or is_ascii(values)))  # Arrow counts bytes.
    return pc.add(pc.find_substring(values, part), 1).cast(pa.int32())


def _overlay(value: AnyStr, new: AnyStr, start: int, count: int | None = None) -> AnyStr:
    head = substring(value, 1, start - 1)
    return head + new + substring(value, INTEGER.checked(start + (len(new) if count is None else count)))


for _section, _type in ((family, "text"), (binary, "bytea")):
    for _count in ("", ", int4"):
        for _name in ("substring", "substr"):
            _section.add(
                f"{_name}({_type}, int4{_count}) -> {_type}",
                "The part from a position, counted from 1, and of a length or to the end.",
                substring,
                _by_position(_substrings),
                safe_with=lambda value, start, count=0: count is not None and count >= 0,
            )
        _section.add(
            f"overlay({_type}, {_type}, int4{_count}) -> {_type}",
            "With the second argument in place of the part at a position, and of a length or its own.",
            _overlay,
        )
    for _name in ("position", "strpos") if _type == "text" else ("position",):
        _section.add(
            f"{_name}({_type}, {_type}) -> int4",
            "Where the part first occurs, or 0.",
            _position,
            with_constants(_positions),
            can_raise=False,
        )


@family(
    "left(text, int4) -> text", _by_position(lambda texts, count: _slices(texts, 0, count)), can_raise=False
)
def left(text: str, count: int) -> str:
    """The first characters, or with a negative count all but the last."""
    return text[:count]


@family(
    "right(text, int4) -> text",
    _by_position(lambda texts, count: _slices(texts, _END * (count == 0) - count)),
    can_raise=False,
)
def right(text: str, count: int) -> str:
    """The last characters, or with a negative count all but the first."""
    return text[-count:] if count else ""


def _is_short(_: str | None, length: int | None, *__: str | None) -> bool:
    return length is not None and length <= 1000


def _declare_pad(name: str, kernel: Form, side: str) -> None:
    def row(text: str, length: int, fill: str = " ") -> str:
        missing = length - len(text)
        if missing <= 0 or not fill:
            return text[: max(length, 0)]
        check_size(length, 4)  # PostgreSQL allows for the widest characters.
        padding = (fill * (missing // len(fill) + 1))[:missing]
        return padding + text if side == "left" else text + padding

    def vector(texts: pa.Array, length: int, fill: str = " ") -> pa.Array:
        require(len(fill) == 1 and 0 <= 4 * length <= LONGEST_VALUE)
        afford_values(length * len(texts))
        return kernel(_slices(texts, 0, length), length, fill)

    doc = f"Cut to a length, or filled to it on the {side} with the given text or spaces."
    for fill in ("", ", text"):
        family.add(
            f"{name}(text, int4{fill}) -> text",
            doc,
            row,
            with_constants(vector),
            blocks=True,
            quick_with=_is_short,
        )


_declare_pad("lpad", pc.utf8_lpad, "left")
_declare_pad("rpad", pc.utf8_rpad, "right")


def _repeats(texts: Any, counts: Any) -> pa.Array:
    texts, counts = (
        typed(texts, pa.large_string()),
        pc.max_element_wise(typed(counts, pa.int64()), 0, skip_nulls=False),
    )
    sizes = numbers(pc.multiply(pc.binary_length(texts), counts))
    require(sizes.max(initial=0) <= LONGEST_VALUE)
    afford_values(int(sizes.sum()))
    return pc.binary_repeat(texts, counts)


@family("repeat(text, int4) -> text", _repeats, blocks=True, quick_with=_is_short)
def repeat(text: str, count: int) -> str:
    """So many times over."""
    check_size(len(text.encode()) * count)
    return text * count


def _replacements(texts: pa.Array, old: str, new: str) -> pa.Array:
    require(len(string_parts(texts)[1]) * len(new.encode()) <= LONGEST_VALUE)
    return pc.replace_substring(texts, old, new) if old else texts


@family("replace(text, text, text) -> text", with_constants(_replacements), can_raise=False)
def replace(text: str, old: str, new: str) -> str:
    """With the third argument in place of each occurrence of the second."""
    if not old:
        return text
    check_size(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


@family("translate(text, text, text) -> text", can_raise=False)
def translate(text: str, old: str, new: str) -> str:
    """With each character of the second argument replaced by its match in the third, or removed."""
    return text.translate({ord(old[at]): new[at : at + 1] for at in reversed(range(len(old)))})


def _split_parts(texts: pa.Array, delimiter: str, place: int) -> pa.Array:
    require(delimiter and place)
    lists = pc.split_pattern(texts.fill_null(""), delimiter, max_splits=place if place > 0 else None)
    offsets = lists.offsets.to_numpy().astype(np.int64)
    wanted = offsets[:-1] + (place - 1) if place > 0 else offsets[1:] + place
    found = (offsets[:-1] <= wanted) & (wanted < offsets[1:])
    parts = pa.concat_arrays([lists.values, pa.array([""], texts.type)])
    return parts.take(column(np.where(found, wanted, len(parts) - 1), texts))


@family(
    "split_part(text, text, int4) -> text",
    with_constants(_split_parts),
    safe_with=lambda text, delimiter, place: bool(place),
)
def split_part(text: str, delimiter: str, place: int) -> str:
    """One of the parts between delimiters, counted from 1, or from the end if negative."""
    if not place:
        raise invalid_parameter("field position must not be zero")
    parts = text.split(delimiter) if delimiter else [text]
    return parts[place - (place > 0)] if abs(place) <= len(parts) else ""


for _name in ("starts_with", "^@"):
    family.add(
        f"{_name}(text, text) -> bool",
        "Whether the first begins with the second.",
        str.startswith,
        with_constants(pc.starts_with),
        can_raise=False,
    )


@family("ascii(text) -> int4", can_raise=False)
def first_code_point(text: str) -> int:
    """The first character's code point."""
    return ord(text[0]) if text else 0


@family("chr(int4) -> text")
def character(code: int) -> str:
    """The character with that code point."""
    if code < 0:
        raise invalid_parameter("character number must be positive")
    if not code:
        problem = "null character not permitted"
    elif code > 0x10FFFF:
        problem = f"requested character too large for encoding: {code}"
    elif 0xD800 <= code <= 0xDFFF:
        problem = f"requested character not valid for encoding: {code}"
    else:
        return chr(code)
    raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, problem)
