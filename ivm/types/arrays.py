"""Arrays of any other type. One is stored as MessagePack: its shape, then its elements' physical values."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types import parts
from ivm.types.array_columns import Elements
from ivm.types.base import SPACE, SqlType, TypeDefinition
from ivm.types.buffers import all_match, join_texts, numbers, record_bytes
from ivm.types.keys import integer_key, part_key
from storage.kinds import Kind

MOST_DIMENSIONS = 6
MOST_ELEMENTS = 1 << 24
NO_LOWER_BOUND, NO_UPPER_BOUND = -(1 << 31), (1 << 31) - 1  # Of a slice.

_BOUNDS = re.compile(r"\s*+\[(?:([+-]?\d{1,18}):)?([+-]?\d{1,18})\]", re.ASCII)
_TOKEN = re.compile(
    r"""\s*+(?: ([{},]) | "((?:[^"\\]++|\\.)*+)" | ((?:\s*+(?:[^\s{},"\\]++|\\.))++) )""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
_PLAIN_NUMBERS = re.compile(r"\{[-.0-9]++(?:, ?[-.0-9]++)*+\}")  # As a list of keys is written.
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[\s{},"\\]|\A(?:null)?\Z', re.ASCII | re.IGNORECASE)
# In RE2's syntax, for columns.
_PLAIN_LIST = r'^\{(?:(?:[^\s\v{},"\\]+|"[^,"\\]*")(?:,(?:[^\s\v{},"\\]+|"[^,"\\]*"))*)?\}$'
_NEEDING_QUOTES = r'[\s\v{},"\\]|^(?i:null)?$'


@dataclass(frozen=True, slots=True)
class Array:
    """Working values in row-major order, never changed in place. An empty array has no dimensions."""

    items: list[Any]
    dims: tuple[int, ...]
    lower: tuple[int, ...]

    @staticmethod
    def of(items: Iterable[Any], lower: int = 1) -> Array:
        listed = list(items)
        return Array.shaped(listed, (len(listed),), (lower,))

    @staticmethod
    def shaped(items: list[Any], dims: Sequence[int], lower: Sequence[int]) -> Array:
        return Array(items, tuple(dims), tuple(lower)) if checked_size(dims, lower) else EMPTY

    def map(self, convert: Callable[[Any], Any]) -> Array:
        """Nulls stay."""
        return Array([None if item is None else convert(item) for item in self.items], self.dims, self.lower)


EMPTY = Array([], (), ())


def subscript_error(message: str, detail: str | None = None) -> SqlError:
    return SqlError(SqlState.ARRAY_SUBSCRIPT_ERROR, message, detail=detail)


def check_dimensions(count: int) -> None:
    if count > MOST_DIMENSIONS:
        message = f"number of array dimensions ({count}) exceeds the maximum allowed ({MOST_DIMENSIONS})"
        raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message)


def checked_size(dims: Sequence[int], lower: Sequence[int]) -> int:
    check_dimensions(len(dims))
    size = math.prod(dims) if dims else 0
    if size > MOST_ELEMENTS or min(dims, default=0) < 0:
        message = f"array size exceeds the maximum allowed ({MOST_ELEMENTS})"
        raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message)
    for length, first in zip(dims, lower, strict=True):
        if not NO_LOWER_BOUND <= first <= NO_UPPER_BOUND - length:
            raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, f"array lower bound is too large: {first}")
    return size


def stack(arrays: Sequence[Array | None]) -> Array:
    """Arrays of one shape as an array of one more dimension, as array_agg makes it."""
    items: list[Any] = []
    first = EMPTY
    for array in arrays:
        if array is None:
            raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays")
        if not items:
            first = array
        if not first.items:
            raise subscript_error("cannot accumulate empty arrays")
        if (array.dims, array.lower) != (first.dims, first.lower):
            raise subscript_error("cannot accumulate arrays of different dimensionality")
        items += array.items
    return Array.shaped(items, (len(arrays), *first.dims), (1, *first.lower))


def bounds_text(array: Array) -> str:
    pairs = zip(array.lower, array.dims, strict=True)
    return "".join(f"[{first}:{first + length - 1}]" for first, length in pairs)


