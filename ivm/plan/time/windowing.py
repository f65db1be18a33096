"""Builds the plan of a window table function from its arguments, or refuses them."""

from __future__ import annotations

from typing import TypeAlias

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Column, Const
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Columns, Plan, Windows
from ivm.plan.scalars import operate
from ivm.plan.time.offsets import TIME_OIDS
from ivm.plan.time.shapes import LONGEST, Shape, WindowKind
from ivm.plan.tree import extend
from ivm.types import INTERVAL, TIMESTAMPTZ, SqlType, describe
from ivm.types.calendar import DAY
from ivm.types.interval import Interval

MAX_WINDOWS_OF_A_ROW = 100_000
_NO_OFFSET = Interval(0, 0, 0)
_MILLISECOND = Const.of(Interval(0, 0, 1000), INTERVAL)

Length: TypeAlias = Interval | None  # None is SQL's null.


def windowed(
    source: Plan,
    time: Column,
    kind: WindowKind,
    size: Length,
    ids: ColumnIds,
    locale: Locale,
    *,
    step: Length = None,
    offset: Length = _NO_OFFSET,
    partition: Columns = (),
) -> Plan:
    """The source's columns, then window_start, window_end and window_time. A session's `size` is its gap."""
    if time.type.oid not in TIME_OIDS:
        message = f'the time column "{time.name}" must be a timestamp, not {describe(time.type)}'
        raise SqlError(SqlState.DATATYPE_MISMATCH, message)
    name = kind.upper()
    length = _positive(size, f"the {'gap' if kind is WindowKind.SESSION else 'size'} of {name}")
    if kind in (WindowKind.TUMBLE, WindowKind.SESSION):
        step = size
    stride = _positive(step, f"the {'slide' if kind is WindowKind.HOP else 'step'} of {name}")
    if kind is WindowKind.CUMULATE and length % stride:
        raise SqlError(
            SqlState.INVALID_PARAMETER_VALUE, "the size of CUMULATE must be a multiple of its step"
        )
    if length > stride * MAX_WINDOWS_OF_A_ROW:
        raise SqlError(
            SqlState.INVALID_PARAMETER_VALUE,
            f"{name} would put each row in as many as {-(-length // stride)} windows",
            hint=f"The limit is {MAX_WINDOWS_OF_A_ROW}. Make the size smaller, or the windows further apart.",
        )
    in_days = all(each is not None and not each.microseconds for each in (size, step))
    on_calendar = in_days and time.type.oid == TIMESTAMPTZ.oid and kind is not WindowKind.SESSION
    shape = Shape(
        kind,
        length,
        stride,
        _microseconds(offset, f"the offset of {name}"),
        locale.time_zone if on_calendar else None,
    )
    start, end, last = (
        ids.new(f"window_{part}", SqlType(time.type.oid)) for part in ("start", "end", "time")
    )
    return extend(
        Windows(source, time, shape, start, end, partition), {last: operate("-", end, _MILLISECOND)}
    )


def _microseconds(length: Length, what: str) -> int:
    if length is None:
        raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, f"{what} must not be null")
    if length.months:
        raise unsupported(f"a number of months or years as {what}", hint="Give it in days or less.")
    total: int = length.days * DAY + length.microseconds
    if abs(total) > LONGEST:
        raise SqlError(
            SqlState.INVALID_PARAMETER_VALUE, f"{what} is too long", hint="The limit is 1000 years."
        )
    return total


def _positive(length: Length, what: str) -> int:
    if (total := _microseconds(length, what)) <= 0:
        hint = "Use an interval such as INTERVAL '10 seconds'."
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, f"{what} must be greater than zero", hint=hint)
    return total
