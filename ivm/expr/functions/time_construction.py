"""Dates, times and intervals from their parts, from other zones and from each other."""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from ivm.environment import Environment, Locale
from ivm.expr.functions.session import local_now
from ivm.expr.functions.temporal import TITLE, formula, valid_timestamp
from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.registry import Family, implementation
from ivm.types import INTERVAL, Interval, SqlType, calendar, definition
from ivm.types.base import invalid_parameter
from ivm.types.buffers import column, numbers, require
from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND, civil_from_days, days_in_month, field_overflow
from ivm.types.datetime_input import offset_zone
from ivm.types.interval import truncated
from ivm.types.time_tokens import OffsetOutOfRange, Unreadable
from ivm.types.zones import UTC_ZONE, Zone, find_zone, session_zone

family = Family(TITLE)


def _days(year: int, month: int, day: int) -> int:
    counted = year + (year < 0)
    if not (-(1 << 31) < year != 0 and 1 <= month <= 12 and 1 <= day <= days_in_month(counted, month)):
        raise field_overflow(f"date field value out of range: {year}-{month:02}-{day:02}")
    days: int = calendar.days_from_civil(counted, month, day)
    return days


@family("make_date(year int4, month int4, day int4) -> date")
def make_date(year: int, month: int, day: int) -> int:
    """From its fields. A negative year is BC."""
    return calendar.checked_date(_days(year, month, day))


@family("make_time(hour int4, min int4, sec float8) -> time")
def make_time(hour: int, minute: int, second: float) -> int:
    """From its fields."""
    if hour >= 0 and 0 <= minute < 60 and abs(second) < 61 and 0 <= round(second * SECOND) <= MINUTE:
        time = hour * HOUR + minute * MINUTE + round(second * SECOND)
        if time <= DAY:
            return time
    raise field_overflow(f"time field value out of range: {hour}:{minute:02}:{second:02g}")


_FIELDS = "year int4, month int4, mday int4, hour int4, min int4, sec float8"


@family(f"make_timestamp({_FIELDS}) -> timestamp")
def make_timestamp(year: int, month: int, day: int, hour: int, minute: int, second: float) -> int:
    """From its fields."""
    return calendar.checked_timestamp(_days(year, month, day) * DAY + make_time(hour, minute, second))


def _zone_or_offset(text: str) -> Zone:
    """Here, unlike in AT TIME ZONE, +2 is east of Greenwich."""
    if text[:1].isdigit():
        raise invalid_parameter(f'invalid input syntax for type numeric time zone: "{text}"')
    try:
        return offset_zone(text)
    except OffsetOutOfRange:
        raise invalid_parameter(f'numeric time zone "{text}" out of range') from None
    except Unreadable:
        return find_zone(text)


@family(f"make_timestamptz({_FIELDS}) -> timestamptz", volatility=Volatility.LOCALE)
@family(f"make_timestamptz({_FIELDS}, timezone text) -> timestamptz", volatility=Volatility.LOCALE)
def make_timestamptz(environment: Environment, *fields: Any) -> int:
    """From its fields, in the session's zone or the one given."""
    local = make_timestamp(*fields[:6])
    zone = _zone_or_offset(fields[6]) if fields[6:] else session_zone(environment.locale)
    return calendar.checked_timestamp(zone.to_utc(local))


def _microseconds(seconds: Any) -> Any:
    if isinstance(seconds, np.ndarray):
        require((np.abs(seconds) < 1e11).all())
        return np.rint(seconds * SECOND).astype(np.int64)
    if not abs(seconds) < 1e13:
        raise field_overflow("interval out of range")
    return round(seconds * SECOND)


def _make_interval(
    years: Any, months: Any, weeks: Any, days: Any, hours: Any, minutes: Any, seconds: Any
) -> Interval:
    time = hours * HOUR + minutes * MINUTE + _microseconds(seconds)
    return Interval(12 * years + months, 7 * weeks + days, time)


family.add_generic(
    "make_interval(years int4=0, months int4=0, weeks int4=0, days int4=0, hours int4=0, mins int4=0, "
    "secs float8=0) -> interval",
    "From its fields.",
    formula(_make_interval),
)


def _from_epochs(values: pa.Array) -> pa.Array:
    return column(valid_timestamp(_microseconds(numbers(values) + calendar.UNIX_EPOCH / SECOND)), values)


@family("to_timestamp(float8) -> timestamptz", _from_epochs)
def from_epoch(seconds: float) -> int:
    """From seconds since 1970."""
    if math.isnan(seconds):
        raise field_overflow("timestamp cannot be NaN")
    if math.isinf(seconds):
        return calendar.INFINITY if seconds > 0 else calendar.MINUS_INFINITY
    if abs(seconds) < 1e13:
        time = round((seconds + calendar.UNIX_EPOCH / SECOND) * SECOND)
        if calendar.FIRST_TIMESTAMP <= time <= calendar.LAST_TIMESTAMP:
            return time
    raise field_overflow(f'timestamp out of range: "{seconds:g}"')


def _zone(given: str | Interval) -> Zone:
    if isinstance(given, str):
        return find_zone(given)
    require(not isinstance(given.months, np.ndarray))
    if given.months or given.days:
        text = definition(INTERVAL).format(given, Locale())
        raise invalid_parameter(f'interval time zone "{text}" must not include months or days')
    return Zone(truncated(given.microseconds, SECOND)[0] * SECOND)


