"""Builds operators from an optimised plan. Views and plain queries use the same ones."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

from ivm.batches.parts import copies_of
from ivm.batches.zset import ZSet
from ivm.catalog import Catalog
from ivm.operators import linear
from ivm.operators.aggregate import Aggregate
from ivm.operators.expand import Expand
from ivm.operators.gauges import FIRST_GAUGE, Gauge
from ivm.operators.join import Join
from ivm.operators.process.operator import Process
from ivm.operators.questions import Asker
from ivm.operators.recursion.loop import Invariant, Loop, PreviousRound
from ivm.operators.recursion.maintained import DistinctRecursion, Recursion
from ivm.operators.recursion.once import RecursionOnce
from ivm.operators.remember import Remember, RememberLater
from ivm.operators.scan import Scan, ScanInOrder, Seek, Values
from ivm.operators.sort import Sort
from ivm.operators.step import NewTrace, Operator, Step, Timed, positions_of, raise_first
from ivm.operators.threshold import Threshold
from ivm.operators.time.build import build_timed, forgetful, lifetime_under
from ivm.operators.top_n import Limit, TopN, is_deep
from ivm.operators.window.maintained import Window
from ivm.operators.window.once import WindowOnce
from ivm.plan import nodes
from ivm.plan.postponing import around_sort
from ivm.plan.properties import insert_only, never_changes
from ivm.plan.tree import nodes as walk


class Store(NamedTuple):
    """The traces that one node of the plan keeps."""

    node: nodes.Plan
    traces: list[int]


class Circuit:
    """State traces are drawn from `new_trace` in a fixed order, which a stored view's trace ids rely on."""

    def __init__(
        self,
        query: nodes.Query,
        catalog: Catalog,
        *,
        maintained: bool,
        new_trace: NewTrace | None = None,
        metered: bool = False,
    ) -> None:
        self.catalog = catalog
        self._maintained = maintained
        self._new_trace = new_trace or count().__next__
        self.stores: list[Store] = []  # Each node's after its inputs'.
        self._metered = metered
        self.gauges: dict[nodes.Plan | nodes.Query, int] = {}  # Places in a tally. A query's is its sort's.
        self.tally_size = FIRST_GAUGE
        self.timed: list[Timed] = []
        self.askers: list[Asker] = []  # Each after those that feed it.
        self._shared: dict[nodes.Plan, Operator] = {}
        self._loops: list[int] = []  # The recursions whose steps are being built, the innermost last.
        plan = query.plan
        self.relations = frozenset(node.relation for node in walk(plan) if isinstance(node, nodes.Scan))
        self.errors_stand = not maintained and all(map(self._insert_only, walk(plan)))
        early, late = around_sort(query) if query.order and not maintained else (plan, None)
        self._root = self.build(early)
        if metered and late is not None:
            self.gauges[plan] = self.gauges[early]
        if not maintained and (query.order or not self.errors_stand):
            self._root = Sort(self._root, early.columns, query.order, stable=self._insert_only(early))
            self._root = self._gauged(query, self._root)
        if late is not None:
            self._root = linear.projection(self._root, early.columns, late)
        self._output = None if query.columns == plan.columns else positions_of(query.columns, plan.columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        batches = self._root.changes(step)
        return batches if self._output is None else (batch.select(self._output) for batch in batches)

    def rows(self, step: Step) -> Iterator[ZSet]:
        """A one-shot query's result, with every weight 1."""
        for batch in self.changes(step):
            # Errors are only recorded under a Sort, which has by now read all of its input.
            if step.errors is not None:
                raise_first(step.errors)
            weights = batch.weights
            if (weights.item() if len(weights) == 1 else weights.max()) == 1:
                yield batch
            else:
                yield from _copies(step, batch)
        if step.errors is not None:
            raise_first(step.errors)

    def build(self, plan: nodes.Plan) -> Operator:
        store, lifetimes = Store(plan, []), []

        def new_trace(traces: list[int] = store.traces) -> int:
            traces.append(self._new_trace())
            return traces[-1]

        def input_of(node: nodes.Plan) -> Operator:
            if not isinstance(node, nodes.Lifetime):
                return self.build(node)
            input, own = self.build(node.input), Store(node, [])
            lifetimes.append(lifetime_under(plan, node, input, partial(new_trace, own.traces)))
            self.stores.append(own)
            return lifetimes[-1]

        operator = self._operator(plan, input_of, new_trace)
        if store.traces:
            self.stores.append(store)
        self.askers += [operator] if isinstance(operator, Asker) else []
        self.timed += [operator] if isinstance(operator, Timed) else lifetimes
        if lifetimes:
            operator = forgetful(operator, store.traces, lifetimes)
        # An Invariant has its node's gauge inside it.
        return operator if isinstance(operator, Invariant) else self._gauged(plan, operator)

    def _gauged(self, plan: nodes.Plan | nodes.Query, operator: Operator) -> Operator:
        if not self._metered:
            return operator
        if plan not in self.gauges:
            self.gauges[plan] = self.tally_size
            self.tally_size += 2
        return Gauge(operator, self.gauges[plan])

    def fused(self, plan: nodes.Plan, built: Operator) -> Operator:
        """The bare operator, for a parent that works on it directly."""
        self.gauges.pop(plan, None)
        return built.operator if isinstance(built, Gauge) else built

    def _operator(
        self, plan: nodes.Plan, input_of: Callable[[nodes.Plan], Operator], new_trace: NewTrace
    ) -> Operator:
        if self._is_invariant(plan):
            loop_id = self._loops.pop()
            invariant = Invariant(loop_id, self.build(plan))
            self._loops.append(loop_id)
            return invariant
        match plan:
            case nodes.Scan(seek=seek):
                relation = self.catalog.relations[plan.relation]
                if nodes.ROW_NUMBER in plan.positions and not relation.numbered:
                    return ScanInOrder(plan, relation)
                return Scan(plan, relation) if seek is None else Seek(plan, relation, seek)
            case nodes.Values():
                return Values(plan)
            case nodes.Filter():
                return linear.Filter(self.build(plan.input), plan.input.columns, plan.predicate)
            case nodes.Project():
                return linear.projection(self.build(plan.input), plan.input.columns, plan.exprs)
            case nodes.Expand():
                return Expand(plan, self.build(plan.input))
            case nodes.Remember():
                kind, only_inserts = (
                    RememberLater if plan.arguments else Remember,
                    self._insert_only(plan.input),
                )
                return kind(plan, self.build(plan.input), new_trace, insert_only=only_inserts)
            case nodes.Union():
                return linear.Union([self.build(input) for input in plan.inputs])
            case nodes.Shared():
                if plan not in self._shared:
                    self._shared[plan] = linear.Shared(self.build(plan.input), plan.columns)
                return self._shared[plan]
            case nodes.Join():
                inputs = input_of(plan.left), input_of(plan.right)
                if plan.threshold:
                    return Threshold(plan, inputs, new_trace)
                changes = self._maintained and (bool(self._loops) or not never_changes(plan.right))
                maintained = changes or self._is_invariant(plan.left)  # Each round needs it again.
                return Join(plan, inputs, self.catalog, new_trace, maintained=maintained)
            case nodes.Aggregate():
                return Aggregate(
                    plan, input_of(plan.input), new_trace, insert_only=self._insert_only(plan.input)
                )
            case nodes.TopN():
                only_inserts = self._insert_only(plan.input)
                if only_inserts and not (self._maintained or plan.partition or plan.order or plan.number):
                    return Limit(plan, input_of(plan.input))
                if not (self._maintained or self._loops or plan.partition or plan.number) and is_deep(plan):
                    return Limit(
                        plan, Sort(input_of(plan.input), plan.input.columns, plan.order, stable=False)
                    )
                return TopN(plan, input_of(plan.input), new_trace, insert_only=only_inserts)
            case nodes.Window() if self._maintained:
                return Window(plan, self.build(plan.input), new_trace)
            case nodes.Window():
                return WindowOnce(plan, self.build(plan.input), insert_only=self._insert_only(plan.input))
            case nodes.Recursive():
                return self._recursion(plan, new_trace)
            case nodes.Process():
                tables = list(map(self.build, plan.inputs))
                return Process(plan, tables, self.catalog, new_trace, maintained=self._maintained)
            case nodes.RecursiveInput():
                return PreviousRound(plan.id)
        return build_timed(plan, self, new_trace)

    def _recursion(self, plan: nodes.Recursive, new_trace: NewTrace) -> Operator:
        base = self.build(plan.base)
        self._loops.append(plan.id)
        body = self.build(plan.step)
        self._loops.pop()
        read = (self.catalog.relations[node.relation] for node in walk(plan) if isinstance(node, nodes.Scan))
        loop = Loop(plan.id, base, body, (relation.indexes[0].id for relation in read))
        if self._maintained:
            return (DistinctRecursion if plan.distinct else Recursion)(plan, loop, new_trace)
        insert_only = self._insert_only(plan.base) and self._insert_only(plan.step)
        return RecursionOnce(plan, loop, new_trace, insert_only=insert_only)

    def _is_invariant(self, plan: nodes.Plan) -> bool:
        """Whether it is in a recursion's step, and does not read that recursion."""
        return bool(self._loops) and not any(
            isinstance(node, nodes.RecursiveInput) and node.id == self._loops[-1] for node in walk(plan)
        )

    def _insert_only(self, plan: nodes.Plan) -> bool:
        return insert_only(plan, self.catalog, maintained=self._maintained)


def _copies(step: Step, batch: ZSet) -> Iterator[ZSet]:
    for rows in copies_of(batch):
        step.pace.spend(len(rows))
        yield rows
