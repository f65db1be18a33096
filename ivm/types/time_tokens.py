"""Cuts the text of a date, time or interval into fields."""

import re
from enum import Enum, auto
from typing import NamedTuple

from ivm.errors import SqlError, SqlState
from ivm.types.calendar import DAY_NAMES, HOUR, MINUTE, MONTH_NAMES, SECOND, field_overflow


class Shape(Enum):
    NUMBER = auto()  # 12 or 1.5
    CLOCK = auto()  # 12:30:05.25
    COMPOUND = auto()  # 2020-01-05, 5-jan-2020 or europe/paris
    SIGNED = auto()  # +02 or -3:30
    WORD = auto()


class Token(NamedTuple):
    shape: Shape
    text: str


class Unreadable(Exception):
    """Becomes a SqlError once the whole text and its type are known."""

    def error(self, text: str, type_name: str) -> SqlError:
        message = f'invalid input syntax for type {type_name}: "{text}"'
        return SqlError(SqlState.INVALID_DATETIME_FORMAT, message)


class FieldOutOfRange(Unreadable):
    hint: str | None = None

    def error(self, text: str, type_name: str) -> SqlError:
        if type_name == "interval":
            return SqlError(SqlState.INTERVAL_FIELD_OVERFLOW, f'interval field value out of range: "{text}"')
        return field_overflow(f'date/time field value out of range: "{text}"', self.hint)


class MonthOrDayOutOfRange(FieldOutOfRange):
    hint = 'Perhaps you need a different "datestyle" setting.'


class OffsetOutOfRange(Unreadable):
    def error(self, text: str, type_name: str) -> SqlError:
        message = f'time zone displacement out of range: "{text}"'
        return SqlError(SqlState.INVALID_TIME_ZONE_DISPLACEMENT_VALUE, message)


MONTHS = {name[:cut]: at for at, name in enumerate(MONTH_NAMES, 1) for cut in (3, None)} | {"sept": 9}
WEEKDAYS = {name[:cut] for name in DAY_NAMES for cut in (3, None)} | {"tues", "weds", "thur", "thurs"}
JULIAN = ("j", "jd", "julian")
# A digit may follow these directly. After any other word, it continues a zone's name, as in est5edt.
_KEYWORDS = {*MONTHS, *WEEKDAYS, *JULIAN, "t", "am", "pm", "ad", "bc", "at", "on", "y", "m", "d", "h", "s"}
_MOST_TOKENS, _LONGEST = 25, 256
_GAP = re.compile(r"[\s!-*,/:-@\[-`{-~]*+", re.ASCII)
_TOKEN = re.compile(
    r"""(?P<CLOCK>\d++:[\d:.]*+)
      | (?P<COMPOUND>\d++(?P<mark>[-/.])(?:\d++(?P=mark)(?:\d|(?P=mark))*+|(?!\d)(?:[a-z\d]|(?P=mark))*+)
                   | \d++[-/]\d++)
      | (?P<NUMBER>\d++(?:\.\d++)?|\.\d*+)
      | (?P<SIGNED>[-+]\s*+\d[-\d:.]*+)
      | (?P<WORD>(?:[-+]\s*+)?[a-z]++)""",
    re.VERBOSE | re.ASCII,
)
_REST_OF_NAME = re.compile(r"[-+/_.:a-z0-9]++")
_CLOCK = re.compile(r"(\d+):(\d*)(?::(\d*))?(\.\d*)?")


def tokens(text: str) -> list[Token]:
    text, at, found = text.lower(), 0, list[Token]()
    while (gap := _GAP.match(text, at)) and gap.end() < len(text):
        match = _TOKEN.match(text, gap.end())
        if match is None or len(found) == _MOST_TOKENS:
            raise Unreadable
        shape, at = Shape[match.lastgroup or ""], match.end()
        rest = _REST_OF_NAME.match(text, at) if match[0].isalpha() else None
        if rest and (text[at] in "-/." or (text[at] not in "_:" and match[0] not in _KEYWORDS)):
            shape, at = Shape.COMPOUND, rest.end()
        found.append(Token(shape, "".join(text[match.start() : at].split())))
    if sum(len(token.text) for token in found) > _LONGEST:
        raise Unreadable
    return found


def fraction_of_second(text: str | None) -> int:
    """Of text such as ".25", in microseconds."""
    return round(float(f"0{text}") * SECOND) if text else 0


def clock_fields(text: str, *, minutes_first: bool = False) -> tuple[int, int]:
    """The hours of h:m, h:m:s or m:s.f, and the rest in microseconds."""
    match = _CLOCK.fullmatch(text)
    if match is None:
        raise Unreadable
    hours, minutes, seconds = (int(part or 0) for part in match.groups()[:3])
    if match[3] is None and (match[4] or minutes_first):
        hours, minutes, seconds = 0, hours, minutes
    if minutes > 59 or seconds > 60 or hours * HOUR >= 1 << 63:
        raise FieldOutOfRange
    return hours, minutes * MINUTE + seconds * SECOND + fraction_of_second(match[4])
