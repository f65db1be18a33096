"""Finds the rows of a long INSERT ... VALUES that holds only literals, and gives them by column.

A tree node for each literal costs several times more than storing it. So the parser reads the statement with
all rows but the first blanked out, which also proves that they stand where they seem to.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from ivm.sql.limits import MAX_TABLE_COLUMNS

_SHORTEST = 2048  # In characters. Below this the parser is quick enough.
_FLAGS = re.ASCII | re.IGNORECASE
_HEAD = re.compile(r'\s*+INSERT\s+INTO\s[\w\s.,()"]*?\bVALUES\s*+(?=\()', _FLAGS)
_SPACE = r"[ \t\n\r]*+"
_LITERAL = r"'[^']*+(?:''[^']*+)*+'(?:::\w++)?|-?\d++(?:\.\d++)?(?:e[-+]?\d++)?|null|true|false"
_FIRST_ROW = re.compile(rf"\((?:{_SPACE}(?:{_LITERAL}){_SPACE},)*+{_SPACE}(?:{_LITERAL}){_SPACE}\)", _FLAGS)
_ANY_LITERAL = re.compile(_LITERAL, _FLAGS)


class LiteralRows(NamedTuple):
    columns: list[tuple[str, ...]]  # Each literal as it was written.
    text: str  # The whole of what the client sent.
    blanked: str  # The same, without the rows after the first. All else is at the same byte offset.
    first: int  # The byte offset of the first literal.


@lru_cache(maxsize=64)
def _next_row(width: int) -> re.Pattern[str]:
    fields = ",".join([f"{_SPACE}({_LITERAL}){_SPACE}"] * width)
    return re.compile(rf"{_SPACE},{_SPACE}\({fields}\)", _FLAGS)


def find_literal_rows(text: str) -> LiteralRows | None:
    head = _HEAD.match(text, 0, _SHORTEST) if len(text) >= _SHORTEST else None
    first = head and _FIRST_ROW.match(text, head.end())
    if not first:
        return None
    literals = list(_ANY_LITERAL.finditer(text, *first.span()))
    if len(literals) > MAX_TABLE_COLUMNS:
        return None
    rows, end = [tuple(each[0] for each in literals)], first.end()
    next_row = _next_row(len(literals)).match
    while row := next_row(text, end):
        rows.append(row.groups())
        end = row.end()
    if len(rows) == 1:
        return None
    blanked = text[: first.end()] + " " * len(text[first.end() : end].encode()) + text[end:]
    return LiteralRows(list(zip(*rows, strict=True)), text, blanked, literals[0].start())
