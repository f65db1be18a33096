"""Reads a date and time by template. Unless it says FX, spaces and separators need not match exactly."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from ivm.errors import SqlError, SqlState
from ivm.expr.templates.time_output import FRACTIONS, WORDS, tokenize
from ivm.expr.templates.tokens import Token
from ivm.types import calendar
from ivm.types.calendar import HOUR, MINUTE, SECOND, field_overflow

_INTEGER = re.compile(r"\s*[+-]?[0-9]+", re.ASCII)
_SPACES = re.compile(r"\s*", re.ASCII)
_THOUSANDS = re.compile(r"([+-]?[0-9]{1,6}),([0-9]{1,3})")
_SEPARATOR = re.compile(r"[\s!-/:-@\[-`{-~]", re.ASCII)

_YEARS = ("Y", "YY", "YYY", "YYYY", "I", "IY", "IYY", "IYYY")
# The field that each numeric pattern sets, and its count of digits when another number follows at once.
_NUMBERS = {
    **dict.fromkeys(("HH", "HH12", "HH24"), ("hour", 2)),
    **{name: ("year", len(name)) for name in _YEARS},
    **{
        name: ("millisecond" if name == "MS" else "microsecond", digits) for name, digits in FRACTIONS.items()
    },
    **{name: ("second of day", len(name)) for name in ("SSSS", "SSSSS")},
    "MI": ("minute", 2),
    "SS": ("second", 2),
    "CC": ("century", 2),
    "Q": ("quarter", 1),
    "MM": ("month", 2),
    "W": ("week of month", 1),
    "WW": ("week", 2),
    "IW": ("week", 2),
    "DD": ("day", 2),
    "DDD": ("day of year", 3),
    "IDDD": ("day of year", 3),
    "D": ("weekday", 1),
    "ID": ("weekday", 1),
    "J": ("julian day", 1),
    "TZH": ("zone hour", 2),
    "TZM": ("zone minute", 2),
}
# By a list's first word: the field, and the number of that word.
_WORD_FIELDS = {
    **dict.fromkeys(("january", "jan", "i"), ("month", 1)),
    **dict.fromkeys(("sunday", "sun"), ("weekday", 1)),
    **dict.fromkeys(("am", "a.m."), ("afternoon", 0)),
    **dict.fromkeys(("ad", "a.d."), ("before christ", 0)),
}
_GREGORIAN = {"DDD", "DD", "D", "MM", "MONTH", "MON", "RM", "WW", "W", "Y,YYY", *_YEARS[:4]}


class Reading(NamedTuple):
    days: int
    time: int
    offset: int | None  # East of UTC, if the text has one.
    precision: int


def _invalid(message: str) -> SqlError:
    return SqlError(SqlState.INVALID_DATETIME_FORMAT, message)


def _starts_with_digit(token: Token) -> bool:
    return (
        token.pattern in _NUMBERS.keys() - {"TZH"} or token.pattern == "Y,YYY" or token.text in "0123456789"
    )


@lru_cache(maxsize=256)
def _steps(template: str) -> list[tuple[Token, bool]]:
    """Each token, and whether its number has a fixed width."""
    tokens = list(tokenize(template))
    return [
        (token, token.prefix != "FM" and not token.suffix and _starts_with_digit(following))
        for token, following in zip(tokens, [*tokens[1:], Token(" ")], strict=False)
    ]


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._exact = False
        self._slack = 0  # Characters skipped beyond those that the template had, since the last field.
        self.fields: dict[str, int] = defaultdict(int)  # As in PostgreSQL, zero is the same as not given.
        self._conventions: set[str] = set()
        self._twelve_hours = self._short_year = False
        self._precision = 6

    def _skip_spaces(self) -> None:
        if not self._exact and (spaces := _SPACES.match(self._text, self._at)):
            self._slack += spaces.end() - self._at
            self._at = spaces.end()

    def scan(self, template: str) -> None:
        for place, (token, fixed) in enumerate(_steps(template)):
            if self._at >= len(self._text):
                return
            self._exact |= token.pattern == "FX"
            if token.pattern or not place:
                self._skip_spaces()
            if token.pattern:
                self._field(token, fixed)
                self._slack = 0
                self._skip_spaces()
            elif self._exact:
                self._at += 1
            elif not token.quoted and _SEPARATOR.match(token.text):
                found = bool(_SEPARATOR.match(self._text, self._at))
                self._at, self._slack = self._at + found, self._slack - (not found)
            elif self._slack > 0:
                self._slack -= 1
            else:
                self._at += 1

    def _set(self, token: Token, field: str, value: int) -> None:
        if self.fields[field] not in (0, value) and field != "quarter":
            raise _invalid(f'conflicting values for "{token.text}" field in formatting string')
        self.fields[field] = value

    def _field(self, token: Token, fixed: bool) -> None:
        pattern = token.pattern
        if pattern in _GREGORIAN or pattern[0] == "I":
            self._conventions.add("ISO" if pattern[0] == "I" else "Gregorian")
            if len(self._conventions) > 1:
                raise _invalid("invalid combination of date conventions")
        if pattern in ("TZ", "OF"):
            message = f'formatting field "{token.text}" is only supported in to_char'
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, message)
        if pattern in WORDS:
            self._word(token)
            return
        if pattern in _NUMBERS:
            self._number(token, fixed)
        elif pattern == "Y,YYY":
            found = _THOUSANDS.match(self._text, self._at)
            if found is None:
                raise _invalid('invalid input string for "Y,YYY"')
            self._set(token, "year", 1000 * int(found[1]) + int(found[2]))
            self._at = found.end()
        self._at += len(token.suffix)

    def _word(self, token: Token) -> None:
        words = WORDS[token.pattern]
        ahead = self._text[self._at : self._at + max(map(len, words))]
        word = max((word for word in words if ahead.lower().startswith(word)), key=len, default=None)
        if word is None:
            raise _invalid(f'invalid value "{ahead.partition(" ")[0]}" for "{token.text}"')
        field, first = _WORD_FIELDS[words[0]]
        self._set(token, field, first + words.index(word))
        self._twelve_hours |= field == "afternoon"
        self._at += len(word)

    def _digits(self, token: Token, width: int, fixed: bool) -> str:
        spaces = _SPACES.match(self._text, self._at)
        start = spaces.end() if spaces else self._at
        if fixed and len(self._text) - start < width:
            raise _invalid(f'source string too short for "{token.text}" formatting field')
        found = _INTEGER.match(self._text, self._at, start + width if fixed else len(self._text))
        if found is None or (fixed and found.end() < start + width):
            raise _invalid(f'invalid value "{self._text[start : start + width]}" for "{token.text}"')
        if not -(1 << 31) <= float(found[0]) < 1 << 31:
            raise field_overflow(f'value for "{token.text}" in source string is out of range')
        self._at = found.end()
        return found[0]

    def _number(self, token: Token, fixed: bool) -> None:
        pattern, (field, width) = token.pattern, _NUMBERS[token.pattern]
        if pattern == "TZH":
            signed = self._text[self._at : self._at + 1] in ("+", "-", " ")
            self._at += signed
            # A minus sign may already have been taken for a separator.
            west = (signed or self._slack > 0) and self._text[self._at - 1] == "-"
            self.fields["zone sign"] = -1 if west else 1
        elif pattern == "TZM":
            self.fields["zone sign"] = self.fields["zone sign"] or 1
        digits = self._digits(token, width, fixed)
        value = int(float(digits))
        if pattern in FRACTIONS:
            value *= 10 ** max(0, (3 if pattern == "MS" else 6) - len(digits))
            self._precision = width if pattern[0] == "F" else self._precision
        elif field == "year":
            self._short_year = width <= 2
            if width < 4 and len(digits) < 4:  # The nearest such year to 2020.
                value += 2000 if value < 70 else 1900 if value < 100 else 2000 if value < 520 else 1000
        elif pattern == "ID":
            value = value + 1 if value < 7 else 1
        self._twelve_hours |= pattern in ("HH", "HH12")
        self._set(token, field, value)

    def _out_of_range(self) -> SqlError:
        return field_overflow(f'date/time field value out of range: "{self._text}"')

    def _year(self) -> int | None:
        """Year 0 is 1 BC."""
        sign = -1 if self.fields["before christ"] else 1
        year, century = self.fields["year"], self.fields["century"]
        if century and (not year or self._short_year):
            within = (year % 100 or 100) if year else 1 if sign * century > 0 else 100
            year = (100 * (abs(century) - 1) + within) * (1 if century > 0 else -1)
        return sign * year + (sign * year < 0) if year else None

    def _days(self) -> int:
        fields, iso = self.fields, "ISO" in self._conventions
        year, month, day = self._year(), 0, 0
        day_of_year = fields["day of year"]

        def iso_date(place: int) -> tuple[int, int, int]:
            return calendar.civil_from_days(
                calendar.monday_of(calendar.days_from_civil(year or 0, 1, 4)) + place
            )

        if fields["julian day"]:
            year, month, day = calendar.civil_from_days(fields["julian day"] - calendar.JULIAN_DAY_OF_EPOCH)
        if fields["week"] and iso:
            weekday = fields["weekday"]
            year, month, day = iso_date(
                7 * (fields["week"] - 1) + (weekday - 2 if weekday > 1 else 6 * (weekday != 0))
            )
        elif fields["week"]:
            day_of_year = 7 * fields["week"] - 6
        day = 7 * fields["week of month"] - 6 if fields["week of month"] else fields["day"] or day
        month = fields["month"] or month
        if day_of_year and min(month, day) <= 1:
            if not year and not fields["before christ"]:
                raise _invalid("cannot calculate day of year without year information")
            if iso:
                year, month, day = iso_date(day_of_year - 1)
            else:
                found = calendar.civil_from_days(calendar.days_from_civil(year or 0, 1, day_of_year))
                if found[0] != (year or 0):
                    raise self._out_of_range()
                month, day = month if month > 1 else found[1], day if day > 1 else found[2]
        last = 31 if year is None or not month else calendar.days_in_month(year, month)
        if not (0 <= month <= 12 and 0 <= day <= last):
            raise self._out_of_range()
        return int(calendar.days_from_civil(year or 0, month or 1, day or 1))

    def _time(self) -> int:
        fields = self.fields
        hour, minute, rest = calendar.split_time(fields["second of day"] * SECOND)
        hour, minute, second = (
            fields["hour"] or hour,
            fields["minute"] or minute,
            fields["second"] or rest // SECOND,
        )
        if self._twelve_hours:
            if not 1 <= hour <= 12:
                raise _invalid(f'hour "{hour}" is invalid for the 12-hour clock')
            hour = hour % 12 + 12 * fields["afternoon"]
        fraction = 1000 * fields["millisecond"] + fields["microsecond"]
        if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and 0 <= fraction < SECOND):
            raise self._out_of_range()
        return int(hour * HOUR + minute * MINUTE + second * SECOND + fraction)

    def reading(self) -> Reading:
        time, days = self._time(), self._days()
        sign, hours, minutes = (self.fields[f"zone {part}"] for part in ("sign", "hour", "minute"))
        if not (0 <= hours <= 15 and 0 <= minutes < 60):
            message = f'time zone displacement out of range: "{self._text}"'
            raise SqlError(SqlState.INVALID_TIME_ZONE_DISPLACEMENT_VALUE, message)
        return Reading(
            days, time, sign * (hours * HOUR + minutes * MINUTE) if sign else None, self._precision
        )


def read(text: str, template: str) -> Reading:
    reader = _Reader(text)
    reader.scan(template)
    return reader.reading()
