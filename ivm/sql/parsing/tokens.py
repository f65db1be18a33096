"""SQL text as tokens, and edits to it that remember where each character came from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from pglast import keywords as grammar
from pglast.parser import ParseError, parse_sql_json, scan

from ivm.errors import SqlError, SqlState, unsupported

_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_CLOSERS = {"(": ")", "[": "]"}
# A name in backticks, and all within which a backtick is only a character.
_QUOTED = re.compile(
    r"""`(?P<name>(?:[^`]++|``)*+)(?P<closed>`)?
    | (?P<comment>/\*) | --[^\r\n]*+ | "[^"]*+"? | [eE]'(?:[^'\\]++|\\.|'')*+'? | '[^']*+'?
    | (?P<tag>\$(?:[^\W\d]\w*+)?\$) (?:.*?(?P=tag)|.*) | [^\W\d][\w$]*+""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    start: int
    end: int
    text: str
    word: str  # In lower case. Quotes are kept, so nothing quoted passes for a keyword.

    @property
    def is_string(self) -> bool:
        return self.text.startswith("'")


def quote_backticks(text: str) -> str:
    """`Order` => "order". Every other character keeps its offset."""
    if "`" not in text:
        return text
    pieces, done, at = [], 0, 0
    while found := _QUOTED.search(text, at):
        at = _after_comment(text, found.start()) if found["comment"] else found.end()
        if (name := found["name"]) is None:
            continue
        if not found["closed"]:
            raise SqlError(
                SqlState.SYNTAX_ERROR, "unterminated name in backticks", position=found.start() + 1
            )
        if '"' in name:
            raise unsupported("a double quote within backticks", position=found.start() + 1)
        folded = name.replace("``", "`").encode().lower().decode()
        pieces += [text[done : found.start()], f'"{folded}"'.ljust(len(found[0]))]
        done = at
    return "".join(pieces) + text[done:]


def _after_comment(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(text)


def tokenize(text: str) -> list[Token]:
    """Without comments. Raises pglast's ParseError."""
    text = quote_backticks(text)
    # The scanner takes quadratic time on other text, and treats all such characters as letters anyway.
    tokens = []
    for token in scan(_NON_ASCII.sub("_", text)):
        if token.name not in ("SQL_COMMENT", "C_COMMENT"):
            spelling = text[token.start : token.end + 1]
            tokens.append(Token(token.start, token.end + 1, spelling, spelling.lower()))
    return tokens


def _is_bare_label(word: str) -> bool:
    try:
        return f'"name":"{word}"' in parse_sql_json(f"SELECT 1 {word}")
    except ParseError:
        return False


@cache
def keywords() -> list[tuple[str, str, bool]]:
    """Each with the letter of its category, and whether it can name a column without AS."""
    categories = {
        "U": grammar.UNRESERVED_KEYWORDS,
        "C": grammar.COL_NAME_KEYWORDS,
        "T": grammar.TYPE_FUNC_NAME_KEYWORDS,
        "R": grammar.RESERVED_KEYWORDS,
    }
    return sorted(
        (word, letter, _is_bare_label(word)) for letter, words in categories.items() for word in words
    )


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
        """The index after the token, or after the bracket that closes it; past the end if none does."""
        if self.word(index) not in _CLOSERS:
            return index + 1
        return self._closers.get(index, len(self.words)) + 1

    @cached_property
    def _closers(self) -> dict[int, int]:
        closers, unclosed = {}, []
        for index, word in enumerate(self.words):
            if word in _CLOSERS:
                unclosed.append(index)
            elif unclosed and word == _CLOSERS[self.words[unclosed[-1]]]:
                closers[unclosed.pop()] = index
        return closers

    def places(self, *words: str) -> list[int]:
        """Of every use of these words."""
        return [index for index, word in enumerate(self.words) if word in words]

    def outermost(self, index: int, end: int) -> Iterator[int]:
        """The indexes in a range that are not within brackets."""
        while index < end:
            yield index
            index = self.after_group(index)

    def members(self, opening: int) -> list[tuple[int, int]]:
        """The range of each item in a bracketed list. There are none if it is not closed."""
        closing = self._closers.get(opening, opening)
        ends = [*(each for each in self.outermost(opening + 1, closing) if self.words[each] == ","), closing]
        return [(after + 1, end) for after, end in pairwise([opening, *ends]) if after + 1 < end]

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
        if token.word == "begin" and len(current) == 3 and Tokens(current).match(0, "execute statement set"):
            statements.append(Tokens([*current, token], token.end))
            current = []
        elif token.word != ";" or depth:
            current.append(token)
        elif current:
            statements.append(Tokens(current, token.end))
            current = []
    return [*statements, Tokens(current)] if current else statements


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str
    origin: int = -1  # Where the replacement stood, if it has been moved.


class Source:
    """The client's text, and the edited part of it, from `start` to `end`, that the parser reads."""

    __slots__ = ("_edits", "_start", "edited", "original")

    def __init__(
        self, original: str, edits: Sequence[Edit] = (), start: int = 0, end: int | None = None
    ) -> None:
        self.original = original
        self._edits = sorted(edits)
        self._start = start
        text, done, pieces = quote_backticks(original[start:end]), 0, []
        for edit in self._edits:
            pieces += [text[done : edit.start - start], edit.replacement]
            done = edit.end - start
        self.edited = "".join([*pieces, text[done:]])

    def original_offset(self, offset: int) -> int:
        """Of a character in the edited text. One that an edit supplied maps to the edit's start."""
        offset += self._start
        for edit in self._edits:
            if offset < edit.start:
                break
            if offset < edit.start + len(edit.replacement):
                return edit.start if edit.origin < 0 else edit.origin
            offset += edit.end - edit.start - len(edit.replacement)
        return offset

    def locate(self, location: int) -> int:
        """The offset in the client's text of a location in the parser's tree, which counts bytes."""
        if not self.edited.isascii():
            location = len(self.edited.encode()[:location].decode(errors="ignore"))
        return self.original_offset(location)
