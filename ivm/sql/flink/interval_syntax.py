"""Flink's interval literals. PostgreSQL would take a plural unit for the name of a result column."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ivm.sql.parsing.dialect import Rewrite

_STANDARD = ("second", "minute", "hour", "day", "month", "year")
_OTHERS = ("microsecond", "millisecond", "week", "quarter")
_UNITS = (*(f"{unit}s" for unit in _STANDARD + _OTHERS), *_OTHERS)
_UNIT_AFTER_STRING = re.compile(rf"'\s*+(?:--|/\*|{'|'.join(_UNITS)})")
_COUNT = re.compile(r"'\s*([-+]?\d{1,18})(\.\d+)?\s*'")


def may_have_units(text: str) -> bool:
    """A quick test, which spares nearly all statements being scanned."""
    lowered = text.lower()
    return "interval" in lowered and _UNIT_AFTER_STRING.search(lowered) is not None


def units(rewrite: Rewrite) -> None:
    """INTERVAL '10' SECONDS => INTERVAL '10 seconds'. After anything but a number, the word stays a name."""
    tokens = rewrite.tokens
    for index in tokens.places("interval"):
        count, unit = _COUNT.fullmatch(tokens.word(index + 1)), tokens.word(index + 2)
        if count is None or unit not in _UNITS:
            continue
        if not unit.startswith("quarter"):
            rewrite.replace(index + 1, _after_precision(rewrite, index + 3), f"{count[0][:-1]} {unit}'")
        elif count[2] is None:
            rewrite.replace(index + 1, index + 3, f"'{3 * int(count[1])} months'")


def precisions(rewrite: Rewrite) -> None:
    """INTERVAL '100' DAY(3) => INTERVAL '100' DAY. Flink needs to be told of a third digit."""
    tokens = rewrite.tokens
    for index in tokens.places("interval"):
        has_unit = tokens.word(index + 1).startswith("'") and tokens.word(index + 2) in _STANDARD[1:]
        if has_unit and (end := _after_precision(rewrite, index + 3)) > index + 3:
            rewrite.replace(index + 3, end)


def _after_precision(rewrite: Rewrite, index: int) -> int:
    word = rewrite.tokens.word
    return index + 3 if word(index) == "(" and word(index + 1).isdigit() and word(index + 2) == ")" else index
