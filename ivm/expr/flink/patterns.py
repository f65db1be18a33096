"""Java's patterns for dates and times, such as `yyyy-MM-dd HH:mm:ss`, cut into fields and literal text."""

import re
from functools import lru_cache
from typing import NamedTuple

from ivm.errors import SqlError, SqlState, unsupported
from ivm.types.calendar import DAY_NAMES, MONTH_NAMES

STANDARD = "yyyy-MM-dd HH:mm:ss"
LONGEST_PATTERN = 1000
MONTHS = tuple(name.title() for name in MONTH_NAMES)
DAYS = tuple(name.title() for name in DAY_NAMES)
_PART = re.compile(r"(?P<run>([a-zA-Z])\2*)|'(?P<quoted>(?:[^']|'')*+)'|[^a-zA-Z']", re.DOTALL)


class Part(NamedTuple):
    letter: str  # Empty for literal text. A bracket marks a section that may be left out.
    width: int = 0
    text: str = ""


def invalid_pattern(pattern: str, fault: str) -> SqlError:
    return SqlError(SqlState.INVALID_DATETIME_FORMAT, f'the pattern "{pattern}" {fault}')


def unknown_letter(letter: str, use: str) -> SqlError:
    hint = "Put literal text in single quotes, as in yyyy-MM-dd'T'HH:mm."
    return unsupported(f'the pattern letter "{letter}" in {use} a time', hint=hint)


@lru_cache(maxsize=256)
def parts_of(pattern: str) -> tuple[Part, ...]:
    if len(pattern) > LONGEST_PATTERN:
        message = f"a pattern for times may have at most {LONGEST_PATTERN} characters"
        raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message)
    parts, at = [], 0
    while at < len(pattern):
        if (found := _PART.match(pattern, at)) is None:
            raise invalid_pattern(pattern, "has an unclosed quote")
        if found["run"] or found[0] in "[]":
            parts.append(Part(found[0][0], len(found[0])))
        elif found["quoted"] is not None:
            parts.append(Part("", text=found["quoted"].replace("''", "'") or "'"))
        else:
            parts.append(Part("", text=found[0]))
        at = found.end()
    return tuple(parts)
