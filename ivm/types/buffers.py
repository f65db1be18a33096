"""Between Arrow arrays and numpy, for the whole-column forms of types and functions."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[Any]

# Whenever pyarrow infers a Python value's type, as in pc.equal(values, 0), it tries to import dateutil.
# Searching the path for it in vain takes several times as long as a small kernel call.
if find_spec("dateutil") is None:
    sys.modules["dateutil"] = None  # type: ignore[assignment]


def require(condition: Any) -> None:
    """Otherwise a vector form declines."""
    if not condition:
        raise pa.ArrowInvalid("beyond the whole-column form")


def numbers(operand: Any) -> Any:
    """An array's values, with zero for null. A constant stays as it is."""
    if not isinstance(operand, pa.Array):
        return operand
    return (operand.fill_null(0) if operand.null_count else operand).to_numpy()


def validity(*operands: Any) -> pa.Buffer | None:
    """The bitmap of rows in which no operand is null, or None if that is every row."""
    valid = None
    for operand in operands:
        if isinstance(operand, pa.Array) and operand.null_count:
            valid = operand.is_valid() if valid is None else pc.and_(valid, operand.is_valid())
    if valid is None:
        return None
    return (pa.concat_arrays([valid]) if valid.offset else valid).buffers()[1]


def column(values: Numbers, *operands: Any) -> pa.Array:
    """The values as an array that is null wherever an operand is."""
    array = pa.array(values)
    bitmap = validity(*operands)
    return (
        array
        if bitmap is None
        else pa.Array.from_buffers(array.type, len(array), [bitmap, array.buffers()[1]])
    )


def bounds(operand: Any) -> tuple[Any, Any]:
    """The least and the greatest of an array's values, or of a constant. Zeros if there are none."""
    if isinstance(operand, pa.Array):
        extremes = pc.min_max(operand)
        return extremes[0].as_py() or 0, extremes[1].as_py() or 0
    return operand, operand


def within(operand: Any, least: Any, greatest: Any) -> bool:
    low, high = bounds(operand)
    return bool(least <= low and high <= greatest)


def typed(operand: Any, arrow_type: pa.DataType) -> Any:
    """An array or a constant, as an Arrow kernel's argument of the given type."""
    if isinstance(operand, pa.Array):
        return operand if operand.type == arrow_type else operand.cast(arrow_type)
    return pa.scalar(operand, arrow_type)


def string_parts(strings: pa.Array) -> tuple[Numbers, Numbers]:
    """The offsets of a string or binary array, from zero, and the bytes that they index."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    width = np.int64 if strings.type in (pa.large_string(), pa.large_binary()) else np.int32
    starts = np.frombuffer(offsets, width, strings.offset + len(strings) + 1)[strings.offset :]
    content = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    return (starts - starts[0] if starts[0] else starts), content


def all_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py())


def try_cast(values: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    try:
        return values.cast(arrow_type)
    except pa.ArrowInvalid:
        return None


def join_texts(parts: Sequence[Any]) -> pa.Array:
    """Row by row. Each part is an array or a constant."""
    return pc.binary_join_element_wise(*(typed(part, pa.large_string()) for part in (*parts, "")))


def fixed_records(data: pa.Array, layout: Any) -> Numbers | None:
    """Binary values that all have the layout's size, as records. A null gives zeros."""
    size = np.dtype(layout).itemsize
    offsets, content = string_parts(data.fill_null(bytes(size)) if data.null_count else data)
    return content.view(layout) if (np.diff(offsets) == size).all() else None


def from_parts(offsets: Numbers, content: Any, *operands: Any) -> pa.Array:
    """The inverse of `string_parts`, as binary values that are null wherever an operand is."""
    buffers = [validity(*operands), pa.py_buffer(offsets.astype(np.int64, copy=False)), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def record_bytes(records: Numbers, like: pa.Array) -> pa.Array:
    """The inverse of `fixed_records`, null where `like` is."""
    offsets = np.arange(len(records) + 1, dtype=np.int64) * records.itemsize
    return from_parts(offsets, records.view(np.uint8), like)
