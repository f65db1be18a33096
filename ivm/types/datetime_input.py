"""Reads dates and times in the many forms that PostgreSQL takes (appendix B of its manual)."""

import re
from typing import NamedTuple

from ivm.environment import Locale
from ivm.types import calendar
from ivm.types.base import NeedsClock, invalid_parameter
from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND, civil_from_days, days_from_civil, days_in_month
from ivm.types.time_tokens import (
    JULIAN,
    MONTHS,
    WEEKDAYS,
    FieldOutOfRange,
    MonthOrDayOutOfRange,
    OffsetOutOfRange,
    Shape,
    Token,
    Unreadable,
    clock_fields,
    fraction_of_second,
    tokens,
)
from ivm.types.zones import Zone, abbreviated_zone, named_zone, session_zone

_ISO = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)(?:[ T]([01]\d|2[0-3]):([0-5]\d):([0-5]\d)(\.\d{1,6})?(Z|[-+]\d\d(?::\d\d)?)?)?",
    re.ASCII,
)
_OFFSET = re.compile(r"([-+])(\d+)(?::(\d*)(?::(\d*))?)?(.*)")
_DATE = frozenset(("year", "month", "day"))
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_INFINITIES = {"infinity": 1, "-infinity": -1}
_FILLERS = ("at", "on")


class Moment(NamedTuple):
    days: int = 0
    time: int = 0
    zone: Zone | None = None
    infinity: int = 0  # 1 or -1 if that is what the text says.


def read_moment(text: str, type_name: str, locale: Locale, now: int | None) -> Moment:
    try:
        if type_name != "time" and (match := _ISO.fullmatch(text)):
            year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
            time = hour * HOUR + minute * MINUTE + second * SECOND + fraction_of_second(match[7])
            zone = None if match[8] is None else Zone(0) if match[8] == "Z" else offset_zone(match[8])
            return Moment(_valid_date(year or None, month, day), time, zone)
        return _Reader(text, locale, now, time_only=type_name == "time").read()
    except Unreadable as problem:
        raise problem.error(text, type_name) from None


def offset_zone(text: str) -> Zone:
    """From +2, -0330 or +05:45:30."""
    match = _OFFSET.fullmatch(text)
    if match is None:
        raise Unreadable
    hours, minutes, seconds = (int(part or 0) for part in match.groups()[1:4])
    if match[3] is None and not match[5] and len(text) > 3:
        hours, minutes = divmod(hours, 100)
    if hours > 15 or minutes > 59 or seconds > 59:
        raise OffsetOutOfRange
    if match[5]:
        raise Unreadable
    size = hours * HOUR + minutes * MINUTE + seconds * SECOND
    return Zone(-size if match[1] == "-" else size)


def _valid_date(year: int | None, month: int, day: int) -> int:
    if year is not None and not (1 <= month <= 12 and 1 <= day <= 31):
        raise MonthOrDayOutOfRange
    if year is None or (day > 28 and day > days_in_month(year, month)):
        raise FieldOutOfRange
    days: int = days_from_civil(year, month, day)
    return days


def _integer(digits: str) -> int:
    if not digits.isdigit():
        raise Unreadable
    if int(digits) >= 1 << 31:
        raise FieldOutOfRange
    return int(digits)


