"""generate_series."""

from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ivm.batches.zset import Sizes
from ivm.expr.functions.numerics import add
from ivm.expr.functions.temporal import INFINITIES, operand_of, with_session_zone
from ivm.expr.functions.time_arithmetic import shift
from ivm.expr.registry import Family
from ivm.types import TIMESTAMP, Interval
from ivm.types.base import invalid_parameter
from ivm.types.buffers import Numbers, numbers, require, within
from ivm.types.calendar import checked_timestamp
from ivm.types.interval import fields, span
from ivm.types.numeric import ONE
from ivm.types.zones import UTC_ZONE, Zone

family = Family("Series")
_DOC = "The values from the first argument to the second, a step apart."
_Batches = Iterator[tuple[Numbers, list[pa.Array]]]
_LARGEST = 1 << 61  # Differences, and products of a step and a count, then fit int64.


def _direction(step: Any) -> int:
    if not step:
        raise invalid_parameter("step size cannot equal zero")
    return 1 if step > 0 else -1


def _integers(start: int, stop: int, step: int = 1) -> Iterator[tuple[int]]:
    return zip(range(start, stop + _direction(step), step))


def _progressions(starts: Numbers, stops: Numbers, steps: Numbers, type: pa.DataType) -> _Batches:
    require(steps.all())
    counts = np.maximum((stops - starts) // steps + 1, 0)
    require(counts.sum(dtype=np.float64) < _LARGEST)
    ends = np.cumsum(counts)
    begins, total = ends - counts, int(counts.sum())

    def batch(first: int) -> tuple[Numbers, list[pa.Array]]:
        last = min(first + Sizes.batch_rows, total)
        low, high = np.searchsorted(ends, [first, last - 1], "right")
        rows = np.arange(low, high + 1)
        sources = np.repeat(rows, np.minimum(ends[rows], last) - np.maximum(begins[rows], first))
        values = starts[sources] + (np.arange(first, last) - begins[sources]) * steps[sources]
        return sources, [pa.array(values).cast(type)]

    return map(batch, range(0, total, Sizes.batch_rows))


def _integer_columns(*operands: pa.Array) -> _Batches:
    require(all(within(operand, -_LARGEST, _LARGEST) for operand in operands))
    starts, stops, *steps = (numbers(operand).astype(np.int64) for operand in operands)
    return _progressions(starts, stops, steps[0] if steps else np.ones_like(starts), operands[0].type)


def _numerics(start: Decimal, stop: Decimal, step: Decimal = ONE) -> Iterator[tuple[Decimal]]:
    for label, value in (("start value", start), ("stop value", stop), ("step size", step)):
        if not value.is_finite():
            raise invalid_parameter(f"{label} cannot be {'NaN' if value.is_nan() else 'infinity'}")
    direction = _direction(step)
    while start.compare(stop) != direction:
        yield (start,)
        start = add(start, step)


def _times(zone: Zone, start: int, stop: int, step: Interval) -> Iterator[tuple[int]]:
    direction = _direction(span(step))
    while direction * start <= direction * stop:
        if start in INFINITIES[TIMESTAMP.oid]:
            raise invalid_parameter("start value cannot be infinity")
        yield (start,)
        start = checked_timestamp(shift(zone, start, step))


def _time_columns(zone: Zone, starts: pa.Array, stops: pa.Array, steps: pa.Array) -> _Batches:
    step = fields(steps)
    require(not step.months.any() and not (zone.changes and step.days.any()))
    return _progressions(operand_of(starts, TIMESTAMP), operand_of(stops, TIMESTAMP), span(step), pa.int64())


for _count in (2, 3):
    for _type, _row, _vector in (
        ("int4", _integers, _integer_columns),
        ("int8", _integers, _integer_columns),
        ("numeric", _numerics, None),
    ):
        family.add(f"generate_series({', '.join([_type] * _count)}) -> setof {_type}", _DOC, _row, _vector)
family.add(
    "generate_series(timestamp, timestamp, interval) -> setof timestamp",
    _DOC,
    partial(_times, UTC_ZONE),
    partial(_time_columns, UTC_ZONE),
)
family.add_generic(
    "generate_series(timestamptz, timestamptz, interval) -> setof timestamptz",
    _DOC,
    lambda args, result: with_session_zone(_times, _time_columns),
)
