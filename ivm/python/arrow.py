"""Columns as the Arrow arrays that a vectorized function takes, and back."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import pyarrow as pa

from ivm.batches.zset import Vector, as_array
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.evaluate_arrays import physical_values, working_values
from ivm.python.columns import (
    TIMES,
    Failures,
    as_times,
    converted,
    from_python,
    from_times,
    holds_nul,
    to_python,
)
from ivm.types import SqlType, definition, describe, scaled
from ivm.types.array_columns import Elements
from ivm.types.strings import decode_utf8
from storage.kernel.columns import ARROW_TYPES, numeric_as_scaled

_PLAIN = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    **dict.fromkeys(("text", "varchar", "bpchar", "name", "json", "jsonb"), pa.string()),
    "bytea": pa.binary(),
}


def _name(type: SqlType) -> str:
    return "" if type.enum else definition(type).name


def _inferred(values: list[Any], type: SqlType, empty: pa.DataType) -> pa.Array:
    try:
        array = pa.array(values)
    except (pa.ArrowException, TypeError, ValueError) as error:
        message = f"a value of type {describe(type)} has no Arrow form: {error}"
        raise SqlError(SqlState.DATA_EXCEPTION, message) from None
    return pa.nulls(len(array), empty) if array.null_count == len(array) else array


def _python_values(array: pa.Array, type: SqlType) -> list[Any]:
    failures: Failures = {}
    values = to_python(array, type, failures)
    if failures:
        raise failures[min(failures)]
    return values


def to_arrow(vector: Vector, type: SqlType) -> pa.Array:
    """It raises SqlError if any value has no Arrow form."""
    form, name = definition(type), _name(type)
    array = as_array(vector, form.kind)
    if name in _PLAIN:
        return array.cast(_PLAIN[name])
    if name in TIMES:
        times = as_times(array, name)
        return pa.array(_python_values(array, type), TIMES[name][0]) if times is None else times
    if name == "interval":
        return pa.array(_python_values(array, type), pa.duration("us"))
    if name == "numeric":
        if scaled.is_scaled(array := numeric_as_scaled(array)):
            return array.cast(pa.decimal128(scaled.MOST_PLACES + 1, array.type.scale))
        return _inferred(_python_values(array, type), type, pa.decimal128(1, 0))
    if form.element:
        return _list_array(array, type, form.element)
    if type.fields:
        rows = [each or (None,) * len(type.fields) for each in working_values(array, type)]
        fields = [_from_working([row[at] for row in rows], each.type) for at, each in enumerate(type.fields)]
        return pa.StructArray.from_arrays(fields, [each.name for each in type.fields], mask=array.is_null())
    texts = [None if each is None else form.format(each, Locale()) for each in working_values(array, type)]
    return pa.array(texts, pa.string())


def _from_working(values: list[Any], type: SqlType) -> pa.Array:
    return to_arrow(physical_values(values, type), type)


def _list_array(array: pa.Array, type: SqlType, element: SqlType) -> pa.Array:
    elements = Elements.of(array, definition(element).kind)
    if not elements.are_lists and any(each and len(each.dims) > 1 for each in working_values(array, type)):
        raise unsupported("an array of several dimensions, in a vectorized function,")
    offsets = pa.array(elements.offsets, pa.int32())
    return pa.ListArray.from_arrays(offsets, to_arrow(elements.items, element), mask=array.is_null())


def _family(type: pa.DataType) -> str:
    """Within one, a cast either keeps the value or fails."""
    tests = {
        "integer": pa.types.is_integer,
        "string": lambda each: each in (pa.string(), pa.large_string()),
        "binary": lambda each: each in (pa.binary(), pa.large_binary()),
    }
    return next((name for name, test in tests.items() if test(type)), str(type))


def _directly(array: pa.Array, type: SqlType) -> pa.Array | None:
    name, kind = _name(type), definition(type).kind
    if name in TIMES:
        if TIMES[name][0].id == array.type.id:
            return from_times(array, name, kind)
    elif (
        name == "numeric" and pa.types.is_decimal(array.type) and 0 <= array.type.scale <= scaled.MOST_PLACES
    ):
        return array.cast(pa.decimal64(scaled.MOST_PLACES, array.type.scale))
    elif name in ("json", "jsonb", "name", "bpchar"):
        return None
    elif name in _PLAIN and (
        _family(array.type) == _family(_PLAIN[name])
        or (name == "float8" and _family(array.type) in ("integer", "float"))
    ):
        ours = array.cast(ARROW_TYPES[kind])
        return None if holds_nul(ours) else ours
    return None


def from_arrow(array: pa.Array, type: SqlType, failures: Failures) -> Vector:
    if type.typmod < 0:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if (ours := _directly(array, type)) is not None:
                return ours
    values = array.to_pylist()
    if _name(type) in ("json", "jsonb") and _family(array.type) == "string":  # As it came: documents' text.
        form = definition(type)
        return converted(lambda text: form.parse(decode_utf8(text.encode()), Locale()), values, failures)
    return from_python(values, type, failures)