class _Reader:
    """Takes the fields from left to right. What a bare number means depends on what has been seen."""

    def __init__(self, text: str, locale: Locale, now: int | None, *, time_only: bool) -> None:
        self._text, self._locale, self._now, self._time_only = text, locale, now, time_only
        self._tokens = tokens(text)
        self._seen: dict[str, int] = {}
        self._zone: Zone | None = None
        self._special: Moment | None = None
        self._label: str | None = None  # A T or J, which says what the next field is.
        self._named_month = self._short_year = False

    def read(self) -> Moment:
        for place, token in enumerate(self._tokens):
            self._take(token, place)
        seen = self._seen
        days = self._days()
        hours = seen.get("hour", 0)
        if "noon" in seen:
            if hours > 12:
                raise FieldOutOfRange
            hours = hours % 12 + seen["noon"]
        time = hours * HOUR + seen.get("rest", 0)
        if self._time_only and time > DAY:
            raise FieldOutOfRange
        if self._special:
            return self._special
        if self._label == "t" or ("hour" not in seen if self._time_only else days is None):
            raise Unreadable
        if self._time_only and days is None and self._zone and self._zone.changes:
            raise Unreadable
        if "dst" in seen:
            if self._zone is None or self._zone.changes:
                raise Unreadable
            self._zone = Zone(self._zone.offset_at(0) + HOUR)
        return Moment(days or 0, time, self._zone)

    def _days(self) -> int | None:
        seen = self._seen
        if "days" in seen:
            return seen["days"]
        year = seen.get("year")
        if year is not None:
            if self._short_year and not seen.get("bc"):
                year += 2000 if year < 70 else 1900
            elif year <= 0:
                raise FieldOutOfRange
            elif seen.get("bc"):
                year = 1 - year
        if "day_of_year" in seen:
            return int(days_from_civil(year, 1, seen["day_of_year"]))
        days = _valid_date(2000 if year is None else year, seen.get("month", 1), seen.get("day", 1))
        return days if seen.keys() >= _DATE else None

    def _note(self, **fields: int) -> None:
        if not self._seen.keys().isdisjoint(fields):
            raise Unreadable
        self._seen.update(fields)

    def _note_zone(self, zone: Zone) -> None:
        self._note(zone=1)
        self._zone = zone

    def _note_days(self, days: int) -> None:
        year, month, day = civil_from_days(days)
        self._note(year=year, month=month, day=day, days=days)

    def _note_time(self, time: int) -> None:
        self._note(hour=time // HOUR, rest=time % HOUR)

    def _take(self, token: Token, place: int) -> None:
        shape, text = token
        if shape is Shape.WORD:
            return self._word(text)
        if shape is Shape.SIGNED:
            return self._note_zone(offset_zone(text))
        label, self._label = self._label, None
        if label in JULIAN:
            return self._julian(text)
        if shape is Shape.CLOCK:
            hours, rest = clock_fields(text)
            if hours * HOUR + rest > DAY:
                raise FieldOutOfRange
            return self._note(hour=hours, rest=rest)
        if shape is Shape.COMPOUND:
            return self._compound(text, place, labelled=bool(label))
        return self._run_together(text, may_be_date=False) if label else self._number(text)

    def _julian(self, text: str) -> None:
        match = re.fullmatch(r"(\d+)(?:(\.\d+)|(-.*))?", text)
        if match is None:
            raise Unreadable
        self._note_days(_integer(match[1]) - calendar.JULIAN_DAY_OF_EPOCH)
        if match[2]:
            self._note_time(int(float(match[2]) * DAY))
        if match[3]:
            self._note_zone(offset_zone(match[3]))

    def _compound(self, text: str, place: int, *, labelled: bool) -> None:
        if self._time_only:
            shapes = [token.shape for token in self._tokens[1:]]
            is_date = not place and (shapes[:1] == [Shape.CLOCK] or shapes[-1:] == [Shape.COMPOUND])
        else:
            is_date = not labelled and not self._seen.keys() >= {"month", "day"}
        if is_date:
            self._date(text)
        elif labelled or text[0].isdigit():  # 040506-08
            time, dash, offset = text.partition("-")
            if "hour" in self._seen:
                raise Unreadable
            self._note_zone(offset_zone(dash + offset))
            self._run_together(time, may_be_date=not self._time_only)
        elif zone := named_zone(text):
            self._note_zone(zone)
        else:
            raise invalid_parameter(f'time zone "{text}" not recognized')

    def _date(self, text: str) -> None:
        if not re.fullmatch(r".*[a-z0-9].?", text):
            raise Unreadable
        parts = re.findall(r"([a-z]+|[0-9]+).?", text)
        named = [part for part in parts if part.isalpha()]
        for part in named:
            if part not in MONTHS:
                raise Unreadable
            self._note(month=MONTHS[part])
        for part in parts:
            if part.isdigit():
                self._date_field(part, named_month=bool(named))
        if self._seen.keys() - {"day_of_year", "zone"} != _DATE:
            raise Unreadable

    def _number(self, text: str) -> None:
        whole, point, _ = text.partition(".")
        has_date = not _DATE.isdisjoint(self._seen)
        if self._time_only:
            _integer(whole[:10])
            self._run_together(text, may_be_date=False)
        elif point and not has_date:
            self._date(text)
        elif (point and len(whole) > 2) or (len(text) >= 6 and not (has_date and "hour" in self._seen)):
            self._run_together(text, may_be_date=True)
        else:
            self._date_field(text, named_month=self._named_month)

    def _date_field(self, digits: str, *, named_month: bool) -> None:
        value, seen, order = _integer(digits), self._seen, self._locale.date_order
        known = "".join(name[0] for name in ("year", "month", "day") if name in seen)
        if known == "ymd":
            return self._run_together(digits, may_be_date=False)
        if known == "y" and len(digits) == 3 and 1 <= value <= 366:
            return self._note(month=1, day=1, day_of_year=value)
        if known == "ym" and named_month and len(digits) > 2 and self._short_year:
            seen["day"], seen["year"], self._short_year = seen["year"], value, False
            return None
        if known in ("", "m") and (len(digits) > 2 or order == "YMD") and (named_month or not known):
            field: str | None = "year"
        else:
            first = "day" if order == "DMY" else "month"
            field = {"": first, "y": "month", "d": "month", "m": "day", "ym": "day", "md": "year"}.get(known)
        if field is None:
            raise Unreadable
        if field == "year":
            self._short_year = len(digits) <= 2
        return self._note(**{field: value})

    def _run_together(self, text: str, *, may_be_date: bool) -> None:
        """20200105, 040506.5 or 0405."""
        digits, point, fraction = text.partition(".")
        if not (digits + fraction).isdigit():
            raise Unreadable
        if may_be_date and not point and len(digits) >= 6 and not self._seen.keys() >= _DATE:
            self._note(year=_integer(digits[:-4]), month=int(digits[-4:-2]), day=int(digits[-2:]))
            self._short_year = len(digits) == 6
        elif len(digits) in (4, 6):
            minutes, seconds = int(digits[2:4]), int(digits[4:] or 0)
            if self._time_only and (minutes > 59 or seconds > 60):
                raise FieldOutOfRange
            rest = minutes * MINUTE + seconds * SECOND + fraction_of_second(point + fraction)
            self._note(hour=int(digits[:2]), rest=rest)
        else:
            raise Unreadable

    def _word(self, word: str) -> None:
        seen = self._seen
        if word in _FILLERS:
            return
        if zone := abbreviated_zone(word):
            self._note_zone(zone)
        elif word in ("am", "pm"):
            self._note(noon=12 * (word == "pm"))
        elif word in ("ad", "bc"):
            self._note(bc=word == "bc")
        elif word == "dst":
            self._note(dst=1)
        elif word == "allballs":
            self._note_time(0)
            self._note_zone(Zone(0))
        elif word == "now":
            self._read_clock()
        elif word in JULIAN or (word == "t" and (self._time_only or seen.keys() >= _DATE)):
            self._label = word
        elif not self._time_only and self._date_word(word):
            pass
        elif zone := named_zone(word):
            self._note_zone(zone)
        else:
            raise Unreadable

    def _date_word(self, word: str) -> bool:
        seen = self._seen
        if word in MONTHS:
            if not self._named_month and "day" not in seen and 1 <= seen.get("month", 0) <= 31:
                seen["day"] = seen.pop("month")
            self._note(month=MONTHS[word])
            self._named_month = True
        elif word in WEEKDAYS:
            self._note(weekday=1)
        elif word in _DAYS_AHEAD:
            self._note_days(session_zone(self._locale).to_local(self._clock()) // DAY + _DAYS_AHEAD[word])
        elif word in _INFINITIES or word == "epoch":
            self._note(special=1)
            self._special = Moment(calendar.UNIX_EPOCH_DAYS, 0, Zone(0), _INFINITIES.get(word, 0))
        else:
            return False
        return True

    def _clock(self) -> int:
        if self._now is None:
            raise NeedsClock(self._text)
        return self._now

    def _read_clock(self) -> None:
        offset = session_zone(self._locale).offset_at(self._clock())
        days, time = divmod(self._clock() + offset, DAY)
        self._note_days(days)
        self._note_time(time)
        self._note_zone(Zone(offset))
