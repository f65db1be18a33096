"""Flink's functions on dates and times, other than those that take a pattern."""

import math
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ivm.environment import Environment
from ivm.errors import unsupported
from ivm.expr.flink import family, internal
from ivm.expr.flink.units import MICROSECONDS_IN, MILLISECOND, MONTHS_IN
from ivm.expr.functions.session import session_of
from ivm.expr.functions.temporal import formula
from ivm.expr.functions.vectors import with_constants
from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.registry import Form
from ivm.types import SqlType
from ivm.types import calendar as cal
from ivm.types.base import invalid_parameter
from ivm.types.buffers import column, numbers, require, within
from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND, UNIX_EPOCH, civil_from_days, days_from_civil
from ivm.types.integers import INTEGER
from ivm.types.interval import truncated
from ivm.types.zones import Zone

# Flink's own range, in microseconds since 1970.
FIRST_INSTANT, LAST_INSTANT = (days_from_civil(year, 1, 1) * DAY - UNIX_EPOCH for year in (0, 10_000))

_FIELDS: dict[str, tuple[str, Form]] = {
    "year": ("The year.", lambda days, _: civil_from_days(days)[0]),
    "quarter": ("The quarter, from 1.", lambda days, _: (civil_from_days(days)[1] + 2) // 3),
    "month": ("The month, from 1.", lambda days, _: civil_from_days(days)[1]),
    "week": ("The ISO week.", lambda days, _: cal.iso_week(days)[1]),
    "dayofyear": ("From 1.", lambda days, _: days - days_from_civil(civil_from_days(days)[0], 1, 1) + 1),
    "dayofmonth": ("From 1.", lambda days, _: civil_from_days(days)[2]),
    "dayofweek": ("Sunday is 1.", lambda days, _: cal.weekday(days) + 1),
    "hour": ("The hour of the day.", lambda _, clock: clock // HOUR),
    "minute": ("The minute of the hour.", lambda _, clock: clock // MINUTE % 60),
    "second": ("The whole seconds of the minute.", lambda _, clock: clock // SECOND % 60),
}


def _declare_field(name: str, doc: str, read: Form) -> None:
    def of_local(time: Any) -> Any:
        return read(*divmod(time, DAY))

    def of_instant(zone: Zone, time: Any) -> Any:
        return of_local(zone.to_local(time))

    builders = {
        "date": formula(lambda days: read(days, 0 * days), can_raise=False),
        "timestamp": formula(of_local, can_raise=False),
        "timestamptz": formula(of_instant, zoned=True, can_raise=False),
    }
    if name in MICROSECONDS_IN and name != "week":
        builders["time"] = builders["timestamp"]
    for type, build in builders.items():
        family.add_generic(f"{name}({type}) -> int8", doc, build)


for _name, (_doc, _read) in _FIELDS.items():
    _declare_field(_name, _doc, _read)


def _unit_length(unit: str) -> int:
    if unit not in MICROSECONDS_IN:
        raise invalid_parameter(f'unit "{unit}" not recognized')
    return MICROSECONDS_IN[unit]


def _months_between(start: Any, end: Any) -> Any:
    """Whole months from date to date, and one less if they end on the day but before the time of day."""
    (first, first_clock), (last, last_clock) = divmod(start, DAY), divmod(end, DAY)
    sign = 1 - 2 * (last < first)
    earlier, later = first + (last - first) * (sign < 0), last + (first - last) * (sign < 0)
    (year, month, _), (later_year, later_month, _) = civil_from_days(earlier), civil_from_days(later)
    months = 12 * (later_year - year) + later_month - month
    months = sign * (months - (cal.add_months(earlier, months) > later))
    return months - ((cal.add_months(first, months) == last) & (last_clock < first_clock))


def _difference(scale: int, unit: str, start: Any, end: Any) -> Any:
    if unit != "microsecond":  # Flink counts in milliseconds.
        start, end = (time * scale // MILLISECOND * MILLISECOND for time in (start, end))
    else:
        start, end = start * scale, end * scale
    if unit in MONTHS_IN:
        count = truncated(_months_between(start, end), MONTHS_IN[unit])[0]
    else:
        count = truncated(end - start, _unit_length(unit))[0]
    return count if isinstance(count, np.ndarray) else INTEGER.checked(count)


def _added(scale: int, unit: str, count: Any, time: Any) -> Any:
    if isinstance(count, np.ndarray) or isinstance(time, np.ndarray):
        require(np.abs(np.float64(count)).max(initial=0) * MICROSECONDS_IN.get(unit, 366 * DAY) < 2.0**61)
    if unit not in MONTHS_IN:
        return time + count * _unit_length(unit) // scale
    days = time * scale // DAY
    return time + (cal.add_months(days, count * MONTHS_IN[unit]) - days) * (DAY // scale)


def _added_to_clock(unit: str, count: Any, time: Any) -> Any:
    return (time + count % (DAY // math.gcd(DAY, step := MICROSECONDS_IN.get(unit, DAY))) * step) % DAY


for _type in ("date", "time", "timestamp", "timestamptz"):
    _scale = DAY if _type == "date" else 1
    family.add_generic(
        f"timestampdiff(text, {_type}, {_type}) -> int4",
        "`TIMESTAMPDIFF(unit, start, end)`: the whole units between them. Instants are taken in UTC.",
        formula(partial(_difference, _scale)),
    )
    family.add_generic(
        f"timestampadd(text, int8, {_type}) -> {_type}",
        "`TIMESTAMPADD(unit, count, time)`: so many units later. Instants are taken in UTC.",
        formula(_added_to_clock if _type == "time" else partial(_added, _scale)),
    )


def _digits(precision: int) -> int:
    if not 0 <= precision <= 9:
        raise invalid_parameter(f"the precision of TO_TIMESTAMP_LTZ must be between 0 and 9, not {precision}")
    return int(10**precision)


def _instant(microseconds: int) -> int | None:
    return microseconds + UNIX_EPOCH if FIRST_INSTANT <= microseconds < LAST_INSTANT else None


def _from_count(count: int, precision: int) -> int | None:
    return _instant(count * SECOND // _digits(precision))


def _from_counts(counts: pa.Array, precision: int) -> pa.Array:
    units = _digits(precision)
    require(within(counts, -(-FIRST_INSTANT * units // SECOND), (LAST_INSTANT - 1) * units // SECOND))
    given = numbers(counts).astype(np.int64)
    return column(
        (given * (SECOND // units) if units <= SECOND else given // (units // SECOND)) + UNIX_EPOCH, counts
    )


def _from_float(count: float, precision: int) -> int | None:
    """To the millisecond, unless the precision is finer."""
    step = MILLISECOND if precision <= 3 else 1
    steps = count * (SECOND // step / _digits(precision))
    return _instant(math.floor(steps) * step) if math.isfinite(steps) else None


def _from_numeric(count: Decimal, precision: int) -> int | None:
    return _from_count(int(count), precision) if count.is_finite() and count.adjusted() < 30 else None


_FROM_NUMBERS: dict[str, tuple[Form, Form | None]] = {
    **dict.fromkeys(("int4", "int8"), (_from_count, with_constants(_from_counts))),
    "float8": (_from_float, None),
    "numeric": (_from_numeric, None),
}
for _type, (_row, _vector) in _FROM_NUMBERS.items():
    family.add(
        f"to_timestamp_ltz({_type}, int4=3) -> timestamptz",
        "From a count since 1970: of seconds at precision 0, of milliseconds at 3. Null after 9999.",
        _row,
        _vector,
        safe_with=lambda count, precision: precision is not None and 0 <= precision <= 9,
    )


@family("unix_timestamp() -> int8", volatility=Volatility.STABLE)
def unix_timestamp(environment: Environment) -> int:
    """The seconds since 1970, at the start of the statement."""
    return (session_of(environment).statement_time - UNIX_EPOCH) // SECOND


@family("current_watermark(timestamp) -> timestamp", volatility=Volatility.STABLE, strict=False)
@family("current_watermark(timestamptz) -> timestamptz", volatility=Volatility.STABLE, strict=False)
def current_watermark(environment: Environment, time: int | None) -> int:
    """In a materialized view: the watermark of the column when the row arrived, or null if it had none."""
    hint = "tidewell.watermarks shows the present watermarks."
    raise unsupported("CURRENT_WATERMARK outside a materialized view", hint=hint)


@internal.generic("proctime() -> timestamptz")
def processing_time(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """Of a PROCTIME() column. No two rows share one, so that it gives the order of their arrival."""
    last = 0

    def row(environment: Environment) -> int:
        nonlocal last
        now = session_of(environment).clock()
        last = last + 1 if now <= last < now + SECOND else now
        return last

    return Implementation(row, can_raise=False, volatility=Volatility.VOLATILE, uses_environment=True)
