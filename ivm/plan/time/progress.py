"""How watermarks pass through a plan: for each column that has one, its frontier."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from msgspec.structs import replace

from ivm.catalog import Catalog
from ivm.environment import Locale
from ivm.expr.nodes import Coalesce, Column, Const, Expr
from ivm.plan import nodes
from ivm.plan.nodes import FrameEdge, JoinKind, Plan
from ivm.plan.properties import never_changes
from ivm.plan.time.frontiers import (
    NEVER,
    Frontier,
    Least,
    OpenWindow,
    Progress,
    Shifted,
    Source,
    least,
    shifted,
)
from ivm.plan.time.offsets import offset_of
from ivm.plan.time.shapes import WindowKind
from ivm.plan.tree import PerNode, children

Known: TypeAlias = dict[Column, Progress]
STUCK = Progress(NEVER, strict=False)
_SEE_AHEAD = frozenset({"lead", "ntile", "percent_rank", "cume_dist"})


def _windows_in(frontier: Frontier) -> list[OpenWindow]:
    match frontier:
        case OpenWindow():
            return [frontier]
        case Shifted():
            return _windows_in(frontier.base)
        case Least():
            return [window for part in frontier.parts for window in _windows_in(part)]
    return []


def _anchor(frontier: Frontier) -> frozenset[object]:
    """What the start, end and time of one window have in common."""
    return frozenset((window.base, window.shape) for window in _windows_in(frontier))


def _rebased(frontier: Frontier, base: Frontier) -> Frontier:
    match frontier:
        case OpenWindow():
            return replace(frontier, base=base)
        case Shifted():
            return shifted(_rebased(frontier.base, base), frontier.by)
        case Least():
            return least(*(_rebased(part, base) for part in frontier.parts))
    return frontier


def closer(known: Known, columns: Iterable[Column]) -> Column | None:
    """Of the columns that no change can have behind its frontier, the one that closes first."""
    strict = [column for column in columns if known.get(column, STUCK).strict]
    return min(
        strict, key=lambda each: any(it.start for it in _windows_in(known[each].frontier)), default=None
    )


def looks_back(window: nodes.Window) -> bool:
    """Whether no row's results depend on a later row."""

    def is_backward(call: nodes.WindowCall) -> bool:
        if call.function == "lag":
            return len(call.args) == 1 or _is_natural(window.input, call.args[1])
        return call.function not in _SEE_AHEAD and call.frame.end.edge in (
            FrameEdge.PRECEDING,
            FrameEdge.CURRENT_ROW,
        )

    return all(map(is_backward, window.calls))


def _is_natural(plan: Plan, column: Column) -> bool:
    value = plan.exprs[plan.columns.index(column)] if isinstance(plan, nodes.Project) else None
    return isinstance(value, Const) and (value.stored or 0) >= 0


def leading_time(plan: nodes.TopN | nodes.Window) -> Column | None:
    """The column that it orders by, if a row then leaves those with earlier values as they are."""
    if (
        not plan.order
        or plan.order[0].descending
        or (isinstance(plan, nodes.Window) and not looks_back(plan))
    ):
        return None
    return plan.order[0].column


