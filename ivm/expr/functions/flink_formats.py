"""Flink's functions that write or read a time by a Java pattern."""

import re
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ivm.errors import SqlError, SqlState
from ivm.expr.flink import family, internal
from ivm.expr.flink.patterns import STANDARD
from ivm.expr.flink.reading import Reading, reader
from ivm.expr.flink.writing import write, write_column
from ivm.expr.functions.flink_times import FIRST_INSTANT, LAST_INSTANT
from ivm.expr.functions.temporal import operand_of, with_session_zone
from ivm.expr.functions.vectors import varies, with_constants
from ivm.expr.registry import Form
from ivm.types import TIMESTAMP
from ivm.types.base import invalid_parameter
from ivm.types.buffers import column, numbers, require, within
from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND, UNIX_EPOCH, checked_timestamp, is_finite
from ivm.types.integers import BIGINT
from ivm.types.interval import truncated
from ivm.types.zones import UTC_ZONE, Zone, named_zone

_ISO = "yyyy-MM-dd[[ ]['T']HH:mm[:ss[.S]]]"
_FIXED_ZONE = re.compile(r"(?:GMT|UTC|UT)?([-+])(\d{1,2}):?([0-5]\d)?", re.ASCII)
_SHORT_ZONES = {
    "Z": "UTC",
    "PST": "America/Los_Angeles",
    "CST": "America/Chicago",
    "AST": "America/Anchorage",
    "ECT": "Europe/Paris",
    "IST": "Asia/Kolkata",
    "CTT": "Asia/Shanghai",
    "JST": "Asia/Tokyo",
    "AET": "Australia/Sydney",
}


@lru_cache(maxsize=256)
def _java_zone(name: str) -> Zone:
    """Unlike PostgreSQL, Java takes GMT+8 to lie east."""
    if fixed := _FIXED_ZONE.fullmatch(name):
        size = int(fixed[2]) * HOUR + int(fixed[3] or 0) * MINUTE
        return Zone(-size if fixed[1] == "-" else size, name)
    if (zone := named_zone(_SHORT_ZONES.get(name, name))) is None:
        raise invalid_parameter(f'time zone "{name}" not recognized')
    return zone


def _zoned(signature: str, doc: str, row: Form, vector: Form) -> None:
    """The forms take the session's zone first. Only the first argument may vary in the vector form."""

    def guarded(zone: Zone, values: pa.Array, *others: Any) -> Any:
        return None if varies(*others) else vector(zone, values, *others)

    family.add_generic(signature, doc, lambda args, result: with_session_zone(row, guarded))


def _formatted(zone: Zone, time: int, pattern: str) -> Any:
    return write(zone, time, pattern) if is_finite(time) else None


def _formatted_column(zone: Zone, times: pa.Array, pattern: str) -> pa.Array:
    return write_column(zone, operand_of(times, TIMESTAMP), pattern, times)


def _instant(zone: Zone, reading: Reading) -> Any:
    return zone.to_utc(reading.local) if reading.offset is None else reading.local - reading.offset


def _rewritten(source: Zone, target: Zone, text: str, pattern: str) -> Any:
    reading = reader(STANDARD, legacy=True).read(text)
    return reading and write(target, _instant(source, reading), pattern, legacy=True)


def _rewritten_column(source: Zone, target: Zone, texts: pa.Array, pattern: str) -> pa.Array:
    reading, found = reader(STANDARD, legacy=True).read_column(texts)
    return write_column(target, _instant(source, reading), pattern, found, legacy=True)


_WRITTEN = "As text, by a Java pattern such as `yyyy-MM-dd HH:mm:ss`."
family.add(
    "date_format(timestamp, text) -> text",
    _WRITTEN,
    partial(_formatted, UTC_ZONE),
    with_constants(partial(_formatted_column, UTC_ZONE)),
)
_zoned("date_format(timestamptz, text) -> text", _WRITTEN, _formatted, _formatted_column)
family.add(
    "date_format(text, text) -> text",
    _WRITTEN,
    partial(_rewritten, UTC_ZONE, UTC_ZONE),
    with_constants(partial(_rewritten_column, UTC_ZONE, UTC_ZONE)),
)
family.add(
    "convert_tz(text, text, text) -> text",
    f"A local time in the first zone as one in the second, both as `{STANDARD}`.",
    lambda text, source, target: _rewritten(_java_zone(source), _java_zone(target), text, STANDARD),
    with_constants(
        lambda texts, source, target: _rewritten_column(
            _java_zone(source), _java_zone(target), texts, STANDARD
        )
    ),
)


