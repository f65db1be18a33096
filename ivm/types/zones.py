"""Time zones. Offsets are microseconds east of UTC; times are integers or int64 numpy arrays."""

import io
import re
import struct
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ivm.environment import Locale
from ivm.types.base import invalid_parameter
from ivm.types.calendar import DAY, DAYS_IN_400_YEARS, HOUR, MINUTE, SECOND, days_from_civil
from ivm.types.zone_abbreviations import ABBREVIATIONS

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_BEFORE_ANY_RULE, _AFTER_ANY_CHANGE = (days_from_civil(year, 1, 1) * DAY for year in (1000, 2400))
_LONGEST_NAME = 255
_LABEL, _OFFSET = r"(<[^>]*>|[^-+,0-9<]*)", r"([-+]?[0-9]{1,3}(?::[0-9]{1,2}){0,2})"
_POSIX = re.compile(rf"{_LABEL}{_OFFSET}(?:([A-Z]{{3,}}){_OFFSET}?(,[-+,./:0-9JM]+)?)?")
_HOURS = re.compile(r"\s*[-+]?(?:[0-9]{1,3}(?:\.[0-9]*)?|\.[0-9]+)")
_INTERVAL = re.compile(r"interval\s*'([-+]?[0-9]{1,3}:[0-9]{2}(?::[0-9]{2})?)'", re.IGNORECASE)
_DEFAULT_RULES = ",M3.2.0,M11.1.0"


class Zone:
    """A zone whose offset never changes."""

    changes = False

    def __init__(self, offset: int, label: str = "") -> None:
        self._offset, self._label = offset, label

    def offset_at(self, utc: Any) -> Any:
        return self._offset

    def abbreviation(self, utc: int) -> str:
        return self._label

    def to_local(self, utc: Any) -> Any:
        return utc + self.offset_at(utc)

    def to_utc(self, local: Any) -> Any:
        return local - self._offset


UTC_ZONE = Zone(0, "UTC")


class _RuledZone(Zone):
    changes = True

    def __init__(self, rules: ZoneInfo) -> None:
        self._rules = rules
        self._day = lru_cache(maxsize=16_384)(self._find_day)

    def _moment(self, utc: int) -> datetime:
        """Python knows fewer years, so a far one is replaced by one with the same rules and calendar."""
        if utc > _AFTER_ANY_CHANGE:
            utc = _AFTER_ANY_CHANGE + (utc - _AFTER_ANY_CHANGE) % (DAYS_IN_400_YEARS * DAY)
        return (_EPOCH + max(utc, _BEFORE_ANY_RULE) * _MICROSECOND).astimezone(self._rules)

    def _look_up(self, utc: int) -> int:
        return (self._moment(utc).utcoffset() or timedelta()) // _MICROSECOND

    def _find_day(self, day: int) -> tuple[int, int, int]:
        """The offset at the day's start, the time at which it changes, and the offset from then on."""
        start = day * DAY
        first, last = self._look_up(start), self._look_up(start + DAY - SECOND)
        if first == last:
            return first, start, last
        seconds = range(start, start + DAY, SECOND)
        return first, seconds[bisect_left(seconds, True, key=lambda at: self._look_up(at) != first)], last

    def offset_at(self, utc: Any) -> Any:
        days = utc // DAY
        if isinstance(utc, int):
            before, change, after = self._day(days)
            return before if utc < change else after
        if len(days) and np.ptp(days) < len(days):
            distinct, places = np.arange(days.min(), days.max() + 1), days - days.min()
        else:
            distinct, places = np.unique(days, return_inverse=True)
        table = np.array([self._day(day) for day in distinct.tolist()], np.int64).reshape(-1, 3).T
        return np.where(utc < table[1][places], table[0][places], table[2][places])

    def abbreviation(self, utc: int) -> str:
        return self._moment(utc).tzname() or ""

    def to_utc(self, local: Any) -> Any:
        """A time that the clocks skip takes the offset before the change; one they repeat, that after it."""
        before, after = self.offset_at(local - DAY), self.offset_at(local + DAY)
        return local - before - (after - before) * (self.offset_at(local - after) == after)


@cache
def database_names() -> dict[str, str]:
    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text().split()}


def _signed_clock(text: str) -> int:
    parts = map(int, text.lstrip("+-").split(":"))
    size = sum(part * unit for part, unit in zip(parts, (HOUR, MINUTE, SECOND), strict=False))
    return -size if text[0] == "-" else size


def _posix_zone(text: str) -> Zone | None:
    """Such as UTC+3 or CET-1CEST,M3.5.0,M10.5.0/3. The offsets count westwards."""
    match = _POSIX.fullmatch(text)
    if match is None or abs(offset := -_signed_clock(match[2])) >= 7 * DAY:
        return None
    if not match[3]:
        return Zone(offset, match[1].strip("<>"))
    # zoneinfo reads such rules only at the end of a zone file, so they get an otherwise empty one.
    block = struct.pack(">4sc15x6ll2Bx", b"TZif", b"2", 0, 0, 0, 0, 1, 1, 0, 0, 0)
    footer = f"\n{text}{'' if match[5] else _DEFAULT_RULES}\n".encode()
    try:
        zone = _RuledZone(ZoneInfo.from_file(io.BytesIO(2 * block + footer)))
        zone.offset_at(0), zone.offset_at(180 * DAY)  # Offsets of a day or more fail only when used.
    except ValueError:
        return None
    return zone


@lru_cache(maxsize=256)
def named_zone(name: str) -> Zone | None:
    """By its name in the time zone database, in any letter case, or by POSIX rules."""
    if name.upper() == "UTC":
        return UTC_ZONE
    if known := database_names().get(name.lower()):
        return _RuledZone(ZoneInfo(known))
    return _posix_zone(name.upper()) if len(name) <= _LONGEST_NAME else None


def abbreviated_zone(name: str) -> Zone | None:
    minutes = ABBREVIATIONS.get(name.lower())
    return None if minutes is None else Zone(minutes * MINUTE, name.upper())


def find_zone(name: str) -> Zone:
    """As AT TIME ZONE does."""
    zone = abbreviated_zone(name) or named_zone(name)
    if zone is None:
        raise invalid_parameter(f'time zone "{name}" not recognized')
    return zone


def session_zone(locale: Locale) -> Zone:
    return named_zone(locale.time_zone) or find_zone(locale.time_zone)


def offset_text(offset: int) -> str:
    """As in +02, -03:30 or +00:53:28."""
    seconds = abs(offset) // SECOND
    text = f"{'-' if offset < 0 else '+'}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return text.removesuffix(":00").removesuffix(":00")


def zone_setting(text: str) -> str | None:
    """What SHOW gives after SET TIME ZONE to this text, or None if it names no zone."""
    if interval := _INTERVAL.fullmatch(text):
        offset = _signed_clock(interval[1])
    elif _HOURS.fullmatch(text):
        offset = int(float(text) * 3600) * SECOND
    else:
        return database_names().get(text.lower(), text.upper()) if named_zone(text) else None
    east = offset_text(offset)
    name = f"<{east}>{'+' if offset < 0 else '-'}{east[1:]}"
    return name if named_zone(name) else None
