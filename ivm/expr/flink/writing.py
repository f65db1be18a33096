"""Writes times by Java's patterns, in American English. A time is an integer or an int64 array."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.expr.flink.patterns import DAYS, MONTHS, Part, parts_of, unknown_letter
from ivm.expr.functions.vectors import by_distinct_value
from ivm.types.buffers import join_texts, require, validity
from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND, civil_from_days, days_from_civil, weekday
from ivm.types.zones import Zone

_QUARTERS = ("1st quarter", "2nd quarter", "3rd quarter", "4th quarter")


class _Moment:
    def __init__(self, zone: Zone, utc: Any) -> None:
        self.zone, self.utc = zone, utc
        self.days, self.clock = divmod(zone.to_local(utc), DAY)

    @cached_property
    def civil(self) -> tuple[Any, Any, Any]:
        return civil_from_days(self.days)

    @cached_property
    def week(self) -> tuple[Any, Any]:
        """Its year and number. Weeks begin on Sunday, and the first holds 1 January."""
        saturday = self.days + 6 - weekday(self.days)
        year = civil_from_days(saturday)[0]
        return year, (saturday - days_from_civil(year, 1, 1)) // 7 + 1


_NUMBERS: dict[str, Callable[[_Moment], Any]] = {
    "y": lambda at: abs(at.civil[0]) + (at.civil[0] <= 0),
    "u": lambda at: at.civil[0],
    "Y": lambda at: at.week[0],
    "w": lambda at: at.week[1],
    "W": lambda at: (at.civil[2] - weekday(at.days) + 12) // 7,
    **dict.fromkeys("Qq", lambda at: (at.civil[1] + 2) // 3),
    **dict.fromkeys("ML", lambda at: at.civil[1]),
    "d": lambda at: at.civil[2],
    "D": lambda at: at.days - days_from_civil(at.civil[0], 1, 1) + 1,
    **dict.fromkeys("ec", lambda at: weekday(at.days) + 1),
    "H": lambda at: at.clock // HOUR,
    "k": lambda at: (at.clock // HOUR - 1) % 24 + 1,
    "K": lambda at: at.clock // HOUR % 12,
    "h": lambda at: (at.clock // HOUR - 1) % 12 + 1,
    "m": lambda at: at.clock // MINUTE % 60,
    "s": lambda at: at.clock // SECOND % 60,
    "A": lambda at: at.clock // 1000,
    "n": lambda at: at.clock % SECOND * 1000,
    "N": lambda at: at.clock * 1000,
}


def _digits(number: Any, width: int) -> Any:
    if not isinstance(number, np.ndarray):
        return f"{number:0{width + (number < 0)}}"
    require(number.min(initial=0) >= 0)
    return pc.ascii_lpad(pa.array(number).cast(pa.large_string()), width, "0")


def _chosen(names: Sequence[str], place: Any) -> Any:
    return pa.array(names, pa.large_string()).take(place) if isinstance(place, np.ndarray) else names[place]


def _name(names: Sequence[str], place: Any, count: int, legacy: bool) -> Any:
    length = 3 if count < 4 else 1 if count > 4 and not legacy else None
    return _chosen([name[:length] for name in names], place)


def _offset(part: Part, offset: int) -> str:
    if offset == 0 and part.letter == "X":
        return "Z"
    hours, minutes = divmod(abs(offset) // MINUTE, 60)
    start = f"{'-' if offset < 0 else '+'}{hours:02}"
    if part.letter != "Z" and part.width == 1 and not minutes:
        return start
    return f"{start}{':' * (part.letter != 'Z' and part.width in (3, 5))}{minutes:02}"


def _field(part: Part, at: _Moment, legacy: bool) -> Any:
    letter, count, text = part
    match letter:
        case "" | "[" | "]":
            return letter * count if letter and legacy else text
        case "u" if legacy:
            return _digits(weekday(at.days - 1) + 1, count)
        case "y" | "u" | "Y" if count == 2:
            return _digits(_NUMBERS[letter](at) % 100, 2)
        case "M" | "L" if count > 2:
            return _name(MONTHS, at.civil[1] - 1, count, legacy)
        case "Q" | "q" if count in (3, 4):
            return _chosen(_QUARTERS if count == 4 else ("Q1", "Q2", "Q3", "Q4"), (at.civil[1] - 1) // 3)
        case "E" | "e" | "c" if letter == "E" or count > 2:
            return _name(DAYS, weekday(at.days), count, legacy)
        case "a":
            return _chosen(("AM", "PM"), at.clock // (12 * HOUR))
        case "G":
            eras = ("Before Christ", "Anno Domini") if count == 4 and not legacy else ("BC", "AD")
            return _chosen(eras, (at.civil[0] > 0) + 0)
        case "S":
            digits = _digits(at.clock % SECOND // 10 ** max(6 - count, 0), min(count, 6))
            return digits if count <= 6 else _joined([digits, "0" * (count - 6)])
        case "X" | "x" | "Z":
            offsets = at.zone.offset_at(at.utc)
            if isinstance(offsets, np.ndarray):
                return by_distinct_value(
                    pa.array(offsets), lambda each: _offset(part, each), pa.large_string()
                )
            return _offset(part, offsets)
        case "z":
            require(isinstance(at.utc, int))
            return at.zone.abbreviation(at.utc)
    if letter not in _NUMBERS:
        raise unknown_letter(letter, "writing")
    return _digits(_NUMBERS[letter](at), count)


def _joined(pieces: Sequence[Any]) -> Any:
    return "".join(pieces) if all(isinstance(each, str) for each in pieces) else join_texts(pieces)


def write(zone: Zone, time: Any, pattern: str, *, legacy: bool = False) -> Any:
    """`legacy` asks for SimpleDateFormat, where it differs from DateTimeFormatter."""
    at = _Moment(zone, time)
    return _joined([_field(part, at, legacy) for part in parts_of(pattern)])


def write_column(zone: Zone, times: Any, pattern: str, like: pa.Array, *, legacy: bool = False) -> pa.Array:
    """Null wherever `like` is."""
    texts = write(zone, times, pattern, legacy=legacy)
    require(isinstance(texts, pa.Array))
    return pa.Array.from_buffers(texts.type, len(texts), [validity(like), *texts.buffers()[1:]])
