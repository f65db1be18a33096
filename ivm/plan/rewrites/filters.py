"""Filter pushdown.

A conjunct that cannot fail goes as far down as its columns allow. One that can fail must meet no row that
it would not have met: it passes only nodes that discard nothing, and never overtakes an earlier conjunct.
A copy of it that lets failing rows through goes below a join instead, so the join still stores few rows.
Such a copy also goes below a set-returning call that can fail, which the conjunct may be there to guard.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from ivm.expr.evaluate import fold_constants
from ivm.expr.nodes import Column, Const, Expr
from ivm.plan.nodes import (
    Aggregate,
    Apply,
    Expand,
    Filter,
    Join,
    JoinKey,
    JoinKind,
    Lifetime,
    Plan,
    Project,
    Shared,
    TemporalJoin,
    TopN,
    Union,
    Window,
    Windows,
)
from ivm.plan.properties import can_fail, equated_columns, exactly_one_row
from ivm.plan.restrictions import restriction
from ivm.plan.rewrites.context import Context
from ivm.plan.rewrites.implied import carry_over, confine, factor
from ivm.plan.rewrites.projects import can_inline
from ivm.plan.scalars import Conjunct, conjuncts, connect, filtered, may_fail, negate, substitute
from ivm.plan.time.now import reads_clock
from ivm.plan.time.shapes import WindowKind
from ivm.plan.tree import extend, map_children, nodes
from ivm.types import BOOL

Conjuncts = list[Conjunct]


def push_filters(plan: Plan, context: Context) -> Plan:
    return _Pushdown(context).push(plan, [])


class _Pushdown:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._shared: dict[Plan, Plan] = {}

    def push(self, plan: Plan, pending: Conjuncts) -> Plan:
        """The plan's rows that pass the pending conjuncts."""
        down: Conjuncts = []
        match plan:
            case Filter():
                return self.push(plan.input, _factored(plan.predicate) + pending)
            case Join(kind=JoinKind.INNER):
                return self._inner_join(plan, pending)
            case Join(kind=JoinKind.FULL):
                plan = replace(plan, condition=_predicate(_factored(plan.condition)))
            case Join() | Apply():
                return self._one_sided_join(plan, pending)
            case Union():
                return self._union(plan, pending)
            case Shared():
                if plan not in self._shared:
                    self._shared[plan] = Shared(self.push(plan.input, []))
                return _filtered(self._shared[plan], pending)
            case Project() if pending:
                values = dict(zip(plan.columns, plan.exprs, strict=True))
                down, pending = _split(pending, lambda each: can_inline(values, [each.expr]), keeps_rows=True)
                down = _substituted(down, values)
            case Expand():
                down, pending = _split(pending, _within(plan.input.columns))
                if any(map(may_fail, plan.calls)):
                    down += confine(filter(_is_timeless, pending), set(plan.input.columns))
            case Aggregate(keys=(_, *_)):
                down, pending = _split(pending, _within(plan.keys))
            case Windows(shape=shape):
                kept = plan.partition if shape.kind is WindowKind.SESSION else plan.input.columns
                down, pending = _split(pending, _within(kept), keeps_rows=shape.kind is WindowKind.TUMBLE)
            case Lifetime():
                down, pending = pending, []
            case TemporalJoin():
                down, pending = _split(pending, _within(plan.left.columns))
                joined = replace(plan, left=self.push(plan.left, down), right=self.push(plan.right, []))
                return _filtered(joined, pending)
            case TopN() | Window():
                down, pending = _split(pending, _within(plan.partition))
        return _filtered(map_children(plan, lambda child: self.push(child, down)), pending)

    def _union(self, union: Union, pending: Conjuncts) -> Plan:
        down, pending = _split(pending, _within(union.columns), keeps_rows=True)

        def push_into(branch: Plan) -> Plan:
            return self.push(
                branch, _substituted(down, dict(zip(union.columns, branch.columns, strict=True)))
            )

        return _filtered(map_children(union, push_into), pending)

    def _inner_join(self, join: Join, pending: Conjuncts) -> Plan:
        on_left, on_right = set(join.left.columns), set(join.right.columns)
        to_left, rest = _split(_factored(join.condition) + pending, _within(on_left))
        to_right, rest = _split(rest, _within(on_right))
        to_left += confine(rest, on_left)
        to_right += confine(rest, on_right)
        join = replace(join, condition=_predicate(rest))
        pairs = equated_columns(join)
        to_left += self._carried(join.right, to_right, [JoinKey(pair.right, pair.left) for pair in pairs])
        left = self.push(join.left, to_left)
        return replace(
            join, left=left, right=self.push(join.right, to_right + self._carried(left, [], pairs))
        )

    def _one_sided_join(self, join: Join | Apply, pending: Conjuncts) -> Plan:
        keeps_rows = join.kind in (JoinKind.LEFT, JoinKind.MARK)
        to_left, pending = _split(pending, _within(join.left.columns), keeps_rows=keeps_rows)
        join, mark, pending = _absorb_mark(join, pending)
        to_left += confine(pending, set(join.left.columns))
        to_right: Conjuncts = []
        if isinstance(join, Apply):
            left = self.push(join.left, to_left)
            if _may_need_guarding(join):
                to_right, pending = _split(pending, _within(join.right.columns))
        else:
            to_right, rest = _split(_factored(join.condition), _within(join.right.columns))
            if join.kind is JoinKind.SEMI:
                unconditional, rest = _split(rest, _within(join.left.columns))
                to_left += unconditional
            join = replace(join, condition=_predicate(rest))
            left = self.push(join.left, to_left)
            to_right += confine(rest, set(join.right.columns)) + self._carried(
                left, [], equated_columns(join)
            )
        return _filtered(
            extend(replace(join, left=left, right=self.push(join.right, to_right)), mark), pending
        )

    def _carried(self, source: Plan, coming: Conjuncts, pairs: list[JoinKey]) -> Conjuncts:
        if not pairs:
            return []
        known = filter(None, (restriction(each.expr) for each in coming))
        return carry_over([*self._context.facts(source).restrictions, *known], pairs)


