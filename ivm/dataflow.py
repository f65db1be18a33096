"""All of a catalog's materialized views, and how a change to its tables flows through them."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from ivm.catalog import Catalog, Index, Maintenance, Relation
from ivm.changes import Changes
from ivm.environment import Environment
from ivm.layout import index_layout
from ivm.operators.circuit import Circuit
from ivm.operators.step import Inputs, Pace, Step, raise_first
from ivm.pile import Pile, batches_of
from ivm.plan.nodes import Query, Scan
from ivm.plan.tree import nodes
from ivm.zset import Sizes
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
        self._catalog = catalog
        self._environment = Environment(maintenance.locale)
        self._layouts = [index_layout(relation, index) for index in relation.indexes]

    @cached_property
    def _circuit(self) -> Circuit:
        query, new_trace = self.maintenance.query, iter(self.maintenance.state).__next__
        return Circuit(query, self._catalog, maintained=True, new_trace=new_trace)

    def input_traces(self) -> Iterator[int]:
        relations = self._catalog.relations
        return (index.id for id in self.inputs for index in relations[id].indexes)

    def step(self, inputs: Inputs, state: Workspace, pace: Pace) -> Pile:
        """Updates its operators' state and its errors. Returns the change to its rows, not yet stored."""
        step = Step(inputs, state, pace, self._environment)
        output, encode = step.pile(), self._layouts[0].encode
        for batch in self._circuit.changes(step):
            output.add(encode(batch))
        for rows in step.errors or ():
            state.add(self.maintenance.errors, rows)
        return output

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


class Sources(NamedTuple):
    """What reading some relations depends on."""

    views: frozenset[int]  # The materialized ones among them, and all upstream of those.
    alarms: tuple[tuple[int, str], ...]  # Traces that must be empty, and the view that each belongs to.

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
            id: View(relation, relation.maintenance, catalog)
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
        self.alarms = {
            id for each in views.values() for id in (each.maintenance.errors, each.maintenance.failure)
        }
        self.by_trace = {each.indexes[0].id: each for each in catalog.relations.values() if each.indexes}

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
        return Sources(frozenset(id for id, _ in seen), tuple(alarms.items()))

    def advance(
        self,
        committed: Mapping[int, Trace],
        changes: Changes,
        pace: Pace,
        spill: Spill | None,
        *,
        only: Collection[int] | None = None,
        on_failure: Callable[[View, Exception], Rows] | None = None,
    ) -> tuple[Workspace, Deltas]:
        """Applies changes to the tables, and steps each view whose input then differs.

        `on_failure` may turn a view's exception into the row that marks it failed, so that the rest go on.
        """
        before = {**committed, **changes.bases} if changes.bases else committed
        state = Workspace(before, spill, MAX_RUNS)
        deltas = self._apply(changes, state)
        inputs = Inputs(state, before, deltas)
        due = {place for trace_id in deltas for place in self._readers.get(trace_id, ())}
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
                output = self._step(view, inputs, changes, pace)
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
        return state, deltas

    def _apply(self, changes: Changes, state: Workspace) -> Deltas:
        deltas: Deltas = {}
        for trace_id in changes.emptied:
            state.changed[trace_id] = EMPTY
        for trace_id, added in changes.added.items():
            state.add_trace(trace_id, added)
            if trace_id in self.by_trace and added.runs:
                deltas[trace_id] = (added.rows(),) if added.is_tiny else _Difference(added, EMPTY)
        for trace_id in changes.emptied.intersection(self.by_trace):
            deltas[trace_id] = _Difference(state[trace_id], state.base.get(trace_id, EMPTY))
        return deltas

    @staticmethod
    def _step(view: View, inputs: Inputs, changes: Changes, pace: Pace) -> Iterable[Rows] | None:
        state, fills, (first, *others) = inputs.after, changes.fills, view.relation.indexes
        output: Iterable[Rows] = ()
        if not state[view.maintenance.failure].runs:
            output = view.step(Inputs(state, fills[first.id]) if first.id in fills else inputs, state, pace)
        changed = view.store(output, state, apart_from=fills)
        for index in others:
            if index.id in fills:
                add_to_index(
                    state, view.relation, index, difference(state[first.id], fills[index.id][first.id])
                )
        if first.id in changes.emptied:  # It was rebuilt, and its readers get the net change.
            return _Difference(state[first.id], inputs.earlier(first.id))
        return output if changed else None


@lru_cache(maxsize=16)
def dataflow_of(catalog: Catalog) -> Dataflow:
    return Dataflow(catalog)
