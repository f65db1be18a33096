"""LIKE, ILIKE and SIMILAR TO."""

import re
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ivm.errors import SqlError, SqlState
from ivm.expr.functions.vectors import with_constants
from ivm.expr.registry import Family
from ivm.types.characters import lower, lower_column

family = Family("Patterns")

_LONGEST_WILD_PIECE = 1000
_TOKEN = re.compile(r"\\.?|%+|_|[^\\%_]+", re.DOTALL)


class _Piece:
    """What stands between two percent signs. It has a fixed length."""

    def __init__(self, tokens: list[str | None]) -> None:
        """None stands for any character."""
        self.text = "".join(token or "_" for token in tokens)
        self.size = len(self.text)
        self.tokens = tokens
        self.wild = None
        if None in tokens:
            if self.size > _LONGEST_WILD_PIECE:
                message = f"LIKE pattern has _ in a run of over {_LONGEST_WILD_PIECE} characters without %"
                raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message)
            self.wild = re.compile("".join(re.escape(token) if token else "." for token in tokens), re.DOTALL)

    def find(self, text: str, start: int, end: int) -> int:
        if self.wild is None:
            return text.find(self.text, start, end)
        found = self.wild.search(text, start, end)
        return found.start() if found else -1

    def re2_source(self) -> str:
        return "".join(
            "".join(rf"\x{{{ord(char):x}}}" for char in token) if token else "." for token in self.tokens
        )


class _Like:
    """Taking each piece at its first place never loses a match, so there is no backtracking."""

    def __init__(self, pattern: str) -> None:
        pieces: list[list[str | None]] = [[]]
        self.dangling = False
        for token in _TOKEN.findall(pattern):
            if token == "\\":  # PostgreSQL only objects if matching gets here with text left.
                self.dangling = True
                pieces[-1].append(None)
                pieces.append([])
            elif token[0] == "%":
                pieces.append([])
            else:
                pieces[-1].append(None if token == "_" else token.removeprefix("\\"))
        self._pieces = list(map(_Piece, pieces))

    def matches(self, text: str) -> bool:
        first, last = self._pieces[0], self._pieces[-1]
        if first is last:
            return len(text) == first.size and first.find(text, 0, first.size) == 0
        at, end = first.size, len(text) - last.size
        if at > end or first.find(text, 0, at) < 0 or last.find(text, end, len(text)) < 0:
            return False
        for piece in self._pieces[1:-1]:
            at = piece.find(text, at, end)
            if at < 0:
                return False
            at += piece.size
        if self.dangling:
            raise SqlError(
                SqlState.INVALID_ESCAPE_SEQUENCE, "LIKE pattern must not end with escape character"
            )
        return True

    def match_column(self, texts: pa.Array) -> pa.Array | None:
        pieces = self._pieces
        if self.dangling:
            return None
        if len(pieces) <= 2 and not any(piece.wild for piece in pieces):
            if len(pieces) == 1:
                return pc.equal(texts, pa.scalar(pieces[0].text, texts.type))
            if not pieces[1].size:
                return pc.starts_with(texts, pieces[0].text)
            if not pieces[0].size:
                return pc.ends_with(texts, pieces[1].text)
        source = "^" + ".*".join(piece.re2_source() for piece in pieces) + "$"
        return pc.match_substring_regex(texts, "(?s)" + source.removeprefix("^.*").removesuffix(".*$"))


_compiled = lru_cache(maxsize=1024)(_Like)


def _like(folds: bool, negated: bool, text: str, pattern: str) -> bool:
    if folds:
        text, pattern = lower(text), lower(pattern)
    return _compiled(pattern).matches(text) != negated


def _like_column(folds: bool, negated: bool, texts: pa.Array, pattern: str) -> pa.Array | None:
    if folds:
        texts, pattern = lower_column(texts), lower(pattern)
    found = _compiled(pattern).match_column(texts)
    return pc.invert(found) if negated and found is not None else found


def _is_sound(value: Any, pattern: Any) -> bool:
    """Whether a pattern is a constant on which no text can fail."""
    return (
        isinstance(pattern, str) and len(pattern) <= _LONGEST_WILD_PIECE and not _compiled(pattern).dangling
    )


for _name, _syntax in {"~~": "LIKE", "!~~": "NOT LIKE", "~~*": "ILIKE", "!~~*": "NOT ILIKE"}.items():
    _mode = "*" in _name, "!" in _name
    for _type in ("text", "bpchar", "name"):
        family.add(
            f"{_name}({_type}, text) -> bool",
            f"{_syntax}.",
            partial(_like, *_mode),
            with_constants(partial(_like_column, *_mode)),
            safe_with=_is_sound,
        )


@family("~~(bytea, bytea) -> bool")
def bytes_like(data: bytes, pattern: bytes) -> bool:
    """LIKE."""
    return _like(False, False, data.decode("latin-1"), pattern.decode("latin-1"))


family.add("!~~(bytea, bytea) -> bool", "NOT LIKE.", lambda data, pattern: not bytes_like(data, pattern))


def _check_escape(escape: str) -> None:
    if len(escape) > 1:
        hint = "Escape string must be empty or one character."
        raise SqlError(SqlState.INVALID_ESCAPE_SEQUENCE, "invalid escape string", hint=hint)


@family("like_escape(text, text) -> text")
def like_escape(pattern: str, escape: str) -> str:
    """Rewrites a LIKE pattern that has its own escape character to use a backslash."""
    _check_escape(escape)
    if not escape:
        return pattern.replace("\\", "\\\\")
    return re.sub(
        rf"(?s){re.escape(escape)}(.?)|\\",
        lambda found: "\\" + ("\\" if found[1] is None else found[1]),
        pattern,
    )


@family("like_escape(bytea, bytea) -> bytea")
def like_escape_bytes(pattern: bytes, escape: bytes) -> bytes:
    """Rewrites a LIKE pattern that has its own escape character to use a backslash."""
    return like_escape(pattern.decode("latin-1"), escape.decode("latin-1")).encode("latin-1")


_SIMILAR = {"%": ".*", "_": ".", "(": "(?:", "\\": "\\\\", ".": "\\.", "^": "\\^", "$": "\\$"}
_SEPARATORS = ("){1,1}?(", "){1,1}(?:")  # What precedes the marked part is as short as it can be.


@family("similar_to_escape(text) -> text")
@family("similar_to_escape(text, text) -> text")
def similar_to_escape(pattern: str, escape: str = "\\") -> str:
    """The regular expression that a SIMILAR TO pattern stands for."""
    _check_escape(escape)
    parts, separators, characters = list[str](), iter(_SEPARATORS), iter(pattern)
    depth, opened = 0, 0  # Of brackets, and where the outermost one's content starts.
    for char in characters:
        if char == escape:
            escaped = next(characters, "")
            part = next(separators, None) if escaped == '"' and not depth else escaped and "\\" + escaped
            if part is None:
                message = (
                    "SQL regular expression may not contain more than two escape-double-quote separators"
                )
                raise SqlError(SqlState.INVALID_USE_OF_ESCAPE_CHARACTER, message)
        elif depth:
            part = "\\\\" if char == "\\" else char
            is_first = len(parts) - opened <= 1 and parts[opened:] in ([], ["^"])
            depth += (char == "[") - (char == "]" and not is_first)
        else:
            part = _SIMILAR.get(char, char)
            depth, opened = int(char == "["), len(parts) + 1
        parts.append(part)
    return f"^(?:{''.join(parts)})$"
