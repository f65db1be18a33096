"""date, time, timestamp and timestamptz: days or microseconds since 2000-01-01, or since midnight."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ivm.environment import Locale
from ivm.types import calendar, iso_columns
from ivm.types.base import TypeDefinition, invalid_parameter, only_modifier
from ivm.types.buffers import column, numbers, within
from ivm.types.calendar import DAY, civil_from_days, clock_text, field_overflow, round_to_precision
from ivm.types.datetime_input import Moment, read_moment
from ivm.types.fixed import FixedWidth
from ivm.types.plain_columns import parse_dates
from ivm.types.zones import Zone, offset_text, session_zone
from storage.kinds import Kind

_FINEST_PRECISION = 6


def _date_text(days: int, time: str = "") -> str:
    year, month, day = civil_from_days(days)
    return f"{year if year > 0 else 1 - year:04}-{month:02}-{day:02}{time}{'' if year > 0 else ' BC'}"


class _Temporal(FixedWidth):
    category = "D"
    label: str  # In messages about its text.
    first: int
    last: int
    infinities: tuple[int, ...] = ()  # Negative, then positive.

    def from_moment(self, moment: Moment, locale: Locale) -> int:
        raise NotImplementedError

    def finite_text(self, value: int, locale: Locale) -> str:
        raise NotImplementedError

    def parse(self, text: str, locale: Locale) -> int:
        return self.parse_at(text, locale, None)

    def parse_at(self, text: str, locale: Locale, now: int | None) -> int:
        moment = read_moment(text, self.label, locale, now)
        if moment.infinity:
            return self.infinities[moment.infinity > 0]
        value = self.from_moment(moment, locale)
        if self.first <= value <= self.last:
            return value
        raise field_overflow(f'{self.label.split()[0]} out of range: "{text}"')

    def format(self, value: int, locale: Locale) -> str:
        if value in self.infinities:
            return "infinity" if value > 0 else "-infinity"
        return self.finite_text(value, locale)

    def receive(self, data: bytes) -> int:
        value: int = super().receive(data)
        if self.first <= value <= self.last or value in self.infinities:
            return value
        raise field_overflow(f"{self.label.split()[0]} out of range")

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        values = super().receive_column(data)
        return values if values is not None and within(values, self.first, self.last) else None


class Date(_Temporal):
    name, sql_name, label, oid, array_oid, kind = "date", "date", "date", 1082, 1182, Kind.INT32
    first, last = calendar.FIRST_DATE, calendar.LAST_DATE
    infinities = (calendar.DATE_MINUS_INFINITY, calendar.DATE_INFINITY)

    def from_moment(self, moment: Moment, locale: Locale) -> int:
        return moment.days

    def finite_text(self, value: int, locale: Locale) -> str:
        return _date_text(value)

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        return parse_dates(texts)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        return iso_columns.format_dates(values)


class _WithPrecision(_Temporal):
    kind = Kind.INT64

    def typmod(self, modifiers: Sequence[int]) -> int:
        precision = only_modifier(modifiers)
        if precision < 0:
            raise invalid_parameter(f"{self.describe(precision).upper()} precision must not be negative")
        return min(precision, _FINEST_PRECISION)

    def describe(self, typmod: int) -> str:
        return self.sql_name.replace(" ", f"({typmod}) ", 1)

    def fit(self, value: int, typmod: int, explicit: bool) -> int:
        return value if value in self.infinities else round_to_precision(value, typmod)

    def fit_column(self, values: pa.Array, typmod: int, explicit: bool) -> pa.Array | None:
        if not within(values, self.first, self.last):
            return None
        times, step = numbers(values), 10 ** (_FINEST_PRECISION - typmod)
        return (
            values
            if (times // step * step == times).all()
            else column(round_to_precision(times, typmod), values)
        )


class Time(_WithPrecision):
    name, sql_name, label, oid, array_oid = "time", "time without time zone", "time", 1083, 1183
    first, last = 0, DAY

    def from_moment(self, moment: Moment, locale: Locale) -> int:
        return moment.time

    def finite_text(self, value: int, locale: Locale) -> str:
        return clock_text(value)

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        return iso_columns.parse_times(texts)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        return iso_columns.format_times(values)


class Timestamp(_WithPrecision):
    name, sql_name, label = "timestamp", "timestamp without time zone", "timestamp"
    oid, array_oid = 1114, 1115
    first, last = calendar.FIRST_TIMESTAMP, calendar.LAST_TIMESTAMP
    infinities = (calendar.MINUS_INFINITY, calendar.INFINITY)

    def zone(self, locale: Locale) -> Zone | None:
        return None

    def from_moment(self, moment: Moment, locale: Locale) -> int:
        local, zone = moment.days * DAY + moment.time, self.zone(locale)
        return (moment.zone or zone).to_utc(local) if zone else local

    def finite_text(self, value: int, locale: Locale) -> str:
        zone = self.zone(locale)
        offset = zone.offset_at(value) if zone else 0
        days, time = divmod(value + offset, DAY)
        return _date_text(days, f" {clock_text(time)}{offset_text(offset) if zone else ''}")

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        return iso_columns.parse_timestamps(texts, self.zone(locale))

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        return iso_columns.format_timestamps(values, self.zone(locale))


class TimestampTz(Timestamp):
    name, oid, array_oid, preferred = "timestamptz", 1184, 1185, True
    sql_name = label = "timestamp with time zone"

    def zone(self, locale: Locale) -> Zone:
        return session_zone(locale)


DEFINITIONS: tuple[TypeDefinition, ...] = (
    Date("i", np.int32),
    Time("q", np.int64),
    Timestamp("q", np.int64),
    TimestampTz("q", np.int64),
)