def nested_text(texts: list[str], dims: Sequence[int], brackets: str, separator: str = ",") -> str:
    """`separator` goes between the parts of the outermost dimension."""
    left, right = brackets[0], brackets[1]
    for length in reversed(dims[1:]):
        texts = [left + ",".join(texts[at : at + length]) + right for at in range(0, len(texts), length)]
    return left + separator.join(texts) + right


def _malformed(text: str, detail: str) -> SqlError:
    return SqlError(SqlState.INVALID_TEXT_REPRESENTATION, f'malformed array literal: "{text}"', detail=detail)


def _read_braces(text: str, at: int) -> tuple[list[str | None], list[int]]:
    """The elements' texts and the dimensions."""
    items: list[str | None] = []
    counts: list[int] = []  # Of the parts so far in each open brace.
    lengths: dict[int, int] = {}
    leaves, previous = 0, ","
    while counts or previous != "}":
        token = _TOKEN.match(text, at)
        if token is None:
            raise _malformed(text, "Unexpected end of input.")
        at, (mark, quoted, bare) = token.end(), token.groups()
        if (mark != "}" or previous == ",") and (mark in (",", "}")) == (previous in ("{", ",")):
            raise _malformed(text, f'Unexpected "{mark}" character.' if mark else "Unexpected array element.")
        uneven = False
        if mark == "{":
            counts.append(0)
            check_dimensions(len(counts))
        elif mark == "}":
            length = counts.pop()
            uneven = lengths.setdefault(len(counts), length) != length or (bool(counts) and not length)
        elif mark is None:
            leaves = leaves or len(counts)
            uneven = leaves != len(counts)
            written = bare or quoted
            null = bare is not None and len(bare) == 4 and bare.upper() == "NULL"
            items.append(None if null else _ESCAPE.sub(r"\1", written) if "\\" in written else written)
        if uneven or (leaves and len(lengths) > leaves):
            raise _malformed(text, "Multidimensional arrays must have sub-arrays with matching dimensions.")
        if counts and mark in ("}", None):
            counts[-1] += 1
        previous = mark
    if text[at:].strip(SPACE):
        raise _malformed(text, "Junk after closing right brace.")
    return items, [lengths[depth] for depth in range(len(lengths))]


def _read(text: str) -> Array:
    if _PLAIN_NUMBERS.fullmatch(text):
        return Array.of(text[1:-1].replace(" ", "").split(","))
    at, lower, declared = 0, [], []
    while bounds := _BOUNDS.match(text, at):
        at = bounds.end()
        lower.append(int(bounds[1] or 1))
        declared.append(int(bounds[2]) - lower[-1] + 1)
        check_dimensions(len(lower))
        if declared[-1] < 1:
            raise subscript_error("upper bound cannot be less than lower bound")
    rest = text[at:].lstrip(SPACE)
    if lower:
        if not rest.startswith("="):
            raise _malformed(text, 'Missing "=" after array dimensions.')
        rest = rest[1:].lstrip(SPACE)
    if not rest.startswith("{"):
        raise _malformed(text, 'Array value must start with "{" or dimension information.')
    items, dims = _read_braces(text, len(text) - len(rest))
    if lower and declared != dims:
        raise _malformed(text, "Specified array dimensions do not match array contents.")
    return Array.shaped(items, dims, lower or [1] * len(dims))


def _quoted(text: str) -> str:
    return '"' + parts.backslashed(text).replace('"', '\\"') + '"' if _NEEDS_QUOTES.search(text) else text


