"""Making arrays, and reading and assigning their elements and slices."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import pyarrow as pa

from ivm.errors import SqlError, SqlState
from ivm.expr.functions.vectors import with_constants
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family
from ivm.types import SqlType, definition
from ivm.types.array_columns import Elements
from ivm.types.arrays import EMPTY, NO_LOWER_BOUND, NO_UPPER_BOUND, Array, checked_size, subscript_error

family = Family("Arrays", internal=True)


@family("make_array(any...) -> anyarray", strict=False, can_raise=False)
def make_array(*items: Any) -> Array:
    return Array.of(items)


@family("nest_arrays(any...) -> anyarray", strict=False)
def nest_arrays(*given: Array | None) -> Array:
    arrays = [array or EMPTY for array in given]
    first = arrays[0]
    if any((array.dims, array.lower) != (first.dims, first.lower) for array in arrays):
        raise subscript_error("multidimensional arrays must have array expressions with matching dimensions")
    items = [item for array in arrays for item in array.items]
    return Array.shaped(items, (len(arrays), *first.dims), (1, *first.lower)) if items else EMPTY


def _offset(array: Array, indexes: Sequence[int]) -> int | None:
    offset = 0
    for index, first, length in zip(indexes, array.lower, array.dims, strict=True):
        if not 0 <= index - first < length:
            return None
        offset = offset * length + index - first
    return offset


def _offsets(array: Array, ranges: Sequence[range]) -> Sequence[int]:
    """Of the elements in a block that lies within the array."""
    if len(ranges) == 1:
        return range(ranges[0].start - array.lower[0], ranges[0].stop - array.lower[0])
    return [_offset(array, indexes) or 0 for indexes in product(*ranges)]


def _extents(array: Array) -> list[range]:
    return [range(first, first + length) for first, length in zip(array.lower, array.dims, strict=True)]


def _element(array: Array, *indexes: int) -> Any:
    offset = _offset(array, indexes) if len(indexes) == len(array.dims) else None
    return None if offset is None else array.items[offset]


@family.generic("element(anyarray, int4...) -> anyelement")
def element(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    def vector(arrays: pa.Array, index: int) -> pa.Array | None:
        elements = Elements.of(arrays, definition(result).kind)
        return elements.at(index) if elements.are_lists else None

    return Implementation(_element, with_constants(vector) if len(args) == 2 else None, can_raise=False)


@family("slice(anyarray, int4...) -> anyarray", can_raise=False)
def array_slice(array: Array, *bounds: int) -> Array:
    ranges = _extents(array)
    if len(bounds) > 2 * len(ranges):
        return EMPTY
    for place, (low, high) in enumerate(zip(bounds[::2], bounds[1::2], strict=True)):
        ranges[place] = range(max(low, ranges[place].start), min(high + 1, ranges[place].stop))
    items = [array.items[offset] for offset in _offsets(array, ranges)]
    return Array.shaped(items, [len(each) for each in ranges], [1] * len(ranges))


def _require_indexes(indexes: Sequence[int | None]) -> None:
    if None in indexes:
        raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, "array subscript in assignment must not be null")


def _covering(array: Array, ranges: Sequence[range]) -> Array:
    """A copy that holds the block. Only an empty array, or one of one dimension, can grow."""
    if len(array.dims) > 1:
        if any(
            part[0] not in whole or part[-1] not in whole
            for part, whole in zip(ranges, _extents(array), strict=True)
        ):
            raise subscript_error("array subscript out of range")
        return Array(array.items.copy(), array.dims, array.lower)
    if array.dims:
        (whole,), (part,) = _extents(array), ranges
        ranges = [range(min(whole.start, part.start), max(whole.stop, part.stop))]
    dims, lower = tuple(map(len, ranges)), tuple(each.start for each in ranges)
    items: list[Any] = [None] * checked_size(dims, lower)
    if array.dims:
        start = array.lower[0] - lower[0]
        items[start : start + len(array.items)] = array.items
    return Array(items, dims, lower)


def _assigned(array: Array, ranges: Sequence[range], values: Sequence[Any]) -> Array:
    if array.dims and len(ranges) != len(array.dims):
        raise subscript_error("wrong number of array subscripts")
    if not all(ranges):
        if not array.dims and all(each.start == each.stop for each in ranges):
            return EMPTY
        raise subscript_error("upper bound cannot be less than lower bound")
    result = _covering(array, ranges)
    offsets = _offsets(result, ranges)
    if len(values) < len(offsets):
        raise subscript_error("source array too small")
    for offset, value in zip(offsets, values, strict=False):
        result.items[offset] = value
    return result


@family("set_element(any...) -> anyarray", strict=False)
def set_element(array: Array | None, value: Any, *indexes: int) -> Array:
    _require_indexes(indexes)
    return _assigned(array or EMPTY, [range(index, index + 1) for index in indexes], [value])


@family("set_slice(any...) -> anyarray", strict=False)
def set_slice(array: Array | None, values: Array | None, *bounds: int) -> Array:
    _require_indexes(bounds)
    array = array or EMPTY
    if values is None:
        return array
    extents, ranges = _extents(array), []
    for place, (low, high) in enumerate(zip(bounds[::2], bounds[1::2], strict=True)):
        if place < len(extents):
            low = extents[place][0] if low == NO_LOWER_BOUND else low
            high = extents[place][-1] if high == NO_UPPER_BOUND else high
        elif not extents and (low == NO_LOWER_BOUND or high == NO_UPPER_BOUND):
            raise subscript_error("array slice subscript must provide both boundaries")
        ranges.append(range(low, high + 1))
    return _assigned(array, ranges + extents[len(ranges) :], values.items)
