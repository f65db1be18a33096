"""A search through every way to match, for what RE2 lacks: back references, lookaround and word edges.

No state is visited twice, and a search that still takes too many steps fails.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, TypeAlias

from ivm.errors import SqlError, SqlState
from ivm.expr.regex import syntax
from ivm.expr.regex.syntax import Anchor, Chars, Group, Look, Node, Reference, Repeat
from ivm.types.characters import is_alphanumeric, lower

Spans: TypeAlias = list[tuple[int, int]]  # Of the match and of each group. (-1, -1) if it took no part.
_Marks: TypeAlias = tuple[int, ...]

_LONGEST_PROGRAM, _MOST_STEPS = 20_000, 1_000_000


def after_character(data: bytes, at: int) -> int:
    lead = data[at] if at < len(data) else 0
    return at + 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


class Program:
    """An instruction is a leaf of the tree, a mark's number, or a list of places to go on at, best first."""

    def __init__(self, tree: Node, groups: int) -> None:
        self.code: list[Any] = []
        self.groups = groups
        self.referenced = sorted({node.number for node in syntax.walk(tree) if isinstance(node, Reference)})
        self.entries: dict[int, int] = {}  # Where the body of the lookaround at each place starts.
        self._add(tree)
        self.code.append(None)
        for place, instruction in enumerate(self.code):
            if isinstance(instruction, Look):
                self.entries[place] = len(self.code)
                self._add(instruction.body)
                self.code.append(None)

    def _fork(self) -> list[int]:
        self.code.append(places := list[int]())
        return places

    def _add(self, node: Node) -> None:
        if len(self.code) > _LONGEST_PROGRAM:
            raise syntax.too_complex()
        if isinstance(node, Group):
            self._add_group(node)
        elif isinstance(node, Repeat):
            self._add_repeat(node)
        else:
            self.code.append(node)

    def _add_group(self, group: Group) -> None:
        self.code += [2 * group.number] if group.number else []
        choice, exits = self._fork(), []
        for branch in group.branches:
            choice.append(len(self.code))
            for part in branch:
                self._add(part)
            exits.append(self._fork())
        for places in exits:
            places.append(len(self.code))
        self.code += [2 * group.number + 1] if group.number else []

    def _add_repeat(self, repeat: Repeat) -> None:
        for _ in range(repeat.least):
            self._add(repeat.body)
        forks = []
        for _ in range(1 if repeat.most is None else repeat.most - repeat.least):
            forks.append(self._fork())
            forks[-1].append(len(self.code))
            self._add(repeat.body)
        if repeat.most is None:
            self._fork().append(forks[0][0] - 1)
        for places in forks:
            places.insert(repeat.greedy is not False, len(self.code))


class Search:
    """Of one text. All of its matches share the limit on steps."""

    def __init__(self, program: Program, data: bytes, longest: bool) -> None:
        self._program, self._data, self._longest = program, data, longest
        self._steps = 0
        self._looked: dict[tuple[int, int], bool] = {}

    def find(self, start: int) -> Spans | None:
        seen: set[Any] = set()
        while start <= len(self._data):
            ways = self._ways(0, start, seen)
            best = (max if self._longest else min)(ways, key=lambda way: way[0], default=None)
            if best:
                end, marks = best
                return [(start, end), *zip(marks[2::2], marks[3::2], strict=True)]
            start = after_character(self._data, start)
        return None

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            message = f"regular expression needs more than {_MOST_STEPS} steps on this text"
            hint = "Patterns without back references or lookaround constraints have no such limit."
            raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message, hint=hint)

    def _ways(self, entry: int, start: int, seen: set[Any]) -> Iterator[tuple[int, _Marks]]:
        """Where each way to match ends, in order of preference."""
        code, referenced = self._program.code, self._program.referenced
        cost = 1 + len(referenced) + self._program.groups // 16
        pending: list[tuple[int, int, _Marks]] = [(entry, start, (-1,) * (2 * self._program.groups + 2))]
        while pending:
            place, at, marks = pending.pop()
            self._spend(cost)
            instruction = code[place]
            if instruction is None:
                yield at, marks
            elif isinstance(instruction, list):
                state = (place, at, *(marks[2 * number : 2 * number + 2] for number in referenced))
                if state not in seen:
                    seen.add(state)
                    pending += [(target, at, marks) for target in reversed(instruction)]
            elif isinstance(instruction, int):
                pending.append((place + 1, at, (*marks[:instruction], at, *marks[instruction + 1 :])))
            elif (end := self._advance(place, at, marks)) is not None:
                pending.append((place + 1, end, marks))

    def _advance(self, place: int, at: int, marks: _Marks) -> int | None:
        data, holds, end = self._data, False, at
        match node := self._program.code[place]:
            case Chars() if at < len(data):
                end = after_character(data, at)
                code = ord(data[at:end].decode())
                above = bisect_left(node.ranges, (code + 1,))
                holds = above > 0 and code <= node.ranges[above - 1][1]
            case Reference() if marks[2 * node.number + 1] >= 0:
                wanted = data[marks[2 * node.number] : marks[2 * node.number + 1]]
                end = at + len(wanted)
                self._spend(len(wanted) // 1024)
                holds = data[at:end] == wanted or (
                    node.ignores_case
                    and lower(data[at:end].decode(errors="replace")) == lower(wanted.decode())
                )
            case Anchor():
                holds = self._is_at(node.kind, at)
            case Look():
                if (place, at) not in self._looked:
                    self._looked[place, at] = self._look(node, self._program.entries[place], at)
                holds = self._looked[place, at] != node.negated
        return end if holds else None

    def _look(self, look: Look, entry: int, at: int) -> bool:
        seen: set[Any] = set()
        if not look.behind:
            return any(self._ways(entry, at, seen))
        first = int(max(0, at - 4 * syntax.width(look.body)))
        starts = (
            start
            for start in range(at, first - 1, -1)
            if not b"\x80" <= self._data[start : start + 1] < b"\xc0"
        )
        return any(end == at for start in starts for end, _ in self._ways(entry, start, seen))

    def _is_at(self, kind: str, at: int) -> bool:
        before = self._data[max(0, at - 4) : at].decode(errors="ignore")[-1:]
        after = self._data[at : after_character(self._data, at)].decode()
        if kind in "AZ^$":
            neighbour = before if kind in "A^" else after
            return not neighbour or (kind in "^$" and neighbour == "\n")
        ends, starts = (char == "_" or (bool(char) and is_alphanumeric(char)) for char in (before, after))
        return {"y": ends != starts, "Y": ends == starts, "m": starts > ends, "M": ends > starts}[kind]