class ArrayType(TypeDefinition):
    size, category, kind = -1, "A", Kind.BYTES
    element: SqlType

    def __init__(self, element: SqlType, form: TypeDefinition) -> None:
        self.name, self.sql_name, self.oid = f"_{form.name}", f"{form.sql_name}[]", form.array_oid
        self.element, self.sortable = element, form.sortable
        if form.category == "P":
            self.category = "P"
        self._form = form
        self._part_key = part_key(form)
        self.pack, self.unpack, self.sort_key = self._pack, self._unpack, self._sort_key

    def _pack(self, value: Array) -> bytes:
        pack = self._form.pack
        return parts.encode((value.dims, value.lower, (value.map(pack) if pack else value).items))

    def _unpack(self, data: bytes) -> Array:
        dims, lower, items = parts.decode(data)
        array, unpack = Array(items, tuple(dims), tuple(lower)), self._form.unpack
        return array.map(unpack) if unpack else array

    def _sort_key(self, data: bytes) -> bytes:
        """The elements decide, and then the shape."""
        dims, lower, items = parts.decode(data)
        return b"".join((*map(self._part_key, items), bytes((0, len(dims))), *map(integer_key, dims + lower)))

    def parse(self, text: str, locale: Locale) -> Array:
        array, parse = _read(text), self._form.parse
        items = [None if item is None else parse(item, locale) for item in array.items]
        return Array(items, array.dims, array.lower)

    def parse_at(self, text: str, locale: Locale, now: int) -> Array:
        return _read(text).map(partial(self._form.parse_at, locale=locale, now=now))

    def format(self, value: Array, locale: Locale) -> str:
        format = self._form.format
        texts = ["NULL" if item is None else _quoted(format(item, locale)) for item in value.items]
        text = nested_text(texts, value.dims, "{}")
        return text if all(first == 1 for first in value.lower) else f"{bounds_text(value)}={text}"

    def receive(self, data: bytes) -> Array:
        receiver = parts.Receiver(data)
        count = receiver.integer()
        if count < 0:
            raise parts.bad_binary(f"invalid number of dimensions: {count}")
        check_dimensions(count)
        if receiver.integer() not in (0, 1):
            raise parts.bad_binary("invalid array flags")
        receiver.expect_type(self._form, "array element")
        shape = [receiver.integer() for _ in range(2 * count)]
        dims, lower = shape[::2], shape[1::2]
        items = [receiver.part(self._form) for _ in range(checked_size(dims, lower))]
        receiver.finish()
        return Array.shaped(items, dims, lower)

    def send(self, value: Array) -> bytes:
        shape = (number for pair in zip(value.dims, value.lower, strict=True) for number in pair)
        header = parts.sent_integers(len(value.dims), None in value.items, self._form.oid, *shape)
        return header + b"".join([parts.sent_part(self._form, item) for item in value.items])

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        if not all_match(texts, _PLAIN_LIST):
            return None
        elements = Elements.split(pc.utf8_slice_codeunits(texts, 1, -1), ",")
        present = pc.not_equal(pc.ascii_upper(elements.items), "NULL")
        items = self._form.parse_column(pc.if_else(present, pc.ascii_trim(elements.items, '"'), None), locale)
        if items is None or len(items) > MOST_ELEMENTS:
            return None
        return elements._replace(items=items).arrays(self._form.kind)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        elements = Elements.of(values, self._form.kind)
        texts = self._form.format_column(elements.items, locale) if elements.are_lists else None
        if texts is None:
            return None
        if self._form.category not in "BN":
            escaped = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', '\\"')
            quoted = join_texts(['"', escaped, '"'])
            texts = pc.if_else(pc.match_substring_regex(texts, _NEEDING_QUOTES), quoted, texts)
        return join_texts(["{", elements.joined(texts.fill_null("NULL"), ","), "}"])

    def send_column(self, values: pa.Array) -> pa.Array | None:
        elements = Elements.of(values, self._form.kind)
        sent = self._form.send_column(elements.items) if elements.are_lists else None
        if sent is None:
            return None
        nothing, filled = pa.scalar(b"", pa.large_binary()), elements.lengths > 0
        sizes = pc.binary_length(sent).fill_null(-1)
        prefixes = record_bytes(numbers(sizes).astype(">i4"), sizes)
        pieces = pc.binary_join_element_wise(prefixes, sent.fill_null(b""), nothing)
        fields = filled, elements.counts(sent.is_null()) > 0, self._form.oid, elements.lengths, 1
        words = np.stack(np.broadcast_arrays(*fields), 1).astype(">i4")
        headers = record_bytes(words.view("V20").ravel(), values)
        headers = pc.if_else(
            filled, headers, pc.binary_slice(headers, 0, 12)
        )  # An empty array has no bounds.
        return pc.binary_join_element_wise(headers, elements.joined(pieces, b""), nothing)

    def typmod(self, modifiers: Sequence[int]) -> int:
        return self._form.typmod(modifiers)

    def describe(self, typmod: int) -> str:
        return f"{self._form.describe(typmod)}[]"

    def modified(self, typmod: int) -> ArrayType:
        return ArrayType(self.element, self._form.modified(typmod))

    def fit(self, value: Array, typmod: int, explicit: bool) -> Array:
        return value.map(lambda item: self._form.fit(item, typmod, explicit))
