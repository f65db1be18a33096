"""Splits a template into its patterns and its plain text."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ivm.errors import SqlError, SqlState

_LONGEST = 100_000
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


class Token(NamedTuple):
    text: str  # A pattern as it was written, or one plain character.
    pattern: str = ""  # In upper case.
    prefix: str = ""  # FM or TM.
    suffix: str = ""  # TH or th.
    quoted: bool = False


class Tokenizer:
    def __init__(self, patterns: Iterable[str], *, modifiers: bool) -> None:
        """A pattern may also be written in lower case."""
        spellings = sorted(
            {form for each in patterns for form in (each, each.lower())}, key=len, reverse=True
        )
        prefix, suffix = ("FM|fm|TM|tm", "TH|th|SP") if modifiers else ("", "")
        known = "|".join(map(re.escape, spellings))
        self._token = re.compile(
            rf'({prefix})?+(?:({known})({suffix})?|"((?:\\.|[^"])*+)"?|\\(")|(.)|\Z)',
            re.DOTALL,
        )

    def __call__(self, template: str) -> Iterator[Token]:
        if len(template) > _LONGEST:
            raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, f"template is longer than {_LONGEST} characters")
        for prefix, pattern, suffix, quoted, quote, plain in self._token.findall(template):
            if pattern:
                yield Token(pattern, pattern.upper(), prefix.upper(), "" if suffix == "SP" else suffix)
            for char in _ESCAPE.sub(r"\1", quoted) + quote + plain:
                yield Token(char, quoted=bool(quoted))


def ordinal_suffix(digits: str, like: str) -> str:
    """In the letter case of `like`, which is TH or th."""
    suffix = "th" if digits[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(digits[-1], "th")
    return suffix.upper() if like == "TH" else suffix


def roman(number: int) -> str:
    numeral = "M" * (number // 1000)
    for digit, letters in zip(f"{number % 1000:03}", ("CDM", "XLC", "IVX"), strict=True):
        shape = ("", "0", "00", "000", "01", "1", "10", "100", "1000", "02")[int(digit)]
        numeral += "".join(letters[int(place)] for place in shape)
    return numeral