for _given in ("text", "interval"):
    family.add_generic(
        f"timezone({_given}, timestamptz) -> timestamp",
        "AT TIME ZONE: the local time in that zone.",
        formula(lambda zone, time: _zone(zone).to_local(time)),
    )
    family.add_generic(
        f"timezone({_given}, timestamp) -> timestamptz",
        "AT TIME ZONE: the instant at which that zone has the local time.",
        formula(lambda zone, time: _zone(zone).to_utc(time)),
    )


def _age(zone: Zone, later: Any, earlier: Any) -> Interval:
    """Field by field. A borrowed month has the length of the earlier time's month."""
    sign = 1 - 2 * (later < earlier)
    swap = (earlier - later) * (later < earlier)
    end_days, end_time = divmod(zone.to_local(later + swap), DAY)
    start_days, start_time = divmod(zone.to_local(earlier - swap), DAY)
    end, start = civil_from_days(end_days), civil_from_days(start_days)
    carry, time = divmod(end_time - start_time, DAY)
    days, length = end[2] - start[2] + carry, days_in_month(start[0], start[1])
    borrowed = (length - 1 - days) // length * (days < 0)
    months = 12 * (end[0] - start[0]) + end[1] - start[1] - borrowed
    return Interval(sign * months, sign * (days + borrowed * length), sign * time)


def _refuse_infinite(*values: int) -> None:
    raise field_overflow("timestamp out of range")


def _age_today(zoned: bool, environment: Environment, time: int) -> Interval:
    zone = session_zone(environment.locale) if zoned else UTC_ZONE
    return _age(zone, zone.to_utc(local_now(environment) // DAY * DAY), calendar.checked_timestamp(time))


_AGE = "The difference in years, months, days and time. One argument is subtracted from today's midnight."
for _type, _zoned in (("timestamp", False), ("timestamptz", True)):
    _build = formula(_age if _zoned else partial(_age, UTC_ZONE), zoned=_zoned, infinite=_refuse_infinite)
    family.add_generic(f"age({_type}, {_type}) -> interval", _AGE, _build)
    family.add(f"age({_type}) -> interval", _AGE, partial(_age_today, _zoned), volatility=Volatility.STABLE)


def _carried(large: Any, small: Any, size: int) -> tuple[Any, Any]:
    """Two neighbouring fields, with the smaller below its size and both of one sign."""
    carry, small = truncated(small, size)
    large = large + carry
    step = 1 * ((large > 0) & (small < 0)) - 1 * ((large < 0) & (small > 0))
    return large - step, small + step * size


def _justify(value: Interval) -> Interval:
    days, time = _carried(30 * value.months + value.days, value.microseconds, DAY)
    return Interval(*truncated(days, 30), time)


for _name, _doc, _compute in (
    (
        "days",
        "With each 30 days as a month.",
        lambda value: Interval(*_carried(value.months, value.days, 30), value[2]),
    ),
    (
        "hours",
        "With each 24 hours as a day.",
        lambda value: Interval(value[0], *_carried(value.days, value.microseconds, DAY)),
    ),
    ("interval", "Both of those, and with one sign throughout.", _justify),
):
    family.add_generic(f"justify_{_name}(interval) -> interval", _doc, formula(_compute))


def _finite(value: Any) -> Any:
    """True, or an array of it."""
    same = value.days if isinstance(value, Interval) else value
    return same == same


for _type in ("date", "timestamp", "timestamptz", "interval"):
    family.add_generic(
        f"isfinite({_type}) -> bool",
        "False for `infinity` and `-infinity`.",
        formula(_finite, infinite=lambda value: False, can_raise=False),
    )


def _period(start: int | None, end: int | None) -> tuple[int | None, int | None]:
    if start is None:
        return end, None
    return (start, end) if end is None or start <= end else (end, start)


def _overlaps(*ends: int | None) -> bool | None:
    first, second = _period(*ends[:2]), _period(*ends[2:])
    if first[0] is None or second[0] is None:
        return None
    if first[0] != second[0]:
        earlier, later = (first, second[0]) if first[0] < second[0] else (second, first[0])
        if earlier[1] is not None and later < earlier[1]:
            return True
    return None if first[1] is None or second[1] is None else first[0] == second[0]


def _overlapping(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    type = SqlType(args[0].oid)
    name = definition(type).name
    plus = implementation(f"+({name},interval)", (type, INTERVAL), type)

    def row(*values: Any) -> bool | None:
        leading, ends = values[:-4], list(values[-4:])
        for at in (1, 3):
            if isinstance(ends[at], Interval):
                ends[at] = None if ends[at - 1] is None else plus.row(*leading, ends[at - 1], ends[at])
        return _overlaps(*ends)

    return replace(plus, row=row, vector=None, strict=False)


for _type in ("time", "timestamp", "timestamptz"):
    for _first, _second in product((_type, "interval"), repeat=2):
        family.add_generic(
            f"overlaps({_type}, {_first}, {_type}, {_second}) -> bool",
            "OVERLAPS: whether two periods, each a start with an end or a length, share an instant.",
            _overlapping,
        )
