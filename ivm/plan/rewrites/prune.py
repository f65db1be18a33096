"""Column pruning: no node computes, reads or stores a column that nothing above it uses."""

from __future__ import annotations

from collections import defaultdict

from msgspec.structs import replace

from ivm.expr.nodes import Column, columns_in
from ivm.plan.nodes import (
    Aggregate,
    Expand,
    Filter,
    Join,
    JoinKind,
    Lifetime,
    Plan,
    Process,
    Project,
    Recursive,
    Scan,
    Shared,
    TemporalJoin,
    TopN,
    Union,
    Values,
    Window,
    Windows,
)
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import is_volatile
from ivm.plan.tree import expressions, map_children, project, transform


def prune_columns(plan: Plan, context: Context) -> Plan:
    pruner = _Pruner(context)
    pruned = pruner.prune(plan, context.wanted)
    return pruner.prune_shared(plan, pruned) if pruner.demands else pruned


class _Pruner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.demands: defaultdict[Shared, set[Column]] = defaultdict(set)

    def prune(self, plan: Plan, wanted: set[Column]) -> Plan:
        """A plan with at least the wanted columns. Others remain only where dropping them saves nothing."""
        match plan:
            case Scan():
                kept = _places(plan, wanted)
                columns = tuple(plan.columns[at] for at in kept)
                return Scan(plan.relation, columns, tuple(plan.positions[at] for at in kept), plan.seek)
            case Project():
                return self._project(plan, wanted)
            case Filter() | Expand():
                return replace(plan, input=self.prune(plan.input, wanted | columns_in(*expressions(plan))))
            case Join():
                return self._join(plan, wanted)
            case Aggregate():
                plan = replace(
                    plan, accumulators=tuple(each for each in plan.accumulators if each.output in wanted)
                )
                if not plan.columns:
                    return Values((), ((),))
                return replace(plan, input=self.prune(plan.input, columns_in(*expressions(plan))))
            case TopN():
                return self._inputs(plan if plan.number in wanted else replace(plan, number=None), wanted)
            case Window():
                calls = tuple(call for call in plan.calls if call.output in wanted)
                return (
                    self._inputs(replace(plan, calls=calls), wanted)
                    if calls
                    else self.prune(plan.input, wanted)
                )
            case Windows() | TemporalJoin() | Process() | Lifetime():
                return self._inputs(plan, wanted)
            case Union():
                kept = _places(plan, wanted)
                inputs = (self._exactly(each, _at(each.columns, kept)) for each in plan.inputs)
                return Union(tuple(inputs), _at(plan.columns, kept))
            case Recursive():
                return map_children(plan, lambda child: self._exactly(child, child.columns))
            case Shared():
                self.demands[plan] |= wanted
        return plan

    def _project(self, plan: Project, wanted: set[Column]) -> Plan:
        outputs = zip(plan.columns, plan.exprs, strict=True)
        kept = {column: expr for column, expr in outputs if column in wanted or is_volatile(expr)}
        columns, exprs = tuple(kept), tuple(kept.values())
        source = self.prune(plan.input, columns_in(*exprs))
        # A projection also keeps the ids inside a shared subplan from meeting those of another use of it.
        return source if columns == exprs and not self.demands else Project(source, columns, exprs)

    def _join(self, join: Join, wanted: set[Column]) -> Plan:
        if join.kind is JoinKind.MARK and join.mark not in wanted:
            return self.prune(join.left, wanted)
        facts, unread = self._context.facts, wanted.isdisjoint(join.right.columns)
        if unread and join.kind is JoinKind.LEFT and facts.at_most_one_match(join)[1]:
            return self.prune(join.left, wanted)
        is_test = unread and join.kind is JoinKind.INNER and join.condition is not None and not join.keys
        if is_test and self._context.maintained and facts(join.right).unique_on(()):
            join = replace(
                join, kind=JoinKind.SEMI
            )  # It need not repeat its rows when the right one changes.
        return self._inputs(join, wanted)

    def _inputs(self, plan: Plan, wanted: set[Column]) -> Plan:
        """For a node that stores whole input rows."""
        needed = wanted | columns_in(*expressions(plan))
        return map_children(plan, lambda child: self._only(child, needed))

    def _only(self, plan: Plan, wanted: set[Column]) -> Plan:
        wanted = wanted.intersection(plan.columns)
        pruned = self.prune(plan, wanted)
        return project(pruned, [column for column in pruned.columns if column in wanted])

    def _exactly(self, plan: Plan, columns: tuple[Column, ...]) -> Plan:
        return Project(self.prune(plan, set(columns)), columns, columns)

    def prune_shared(self, original: Plan, pruned: Plan) -> Plan:
        """Narrows each shared subplan to what all its uses want, once those are all known."""
        inner_first: list[Shared] = []

        def note(node: Plan) -> Plan:
            if isinstance(node, Shared):
                inner_first.append(node)
            return node

        transform(original, note)
        bodies = {
            shared: self._only(shared.input, self.demands[shared])
            for shared in reversed(inner_first)
            if shared in self.demands
        }
        narrowed: dict[Plan, Plan] = {}

        def swap(node: Plan) -> Plan:
            return narrowed[node] if isinstance(node, Shared) else map_children(node, swap)

        for shared in reversed(bodies):
            narrowed[shared] = Shared(swap(bodies[shared]))
        return swap(pruned)


def _places(plan: Plan, wanted: set[Column]) -> list[int]:
    return [place for place, column in enumerate(plan.columns) if column in wanted]


def _at(columns: tuple[Column, ...], places: list[int]) -> tuple[Column, ...]:
    return tuple(columns[place] for place in places)
