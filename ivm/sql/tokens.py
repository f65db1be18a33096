"""SQL text as tokens, and edits to it that remember where each character came from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pglast import keywords as grammar
from pglast.parser import scan

_NON_ASCII = re.compile(r"[^\x00-\x7f]")


class Token(NamedTuple):
    start: int
    end: int
    text: str
    word: str  # In lower case. Quotes are kept, so nothing quoted passes for a keyword.

    @property
    def is_string(self) -> bool:
        return self.text.startswith("'")


def tokenize(text: str) -> list[Token]:
    """Without comments. Raises pglast's ParseError."""
    # The scanner takes quadratic time on other text, and treats all such characters as letters anyway.
    tokens = []
    for token in scan(_NON_ASCII.sub("_", text)):
        if token.name not in ("SQL_COMMENT", "C_COMMENT"):
            spelling = text[token.start : token.end + 1]
            tokens.append(Token(token.start, token.end + 1, spelling, spelling.lower()))
    return tokens


def keywords() -> dict[str, str]:
    """Each with the letter that pg_get_keywords() gives its category."""
    categories = {
        "U": grammar.UNRESERVED_KEYWORDS,
        "C": grammar.COL_NAME_KEYWORDS,
        "T": grammar.TYPE_FUNC_NAME_KEYWORDS,
        "R": grammar.RESERVED_KEYWORDS,
    }
    return {word: letter for letter, words in categories.items() for word in words}


def without_strings(text: str) -> str:
    pieces, end = [], 0
    for token in tokenize(text):
        if token.text.endswith(("'", "$")) and not token.text[:-1].isidentifier():
            pieces += [text[end : token.start], "'***'"]
            end = token.end
    return "".join(pieces) + text[end:]


class Tokens:
    """One statement's tokens. Looking beyond either end finds nothing."""

    def __init__(self, tokens: Sequence[Token], end: int | None = None) -> None:
        self.end = end  # The offset after its semicolon.
        self._tokens = tokens
        self.words = [token.word for token in tokens]

    def __len__(self) -> int:
        return len(self._tokens)

    def __getitem__(self, index: int) -> Token:
        return self._tokens[index]

    def word(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ""

    def match(self, index: int, phrase: str) -> bool:
        words = phrase.split()
        return index >= 0 and self.words[index : index + len(words)] == words

    def after_group(self, index: int) -> int:
        """The index after the parenthesis that closes the one at `index`; past the end if none does."""
        depth = 0
        for place in range(index, len(self.words)):
            depth += (self.words[place] == "(") - (self.words[place] == ")")
            if depth == 0:
                return place + 1
        return len(self.words) + 1

    def find(self, word: str, start: int = 0) -> int:
        """The index of the word's first use outside parentheses, or the length."""
        index = start
        while index < len(self.words) and self.words[index] != word:
            index = self.after_group(index) if self.words[index] == "(" else index + 1
        return min(index, len(self.words))


def split_statements(tokens: Iterable[Token]) -> list[Tokens]:
    statements: list[Tokens] = []
    current: list[Token] = []
    depth = 0  # Of BEGIN ATOMIC and the CASEs within it, inside which a semicolon ends nothing.
    for token in tokens:
        if depth:
            depth += (token.word == "case") - (token.word == "end")
        elif token.word == "atomic" and current and current[-1].word == "begin":
            depth = 1
        if token.word != ";" or depth:
            current.append(token)
        elif current:
            statements.append(Tokens(current, token.end))
            current = []
    return [*statements, Tokens(current)] if current else statements


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class Source:
    """The client's text, and the edited part of it, from `start` to `end`, that the parser reads."""

    __slots__ = ("_edits", "_start", "edited", "original")

    def __init__(
        self, original: str, edits: Sequence[Edit] = (), start: int = 0, end: int | None = None
    ) -> None:
        self.original = original
        self._edits = sorted(edits)
        self._start = done = start
        pieces = []
        for edit in self._edits:
            pieces += [original[done : edit.start], edit.replacement]
            done = edit.end
        self.edited = "".join([*pieces, original[done:end]])

    def original_offset(self, offset: int) -> int:
        """Of a character in the edited text. One that an edit supplied maps to the edit's start."""
        offset += self._start
        for edit in self._edits:
            if offset < edit.start:
                break
            if offset < edit.start + len(edit.replacement):
                return edit.start
            offset += edit.end - edit.start - len(edit.replacement)
        return offset

    def locate(self, location: int) -> int:
        """The offset in the client's text of a location in the parser's tree, which counts bytes."""
        if not self.edited.isascii():
            location = len(self.edited.encode()[:location].decode(errors="ignore"))
        return self.original_offset(location)
