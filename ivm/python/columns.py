"""Whole columns as Python values, and back. Common types cross without a Python loop."""

from __future__ import annotations

from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from types import NoneType
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import Sizes, Vector, as_array, as_list
from ivm.errors import SqlError
from ivm.python.values import Convert, reader, writer
from ivm.types import SqlType, definition
from ivm.types.buffers import string_parts, within
from ivm.types.calendar import DAY, UNIX_EPOCH, UNIX_EPOCH_DAYS
from storage.kernel.columns import ARROW_TYPES, to_array
from storage.kinds import Kind

Failures: TypeAlias = dict[int, SqlError]  # By the index of the row. Each row keeps its first.

# Python types whose values Arrow checks and converts just as `writer` would.
_DIRECT: dict[str, set[type]] = {
    "bool": {bool, NoneType},
    "int2": {int, NoneType},
    "int4": {int, NoneType},
    "int8": {int, NoneType},
    "float8": {float, int, NoneType},
    "text": {str, NoneType},
    "varchar": {str, NoneType},
    "bytea": {bytes, NoneType},
    "date": {date, NoneType},
    "timestamp": {datetime, NoneType},
    "timestamptz": {datetime, NoneType},
}
_FIRST_DAY, _LAST_DAY = -730_119, 2_921_939  # Of Python's dates, counted from 2000.
# The Arrow type, what to add to its count to get ours, and the least and greatest of ours that convert so.
TIMES = {
    "date": (pa.date32(), UNIX_EPOCH_DAYS, _FIRST_DAY + 1, _LAST_DAY - 1),
    "time": (pa.time64("us"), 0, 0, DAY - 1),
    "timestamp": (pa.timestamp("us"), UNIX_EPOCH, (_FIRST_DAY + 1) * DAY, _LAST_DAY * DAY),
    "timestamptz": (pa.timestamp("us", "UTC"), UNIX_EPOCH, (_FIRST_DAY + 1) * DAY, _LAST_DAY * DAY),
}


def as_times(array: pa.Array, name: str) -> pa.Array | None:
    """Under Arrow's own type for them, unless any is at or past an end of Python's range."""
    wanted, shift, least, greatest = TIMES[name]
    return (
        pc.subtract(array, pa.scalar(shift, array.type)).view(wanted)
        if within(array, least, greatest)
        else None
    )


def from_times(times: pa.Array, name: str, kind: Kind) -> pa.Array | None:
    wanted, shift, least, greatest = TIMES[name]
    ours = pc.add_checked(times.cast(wanted).view(ARROW_TYPES[kind]), pa.scalar(shift, ARROW_TYPES[kind]))
    return ours if within(ours, least, greatest) else None


def converted(convert: Convert, values: list[Any], failures: Failures) -> list[Any]:
    results: list[Any] = []
    for index, value in enumerate(values):
        try:
            results.append(None if value is None else convert(value))
        except SqlError as error:
            failures.setdefault(index, error)
            results.append(None)
    return results


def to_python(vector: Vector, type: SqlType, failures: Failures) -> list[Any]:
    """A value that Python cannot hold, such as a date before year 1, is None and a failure."""
    form = definition(type)
    is_long = len(vector) > Sizes.small and not type.enum
    by_numpy = is_long and form.name in ("date", "timestamp")
    if by_numpy and (times := as_times(as_array(vector, form.kind), form.name)) is not None:
        listed: list[Any] = times.to_numpy(zero_copy_only=False).tolist()
        return listed
    values, read = as_list(vector, form.kind), reader(type)
    if form.unpack is Decimal and None not in values:
        return list(map(Decimal, values))
    return values if read is None else converted(read, values, failures)


def from_python(values: list[Any], wanted: SqlType, failures: Failures) -> Vector:
    """A value that does not fit the type is null and a failure."""
    form = definition(wanted)
    if len(values) <= Sizes.small:
        return converted(writer(wanted), values, failures)
    if wanted.typmod < 0 and not wanted.enum and set(map(type, values)) <= _DIRECT.get(form.name, set()):
        with suppress(pa.ArrowInvalid, OverflowError, UnicodeError):
            if form.name in TIMES:
                array = from_times(pa.array(values, TIMES[form.name][0]), form.name, form.kind)
            else:
                array = pa.array(values, ARROW_TYPES[form.kind])
            if array is not None and not holds_nul(array):
                return array
    return to_array(converted(writer(wanted), values, failures), form.kind)


def holds_nul(array: pa.Array) -> bool:
    return array.type == pa.large_string() and not string_parts(array)[1].all()
