"""The operators and functions of arrays."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Environment
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.functions.casts import by_locale
from ivm.expr.functions.comparison import ordering
from ivm.expr.functions.vectors import with_constants
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family, Form
from ivm.types import SqlType, definition, parts
from ivm.types.array_columns import Elements
from ivm.types.arrays import EMPTY, MOST_ELEMENTS, Array, bounds_text, checked_size, subscript_error
from storage.kinds import Kind

family = Family("Arrays")

_BATCH = 1 << 16
_MOST_PASSES = 16  # Over a column's elements, one for each element of a constant.
_PLAIN_KINDS = (Kind.INT16, Kind.INT32, Kind.INT64, Kind.TEXT, Kind.BYTES)
_ARRAY, _ITEM = "anycompatiblearray", "anycompatible"


def _element(array: SqlType) -> SqlType:
    element = definition(array).element
    assert element
    return element


def _searched(combine: Form, kind: Kind, arrays: pa.Array, wanted: Array) -> pa.Array | None:
    if not 0 < len(wanted.items) <= _MOST_PASSES or None in wanted.items:
        return None
    elements = Elements.of(arrays, kind)
    return elements.result(
        combine([elements.counts(pc.equal(elements.items, item)) for item in wanted.items], 0)
    )


def _keyed(signature: str, search: Form | None = None, *, strict: bool = True) -> Callable[[Form], Form]:
    """Declares a function that compares elements. It first takes a key that equates them, null included.

    A test of a column against a constant also has `search`, to combine the tests for the constant's elements.
    """

    def declare(row: Form) -> Form:
        def build(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
            element = next(_element(arg) for arg in args if definition(arg).element)
            keyed, form = partial(row, partial(parts.unless_null, ordering(element))), definition(element)
            if search and form.kind in _PLAIN_KINDS and not form.sort_key:
                return Implementation(
                    keyed, with_constants(partial(_searched, search, form.kind)), can_raise=False
                )
            return Implementation(keyed, strict=strict)

        family.add_generic(signature, row.__doc__ or "", build)
        return row

    return declare


def _null_not_allowed(message: str) -> SqlError:
    return SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, message)


@family("array_ndims(anyarray) -> int4", can_raise=False)
def array_ndims(array: Array) -> int | None:
    """The number of dimensions."""
    return len(array.dims) or None


@family("array_dims(anyarray) -> text", can_raise=False)
def array_dims(array: Array) -> str | None:
    """The bounds of each dimension, as text."""
    return bounds_text(array) or None


@family("array_length(anyarray, int4) -> int4", can_raise=False)
def array_length(array: Array, dimension: int) -> int | None:
    """The length of a dimension."""
    return array.dims[dimension - 1] if 1 <= dimension <= len(array.dims) else None


@family("array_lower(anyarray, int4) -> int4", can_raise=False)
def array_lower(array: Array, dimension: int) -> int | None:
    """The first subscript of a dimension."""
    return array.lower[dimension - 1] if 1 <= dimension <= len(array.dims) else None


def _subscripts(array: Array, dimension: int) -> range:
    first = array_lower(array, dimension) or 0
    return range(first, first + (array_length(array, dimension) or 0))


@family("array_upper(anyarray, int4) -> int4", can_raise=False)
def array_upper(array: Array, dimension: int) -> int | None:
    """The last subscript of a dimension."""
    subscripts = _subscripts(array, dimension)
    return subscripts[-1] if subscripts else None


@family("cardinality(anyarray) -> int4", can_raise=False)
def cardinality(array: Array) -> int:
    """The number of elements."""
    return len(array.items)


@family("generate_subscripts(anyarray, int4, bool=false) -> setof int4", can_raise=False)
def generate_subscripts(array: Array, dimension: int, reverse: bool) -> Iterable[tuple[int]]:
    """The subscripts of a dimension, falling if the last argument is true."""
    return zip(_subscripts(array, dimension)[:: -1 if reverse else 1])


@family.generic("unnest(anyarray) -> setof anyelement")
def unnest(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """Each element, in storage order."""
    kind = definition(result).kind

    def vector(arrays: pa.Array) -> Iterator[tuple[Any, list[pa.Array]]]:
        elements = Elements.of(arrays, kind)
        sources = np.repeat(np.arange(len(arrays)), elements.lengths)
        for start in range(0, len(sources), _BATCH):
            yield sources[start : start + _BATCH], [elements.items[start : start + _BATCH]]

    return Implementation(lambda array: zip(array.items), vector, can_raise=False)


def _extended(array: Array | None, before: list[Any], after: list[Any]) -> Array:
    array = array or EMPTY
    if len(array.dims) > 1:
        raise SqlError(SqlState.DATA_EXCEPTION, "argument must be empty or one-dimensional array")
    return Array.of(before + array.items + after, *array.lower)


@family(f"||({_ARRAY}, {_ITEM}) -> {_ARRAY}", strict=False)
@family(f"array_append({_ARRAY}, {_ITEM}) -> {_ARRAY}", strict=False)
def array_append(array: Array | None, item: Any) -> Array:
    """Adds an element at the end."""
    return _extended(array, [], [item])


@family(f"||({_ITEM}, {_ARRAY}) -> {_ARRAY}", strict=False)
@family(f"array_prepend({_ITEM}, {_ARRAY}) -> {_ARRAY}", strict=False)
def array_prepend(item: Any, array: Array | None) -> Array:
    """Adds an element at the start."""
    return _extended(array, [item], [])


@family(f"||({_ARRAY}, {_ARRAY}) -> {_ARRAY}", strict=False)
@family(f"array_cat({_ARRAY}, {_ARRAY}) -> {_ARRAY}", strict=False)
def array_cat(left: Array | None, right: Array | None) -> Array | None:
    """Joins two arrays. One of them may have a dimension fewer."""
    if left is None or right is None or not (left.items and right.items):
        return right if left is None or (right and right.items) else left
    outer = max(left, right, key=lambda array: len(array.dims))
    inner, length = (outer.dims[1:], outer.lower[1:]), 0
    for array in (left, right):
        if inner not in ((array.dims, array.lower), (array.dims[1:], array.lower[1:])):
            raise subscript_error("cannot concatenate incompatible arrays")
        length += array.dims[0] if len(array.dims) == len(outer.dims) else 1
    return Array.shaped(left.items + right.items, (length, *inner[0]), outer.lower)


def _integers(array: Array | None) -> list[int]:
    if array is None:
        raise _null_not_allowed("dimension array or low bound array cannot be null")
    if len(array.dims) > 1:
        raise subscript_error("wrong number of array subscripts", "Dimension array must be one dimensional.")
    if None in array.items:
        raise _null_not_allowed("dimension values cannot be null")
    return array.items


@family("array_fill(anyelement, int4[]) -> anyarray", strict=False)
@family("array_fill(anyelement, int4[], int4[]) -> anyarray", strict=False)
def array_fill(item: Any, lengths: Array | None, *firsts: Array | None) -> Array:
    """An array of one value, given each dimension's length and perhaps its first subscript."""
    dims = _integers(lengths)
    lower = _integers(firsts[0]) if firsts else [1] * len(dims)
    if len(lower) != len(dims):
        detail = "Low bound array has different size than dimensions array."
        raise subscript_error("wrong number of array subscripts", detail)
    return Array.shaped([item] * checked_size(dims, lower), dims, lower)


