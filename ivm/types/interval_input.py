"""Reads intervals: "1 year 2.5 days ago", "1-2 3 4:05:06" and ISO 8601's "P1Y2M3DT4H"."""

import math
import re
from collections.abc import Sequence

from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND
from ivm.types.time_tokens import FieldOutOfRange, Shape, Unreadable, clock_fields, tokens

_SPELLINGS = {
    "microsecond": "us usec usecs usecond useconds microseconds",
    "millisecond": "ms msec msecs msecond mseconds milliseconds",
    "second": "s sec secs seconds",
    "minute": "m min mins minutes",
    "hour": "h hr hrs hours",
    "day": "d days",
    "week": "w weeks",
    "month": "mon mons months",
    "quarter": "qtr",
    "year": "y yr yrs years",
    "decade": "dec decs decades",
    "century": "c cent centuries",
    "millennium": "mil mils millennia",
}
_SIGNIFICANT_LETTERS = 10
_UNITS = {
    word[:_SIGNIFICANT_LETTERS]: unit for unit, words in _SPELLINGS.items() for word in (unit, *words.split())
}
MICROSECONDS_IN = {"microsecond": 1, "millisecond": 1000, "second": SECOND, "minute": MINUTE, "hour": HOUR}
YEARS_IN = {"year": 1, "decade": 10, "century": 100, "millennium": 1000}
_DAYS_IN = {"day": 1, "week": 7}

_QUANTITY = re.compile(r"([-+]?)(\d*)(?:-(\d+)|(\.\d*))?")
_ISO_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ISO_FIELD = re.compile(rf"({_ISO_NUMBER})([A-Z])", re.ASCII)
_ISO_DATE = {"Y": "year", "M": "month", "W": "week", "D": "day"}
_ISO_TIME = {"H": "hour", "M": "minute", "S": "second"}
_LONGEST_ISO = 256


def unit_named(word: str) -> str | None:
    """The unit that a word in lower case stands for."""
    return _UNITS.get(word[:_SIGNIFICANT_LETTERS])


class _Sum:
    """A fraction of a unit spills into the smaller fields, at 30 days a month and 24 hours a day."""

    def __init__(self) -> None:
        self.years = self.months = self.days = self.microseconds = 0

    def add(self, unit: str, whole: int, fraction: float = 0.0) -> None:
        if unit in MICROSECONDS_IN:
            self.microseconds += whole * MICROSECONDS_IN[unit]
            self._spill_microseconds(fraction * MICROSECONDS_IN[unit])
        elif unit in _DAYS_IN:
            self.days += whole * _DAYS_IN[unit]
            self._spill_days(fraction * _DAYS_IN[unit])
        elif unit == "month":
            self.months += whole
            self._spill_days(fraction * 30)
        elif unit in YEARS_IN:
            self.years += whole * YEARS_IN[unit]
            self.months += round(fraction * YEARS_IN[unit] * 12)
        else:
            raise Unreadable
        narrow = (self.years, self.months, self.days, self.microseconds >> 32)
        if not all(-(1 << 31) <= field < 1 << 31 for field in narrow):
            raise FieldOutOfRange

    def _spill_days(self, days: float) -> None:
        self.days += int(days)
        self._spill_microseconds((days - int(days)) * DAY)

    def _spill_microseconds(self, count: float) -> None:
        self.microseconds += int(count) + round(count - int(count))

    def total(self, sign: int = 1) -> tuple[int, int, int]:
        if sign < 0 and (-(1 << 31) in (self.years, self.months, self.days) or self.microseconds == -1 << 63):
            raise FieldOutOfRange
        return sign * (12 * self.years + self.months), sign * self.days, sign * self.microseconds


def read_interval(text: str, named_fields: Sequence[str]) -> tuple[int, int, int]:
    """Months, days and microseconds. The fields are the type's, as in INTERVAL '1 2' DAY TO HOUR."""
    try:
        return _read_iso(text) if text.startswith("P") else _read_words(text, named_fields)
    except Unreadable as problem:
        raise problem.error(text, "interval") from None


def _read_words(text: str, named_fields: Sequence[str]) -> tuple[int, int, int]:
    """From right to left, since a unit follows its number."""
    total, sign, seen = _Sum(), 1, set[str]()
    unit = named_fields[-1] if named_fields else "second"
    for shape, field in reversed(tokens(text)):
        if shape is Shape.WORD:
            if field == "ago":
                sign, unit = -1, field
            elif (named := unit_named(field)) is None:
                raise Unreadable
            else:
                unit = named
            continue
        if ":" in field:
            minutes_first = list(named_fields) == ["minute", "second"]
            total.microseconds = 0  # As in PostgreSQL, it replaces what fractions to its right spilled.
            total.add("microsecond", _signed_clock(field, minutes_first))
            given, unit = set(MICROSECONDS_IN), "day"
        else:
            unit, whole, fraction = _quantity(field, unit)
            total.add(unit, whole, fraction)
            given = {unit, "millisecond", "microsecond"} if unit == "second" and fraction else {unit}
            unit = "day" if unit == "hour" else unit
        if seen & given:
            raise Unreadable
        seen |= given
    if not seen:
        raise Unreadable
    return total.total(sign)


def _signed_clock(field: str, minutes_first: bool) -> int:
    try:
        hours, rest = clock_fields(field.lstrip("+-"), minutes_first=minutes_first)
    except FieldOutOfRange:
        if field[0] in "+-":
            raise Unreadable from None
        raise
    return (hours * HOUR + rest) * (-1 if field[0] == "-" else 1)


def _quantity(field: str, unit: str) -> tuple[str, int, float]:
    match = _QUANTITY.match(field)
    assert match
    sign, whole = -1 if match[1] == "-" else 1, int(match[2] or 0)
    if not -(1 << 63) <= sign * whole < 1 << 63 or int(match[3] or 0) > 11:
        raise FieldOutOfRange
    if match.end() < len(field):
        raise Unreadable
    if match[3]:  # Years and months.
        return "month", sign * (12 * whole + int(match[3])), 0.0
    return unit, sign * whole, sign * float(f"0{match[4] or ''}")


def _read_iso(text: str) -> tuple[int, int, int]:
    if not 1 < len(text) <= _LONGEST_ISO:
        raise Unreadable
    total = _Sum()
    date, _, time = text[1:].partition("T")
    for part, units, mark, width in ((date, _ISO_DATE, "-", 8), (time, _ISO_TIME, ":", 6)):
        positional = [unit for unit in units.values() if unit != "week"]
        if not _ISO_FIELD.sub("", part):
            fields = [(units.get(letter, ""), number) for number, letter in _ISO_FIELD.findall(part)]
        elif match := re.fullmatch(rf"(\d{{{width - 4}}})(\d\d)(\d\d(?:\.\d*)?)", part, re.ASCII):
            fields = list(zip(positional, match.groups(), strict=True))
        elif match := re.fullmatch(f"({_ISO_NUMBER})" + f"(?:{mark}({_ISO_NUMBER}))?" * 2, part, re.ASCII):
            fields = list(zip(positional, match.groups("0"), strict=True))
        else:
            raise Unreadable
        for unit, number in fields:
            if abs(float(number)) > 1e15:
                raise FieldOutOfRange
            fraction, whole = math.modf(float(number))
            total.add(unit, int(whole), fraction)
    return total.total()
