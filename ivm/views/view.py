"""One materialized view: its circuit, and its step over a change to what it reads."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from operator import lt
from weakref import WeakValueDictionary

from ivm.batches.layout import index_layout
from ivm.batches.pile import Pile
from ivm.batches.zset import Sizes
from ivm.catalog import Catalog, Index, Maintenance, Relation
from ivm.environment import Environment
from ivm.errors import SqlError
from ivm.operators.circuit import Circuit
from ivm.operators.gauges import STEPS, TIME, Meter
from ivm.operators.step import Inputs, Pace, Step
from ivm.plan.deliveries import keyed_with_numbers
from ivm.plan.nodes import Lifetime, Passed, Process, Query, Remember, Scan, Windows
from ivm.plan.time.frontiers import Clock, sources, value_of
from ivm.plan.time.lookups import lookups_in
from ivm.plan.time.shapes import WindowKind
from ivm.plan.tree import nodes
from ivm.views.late import note_late
from ivm.watermarks import Stamp, behind, in_order_of_arrival, watermark_in
from storage.errors import Damaged
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace


def scanned(query: Query) -> frozenset[int]:
    return frozenset(node.relation for node in nodes(query.plan) if isinstance(node, Scan))


def difference(later: Trace, earlier: Trace) -> Iterator[Rows]:
    return later.since(earlier, max_rows=Sizes.batch_rows, max_bytes=Sizes.batch_bytes)


def add_to_index(state: Workspace, relation: Relation, index: Index, batches: Iterable[Rows]) -> None:
    """From rows that are laid out for the relation's first index."""
    source, target = index_layout(relation, relation.indexes[0]), index_layout(relation, index)
    for rows in batches:
        state.add(index.id, target.encode(source.decode(rows)))


