"""Times and intervals by template.

Each pattern takes one integer from the value and turns it into text. The first step is plain arithmetic, so
it also works on numpy arrays; a column then needs the second step only once for each integer that occurs.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.errors import SqlError, SqlState
from ivm.expr.templates.tokens import Token, Tokenizer, ordinal_suffix, roman
from ivm.types import calendar
from ivm.types.buffers import column, join_texts
from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND
from ivm.types.interval import Interval
from ivm.types.zones import Zone

_LARGEST_TABLE = 2048


def _quotient(value: Any, unit: int) -> Any:
    """Towards zero. Only the fields of an interval, which are never arrays, need the care."""
    return -(-value // unit) if isinstance(value, int) and value < 0 else value // unit


def _remainder(value: Any, unit: int) -> Any:
    return value - _quotient(value, unit) * unit


class Moment:
    """A local time, or an array of them."""

    def __init__(self, timestamp: Any, zone: Zone | None = None) -> None:
        self.offset = zone.offset_at(timestamp) if zone else 0
        self.zone_name = partial(zone.abbreviation, timestamp) if zone else str
        local = timestamp + self.offset
        self.days = local // DAY
        self.time = local - self.days * DAY

    @cached_property
    def civil(self) -> tuple[Any, ...]:
        if isinstance(self.days, int) or np.ptp(self.days) >= len(self.days):
            return calendar.civil_from_days(self.days)
        first = self.days.min()
        places = self.days - first
        return tuple(
            field[places] for field in calendar.civil_from_days(np.arange(first, self.days.max() + 1))
        )

    def shown(self, year: Any) -> Any:
        """There is no year 0."""
        return abs(year - (year <= 0))

    def day_of_year(self) -> Any:
        return self.days - calendar.days_from_civil(self.civil[0], 1, 1) + 1

    def century(self) -> Any:
        return ((self.shown(self.civil[0]) + 99) // 100) * (1 - 2 * (self.civil[0] <= 0))


class Span(Moment):
    def __init__(self, value: Interval) -> None:
        self.civil = _quotient(value.months, 12), _remainder(value.months, 12), value.days
        self.days, self.time = calendar.days_from_civil(*self.civil), value.microseconds

    def shown(self, year: Any) -> Any:
        return year

    def day_of_year(self) -> Any:
        return 360 * self.civil[0] + 30 * self.civil[1] + self.civil[2]

    def century(self) -> Any:
        return _quotient(self.civil[0], 100)


def _clock(unit: int, count: int) -> Callable[[Moment], Any]:
    return lambda moment: _remainder(_quotient(moment.time, unit), count)


def _year(digits: int, iso: bool) -> Callable[[Moment], Any]:
    def year(moment: Moment) -> Any:
        shown = moment.shown(calendar.iso_week(moment.days)[0] if iso else moment.civil[0])
        return shown if digits == 4 else _remainder(shown, 10**digits)

    return year


def _half_day_hour(moment: Moment) -> Any:
    hour = _clock(HOUR, 12)(moment)
    return hour + 12 * (hour == 0)


def _iso_day(moment: Moment) -> Any:
    return moment.days - calendar.monday_of(moment.days) + 1


def _month_of_year(moment: Moment) -> Any:
    """From 1 to 12, also for an interval, unless it has no months at all."""
    year, month, _ = moment.civil
    return month + 13 * (month < 0) + (month == 0) * (12 * (year > 0) + (year < 0))


# Each with its width, not counting a minus sign.
_NUMBERS: dict[str, tuple[Callable[[Moment], Any], int]] = {
    "HH": (_half_day_hour, 2),
    "HH12": (_half_day_hour, 2),
    "HH24": (lambda moment: _quotient(moment.time, HOUR), 2),
    "MI": (_clock(MINUTE, 60), 2),
    "SS": (_clock(SECOND, 60), 2),
    "SSSS": (lambda moment: _quotient(moment.time, SECOND), 1),
    "SSSSS": (lambda moment: _quotient(moment.time, SECOND), 1),
    "CC": (lambda moment: moment.century(), 2),
    "MM": (lambda moment: moment.civil[1], 2),
    "W": (lambda moment: _quotient(moment.civil[2] - 1, 7) + 1, 1),
    "D": (lambda moment: calendar.weekday(moment.days) + 1, 1),
    "ID": (_iso_day, 1),
    "J": (lambda moment: moment.days + calendar.JULIAN_DAY_OF_EPOCH, 1),
    **{"Y" * digits: (_year(digits, False), digits) for digits in range(1, 5)},
    **{"I".ljust(digits, "Y"): (_year(digits, True), digits) for digits in range(1, 5)},
}
FRACTIONS = {"MS": 3, "US": 6} | {f"FF{digits}": digits for digits in range(1, 7)}
# Here the width does count a minus sign.
_TIGHT_NUMBERS: dict[str, tuple[Callable[[Moment], Any], int]] = {
    "DD": (lambda moment: moment.civil[2], 2),
    "DDD": (lambda moment: moment.day_of_year(), 3),
    "WW": (lambda moment: _quotient(moment.day_of_year() - 1, 7) + 1, 2),
    "IW": (lambda moment: calendar.iso_week(moment.days)[1], 2),
    "IDDD": (lambda moment: 7 * calendar.iso_week(moment.days)[1] - 7 + _iso_day(moment), 3),
    **{name: (_clock(10 ** (6 - digits), 10**digits), digits) for name, digits in FRACTIONS.items()},
}
WORDS: dict[str, tuple[str, ...]] = {
    "MONTH": calendar.MONTH_NAMES,
    "MON": tuple(name[:3] for name in calendar.MONTH_NAMES),
    "RM": tuple(roman(month).lower() for month in range(1, 13)),
    "DAY": calendar.DAY_NAMES,
    "DY": tuple(name[:3] for name in calendar.DAY_NAMES),
    **dict.fromkeys(("AM", "PM"), ("am", "pm")),
    **dict.fromkeys(("A.M.", "P.M."), ("a.m.", "p.m.")),
    **dict.fromkeys(("AD", "BC"), ("ad", "bc")),
    **dict.fromkeys(("A.D.", "B.C."), ("a.d.", "b.c.")),
}
# By a list's first word: the place in it, counted from 1.
_WORD_PLACES: dict[str, Callable[[Moment], Any]] = {
    **dict.fromkeys(("january", "jan", "i"), _month_of_year),
    **dict.fromkeys(("sunday", "sun"), _NUMBERS["D"][0]),
    **dict.fromkeys(("am", "a.m."), lambda moment: 1 + (_clock(HOUR, 24)(moment) >= 12)),
    **dict.fromkeys(("ad", "a.d."), lambda moment: 1 + (moment.civil[0] <= 0)),
}
_OFFSETS = ("TZH", "TZM", "OF")
_CALENDAR_ONLY = {"MONTH", "MON", "DAY", "DY", "D", "ID", "AD", "BC", "A.D.", "B.C.", "TZ", *_OFFSETS}

tokenize = Tokenizer(
    [*_NUMBERS, *_TIGHT_NUMBERS, *WORDS, *_OFFSETS, "Month", "Mon", "Day", "Dy", "Y,YYY", "Q", "TZ", "FX"],
    modifiers=True,
)


class _Part(NamedTuple):
    read: Callable[[Moment], Any]
    write: Callable[[Any], str]
    digits: int = 0  # If the text is just the integer, filled with zeros to this width.


def _with_suffix(token: Token, text: str) -> str:
    return text + ordinal_suffix(text, token.suffix) if token.suffix and text else text


def _number_part(token: Token) -> _Part:
    read, width = _NUMBERS.get(token.pattern) or _TIGHT_NUMBERS[token.pattern]
    if token.prefix == "FM" and token.pattern not in FRACTIONS:
        width = 1
    widens = token.pattern in _NUMBERS
    return _Part(
        read,
        lambda number: _with_suffix(token, f"{number:0{width + (widens and number < 0)}}"),
        0 if token.suffix else width,
    )


def _word_part(token: Token) -> _Part:
    words = WORDS[token.pattern]
    fills = token.prefix != "FM" and (token.prefix != "TM" or token.pattern == "RM")
    width = max(map(len, words)) * fills
    case = str.upper if token.text.isupper() else str.lower if token.text.islower() else str.capitalize
    texts = ["", *(case(word).ljust(width) for word in words)]
    return _Part(_WORD_PLACES[words[0]], texts.__getitem__)


def _offset_text(token: Token, offset: int) -> str:
    sign, (hours, minutes) = "-" if offset < 0 else "+", divmod(abs(offset) // 60, 60)
    if token.pattern != "OF":
        return f"{sign}{hours:02}" if token.pattern == "TZH" else f"{minutes:02}"
    return f"{sign}{hours:0{1 if token.prefix == 'FM' else 2}}" + f":{minutes:02}" * (minutes > 0)


def _part(token: Token) -> _Part | str:
    match token.pattern:
        case "":
            return token.text
        case "FX":
            return ""
        case "TZ":
            return _Part(lambda moment: moment.zone_name(), str.lower if token.text.islower() else str)
        case "Q":
            return _Part(
                lambda moment: moment.civil[1],
                lambda month: _with_suffix(token, str(_quotient(month - 1, 3) + 1) if month else ""),
            )
        case "Y,YYY":
            return _Part(
                _year(4, False),
                lambda year: _with_suffix(token, f"{_quotient(year, 1000)},{_remainder(year, 1000):03}"),
            )
    if token.pattern in _OFFSETS:
        return _Part(lambda moment: moment.offset // SECOND, partial(_offset_text, token))
    return _word_part(token) if token.pattern in WORDS else _number_part(token)


def _part_column(part: _Part | str, moments: Moment) -> pa.Array | str:
    if isinstance(part, str):
        return part
    numbers = part.read(moments)
    if isinstance(numbers, int):
        return part.write(numbers)
    low, high = int(numbers.min()), int(numbers.max())
    if high - low < _LARGEST_TABLE:
        distinct, places = range(low, high + 1), numbers - low
    elif part.digits and low >= 0:
        return pc.ascii_lpad(pa.array(numbers).cast(pa.large_string()), part.digits, "0")
    else:
        found, places = np.unique(numbers, return_inverse=True)
        distinct = found.tolist()
    return pa.array(map(part.write, distinct), pa.large_string()).take(places)


class Template:
    def __init__(self, text: str) -> None:
        tokens = list(tokenize(text))
        self._patterns = {token.pattern for token in tokens}
        self._parts = list(map(_part, tokens))

    def write(self, moment: Moment) -> str:
        if isinstance(moment, Span) and not self._patterns.isdisjoint(_CALENDAR_ONLY):
            hint = "Intervals are not tied to specific calendar dates."
            message = "invalid format specification for an interval value"
            raise SqlError(SqlState.INVALID_DATETIME_FORMAT, message, hint=hint)
        return "".join(
            [each if isinstance(each, str) else each.write(each.read(moment)) for each in self._parts]
        )

    def write_column(self, moments: Moment, like: pa.Array) -> pa.Array | None:
        """Null where `like` is."""
        if "TZ" in self._patterns:
            return None
        parts = [_part_column(part, moments) for part in self._parts]
        if like.null_count or all(isinstance(part, str) for part in parts):
            parts.append(pa.array([""], pa.large_string()).take(column(np.zeros(len(like), np.int8), like)))
        return join_texts(parts)


template = lru_cache(maxsize=256)(Template)
