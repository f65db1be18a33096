"""Flink's hints, which to PostgreSQL are comments. So are those not named here, which change no result."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.limits import MAX_QUERY_BLOCKS, too_complex
from ivm.sql.parsing.tokens import Source, Tokens
from ivm.sql.parsing.tree import Node, descendants

OPENING = "/*+"
_COMMENT = re.compile(r"--.*|/\*(?s:.*?)\*/")
_HINT = re.compile(r"\b(state_ttl|options)\s*\(", re.IGNORECASE)
_PAIR = re.compile(r"\s*+(?:'((?:[^']|'')*+)'|`([^`]*+)`|(\w++))\s*+=\s*+'([^']*+)'\s*+([,)])")


def attach_hints(body: Node, tokens: Tokens, source: Source) -> None:
    """A SelectStmt with a STATE_TTL hint gets "stateTtl": a duration for each name in its FROM."""
    if source.original.find(OPENING, tokens[0].start, tokens.end) < 0:
        return
    selects: dict[int, Node] | None = None
    for index, hint in _hints(tokens, source.original):
        position = hint.start() + 1
        if hint[1].lower() == "options":
            advice = "Define a second table with those options, using LIKE."
            raise unsupported("the OPTIONS hint", hint=advice, position=position)
        if tokens.word(index) != "select":
            raise SqlError(SqlState.SYNTAX_ERROR, "STATE_TTL must come right after SELECT", position=position)
        selects = selects or _selects(body, source)
        if (start := min((each for each in selects if each > position), default=None)) is None:
            raise SqlError(SqlState.SYNTAX_ERROR, "STATE_TTL needs a select list", position=position)
        selects[start].setdefault("stateTtl", {}).update(_pairs(hint))


def _hints(tokens: Tokens, text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each with the token that it follows."""
    for index in range(len(tokens)):
        end = tokens[index + 1].start if index + 1 < len(tokens) else tokens.end or len(text)
        for comment in _COMMENT.finditer(text, tokens[index].end, end):
            if comment[0].startswith(OPENING):
                yield from ((index, hint) for hint in _HINT.finditer(text, *comment.span()))


def _selects(body: Node, source: Source) -> dict[int, Node]:
    """By where their select lists begin."""
    found = [each for each in descendants(body) if "targetList" in each and "limitOption" in each]
    if len(found) > MAX_QUERY_BLOCKS:
        raise too_complex(f"It has more than {MAX_QUERY_BLOCKS} queries.")
    return {source.locate(each["targetList"][0]["ResTarget"].get("location", 0)): each for each in found}


def _pairs(hint: re.Match[str]) -> Iterator[tuple[str, str]]:
    end, closer = hint.end(), ","
    while closer == ",":
        pair = _PAIR.match(hint.string, end, hint.endpos)
        if pair is None:
            advice = "Write STATE_TTL('table or alias' = '1 d', ...)."
            raise SqlError(SqlState.SYNTAX_ERROR, "invalid STATE_TTL hint", hint=advice, position=end + 1)
        yield (pair[1] or pair[2] or pair[3] or "").replace("''", "'"), pair[4]
        end, closer = pair.end(), pair[5]
