"""extract, date_part, date_trunc and date_bin."""

from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ivm.errors import SqlError, SqlState
from ivm.expr.functions.numerics import add, divide
from ivm.expr.functions.temporal import INFINITIES, TITLE, formula, midnight, operand_of, with_session_zone
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family, Form
from ivm.types import DATE, INTERVAL, NUMERIC, TIME, TIMESTAMP, TIMESTAMPTZ, Interval, SqlType, describe
from ivm.types import calendar as cal
from ivm.types.base import invalid_parameter
from ivm.types.buffers import column, require
from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND, civil_from_days, days_from_civil, field_overflow
from ivm.types.interval import span, truncated
from ivm.types.interval_input import MICROSECONDS_IN, YEARS_IN, unit_named
from ivm.types.numeric import EXACT
from ivm.types.scaled import Scaled
from ivm.types.strings import ascii_lower
from ivm.types.zones import UTC_ZONE, Zone, find_zone

family = Family(TITLE)


def _year(days: Any) -> Any:
    return civil_from_days(days)[0]


def _without_zero(count: Any) -> Any:
    """1 BC comes just before AD 1, and centuries likewise."""
    return count - (count <= 0)


_OF_DAYS: dict[str, Form] = {
    "day": lambda days: civil_from_days(days)[2],
    "month": lambda days: civil_from_days(days)[1],
    "quarter": lambda days: (civil_from_days(days)[1] + 2) // 3,
    "week": lambda days: cal.iso_week(days)[1],
    "year": lambda days: _without_zero(_year(days)),
    "decade": lambda days: _year(days) // 10,
    "century": lambda days: _without_zero((_year(days) + 99) // 100),
    "millennium": lambda days: _without_zero((_year(days) + 999) // 1000),
    "isoyear": lambda days: _without_zero(cal.iso_week(days)[0]),
    "dow": cal.weekday,
    "isodow": lambda days: cal.weekday(days - 1) + 1,
    "doy": lambda days: days - days_from_civil(_year(days), 1, 1) + 1,
}
_OF_DATE: dict[str, Form] = {
    "epoch": lambda days: (days - cal.UNIX_EPOCH_DAYS) * 86_400,
    "julian": lambda days: days + cal.JULIAN_DAY_OF_EPOCH,
}
_OF_CLOCK: dict[str, Form] = {
    "hour": lambda time: truncated(time, HOUR)[0],
    "minute": lambda time: truncated(truncated(time, HOUR)[1], MINUTE)[0],
    **dict.fromkeys(("second", "millisecond", "microsecond"), lambda time: truncated(time, MINUTE)[1]),
}


def _in_years(size: int, months: Any) -> Any:
    return truncated(months, 12 * size)[0]


_OF_MONTHS: dict[str, Form] = {
    "month": lambda months: truncated(months, 12)[1],
    "quarter": lambda months: truncated(truncated(months, 12)[1], 3)[0] + 1,
    **{unit: partial(_in_years, size) for unit, size in YEARS_IN.items()},
}
_OF_OFFSET: dict[str, Form] = {
    "timezone": lambda offset: offset // SECOND,
    "timezone_hour": _OF_CLOCK["hour"],
    "timezone_minute": _OF_CLOCK["minute"],
}
_SCALES = {"second": 6, "millisecond": 3, "epoch": 6}
_UNBOUNDED = {*YEARS_IN, "isoyear", "julian", "epoch"}
_FIELD_WORDS = {word: word for word in ("epoch", "julian", "isoyear", "dow", "isodow", "doy")}
_FIELD_WORDS |= {"j": "julian", "jd": "julian", "mm": "minute"}
_OFFSET_WORDS = {"timezone": "timezone", "timezone_h": "timezone_hour", "timezone_m": "timezone_minute"}
_YEAR = 365 * DAY + 6 * HOUR


def _unit(word: str, type: SqlType, *, extracting: bool) -> str:
    word = ascii_lower(word)
    unit = unit_named(word) or _OFFSET_WORDS.get(word[:10]) or (extracting and _FIELD_WORDS.get(word))
    if not unit:
        raise invalid_parameter(f'unit "{word}" not recognized for type {describe(type)}')
    return unit


def _not_for(word: str, type: SqlType) -> SqlError:
    message = f'unit "{ascii_lower(word)}" not supported for type {describe(type)}'
    return SqlError(SqlState.FEATURE_NOT_SUPPORTED, message)


class _Field(NamedTuple):
    unit: str
    read: Callable[[Zone, Any], Any]  # A count of the scale's last digit; for a Julian date, microseconds.
    scale: int


def _interval_epoch(value: Interval) -> Any:
    years, months = truncated(value.months, 12)
    return years * _YEAR + span(Interval(months, value.days, value.microseconds))


def _reader(unit: str, type: SqlType) -> Callable[[Zone, Any], Any] | None:
    of_days, of_clock = _OF_DAYS.get(unit), _OF_CLOCK.get(unit)
    if type == DATE:
        of_days = of_days or _OF_DATE.get(unit)
        return of_days and (lambda zone, days: of_days(days))
    if type == TIME:
        return (
            (lambda zone, time: time) if unit == "epoch" else of_clock and (lambda zone, time: of_clock(time))
        )
    if type == INTERVAL:
        if of_clock:
            return lambda zone, value: of_clock(value.microseconds)
        if unit in _OF_MONTHS:
            return lambda zone, value: _OF_MONTHS[unit](value.months)
        return {
            "day": lambda zone, value: value.days,
            "epoch": lambda zone, value: _interval_epoch(value),
        }.get(unit)
    if of_days:
        return lambda zone, time: of_days(zone.to_local(time) // DAY)
    if of_clock:
        return lambda zone, time: of_clock(zone.to_local(time) % DAY)
    if unit == "epoch":
        return lambda zone, time: time - cal.UNIX_EPOCH
    if unit == "julian":
        return lambda zone, time: zone.to_local(time) + cal.JULIAN_DAY_OF_EPOCH * DAY
    return (
        (lambda zone, time: _OF_OFFSET[unit](zone.offset_at(time) + 0 * time))
        if type == TIMESTAMPTZ
        else None
    )


@lru_cache(maxsize=256)
def _field(word: str, type: SqlType) -> _Field:
    unit = _unit(word, type, extracting=True)
    read = _reader(unit, type)
    if read is None:
        raise _not_for(word, type)
    return _Field(unit, read, 0 if type == DATE else _SCALES.get(unit, 0))


def _as_float(field: _Field, zone: Zone, value: Any, type: SqlType) -> Any:
    """Summed in PostgreSQL's order, which decides the last bit."""
    if field.unit == "epoch" and type == INTERVAL:
        years, months = truncated(value.months, 12)
        return value.microseconds / 1e6 + 31_557_600.0 * years + 2_592_000.0 * months + 86_400.0 * value.days
    units = field.read(zone, value)
    if field.unit == "julian":
        return units // DAY + (units % DAY // SECOND + units % SECOND / 1e6) / 86_400
    if field.unit in ("second", "millisecond"):
        seconds, rest = truncated(units, SECOND)
        return seconds * 10.0 ** (6 - field.scale) + rest / 10.0**field.scale
    return units / 10.0**field.scale


def _extraction(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    type, exact = SqlType(args[1].oid), result == NUMERIC
    source = TIMESTAMP if type == DATE and not exact else type
    infinities = INFINITIES.get(type.oid, ())

    def row(zone: Zone, word: str, value: Any) -> Any:
        if value in infinities:
            unit = _unit(word, source, extracting=True) if source != DATE else _field(word, source).unit
            infinity = (Decimal if exact else float)("inf" if value > 0 else "-inf")
            return infinity if unit in _UNBOUNDED else None
        if not exact:
            value = value if source == type else midnight(value)
            return _as_float(_field(word, source), zone, value, source)
        field = _field(word, source)
        units = field.read(zone, value)
        if field.unit == "julian" and type != DATE:
            return add(Decimal(units // DAY), divide(Decimal(units % DAY), Decimal(DAY)))
        return Decimal(units).scaleb(-field.scale, EXACT)

    def vector(zone: Zone, word: Any, values: pa.Array) -> pa.Array:
        require(isinstance(word, str) and values.null_count < len(values))
        operand = operand_of(values, type)
        field = _field(word, source)
        if not exact:
            return column(
                _as_float(field, zone, operand if source == type else operand * DAY, source), values
            )
        require(field.unit != "julian" or type == DATE)
        return Scaled(column(field.read(zone, operand), values), field.scale).array()

    def is_safe(word: str | None, value: Any) -> bool:
        try:
            return source == type and word is not None and bool(_field(word, type))
        except SqlError:
            return False

    if type == TIMESTAMPTZ:
        return with_session_zone(row, vector, safe_with=is_safe)
    return Implementation(partial(row, UTC_ZONE), partial(vector, UTC_ZONE), safe_with=is_safe)


for _type in ("date", "time", "timestamp", "timestamptz", "interval"):
    family.add_generic(
        f"extract(text, {_type}) -> numeric", "A field, such as `year`, `dow` or `epoch`.", _extraction
    )
    family.add_generic(f"date_part(text, {_type}) -> float8", "As `extract`, in floating point.", _extraction)


def _first_day(unit: str, days: Any) -> Any:
    if unit in ("day", "week"):
        return days if unit == "day" else cal.monday_of(days)
    year, month, day = civil_from_days(days)
    if unit in ("month", "quarter"):
        return days - day + 1 if unit == "month" else days_from_civil(year, (month - 1) // 3 * 3 + 1, 1)
    first = int(unit != "decade")  # Centuries begin with the year 1.
    return days_from_civil((year - first) // YEARS_IN[unit] * YEARS_IN[unit] + first, 1, 1)


def _truncate(type: SqlType, zone: Zone, word: str, time: Any) -> Any:
    unit, local = _unit(word, type, extracting=False), zone.to_local(time)
    if step := MICROSECONDS_IN.get(unit):
        return (
            time - local + local // step * step
        )  # The offset stays, even in an hour that the clocks repeat.
    if unit in _OF_OFFSET:
        raise _not_for(word, type)
    return zone.to_utc(_first_day(unit, local // DAY) * DAY)


def _truncate_interval(word: str, value: Interval) -> Interval:
    unit = _unit(word, INTERVAL, extracting=False)
    months, days, time = value
    if step := MICROSECONDS_IN.get(unit):
        return Interval(months, days, time - truncated(time, step)[1])
    if unit == "week" or unit in _OF_OFFSET:
        raise _not_for(word, INTERVAL)
    step = 12 * YEARS_IN[unit] if unit in YEARS_IN else 3 if unit == "quarter" else 1
    return Interval(months - truncated(months, step)[1], days if unit == "day" else 0, 0)


def _stays_in_range(word: str | None, time: int | None) -> bool:
    """The first timestamp begins a week, but not a month."""
    return unit_named(ascii_lower(word or "")) in (*MICROSECONDS_IN, "day", "week")


_TRUNCATED = "Down to a whole unit, such as `hour` or `month`, in the session's zone or the one given."
for _parameters, _build in (
    ("timestamp) -> timestamp", formula(partial(_truncate, TIMESTAMP, UTC_ZONE), safe_with=_stays_in_range)),
    ("timestamptz) -> timestamptz", formula(partial(_truncate, TIMESTAMPTZ), zoned=True)),
    (
        "timestamptz, text) -> timestamptz",
        formula(lambda word, time, zone: _truncate(TIMESTAMPTZ, find_zone(zone), word, time)),
    ),
    ("interval) -> interval", formula(_truncate_interval)),
):
    family.add_generic(f"date_trunc(text, {_parameters}", _TRUNCATED, _build)


def _bin(stride: Interval, time: Any, origin: Any) -> Any:
    require(not isinstance(stride.months, np.ndarray))
    if stride.months:
        message = "timestamps cannot be binned into intervals containing months or years"
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, message)
    step, distance = span(stride), time - origin
    if abs(step) >= 1 << 63 or (isinstance(distance, int) and abs(distance) >= 1 << 63):
        raise field_overflow("interval out of range")
    if step <= 0:
        raise field_overflow("stride must be greater than zero")
    return origin + distance // step * step


def _bin_infinite(stride: Interval, time: int, origin: int) -> int:
    if cal.is_finite(time):
        raise field_overflow("origin out of range")
    return time


for _type in ("timestamp", "timestamptz"):
    family.add_generic(
        f"date_bin(interval, {_type}, {_type}) -> {_type}",
        "The start of the time's bin, for bins of the given length that begin at the last argument.",
        formula(_bin, infinite=_bin_infinite),
    )