def _is_timeless(conjunct: Conjunct) -> bool:
    """A copy of one that reads the clock would give a view a second timer for each row."""
    return not reads_clock(conjunct.expr)


def _may_need_guarding(apply: Apply) -> bool:
    """Once decorrelated, a subquery's own subqueries share their inputs, which no filter then reaches."""
    if apply.kind is not JoinKind.INNER or apply.guard is not None or exactly_one_row(apply.right):
        return False
    return any(isinstance(node, Apply) and can_fail(node.right) for node in nodes(apply.right))


def _absorb_mark(
    join: Join | Apply, pending: Conjuncts
) -> tuple[Join | Apply, dict[Column, Expr], Conjuncts]:
    """WHERE mark => a semi join, and WHERE NOT mark => an anti join. Gives what the mark then is."""
    if join.mark is None:
        return join, {}, pending
    forms: dict[Expr, JoinKind] = {join.mark: JoinKind.SEMI}
    if not (isinstance(join, Apply) and join.three_valued):
        forms[negate(join.mark)] = JoinKind.ANTI
    for each in pending:
        if kind := forms.get(each.expr):
            others = [other for other in pending if other is not each]
            return (
                replace(join, kind=kind, mark=None),
                {join.mark: Const(BOOL, kind is JoinKind.SEMI)},
                others,
            )
    return join, {}, pending


def _split(
    pending: Conjuncts, fits: Callable[[Conjunct], bool], *, keeps_rows: bool = False
) -> tuple[Conjuncts, Conjuncts]:
    """Those that can move below a node, and those that stay."""
    moved: Conjuncts = []
    stay: Conjuncts = []
    for each in pending:
        safe = not each.volatile and (not each.fails or (keeps_rows and not stay))
        (moved if safe and fits(each) else stay).append(each)
    return moved, stay


def _within(columns: Iterable[Column]) -> Callable[[Conjunct], bool]:
    available = set(columns)
    return lambda each: each.columns <= available


def _substituted(pending: Conjuncts, values: Mapping[Column, Expr]) -> Conjuncts:
    return [new for each in pending for new in _factored(fold_constants(substitute(each.expr, values)))]


def _factored(predicate: Expr | None) -> Conjuncts:
    return [part for each in conjuncts(predicate) for part in factor(each)]


def _distinct(pending: Conjuncts) -> Iterable[Expr]:
    return {place if each.volatile else each.expr: each.expr for place, each in enumerate(pending)}.values()


def _predicate(pending: Conjuncts) -> Expr | None:
    return connect(_distinct(pending))


def _filtered(plan: Plan, pending: Conjuncts) -> Plan:
    return filtered(plan, _distinct(pending)) if pending else plan
