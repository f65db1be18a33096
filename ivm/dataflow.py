"""All of a catalog's materialized views, and how a change to its tables flows through them."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from graphlib import TopologicalSorter
from operator import lt
from typing import NamedTuple
from weakref import WeakValueDictionary

from ivm.catalog import Catalog, Index, Maintenance, Relation
from ivm.changes import Changes
from ivm.environment import Environment
from ivm.errors import SqlError, unsupported
from ivm.fresh import Fresh
from ivm.late import note_late
from ivm.layout import index_layout
from ivm.operators.circuit import Circuit
from ivm.operators.gauges import STEPS, TIME, Meter
from ivm.operators.step import Inputs, Pace, Step, raise_first
from ivm.pile import Pile, batches_of
from ivm.plan.deliveries import keyed_with_numbers
from ivm.plan.nodes import Lifetime, Passed, Process, Query, Remember, Scan, Windows
from ivm.plan.time.frontiers import Clock, sources, value_of
from ivm.plan.time.lookups import lookups_in
from ivm.plan.time.process import trusted_views
from ivm.plan.time.shapes import WindowKind
from ivm.plan.tree import nodes
from ivm.watermarks import Stamp, behind, in_order_of_arrival, stamp_commits, watermark_in
from ivm.zset import Sizes
from storage.errors import Damaged
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Spill, Workspace

MAX_RUNS = 24  # A trace with more is merged by whoever adds to it, because compaction has fallen behind.

Deltas = dict[int, Iterable[Rows]]  # By the id of a relation's first index. Each can be read many times.


def scanned(query: Query) -> frozenset[int]:
    return frozenset(node.relation for node in nodes(query.plan) if isinstance(node, Scan))


def difference(later: Trace, earlier: Trace) -> Iterator[Rows]:
    return later.since(earlier, max_rows=Sizes.batch_rows, max_bytes=Sizes.batch_bytes)


@dataclass(slots=True)
class _Difference:
    later: Trace
    earlier: Trace

    def __iter__(self) -> Iterator[Rows]:
        return difference(self.later, self.earlier)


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


class Sources(NamedTuple):
    """What reading some relations depends on."""

    views: frozenset[int]  # The materialized ones among them, and all upstream of those.
    alarms: tuple[tuple[int, str], ...]  # Traces that must be empty, and the view that each belongs to.
    processing: tuple[int, ...] = ()  # The views whose calls cannot be made on trial.

    def check(self, traces: Workspace) -> None:
        """A view inherits the errors of those that it reads, unless it skips errors."""
        for trace_id, view in self.alarms:
            if (trace := traces[trace_id]).runs:
                raise_first(trace.scan(max_rows=16, max_bytes=Sizes.batch_bytes), view)

    def in_error(self, traces: Workspace) -> bool:
        return any(traces[id].runs and next(batches_of(traces[id]), None) for id, _ in self.alarms)


class Dataflow:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        views = {
            id: View.of(relation, relation.maintenance, catalog)
            for id, relation in catalog.relations.items()
            if relation.maintenance is not None
        }
        order = TopologicalSorter({id: view.inputs for id, view in views.items()}).static_order()
        self.views = {id: views[id] for id in order if id in views}  # Each after those that it reads.
        self._ordered = list(self.views.values())
        self._readers: dict[int, list[int]] = {}  # From a relation's first index to places in that order.
        for place, view in enumerate(self._ordered):
            for id in view.inputs:
                self._readers.setdefault(catalog.relations[id].indexes[0].id, []).append(place)
            for trace_id in view.waits_for:
                self._readers.setdefault(trace_id, []).append(place)
        self._answered = {
            each.questions.marks: place for place, view in enumerate(self._ordered) for each in view.askers
        }
        self.has_questions = bool(self._answered)
        self._following_clock = [place for place, view in enumerate(self._ordered) if view.follows_clock]
        timed = [each for each in catalog.relations.values() if each.watermarks]
        self._timed = {
            id: table
            for table in timed
            for id in (table.indexes[0].id, *(each.trace for each in table.watermarks))
        }
        self.has_watermarks = bool(timed)
        self.in_order = frozenset(id for view in self._ordered for id in view.in_order)
        self.clocks = [
            (table.id, each.trace) for table in timed for each in table.watermarks if not each.expr
        ]
        # The tables whose every commit a temporal join or a process function must see by itself.
        self.versioned = frozenset(
            catalog.relations[node.relation].indexes[0].id
            for view in self._ordered
            if view.waits_for
            for node in nodes(view.maintenance.query.plan)
            if isinstance(node, Scan) and node.overwritten
        ) | self._feeding(id for id, view in views.items() if view.tells_commits_apart)
        self.alarms = {
            id for each in views.values() for id in (each.maintenance.errors, each.maintenance.failure)
        }
        self.by_trace = {each.indexes[0].id: each for each in catalog.relations.values() if each.indexes}

    def unable_to_retract(self, source: int) -> list[int]:
        """The views downstream of one whose process functions could not take the net change of a new fill."""
        return [
            id
            for id, view in self.views.items()
            if view.processes and source in trusted_views(view.maintenance.query.plan, self.catalog)
        ]

    def _feeding(self, views: Iterable[int]) -> set[int]:
        """The first indexes of all that is upstream of them."""
        inputs = (id for view in self.sources(views).views for id in self.views[view].inputs)
        return {self.catalog.relations[id].indexes[0].id for id in inputs}

    def sources(self, relations: Iterable[int]) -> Sources:
        seen: set[tuple[int, bool]] = set()
        alarms: dict[int, str] = {}
        pending = [(id, True) for id in relations]
        while pending:
            id, strict = pending.pop()
            if (view := self.views.get(id)) is None or (id, strict) in seen:
                continue
            seen.add((id, strict))
            alarms[view.maintenance.failure] = view.relation.name
            if strict := strict and not view.maintenance.skip_errors:
                alarms[view.maintenance.errors] = view.relation.name
            pending += [(input, strict) for input in view.inputs]
        views = frozenset(id for id, _ in seen)
        processing = tuple(id for id in views if self.views[id].processes or self.views[id].remembers)
        return Sources(views, tuple(alarms.items()), processing)

    def refuse_uncommitted(self, processing: Iterable[int], own: Changes) -> None:
        """Such a function is not shown rows that may yet be rolled back, unless its view is as new."""
        for view in (self.views[id].relation for id in processing):
            if view.indexes[0].id not in own.fills and self._feeding([view.id]) & {*own.added, *own.emptied}:
                is_process = self.views[view.id].processes
                does = "calls a process table function" if is_process else "stores the results of calls"
                raise unsupported(
                    f'reading "{view.name}", which {does}, after a write to its input',
                    hint="Commit first.",
                )

    def due(self, traces: Mapping[int, Trace], now: int) -> list[int]:
        """The views, by place, that must be stepped though no input has changed."""
        return [place for place in self._following_clock if self._ordered[place].is_due(traces, now)]

    def awaits(self, traces: Mapping[int, Trace], watermark: int, time: int) -> bool:
        return any(
            self._ordered[at].awaits(traces, watermark, time) for at in self._readers.get(watermark, ())
        )

    def advance(
        self,
        committed: Mapping[int, Trace],
        changes: Changes,
        pace: Pace,
        spill: Spill | None,
        *,
        now: int,
        commits: Sequence[Changes],
        unfinished: bool = False,
        timers: bool = False,
        passing: Collection[int] = (),
        only: Collection[int] | None = None,
        on_failure: Callable[[View, Exception], Rows] | None = None,
        meter: Meter | None = None,
    ) -> tuple[Workspace, Deltas]:
        """Applies changes to the tables, and steps each view whose input then differs.

        `commits` are what the changes are the sum of, and the last may be `unfinished`.
        With `timers`, the views that are `due` step too.
        The rows for a `passing` trace reach the views, and are not added to it.
        `on_failure` may turn a view's exception into the row that marks it failed, so that the rest go on.
        """
        before = {**committed, **changes.bases} if changes.bases else committed
        state = Workspace(before, spill, MAX_RUNS)
        deltas = self._apply(changes, state, passing)
        inputs = Inputs(state, before, deltas)
        due = {place for trace_id in deltas for place in self._readers.get(trace_id, ())}
        if timed := self._timed and not self._timed.keys().isdisjoint(changes.added):
            moved = stamp_commits(self._timed, commits, state, now, pace, unfinished=unfinished)
            due.update(place for trace_id in moved for place in self._readers.get(trace_id, ()))
        if self._answered:
            due.update(place for marks, place in self._answered.items() if marks in changes.added)
        if timers:
            due.update(self.due(before, now))
        if changes.fills:
            due.update(
                place
                for place, view in enumerate(self._ordered)
                if any(index.id in changes.fills for index in view.relation.indexes)
            )
        queue = sorted(due)
        while queue:
            view = self._ordered[heapq.heappop(queue)]
            if only is not None and view.relation.id not in only:
                continue
            try:
                output = self._step(view, inputs, changes, pace, now, meter)
            except Exception as error:
                if on_failure is None:
                    raise
                mark = on_failure(view, error)
                for trace_id in view.relation.traces():
                    state.changed.pop(trace_id, None)
                deltas.pop(view.relation.indexes[0].id, None)
                state.add(view.maintenance.failure, mark)
                continue
            if output is not None:
                deltas[view.relation.indexes[0].id] = output
                for place in self._readers.get(view.relation.indexes[0].id, ()):
                    if place not in due:
                        due.add(place)
                        heapq.heappush(queue, place)
        for trace_id in self._timed.keys() & changes.added.keys() if timed else ():
            state.changed.pop(self._timed[trace_id].versions or 0, None)
        return state, deltas

    def _apply(self, changes: Changes, state: Workspace, passing: Collection[int]) -> Deltas:
        deltas: Deltas = {}
        for trace_id in changes.emptied:
            state.changed[trace_id] = EMPTY
        for trace_id, added in changes.added.items():
            if trace_id not in passing:
                state.add_trace(trace_id, Trace(added.runs) if isinstance(added, Fresh) else added)
            if isinstance(added, Fresh) and trace_id in self.by_trace:
                deltas[trace_id] = added
            elif trace_id in self.by_trace and added.runs:
                deltas[trace_id] = (added.rows(),) if added.is_tiny else _Difference(added, EMPTY)
        for trace_id in changes.emptied.intersection(self.by_trace):
            deltas[trace_id] = _Difference(state[trace_id], state.base.get(trace_id, EMPTY))
        return deltas

    @staticmethod
    def _step(
        view: View, inputs: Inputs, changes: Changes, pace: Pace, now: int, meter: Meter | None
    ) -> Iterable[Rows] | None:
        state, fills, (first, *others) = inputs.after, changes.fills, view.relation.indexes
        output: Iterable[Rows] = ()
        if not state[view.maintenance.failure].runs:
            output = view.step(
                Inputs(state, fills[first.id]) if first.id in fills else inputs, state, pace, now, meter
            )
        if view.relation.owner and first.id not in fills:  # A job's rows only go to its changelog.
            return output if next(iter(output), None) else None
        changed = view.store(output, state, apart_from=fills)
        if view.relation.owner:
            output, state.changed[first.id] = _Difference(state[first.id], EMPTY), EMPTY
            return output
        for index in others:
            if index.id in fills:
                add_to_index(
                    state, view.relation, index, difference(state[first.id], fills[index.id][first.id])
                )
        if first.id in changes.emptied:  # It was rebuilt, and its readers get the net change.
            later, earlier = state[first.id], inputs.earlier(first.id)
            if (net := changes.nets.get(first.id)) is not None:
                later, earlier = net.rest(later, earlier)
                later = Trace(later.runs + net.rows.runs)
            return _Difference(later, earlier)
        return output if changed else None


@lru_cache(maxsize=16)
def dataflow_of(catalog: Catalog) -> Dataflow:
    return Dataflow(catalog)
