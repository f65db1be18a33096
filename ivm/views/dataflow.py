"""All of a catalog's materialized views, and how a change to its tables flows through them."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from graphlib import TopologicalSorter

from msgspec import Struct

from ivm.batches.fresh import Fresh
from ivm.batches.pile import batches_of
from ivm.batches.zset import Sizes
from ivm.catalog import Catalog
from ivm.changes import Changes
from ivm.errors import unsupported
from ivm.operators.gauges import Meter
from ivm.operators.step import Inputs, Pace, raise_first
from ivm.plan.nodes import Scan
from ivm.plan.time.process import trusted_views
from ivm.plan.tree import nodes
from ivm.views.view import View, add_to_index, difference
from ivm.watermarks import stamp_commits
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Spill, Workspace

MAX_RUNS = 24  # A trace with more is merged by whoever adds to it, because compaction has fallen behind.

Deltas = dict[int, Iterable[Rows]]  # By the id of a relation's first index. Each can be read many times.


@dataclass(slots=True)
class _Difference:
    later: Trace
    earlier: Trace

    def __iter__(self) -> Iterator[Rows]:
        return difference(self.later, self.earlier)


class Sources(Struct, frozen=True):
    """What reading some relations depends on."""

    views: frozenset[int]  # The materialized ones among them, and all upstream of those.
    alarms: Mapping[int, str]  # Traces that must be empty, and the view that each belongs to.
    processing: tuple[int, ...] = ()  # The views whose calls cannot be made on trial.

    def check(self, traces: Workspace) -> None:
        """A view inherits the errors of those that it reads, unless it skips errors."""
        for trace_id, view in self.alarms.items():
            if (trace := traces[trace_id]).runs:
                raise_first(trace.scan(max_rows=16, max_bytes=Sizes.batch_bytes), view)

    def in_error(self, traces: Workspace) -> bool:
        return any(traces[id].runs and next(batches_of(traces[id]), None) for id in self.alarms)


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
        return Sources(views, alarms, processing)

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
        state = Workspace(before, spill, max_runs=MAX_RUNS)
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
        for trace_id in changes.emptied:
            if trace_id in self.by_trace:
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