@family("trim_array(anyarray, int4) -> anyarray")
def trim_array(array: Array, count: int) -> Array:
    """Drops so many elements from the end of the first dimension."""
    length, *inner = array.dims or (0,)
    if not 0 <= count <= length:
        raise subscript_error(f"number of elements to trim must be between 0 and {length}")
    dims, lower = (length - count, *inner), [1] * (1 + len(inner))
    return Array.shaped(array.items[: checked_size(dims, lower)], dims, lower)


def _positions(key: Form, array: Array, wanted: Any) -> Iterator[int]:
    if len(array.dims) > 1:
        raise unsupported("searching for elements in multidimensional arrays")
    target = key(wanted)
    return (place for place, item in enumerate(array.items, *array.lower) if key(item) == target)


@_keyed(f"array_position({_ARRAY}, {_ITEM}, int4=-2147483648) -> int4", strict=False)
def array_position(key: Form, array: Array | None, wanted: Any, start: int | None) -> int | None:
    """The subscript of the first element equal to a value, from a subscript on."""
    if array is None:
        return None
    found = _positions(key, array, wanted)
    if not array.items or (wanted is None and None not in array.items):
        return None
    if start is None:
        raise _null_not_allowed("initial position must not be null")
    return next((place for place in found if place >= start), None)


