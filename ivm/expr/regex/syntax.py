"""Reads a regular expression into a tree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from ivm.errors import SqlError, SqlState, unsupported
from ivm.types.base import invalid_parameter
from ivm.types.characters import beyond_ascii, case_tables, lower, upper

LAST_CODE = 0x10FFFF
_LONGEST, _DEEPEST, _MOST_REPEATS = 100_000, 100, 255
_MOST_RANGES = 1_000_000  # Handled while reading one pattern.

Ranges: TypeAlias = tuple[tuple[int, int], ...]  # Of code points: inclusive, rising and apart.


@dataclass(frozen=True, slots=True)
class Chars:
    ranges: Ranges


@dataclass(frozen=True, slots=True)
class Anchor:
    kind: str  # The letter of its escape, or ^ or $ for the ends of a line.


@dataclass(frozen=True, slots=True)
class Group:
    branches: tuple[tuple[Node, ...], ...]
    number: int | None = None


@dataclass(frozen=True, slots=True)
class Repeat:
    body: Node
    least: int
    most: int | None
    greedy: bool | None  # {n} has no preference of its own.


@dataclass(frozen=True, slots=True)
class Look:
    body: Node
    behind: bool
    negated: bool


@dataclass(frozen=True, slots=True)
class Reference:
    number: int
    ignores_case: bool


Node: TypeAlias = Chars | Anchor | Group | Repeat | Look | Reference


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Group):
            pending += [part for branch in node.branches for part in branch]
        elif isinstance(node, Repeat | Look):
            pending.append(node.body)


def width(node: Node) -> float:
    """The most characters that it can match."""
    match node:
        case Group():
            return max(sum(map(width, branch)) for branch in node.branches)
        case Repeat():
            each = 0 if node.most == 0 else width(node.body)
            return each and each * (node.most or float("inf"))
        case Reference():
            return float("inf")
    return isinstance(node, Chars)


def is_greedy(node: Node) -> bool | None:
    """A sequence has the preference of its first part that has one. A choice is greedy."""
    match node:
        case Repeat():
            return is_greedy(node.body) if node.greedy is None else node.greedy
        case Group(branches=(branch,)):
            return next((found for found in map(is_greedy, branch) if found is not None), None)
        case Group():
            return True
    return None


def invalid(problem: str) -> SqlError:
    return SqlError(SqlState.INVALID_REGULAR_EXPRESSION, f"invalid regular expression: {problem}")


def too_complex() -> SqlError:
    return invalid("regular expression is too complex")


def _merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            low, high = merged[-1][0], max(high, merged.pop()[1])
        merged.append((low, high))
    return tuple(merged)


def _complement(ranges: Iterable[tuple[int, int]]) -> Ranges:
    edges = [-1, *(edge for pair in _merged(ranges) for edge in pair), LAST_CODE + 1]
    return tuple((a + 1, b - 1) for a, b in zip(edges[::2], edges[1::2], strict=True) if b - a > 1)


def _ranges(ends: str) -> Ranges:
    return _merged(zip(map(ord, ends[::2]), map(ord, ends[1::2]), strict=True))


_CLASSES = {
    "alnum": _ranges("09AZaz"),
    "alpha": _ranges("AZaz"),
    "ascii": _ranges("\0\x7f"),
    "blank": _ranges("\t\t  "),
    "cntrl": _ranges("\0\x1f\x7f\x9f"),
    "digit": _ranges("09"),
    "graph": _ranges("!~"),
    "lower": _ranges("az"),
    "print": _ranges(" ~"),
    "punct": _ranges("!/:@[`{~"),
    "space": _ranges("\t\r  "),
    "upper": _ranges("AZ"),
    "word": _ranges("09AZ__az"),
    "xdigit": _ranges("09AFaf"),
}
WORD = _CLASSES["word"]
_SHORTHANDS = {"d": "digit", "s": "space", "w": "word"}
_CONTROLS = dict(zip("abBefnrtv", b"\a\b\\\x1b\f\n\r\t\v", strict=True))
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}

_OPTIONS = re.compile(r"\(\?([a-zA-Z]+)(\)?)")
_COMMENTS = re.compile(r"(?:\(\?#[^)]*+\)?)*+")
_COMMENTS_AND_SPACE = re.compile(r"(?:\(\?#[^)]*+\)?|\s++|#.*+)*+", re.ASCII)
_BOUND = re.compile(r"\{([0-9]+)(,([0-9]*))?(\}|\Z)?")
_OPENING = re.compile(r"\?(:|<?[=!])")
_CODE = re.compile(r"x[0-9a-fA-F]{1,255}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}")
_NUMBER = re.compile(r"[1-9][0-9]{0,254}")
_OCTAL = re.compile(r"[0-3][0-7]{2}|[0-7]{1,2}")
_NAMED = re.compile(r"\[([:.=])(.*?)(?:\1\]|(\Z))", re.DOTALL)


@cache
def _class(name: str, narrow: bool, negated: bool = False) -> Ranges:
    ranges = [*_CLASSES[name], *(() if narrow else beyond_ascii(name))]
    return _complement(ranges) if negated else _merged(ranges)


def check_flags(flags: str) -> None:
    if unknown := flags.lstrip("bcegimnpqstwx"):
        raise invalid_parameter(f'invalid regular expression option: "{unknown[0]}"')


class Parser:
    def __init__(self, pattern: str, flags: str, narrow: bool) -> None:
        """A `narrow` tree is only right for texts of ASCII, and is much smaller."""
        if len(pattern) > _LONGEST:
            raise too_complex()
        self._text, self._at = pattern, 0
        self._folds = self._literal = self._expanded = self._lines = self._stops = False
        self._closed: set[int] = set()
        self._looking = self._ranges = 0
        self._narrow = narrow
        self.groups = 0
        self._set(flags)
        if not self._literal and self._takes("***="):
            self._literal = True
        elif not self._literal:
            self._takes("***:")
            if options := self._match(_OPTIONS):
                if not options[2] or options[1].strip("bceimnpqstwx"):
                    raise invalid("invalid embedded option")
                self._set(options[1])

    def _set(self, flags: str) -> None:
        for flag in flags:
            if flag in "be":
                raise unsupported(f'the regular expression option "{flag}"')
            if flag in "ic":
                self._folds = flag == "i"
            elif flag in "xt":
                self._expanded = flag == "x"
            elif flag in "mnpsw":
                self._lines, self._stops = flag in "mnw", flag in "mnp"
            self._literal |= flag == "q"

    def parse(self) -> Group:
        if self._literal:
            return Group((tuple(self._char(ord(char)) for char in self._text[self._at :]),))
        tree = self._group(0, None)
        if self._at < len(self._text):
            raise invalid("parentheses () not balanced")
        return tree

    def _takes(self, text: str) -> bool:
        found = self._text.startswith(text, self._at)
        self._at += len(text) * found
        return found

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _peek(self) -> str:
        self._match(_COMMENTS_AND_SPACE if self._expanded else _COMMENTS)
        return self._text[self._at : self._at + 1]

    def _next(self, problem: str) -> str:
        if self._at == len(self._text):
            raise invalid(problem)
        self._at += 1
        return self._text[self._at - 1]

    def _group(self, depth: int, number: int | None) -> Group:
        if depth > _DEEPEST:
            raise too_complex()
        branches: list[list[Node]] = [[]]
        while self._peek() not in ("", ")"):
            if self._takes("|"):
                branches.append([])
                continue
            if self._quantifier():
                raise invalid("quantifier operand invalid")
            atom = self._atom(depth)
            quantifier = None if isinstance(atom, Anchor | Look) else self._quantifier()
            branches[-1].append(Repeat(atom, *quantifier) if quantifier else atom)
        return Group(tuple(map(tuple, branches)), number)

    def _quantifier(self) -> tuple[int, int | None, bool | None] | None:
        if (mark := self._peek()) in _QUANTIFIERS:
            self._at += 1
            return *_QUANTIFIERS[mark], not self._takes("?")
        bound = self._match(_BOUND)
        if bound is None:
            return None
        if bound[4] == "":
            raise invalid("braces {} not balanced")
        least, most = float(bound[1]), float(bound[3] or bound[1])
        if not (bound[4] and least <= most <= _MOST_REPEATS):
            raise invalid("invalid repetition count(s)")
        greedy = not self._takes("?")
        return int(least), None if bound[3] == "" else int(most), greedy if bound[2] else None

    def _atom(self, depth: int) -> Node:
        for written, kind in (("[[:<:]]", "m"), ("[[:>:]]", "M")):
            if self._takes(written):
                return Anchor(kind)
        match char := self._next(""):
            case "(":
                return self._parenthesised(depth)
            case "[":
                return self._bracket()
            case ".":
                return self._chars((), negated=True)
            case "^" | "$":
                return Anchor(char if self._lines else "A" if char == "^" else "Z")
            case "\\":
                found = self._escape()
                return self._char(found) if isinstance(found, int) else found
        return self._char(ord(char))

    def _parenthesised(self, depth: int) -> Node:
        kind = opening[1] if (opening := self._match(_OPENING)) else ""
        number, looks = None, kind not in ("", ":")
        if not kind and not self._looking:
            number = self.groups = self.groups + 1
        self._looking += looks
        group = self._group(depth + 1, number)
        self._looking -= looks
        self._next("parentheses () not balanced")
        self._closed.add(number or 0)
        return Look(group, kind[0] == "<", kind[-1] == "!") if looks else group

    def _escape(self) -> Node | int:
        if code := self._match(_CODE):
            if int(code[0][1:], 16) >= (1 << 31) - 1:
                raise invalid("invalid escape \\ sequence")
            return int(code[0][1:], 16)
        number = _NUMBER.match(self._text, self._at)
        if number and (len(number[0]) == 1 or int(number[0]) <= self.groups):
            if int(number[0]) not in self._closed or self._looking:
                raise invalid("invalid backreference number")
            self._at = number.end()
            return Reference(int(number[0]), self._folds)
        if octal := self._match(_OCTAL):
            return int(octal[0], 8)
        char = self._next("invalid escape \\ sequence")
        if char in "dswDSW":
            return Chars(_class(_SHORTHANDS[char.lower()], self._narrow, char.isupper()))
        if char in "AZmMyY":
            return Anchor(char)
        if char == "c":
            return ord(self._next("invalid escape \\ sequence")) & 0x1F
        if char.isascii() and char.isalnum() and char not in _CONTROLS:
            raise invalid("invalid escape \\ sequence")
        return _CONTROLS.get(char, ord(char))

    def _bracket(self) -> Chars:
        negated = self._takes("^")
        ranges: list[tuple[int, int]] = []
        while not (ranges and self._takes("]")):
            low = high = self._member()
            if self._starts_range():
                self._at += 1
                high = self._member()
                if (
                    not (isinstance(low, int) and isinstance(high, int) and low <= high)
                    or self._starts_range()
                ):
                    raise invalid("invalid character range")
                ranges += self._cased(low, high)
            else:
                ranges += self._cased(low, low) if isinstance(low, int) else self._counted(low)
        return self._chars(ranges, negated)

    def _starts_range(self) -> bool:
        return self._text.startswith("-", self._at) and not self._text.startswith("-]", self._at)

    def _member(self) -> Ranges | int:
        if named := self._match(_NAMED):
            if named[3] is not None:
                raise invalid("brackets [] not balanced")
            if named[1] == ":":
                if named[2] not in _CLASSES:
                    raise invalid("invalid character class")
                cased = self._folds and named[2] in ("lower", "upper")
                return _class("alpha" if cased else named[2], self._narrow)
            if len(named[2]) != 1:
                raise invalid("invalid collating element")
            return ord(named[2])
        char = self._next("brackets [] not balanced")
        found = self._escape() if char == "\\" else ord(char)
        if not isinstance(found, int | Chars):
            raise invalid("invalid escape \\ sequence")
        return found if isinstance(found, int) else found.ranges

    def _counted(self, ranges: Ranges) -> Ranges:
        self._ranges += len(ranges)
        if self._ranges > _MOST_RANGES:
            raise too_complex()
        return ranges

    def _cased(self, low: int, high: int) -> Ranges:
        """A range, with its members' other case if case is ignored."""
        if not self._folds:
            return ((low, high),)
        if high < 128:
            members: Iterable[int] = range(low, high + 1)
        else:
            members = (
                [low] if low == high <= LAST_CODE else [code for table in case_tables() for code in table]
            )
        pairs = self._counted(tuple((code, code) for code in members))
        others = (ord(case(chr(code))) for code, _ in pairs if low <= code <= high for case in (lower, upper))
        return ((low, high), *((code, code) for code in others if not low <= code <= high))

    def _char(self, code: int) -> Chars:
        return self._chars(self._cased(code, code))

    def _chars(self, given: Iterable[tuple[int, int]], negated: bool = False) -> Chars:
        ranges = [(low, min(high, LAST_CODE)) for low, high in given if low <= LAST_CODE]
        return Chars(_complement(ranges + [(10, 10)] * self._stops) if negated else _merged(ranges))