def _from_unix(zone: Zone, seconds: int, pattern: str = STANDARD) -> Any:
    return write(zone, checked_timestamp(seconds * SECOND + UNIX_EPOCH), pattern, legacy=True)


def _from_unix_column(zone: Zone, seconds: pa.Array, pattern: str = STANDARD) -> pa.Array:
    require(within(seconds, FIRST_INSTANT // SECOND, LAST_INSTANT // SECOND))
    return write_column(zone, numbers(seconds) * SECOND + UNIX_EPOCH, pattern, seconds, legacy=True)


def _seconds(zone: Zone, reading: Reading) -> Any:
    return truncated(_instant(zone, reading) - UNIX_EPOCH, SECOND)[0]


def _to_unix(zone: Zone, text: str, pattern: str = STANDARD) -> Any:
    reading = reader(pattern, legacy=True).read(text)
    return BIGINT.least if reading is None else _seconds(zone, reading)


def _to_unix_column(zone: Zone, texts: pa.Array, pattern: str = STANDARD) -> pa.Array:
    reading, found = reader(pattern, legacy=True).read_column(texts)
    fits = found.is_valid().to_numpy(zero_copy_only=False)
    return column(np.where(fits, _seconds(zone, reading), BIGINT.least), texts)


for _pattern in ("", ", text"):
    _zoned(
        f"from_unixtime(int8{_pattern}) -> text",
        f"Seconds since 1970 as a local time, by a Java pattern or as `{STANDARD}`.",
        _from_unix,
        _from_unix_column,
    )
    _zoned(
        f"unix_timestamp(text{_pattern}) -> int8",
        "The inverse of `from_unixtime`. Text that does not fit gives the least bigint.",
        _to_unix,
        _to_unix_column,
    )


def _earlier_instant(zone: Zone, reading: Reading) -> Any:
    """Of the two, for a time that the clocks repeat."""
    local = reading.clamped
    if reading.offset is not None:
        return local - reading.offset
    later, earlier = zone.to_utc(local), local - zone.offset_at(local - DAY)
    return later + (earlier - later) * (zone.to_local(earlier) == local)


def _read_timestamp(text: str, pattern: str = _ISO, zone: str = "UTC") -> Any:
    reading = reader(pattern, legacy=False).read(text)
    return _earlier_instant(_java_zone(zone), reading) if reading and reading.in_range else None


def _read_timestamps(texts: pa.Array, pattern: str = _ISO, zone: str = "UTC") -> pa.Array:
    reading, found = reader(pattern, legacy=False).read_column(texts)
    require(reading.in_range.all())
    return column(_earlier_instant(_java_zone(zone), reading), found)


def _to_instant(text: str, pattern: str = _ISO, zone: str = "UTC") -> Any:
    if (time := _read_timestamp(text, pattern, zone)) is None:
        raise SqlError(SqlState.INVALID_DATETIME_FORMAT, f'"{text}" is not a time of the pattern "{pattern}"')
    return time


def _to_instants(texts: pa.Array, *options: str) -> pa.Array | None:
    times = _read_timestamps(texts, *options)
    return times if times.null_count == texts.null_count else None


internal.add("read_timestamp(text) -> timestamp", "", _read_timestamp, _read_timestamps, can_raise=False)
for _count in range(3):
    family.add(
        f"to_timestamp_ltz(text{', text' * _count}) -> timestamptz",
        "From text, by a Java pattern if one is given, and in UTC unless a zone is.",
        _to_instant,
        with_constants(_to_instants),
    )