@_keyed(f"array_positions({_ARRAY}, {_ITEM}) -> int4[]", strict=False)
def array_positions(key: Form, array: Array | None, wanted: Any) -> Array | None:
    """The subscripts of all elements equal to a value."""
    return array and Array.of(_positions(key, array, wanted))


@_keyed(f"array_remove({_ARRAY}, {_ITEM}) -> {_ARRAY}", strict=False)
def array_remove(key: Form, array: Array | None, unwanted: Any) -> Array | None:
    """Without the elements equal to a value."""
    if array and len(array.dims) > 1:
        raise unsupported("removing elements from multidimensional arrays")
    target = key(unwanted)
    return array and Array.of([item for item in array.items if key(item) != target], *array.lower)


@_keyed(f"array_replace({_ARRAY}, {_ITEM}, {_ITEM}) -> {_ARRAY}", strict=False)
def array_replace(key: Form, array: Array | None, old: Any, new: Any) -> Array | None:
    """With the second value in place of each element equal to the first."""
    target = key(old)
    return array and Array(
        [new if key(item) == target else item for item in array.items], array.dims, array.lower
    )


def _keys(key: Form, array: Array) -> set[Any]:
    return set(map(key, array.items)) - {None}


@_keyed("@>(anyarray, anyarray) -> bool", np.all)
def contains(key: Form, whole: Array, part: Array) -> bool:
    """Whether each element of the second is in the first."""
    return _keys(key, whole).issuperset(map(key, part.items))


@_keyed("<@(anyarray, anyarray) -> bool")
def is_contained(key: Form, part: Array, whole: Array) -> bool:
    """Whether each element of the first is in the second."""
    return bool(contains(key, whole, part))


@_keyed("&&(anyarray, anyarray) -> bool", np.any)
def overlaps(key: Form, left: Array, right: Array) -> bool:
    """Whether they have an element in common."""
    return not _keys(key, left).isdisjoint(map(key, right.items))


@_keyed(f"width_bucket({_ITEM}, {_ARRAY}) -> int4")
def width_bucket(key: Form, value: Any, thresholds: Array) -> int:
    """How many of the rising thresholds are at or below the value."""
    if len(thresholds.dims) > 1:
        raise subscript_error("thresholds must be one-dimensional array")
    if None in thresholds.items:
        raise _null_not_allowed("thresholds array must not contain NULLs")
    return bisect_right(thresholds.items, key(value), key=key)


@family.generic("array_to_string(anyarray, text) -> text")
@family.generic("array_to_string(anyarray, text, text) -> text")
def array_to_string(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """Joins the elements with a separator. Nulls are left out, unless a text for them is given."""
    format = definition(_element(args[0])).format

    def row(
        environment: Environment, array: Array | None, separator: str | None, null: str | None = None
    ) -> str | None:
        if array is None or separator is None:
            return None
        texts = [null if item is None else format(item, environment.locale) for item in array.items]
        return separator.join([text for text in texts if text is not None])

    return by_locale(args[:1], row, strict=False)


def _split(text: str, separator: str | None, null: str | None) -> list[str | None]:
    pieces = list(text) if separator is None or not text else text.split(separator) if separator else [text]
    return [None if piece == null else piece for piece in pieces]


def _split_column(texts: pa.Array, separator: str | None) -> pa.Array | None:
    if not separator:
        return None
    elements = Elements.split(texts, separator)
    return elements.arrays(Kind.TEXT) if len(elements.items) <= MOST_ELEMENTS else None


@family("string_to_array(text, text) -> text[]", with_constants(_split_column), strict=False)
@family("string_to_array(text, text, text) -> text[]", strict=False)
def string_to_array(text: str | None, separator: str | None, null: str | None = None) -> Array | None:
    """Splits at a separator, or into characters if it is null. A third argument stands for null."""
    return None if text is None else Array.of(_split(text, separator, null))


@family("string_to_table(text, text) -> setof text", strict=False, can_raise=False)
@family("string_to_table(text, text, text) -> setof text", strict=False, can_raise=False)
def string_to_table(text: str | None, separator: str | None, null: str | None = None) -> Iterable[tuple[Any]]:
    """As string_to_array, with a row for each piece."""
    return zip(_split(text or "", separator, null))
