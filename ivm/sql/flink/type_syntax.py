"""Flink's spellings of types. A part of a type becomes one of its modifiers, which may be expressions:

ARRAY<t> => t[]        ROW<a t, b u> => "$row"(a::t, b::u)        MAP<k, v> => "$map"(NULL::k, NULL::v)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pglast.keywords import RESERVED_KEYWORDS, TYPE_FUNC_NAME_KEYWORDS

from ivm.errors import unsupported
from ivm.sql import limits
from ivm.sql.parsing.tokens import Edit, Tokens

if TYPE_CHECKING:
    from ivm.sql.parsing.dialect import Rewrite

ROW, MAP = "$row", "$map"
_KEYWORDS = RESERVED_KEYWORDS | TYPE_FUNC_NAME_KEYWORDS
_CONSTRUCTORS = ("array", "row", "map", "multiset")


def types(rewrite: Rewrite) -> None:
    tokens, done = rewrite.tokens, 0
    for index in tokens.places("local"):
        if tokens.match(index - 1, "with local time zone"):
            rewrite.replace(index, index + 1)
    for index in tokens.places(*_CONSTRUCTORS):
        if index >= done and _is_constructor(tokens, index) and _expects_type(tokens, index):
            reader = _Reader(rewrite, index)
            reader.type(0)
            done = reader.index


def _is_name(word: str) -> bool:
    return (word[:1] == '"' or word[:1].isidentifier()) and word not in _KEYWORDS


def _is_constructor(tokens: Tokens, index: int) -> bool:
    if tokens.match(index, "row ("):  # Unlike a value's, its first word is followed by a type.
        first, second = tokens.word(index + 2), tokens.word(index + 3)
        return _is_name(first) and (_is_name(second) or second == "array")
    return tokens.word(index) in _CONSTRUCTORS and tokens.word(index + 1) == "<"


def _expects_type(tokens: Tokens, index: int) -> bool:
    """Elsewhere `map < 1` compares a column."""
    before = tokens.word(index - 1)
    if before in ("as", "::", "returns", "type") or (tokens.word(index) == "array" and before in "(,"):
        return True
    return _is_name(before) and tokens.word(index - 2) in ("(", ",", "add", "column", "exists")


class _Reader:
    def __init__(self, rewrite: Rewrite, index: int) -> None:
        self._rewrite, self._tokens = rewrite, rewrite.tokens
        self.index = index
        self._closed = 0  # How much of the present token is used up, since `>>` is only one.

    def type(self, depth: int) -> None:
        if depth * limits.QUERY_NESTING_COST > limits.MAX_NESTING:
            raise limits.too_deep()
        tokens, start = self._tokens, self.index
        if not _is_constructor(tokens, start):
            self._plain_type()
            return
        self.index += 2
        match tokens.word(start):
            case "array":
                self._rewrite.replace(start, self.index)
                self._part(depth)
                self._close(">", "[]")
            case "map":
                self._rewrite.replace(start, self.index, f'"{MAP}"(NULL::')
                self._part(depth)
                self.index = self._rewrite.expect(self.index, ",")
                self._rewrite.replace(self.index - 1, self.index, ", NULL::")
                self._part(depth)
                self._close(">", ")")
            case "row":
                self._rewrite.replace(start, self.index, f'"{ROW}"(')
                self._field(depth)
                while tokens.word(self.index) == ",":
                    self.index += 1
                    self._field(depth)
                self._close(">" if tokens.word(start + 1) == "<" else ")", ")")
            case _:
                raise unsupported("MULTISET", hint="Use an ARRAY.", position=tokens[start].start + 1)

    def _plain_type(self) -> None:
        if not _is_name(self._tokens.word(self.index)):
            raise self._rewrite.syntax_error(self.index)
        while (word := self._tokens.word(self.index)) not in ("not", "null") and word[:1] not in ",)>'":
            self.index = self._tokens.after_group(self.index)

    def _part(self, depth: int) -> None:
        self.type(depth + 1)
        if self._tokens.match(self.index, "not null"):
            position = self._tokens[self.index].start + 1
            raise unsupported("NOT NULL within ARRAY, ROW or MAP", position=position)
        if self._tokens.word(self.index) == "null":
            self._skip()

    def _field(self, depth: int) -> None:
        name = self._tokens.word(self.index)
        if not _is_name(name) and name not in _KEYWORDS:
            raise self._rewrite.syntax_error(self.index)
        spelled = f'"{name}"' if name in _KEYWORDS else self._tokens[self.index].text
        self._rewrite.replace(self.index, self.index + 1, f"{spelled}::")
        self.index += 1
        self._part(depth)
        if self._tokens.word(self.index).startswith("'"):  # Its description.
            self._skip()

    def _skip(self) -> None:
        self._rewrite.replace(self.index, self.index + 1)
        self.index += 1

    def _close(self, bracket: str, replacement: str) -> None:
        word = self._tokens.word(self.index)
        if not word.startswith(bracket, self._closed):
            raise self._rewrite.syntax_error(self.index)
        start = self._tokens[self.index].start + self._closed
        self._rewrite.edits.append(Edit(start, start + 1, replacement))
        self._closed = (self._closed + 1) % len(word)
        self.index += not self._closed
