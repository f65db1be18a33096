"""Join ordering.

Each tree of inner joins is taken apart and rebuilt greedily, two parts at a time. Lookups by a unique key
come first, since they never add rows; then other equalities, then any other link, and cross products last.

A view starts with the smallest results, taking a table to be smaller than those that refer to its key. So
chains of such references are joined from their far end, and a change to the largest table meets few joins.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from msgspec.structs import replace

from ivm.environment import Locale
from ivm.expr.nodes import Column, Expr, columns_in
from ivm.plan.nodes import Join, JoinKind, Plan, Project, Shared
from ivm.plan.properties import Analysis, equated_columns
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import Conjunct, connect, equality_between, filtered, operands, substitute
from ivm.plan.time.offsets import bounds_in
from ivm.plan.tree import map_children, project

_MANY_TO_ONE = 10  # The side that refers to the other's key is taken to be this many times larger.
_LONGEST_CHAIN = 6


class _Link(IntEnum):
    LOOKUP = 0
    EQUALITY = 1
    OTHER = 2


@dataclass(frozen=True, slots=True)
class _Step:
    rank: tuple[_Link, float]
    join: Join
    used: list[int]  # Places among the tree's predicates.
    referring: int | None  # The part that refers to the other's key, if just one does.


def order_joins(plan: Plan, context: Context) -> Plan:
    shared: dict[Plan, Plan] = {}

    def visit(node: Plan) -> Plan:
        if isinstance(node, Shared):
            if node not in shared:
                shared[node] = map_children(node, visit)
            return shared[node]
        node = _sink_semi_join(node)
        if not _is_inner_join(node):
            return map_children(node, visit)
        leaves: list[Plan] = []
        predicates: list[Expr] = []
        outputs = _flatten(node, leaves, predicates)
        joined = _Orderer(context.facts, list(map(visit, leaves)), predicates).run(context.maintained)
        return project(joined, node.columns, outputs)

    return visit(plan)


def _is_inner_join(plan: Plan) -> bool:
    """Perhaps under projections that only rename."""
    if isinstance(plan, Project):
        return all(isinstance(expr, Column) for expr in plan.exprs) and _is_inner_join(plan.input)
    return isinstance(plan, Join) and plan.kind is JoinKind.INNER


def _flatten(plan: Plan, leaves: list[Plan], predicates: list[Expr]) -> list[Expr]:
    """Gives the plan's columns in terms of the leaves' columns."""
    if not _is_inner_join(plan):
        leaves.append(plan)
        return list(plan.columns)
    if isinstance(plan, Project):
        sources = dict(zip(plan.input.columns, _flatten(plan.input, leaves, predicates), strict=True))
        return [substitute(expr, sources) for expr in plan.exprs]
    assert isinstance(plan, Join)
    outputs = _flatten(plan.left, leaves, predicates) + _flatten(plan.right, leaves, predicates)
    sources = dict(zip(plan.columns, outputs, strict=True))
    predicates += [substitute(expr, sources) for expr in operands(plan.condition)]
    return outputs


def _sink_semi_join(plan: Plan) -> Plan:
    """(a JOIN b) WHERE a.k IN (...) => (a WHERE a.k IN (...)) JOIN b. It acts as a filter on `a`."""
    if not isinstance(plan, Join) or plan.kind is not JoinKind.SEMI or plan.condition is None:
        return plan
    if len(equated_columns(plan)) < len(operands(plan.condition)):
        return plan
    read = columns_in(plan.condition).difference(plan.right.columns)

    def sink(node: Plan) -> Plan:
        if not read.issubset(node.columns):
            return node
        if isinstance(node, Project) and node.columns == node.exprs and _is_inner_join(node):
            return replace(node, input=sink(node.input))
        if isinstance(node, Join) and node.kind is JoinKind.INNER:
            lowered = map_children(node, sink)
            if lowered is not node:
                return lowered
        return replace(plan, left=node)

    return sink(plan.left)


def _conjunct(predicate: Expr) -> Conjunct:
    """A bound between two times fails only at the end of the calendar, and frees the state of its join."""
    found = Conjunct.of(predicate)
    return found._replace(fails=False) if found.fails and any(bounds_in(predicate, Locale())) else found


class _Orderer:
    def __init__(self, facts: Analysis, leaves: list[Plan], predicates: list[Expr]) -> None:
        self._facts = facts
        self._parts = dict(enumerate(leaves))
        owners = {column: number for number, leaf in enumerate(leaves) for column in leaf.columns}
        self._predicates = dict(enumerate(map(_conjunct, predicates)))
        self._reads = {place: {owners[each] for each in it.columns} for place, it in self._predicates.items()}
        self._steps: dict[tuple[int, ...], _Step] = {}
        self._scales = dict.fromkeys(self._parts, 1.0)  # What each part's guess of its rows is off by.

    def run(self, maintained: bool) -> Plan:
        if maintained and len(self._parts) > 2:
            self._scale_by_references()
        while len(self._parts) > 1:
            pairs = self._linked_pairs()
            self._merge(min(pairs, key=self._rank) if pairs else self._unlinked_pair())
        [joined] = self._parts.values()
        rest = [each.expr for each in self._predicates.values()]
        if isinstance(joined, Join):
            return replace(joined, condition=connect([*operands(joined.condition), *rest]))
        return filtered(joined, rest)

    def _linked_pairs(self) -> dict[tuple[int, ...], None]:
        return dict.fromkeys(
            tuple(sorted(parts))
            for place, parts in self._reads.items()
            if len(parts) == 2 and not self._predicates[place].volatile
        )

    def _scale_by_references(self) -> None:
        references = [
            (referring, sum(pair) - referring)
            for pair in self._linked_pairs()
            if (referring := self._step(pair).referring) is not None
        ]
        for _ in range(_LONGEST_CHAIN):
            known = dict(self._scales)
            for referring, referred in references:
                self._scales[referring] = max(self._scales[referring], known[referred] * _MANY_TO_ONE)

    def _scale(self, pair: tuple[int, ...]) -> float:
        referring = self._step(pair).referring
        return max(self._scales[part] for part in (pair if referring is None else [referring]))

    def _rank(self, pair: tuple[int, ...]) -> tuple[_Link, float]:
        link, size = self._step(pair).rank
        return link, size * self._scale(pair) if link is _Link.LOOKUP else size

    def _unlinked_pair(self) -> tuple[int, ...]:
        """The two smallest parts, of those that a predicate is waiting for if there is one."""
        candidates = next((parts for parts in self._reads.values() if len(parts) > 2), self._parts.keys())
        return tuple(
            sorted(sorted(candidates, key=lambda part: (self._facts(self._parts[part]).rows, part))[:2])
        )

    def _merge(self, pair: tuple[int, ...]) -> None:
        step, (kept, gone) = self._step(pair), pair
        self._parts[kept], self._scales[kept] = step.join, self._scale(pair)
        del self._parts[gone]
        for place in step.used:
            del self._predicates[place], self._reads[place]
        for parts in self._reads.values():
            if gone in parts:
                parts.remove(gone)
                parts.add(kept)
        self._steps = {
            other: each for other, each in self._steps.items() if kept not in other and gone not in other
        }

    def _step(self, pair: tuple[int, ...]) -> _Step:
        if pair not in self._steps:
            self._steps[pair] = self._plan_step(pair)
        return self._steps[pair]

    def _plan_step(self, pair: tuple[int, ...]) -> _Step:
        left, right = (self._parts[part] for part in pair)
        sides = set(left.columns), set(right.columns)
        ready = {
            place: self._predicates[place]
            for place, parts in self._reads.items()
            if parts.issubset(pair) and not self._predicates[place].volatile
        }
        equalities = [place for place, each in ready.items() if equality_between(each.expr, *sides)]
        links = equalities or [place for place in ready if len(self._reads[place]) == 2]
        # What can fail waits for the last join, unless this one needs it, or what it may be guarding.
        needed = max((place for place in links if ready[place].fails), default=-1)
        if len(self._parts) == 2:
            needed = max(ready, default=-1)
        used = [place for place, each in ready.items() if not each.fails or place <= needed]
        join = Join(JoinKind.INNER, left, right, condition=connect(ready[place].expr for place in used))

        one_left, one_right = self._facts.at_most_one_match(join)
        left_size = self._facts(left).rows * (_MANY_TO_ONE if one_right else 1)
        right_size = self._facts(right).rows * (_MANY_TO_ONE if one_left else 1)
        facts = self._facts(join)
        if left_size < right_size:
            join = replace(join, left=right, right=left)
        if equalities and (one_left or one_right):
            referring = None if one_left and one_right else pair[0] if one_right else pair[1]
            return _Step((_Link.LOOKUP, facts.rows), join, used, referring)
        # Without a key the estimate says little: filtered parts go first, and then the order as written.
        return _Step((_Link.EQUALITY if equalities else _Link.OTHER, facts.share == 1), join, used, None)
