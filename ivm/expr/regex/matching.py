"""Finds the match that PostgreSQL finds: the leftmost, and of those the longest or the shortest.

RE2, which takes time linear in the text, runs every pattern that it can express.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import re2

from ivm.errors import SqlError
from ivm.expr.regex import syntax
from ivm.expr.regex.backtracking import Program, Search, Spans, after_character
from ivm.expr.regex.syntax import Anchor, Chars, Group, Look, Node, Reference, Repeat

_MOST_RANGES = 200_000  # More would not fit in the memory that RE2 may use.
_ANCHORS = {"A": r"\A", "Z": r"\z", "^": "(?m:^)", "$": "(?m:$)", "y": r"\b"}


def _is_word(node: Node, edge: int) -> bool:
    """Whether its first (0) or last (-1) character is sure to be part of a word."""
    match node:
        case Chars():
            return all(any(a <= low and high <= b for a, b in syntax.WORD) for low, high in node.ranges)
        case Repeat():
            return node.least > 0 and _is_word(node.body, edge)
        case Group():
            return all(branch and _is_word(branch[edge], edge) for branch in node.branches)
    return False


def _prepared(node: Node, lazy: bool = False) -> Node:
    """An equal tree, in which trying the choices in order gives each group the text that PostgreSQL does."""
    if isinstance(node, Repeat):
        body = _prepared(node.body, lazy or (node.greedy is False and node.least == node.most))
        return replace(node, body=body, greedy=False if lazy else node.greedy)
    if not isinstance(node, Group):
        return node
    branches = []
    for branch in node.branches:
        parts = [_prepared(part, lazy) for part in branch]
        for at, part in enumerate(parts):
            starts_word = part == Anchor("m") and at + 1 < len(parts) and _is_word(parts[at + 1], 0)
            if starts_word or (part == Anchor("M") and at and _is_word(parts[at - 1], -1)):
                parts[at] = Anchor("y")
        branches.append(tuple(parts))
    if len(branches) > 1 and not any(map(_captures, syntax.walk(Group(node.branches)))):
        branches.sort(key=lambda branch: sum(map(syntax.width, branch)), reverse=not lazy)
    return Group(tuple(branches), node.number)


def _captures(node: Node) -> bool:
    return isinstance(node, Group) and node.number is not None


def _without_captures(node: Node) -> Node:
    if isinstance(node, Group):
        return Group(tuple(tuple(map(_without_captures, branch)) for branch in node.branches))
    return replace(node, body=_without_captures(node.body)) if isinstance(node, Repeat) else node


def _unrolled(node: Node) -> Node:
    """(x)+ as (?:x)*(x), since PostgreSQL leaves to the last repetition what the earlier ones do not take."""
    if isinstance(node, Group):
        return replace(node, branches=tuple(tuple(map(_unrolled, branch)) for branch in node.branches))
    if not (isinstance(node, Repeat) and any(map(_captures, syntax.walk(node)))):
        return node
    if node.least == 0 or node.most == 1:
        return replace(node, body=_unrolled(node.body))
    earlier = Repeat(_without_captures(node.body), node.least - 1, node.most and node.most - 1, node.greedy)
    return Group(((earlier, _unrolled(node.body)),))


def _source(node: Node, opening: Callable[[int], str]) -> str:
    """In RE2's syntax. `opening` starts the group with a number."""
    match node:
        case Chars(ranges=()):
            return rf"[^\x00-\x{{{syntax.LAST_CODE:x}}}]"
        case Chars():
            return "[" + "".join(rf"\x{{{low:x}}}-\x{{{high:x}}}" for low, high in node.ranges) + "]"
        case Group():
            branches = ("".join(_source(part, opening) for part in branch) for branch in node.branches)
            return f"{opening(node.number) if node.number else '(?:'}{'|'.join(branches)})"
        case Repeat():
            bound = f"{{{node.least},{'' if node.most is None else node.most}}}"
            return _source(node.body, opening) + bound + "?" * (node.greedy is False)
    assert isinstance(node, Anchor)
    return _ANCHORS[node.kind]


def _is_straight(node: Node) -> bool:
    """With no choices but how often single characters repeat, the first way to match is the longest."""
    if isinstance(node, Repeat):
        return isinstance(node.body, Chars) and node.greedy is not False
    return not isinstance(node, Group) or len(node.branches) == 1


def _takes_text(node: Node) -> bool:
    if isinstance(node, Group):
        return all(any(map(_takes_text, branch)) for branch in node.branches)
    return node.least > 0 and _takes_text(node.body) if isinstance(node, Repeat) else isinstance(node, Chars)


def _compiled(source: str, longest: bool) -> Any:
    options = re2.Options()
    options.longest_match, options.log_errors = longest, False
    try:
        return re2.compile(source.encode(), options)
    except re2.error:
        raise syntax.too_complex() from None


class Regex:
    def __init__(self, pattern: str, flags: str, narrow: bool) -> None:
        parser = syntax.Parser(pattern, flags, narrow)
        written = parser.parse()
        self.groups = parser.groups
        self._tree = _prepared(written)
        self._longest = syntax.is_greedy(written) is not False
        nodes = list(syntax.walk(self._tree))
        anchors = {node.kind for node in nodes if isinstance(node, Anchor)}
        known = _ANCHORS.keys() - (() if narrow else {"y"})  # To RE2, words are ASCII.
        self._re2: Any = None
        if anchors <= known and not any(isinstance(node, Look | Reference) for node in nodes):
            unrolled = _unrolled(self._tree)
            if (
                sum(len(node.ranges) for node in syntax.walk(unrolled) if isinstance(node, Chars))
                <= _MOST_RANGES
            ):
                self._tree = unrolled
                with suppress(SqlError):
                    self._re2 = _compiled(self.source(), self._longest)
        self.suits_re2 = self._re2 is not None
        if not self.suits_re2:
            self._program = Program(self._tree, self.groups)
        # Arrow, too, has RE2. It only ever takes the first way to match.
        self.is_straight = self.suits_re2 and all(map(_is_straight, nodes))
        self.has_anchors = bool(anchors)
        self.can_be_empty = not _takes_text(self._tree)

    def source(self, opening: Callable[[int], str] = lambda number: "(") -> str:
        return _source(self._tree, opening)

    @cached_property
    def _shortening(self) -> Any:
        return _compiled(_source(_prepared(self._tree, lazy=True), lambda number: "(?:"), False)

    def _find(self, data: bytes, start: int) -> Spans | None:
        if self._longest:
            found = self._re2.search(data, start)
        elif found := self._shortening.search(data, start):
            start, end = found.span()
            while end > start and (found := self._shortening.match(data, start, end - 1)):
                end = found.end()
            found = self._re2.fullmatch(data, start, end)
        return found and [found.span(number) for number in range(self.groups + 1)]

    def occurs_in(self, data: bytes) -> bool:
        return bool(self._re2.search(data) if self.suits_re2 else any(self.matches(data)))

    def matches(self, data: bytes, start: int = 0) -> Iterator[Spans]:
        find = (
            partial(self._find, data) if self.suits_re2 else Search(self._program, data, self._longest).find
        )
        while start <= len(data) and (spans := find(start)):
            yield spans
            first, end = spans[0]
            start = end if end > first else after_character(data, end)


@lru_cache(maxsize=256)
def compiled(pattern: str, flags: str, narrow: bool) -> Regex:
    """With `narrow`, for texts of ASCII only."""
    syntax.check_flags(flags)
    return Regex(pattern, flags, narrow)