class View:
    def __init__(self, relation: Relation, maintenance: Maintenance, catalog: Catalog) -> None:
        self.relation = relation
        self.maintenance = maintenance
        self.inputs = scanned(maintenance.query)
        self._catalog = Catalog(catalog.relations[id] for id in self.inputs)
        self._environment = Environment(maintenance.locale)
        self._layouts = [index_layout(relation, index) for index in relation.indexes]
        frontiers = [getattr(node, "frontier", None) for node in nodes(maintenance.query.plan)]
        self.waits_for = frozenset(trace for each in frontiers if each for trace in sources(each))
        # The columns that may be behind their frontiers, and the watermarks that it has anything to do with.
        self._loose = {
            at: each.frontier for at, each in enumerate(maintenance.progress) if each and not each.strict
        }
        self.watermarks = self.waits_for.union(*map(sources, self._loose.values()))
        self.watermarks |= {
            each.trace
            for id in self.inputs
            for each in catalog.relations[id].watermarks
            if not catalog.relations[id].append_only and self.waits_for
        }
        tables = [
            each
            for node in nodes(maintenance.query.plan)
            if isinstance(node, Process)
            for each in node.tables
        ]
        self.processes = bool(tables)
        self.remembers = any(isinstance(node, Remember) for node in nodes(maintenance.query.plan))
        # Row numbers tell a process function which commit came first, but not what else happened in between.
        self.in_order = [each.id for each in keyed_with_numbers(maintenance.query.plan, catalog)]
        self.tells_commits_apart = any(
            self.watermarks or self.in_order or each.retractions or not each.arrival for each in tables
        )
        self.follows_clock = any(
            isinstance(node, Passed | Lifetime | Process) for node in nodes(maintenance.query.plan)
        )
        asks = any(isinstance(node, Remember) and node.arguments for node in nodes(maintenance.query.plan))
        self.askers = self.circuit.askers if asks or lookups_in(maintenance.query.plan) else []

    @cached_property
    def circuit(self) -> Circuit:
        query, new_trace = self.maintenance.query, iter(self.maintenance.state).__next__
        return Circuit(query, self._catalog, maintained=True, new_trace=new_trace, metered=True)

    @cached_property
    def tally_key(self) -> tuple[int, int]:
        """Its counts go on for as long as its plan stays the same."""
        return self.relation.id, hash(self.maintenance.query.plan)

    @staticmethod
    def of(relation: Relation, maintenance: Maintenance, catalog: Catalog) -> View:
        """Catalogs share it for as long as it and its inputs stay the same."""
        view = _VIEWS.get(relation.id)
        if (
            view is None
            or view.relation is not relation
            or any(catalog.entries[id] is not input for id, input in view._catalog.entries.items())
        ):
            view = _VIEWS[relation.id] = View(relation, maintenance, catalog)
        return view

    def input_traces(self) -> Iterator[int]:
        relations = self._catalog.relations
        yield from (index.id for id in self.inputs for index in relations[id].indexes)
        yield from (*self.watermarks, *filter(None, (relations[id].stragglers for id in self.inputs)))

    def step(
        self, inputs: Inputs, state: Workspace, pace: Pace, now: int, meter: Meter | None = None
    ) -> Pile:
        """Updates its operators' state and its errors. Returns the change to its rows, not yet stored."""
        output = Pile(state.spill)
        late: list[tuple[str, str]] = []
        for part, clock, stamp in self._parts(inputs, now):
            step = Step(part, state, pace, self._environment)
            step.clock, step.late = clock, late
            if meter is not None:
                tally = meter.attach(step, self.tally_key, self.circuit.tally_size)
                started = meter.clock() if meter.clock else 0
            for batch in self.circuit.changes(step):
                output.add(rows := self._layouts[0].encode(batch))
                if stamp is not None and self.relation.stragglers:
                    limits = [value_of(each, clock.before) for each in self._loose.values()]
                    if len(found := behind(batch.select(list(self._loose)), limits).nonzero()[0]):
                        stamp.record(state, self.relation.stragglers, rows.take(found))
            for rows in step.errors or ():
                state.add(self.maintenance.errors, rows)
            if meter is not None:
                tally[STEPS] += 1
                tally[TIME] += meter.clock() - started if meter.clock else 0
        if late and self.maintenance.late:
            note_late(state, self.maintenance.late, late, now)
        return output

    def _parts(self, inputs: Inputs, now: int) -> list[tuple[Inputs, Clock, Stamp | None]]:
        if not self.watermarks:
            return [(inputs, Clock({}, {}, now), None)]
        before = {id: watermark_in(inputs.earlier(id)) for id in self.watermarks}
        after = {id: watermark_in(inputs.after[id]) for id in self.watermarks}
        if self.processes:  # To hold stragglers back would change the order of its rows.
            return [(inputs, Clock(before, after, now), None)]
        parts, timed = in_order_of_arrival(inputs, [self._catalog.relations[id] for id in self.inputs]), []
        for (part, stamp), (_, following) in zip(parts, [*parts[1:], (None, None)], strict=True):
            reached = after
            if following is not None:
                reached = {id: max(time, following.watermarks.get(id, time)) for id, time in before.items()}
            timed.append((part, Clock(before, reached, now), stamp))
            before = reached
        return timed

    def is_due(self, traces: Mapping[int, Trace], now: int) -> bool:
        """Whether the clock has given it work."""
        state = Workspace(traces)
        step = Step(Inputs(state), state, Pace(), self._environment)
        step.clock = Clock({}, {}, now)
        try:
            return not state[self.maintenance.failure].runs and any(
                each.is_due(step) for each in self.circuit.timed
            )
        except (SqlError, Damaged):
            return True  # The step will fail too, and say why.

    def awaits(self, traces: Mapping[int, Trace], watermark: int, time: int) -> bool:
        """Whether raising a watermark this far may close anything."""
        before = {id: watermark_in(traces.get(id, EMPTY)) for id in self.watermarks}
        clock = Clock(before, {**before, watermark: time}, 0)
        frontiers = (
            getattr(node, "frontier", None)
            for node in nodes(self.maintenance.query.plan)
            if not isinstance(node, Windows) or node.shape.kind is WindowKind.SESSION
        )
        return any(id in traces for id in self.maintenance.state) and any(
            lt(*clock.span(each)) for each in frontiers if each
        )

    def store(self, output: Iterable[Rows], state: Workspace, apart_from: Collection[int] = ()) -> bool:
        """Returns whether anything changed."""
        changed = False
        first, *others = self.relation.indexes
        for rows in output:
            changed = True
            state.add(first.id, rows)
            if others:
                batch = self._layouts[0].decode(rows)
                for index, layout in zip(others, self._layouts[1:], strict=True):
                    if index.id not in apart_from:
                        state.add(index.id, layout.encode(batch))
        return changed


_VIEWS: WeakValueDictionary[int, View] = WeakValueDictionary()