class Watermarked(PerNode[Known]):
    def __init__(self, catalog: Catalog, locale: Locale, *, followed: bool) -> None:
        """Unless watermarks are `followed`, it only says which columns come from one."""
        super().__init__()
        self._catalog = catalog
        self._locale = locale
        self._followed = followed

    def frontier(self, plan: Plan, column: Column) -> Frontier:
        return self(plan).get(column, STUCK).frontier

    def derive(self, plan: Plan) -> Known:
        match plan:
            case nodes.Scan():
                return self._scan(plan)
            case nodes.Project():
                found = (self._computed(self(plan.input), expr) for expr in plan.exprs)
                return {column: each for column, each in zip(plan.columns, found, strict=True) if each}
            case nodes.Filter() | nodes.Expand() | nodes.Shared() | nodes.Lifetime() | nodes.Stamp():
                return self(plan.input)
            case nodes.Remember(arguments=()):
                return self(plan.input)
            case nodes.Union():
                return self._union(plan)
            case nodes.Windows():
                return self._windows(plan)
            case nodes.Aggregate():
                return self._only(plan, {key: self(plan.input).get(key) for key in plan.keys})
            case nodes.TopN() | nodes.Window():
                tied = (self._tied(plan.input, key) for key in (*plan.partition, leading_time(plan)) if key)
                return self._only(plan, {column: each for known in tied for column, each in known.items()})
            case nodes.Join():
                return self._join(plan)
            case nodes.IntervalJoin():
                behind = Progress(shifted(plan.frontier, -max(plan.upper, 0) - max(-plan.lower, 0)), False)
                return self._only(plan, dict.fromkeys(plan.times, behind))
            case nodes.TemporalJoin(lookup=nodes.KeyLookup()):
                return {}  # A row may wait for its answer while any watermark passes.
            case nodes.TemporalJoin(time=None):
                return self._only(plan, self(plan.left))
            case nodes.TemporalJoin(time=Column() as time, frontier=frontier) if frontier:
                return self._only(plan, {time: Progress(frontier, True)})
            case nodes.Process(time=Column() as time, frontier=frontier):
                return {time: Progress(frontier, False) if frontier and self._followed else STUCK}
            case nodes.Punctual():
                return {**self(plan.input), plan.time: Progress(plan.frontier, True)}
            case nodes.Closing(final=False):
                return self(plan.input)
            case nodes.Closing() | nodes.Hold():
                return self._only(plan, self._tied(plan.input, plan.time))
        return self._only(plan, {})

    def _only(self, plan: Plan, moving: Mapping[Column, Progress | None]) -> Known:
        """Any other column that has come from a watermark is stuck."""
        inherited = {column for child in children(plan) for column in self(child)}
        return {
            each: moving.get(each) or STUCK for each in plan.columns if each in inherited or moving.get(each)
        }

    def _tied(self, plan: Plan, time: Column) -> Known:
        """The column, and the others of its window."""
        known = self(plan)
        anchor = _anchor(known.get(time, STUCK).frontier)
        return {
            column: each
            for column, each in known.items()
            if column == time or (anchor and _anchor(each.frontier) == anchor)
        }

    def _scan(self, scan: nodes.Scan) -> Known:
        relation = self._catalog.relations[scan.relation]
        stored = dict(enumerate(relation.maintenance.progress if relation.maintenance else ()))
        for each in relation.watermarks:
            stored[each.column] = Progress(Source(each.trace), False) if relation.append_only else STUCK
        found = zip(scan.columns, map(stored.get, scan.positions), strict=True)
        return {column: each if self._followed else STUCK for column, each in found if each}

    def _computed(self, known: Known, expr: Expr) -> Progress | None:
        if isinstance(expr, Coalesce):
            return _least_of([self._computed(known, arg) for arg in expr.args])
        offset = offset_of(expr, self._locale) if known else None
        if offset is None or (source := known.get(offset.column)) is None:
            return None
        return Progress(shifted(source.frontier, offset.least), source.strict)

    def _union(self, union: nodes.Union) -> Known:
        found = (
            _least_of([self(branch).get(branch.columns[at]) for branch in union.inputs])
            for at in range(len(union.columns))
        )
        return {column: each for column, each in zip(union.columns, found, strict=True) if each}

    def _windows(self, plan: nodes.Windows) -> Known:
        start, end = (
            Progress(OpenWindow(plan.frontier, plan.shape, is_start), True) if plan.frontier else STUCK
            for is_start in (True, False)
        )
        if plan.shape.kind is WindowKind.SESSION:
            return self._only(plan, {plan.start: STUCK, plan.end: end})
        return {**self(plan.input), plan.start: start, plan.end: end}

    def _join(self, join: nodes.Join) -> Known:
        """A change to one side meets only the other's rows of the same window."""
        if join.kind is not JoinKind.FULL and never_changes(join.right):
            return self(join.left)
        if not join.keys:
            return self._only(join, {})
        key, moving = join.keys[0], {}
        frontiers = self.frontier(join.left, key.left), self.frontier(join.right, key.right)
        if not (
            self(join.left).get(key.left, STUCK).strict and self(join.right).get(key.right, STUCK).strict
        ):
            return self._only(join, {})
        windows = [window for each in frontiers for window in _windows_in(each)]
        base = least(*(window.base for window in windows)) if windows else NEVER
        alike = bool(windows) and _rebased(frontiers[0], base) == _rebased(frontiers[1], base)
        sides = (
            (join.left, key.left, (JoinKind.FULL,)),
            (join.right, key.right, (JoinKind.FULL, JoinKind.LEFT)),
        )
        for side, time, padded_by in sides:
            for column, each in self._tied(side, time).items() if alike else ():
                moving[column] = Progress(
                    _rebased(each.frontier, base), each.strict and join.kind not in padded_by
                )
            moving.setdefault(time, Progress(least(*frontiers), join.kind not in padded_by))
        return self._only(join, moving)


def _least_of(parts: list[Progress | None]) -> Progress | None:
    if not any(parts):
        return None
    known = [part or STUCK for part in parts]
    return Progress(least(*(each.frontier for each in known)), all(each.strict for each in known))
