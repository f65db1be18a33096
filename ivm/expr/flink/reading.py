"""Reads times by Java's patterns. Each pattern becomes a regular expression, with a group for each field."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import re2

from ivm.expr.flink.patterns import DAYS, MONTHS, Part, invalid_pattern, parts_of, unknown_letter
from ivm.expr.functions.vectors import by_distinct_value
from ivm.types.buffers import column, numbers, require
from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND, days_from_civil, days_in_month

_NUMBERS = "yuMLdDHkKhmsS"
_SAME_FIELD = {"u": "y", "L": "M", "K": "h", "k": "H", "x": "X", "Z": "X", "z": "X"}
_DEFAULTS = {"y": 1970, "M": 1, "d": 1, "D": 1}
_RANGES = {"M": (1, 12), "d": (1, 31), "D": (1, 366), "H": (0, 24), "h": (0, 12), "m": (0, 59), "s": (0, 59)}
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(MONTHS, 1)}
_OFFSET = r"(?:GMT|UTC)?[-+]\d\d(?::?\d\d)?|Z|GMT|UTC"


class Reading(NamedTuple):
    """Of one text, or in arrays of a column."""

    local: Any
    offset: Any  # None if the pattern has none.
    in_range: Any  # If not, the excess of a field has been carried into the next.
    clamped: Any  # The local time, if a day that its month lacks stands for the last.


def _offset(text: str) -> int:
    digits = text.lstrip("GMTUCZ").replace(":", "")
    size = int(digits[1:3] or 0) * HOUR + int(digits[3:] or 0) * MINUTE
    return -size if digits.startswith("-") else size


def _names(names: tuple[str, ...]) -> str:
    return f"(?i:{'|'.join([*names, *(name[:3] for name in names)])})"


def _is_number(part: Part) -> bool:
    return bool(part.letter) and part.letter in _NUMBERS and (part.letter not in "ML" or part.width < 3)


class Reader:
    """`legacy` asks for SimpleDateFormat, which ignores what follows the time."""

    def __init__(self, pattern: str, legacy: bool) -> None:
        self._legacy = legacy
        self._fields: dict[str, Callable[[str], int] | None] = {}  # None reads plain digits.
        pieces, depth = [], 0
        for part, following in pairwise([*parts_of(pattern), Part("")]):
            if part.letter in ("[", "]"):
                depth += 1 if part.letter == "[" else -1
                if depth < 0:
                    raise invalid_pattern(pattern, "closes a section that it has not opened")
                pieces.append("(?:" if part.letter == "[" else ")?")
            else:
                pieces.append(self._piece(part, _is_number(following)))
        self._source = "^" + "".join(pieces) + ")?" * depth + ("" if legacy else "$")
        self._regex = re2.compile(self._source)

    def _piece(self, part: Part, abuts: bool) -> str:
        letter, count, text = part
        convert: Callable[[str], int] | None = None
        if not letter:
            return str(re2.escape(text))
        if letter == "E":
            return _names(DAYS)
        if _is_number(part):
            most = 9 if letter == "S" else 5
            source = rf"\d{{{min(count, most)}}}" if abuts else rf"\d{{1,{most}}}"
            if letter == "S" and not self._legacy:
                convert = _fraction
            elif letter in "yu" and count == 2:
                convert = self._short_year
        elif letter in "ML":
            source, convert = _names(MONTHS), lambda name: _MONTH_NUMBERS.get(name[:3].lower(), 1)
        elif letter == "a":
            source, convert = "(?i:[ap]m)", lambda half: int(half.lower() == "pm")
        elif letter in "XxZz":
            source, convert = _OFFSET, _offset
        else:
            raise unknown_letter(letter, "reading")
        if (field := _SAME_FIELD.get(letter, letter)) in self._fields:
            return f"(?:{source})"
        self._fields[field] = convert
        return " *" * self._legacy + f"(?P<{field}>{source})"

    def _short_year(self, digits: str) -> int:
        year = int(digits)
        return year if len(digits) != 2 else year + (1900 if self._legacy and year >= 50 else 2000)

    def _value(self, field: str, text: str | None) -> int:
        return (self._fields[field] or int)(text) if text else _DEFAULTS.get(field, 0)

    def read(self, text: str) -> Reading | None:
        found = self._regex.search(text)
        return found and self._assembled(
            {each: self._value(each, found.group(each)) for each in self._fields}
        )

    def read_column(self, texts: pa.Array) -> tuple[Reading, pa.Array]:
        """Also a column that is null where a text is, or does not fit the pattern."""
        require(self._fields)
        found, values = pc.extract_regex(texts, self._source), {}
        for field, convert in self._fields.items():
            written = pc.struct_field(found, field).fill_null("")
            if convert is None:
                written = pc.if_else(pc.equal(written, ""), str(_DEFAULTS.get(field, 0)), written)
                values[field] = numbers(written.cast(pa.int64()))
            else:
                read = by_distinct_value(written, lambda text, at=field: self._value(at, text), pa.int64())  # type: ignore[misc]
                values[field] = numbers(read)
        return self._assembled(values), column(next(iter(values.values())), found)

    def _assembled(self, given: Mapping[str, Any]) -> Reading:
        year, month, day, day_of_year, hour, half_hour, minute, second, fraction, afternoon = (
            given.get(field, _DEFAULTS.get(field, 0)) for field in "yMdDHhmsSa"
        )
        if "H" not in given:
            hour = half_hour % 12 + 12 * afternoon
        days = days_from_civil(year, month, day) + day_of_year - 1
        local = days * DAY + hour * HOUR + minute * MINUTE + second * SECOND
        local = local + fraction * (1000 if self._legacy else 1)
        in_range: Any = local == local
        for field, (least, most) in _RANGES.items():
            in_range &= (given.get(field, least) >= least) & (given.get(field, least) <= most)
        excess = day - days_in_month(year, month)
        return Reading(local, given.get("X"), in_range, local - excess * (excess > 0) * DAY)


def _fraction(digits: str) -> int:
    return int(digits[:6].ljust(6, "0"))


@lru_cache(maxsize=256)
def reader(pattern: str, *, legacy: bool) -> Reader:
    return Reader(pattern, legacy)
