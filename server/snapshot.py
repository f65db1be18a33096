"""The whole database at one time, and as one statement sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from msgspec import Struct

from ivm.catalog import Catalog
from ivm.changes import NO_CHANGES, Changes, Layers
from ivm.operators.step import Pace
from ivm.views.dataflow import Sources, dataflow_of
from storage.trace import Trace
from storage.workspace import Spill, Workspace


class Snapshot(NamedTuple):
    """Immutable and durable. Holding one keeps its pages from being freed, and costs nothing else."""

    time: int  # Microseconds since 1970.
    catalog: Catalog
    traces: Mapping[int, Trace]


class Instant(Struct, frozen=True, eq=False):
    """A snapshot, then the accepted commits that are not yet durable, then a transaction's own changes."""

    catalog: Catalog
    traces: Mapping[int, Trace]
    pending: Sequence[Changes] = ()
    own: Changes = NO_CHANGES
    now: int = 0  # If there are any of those: the time that a tick would have.

    def open(self, sources: Sources, pace: Pace, spill: Spill | None) -> Workspace:
        """The traces to read, unless one of the views is in error."""
        if self.own is NO_CHANGES and not self.pending and self.traces.keys().isdisjoint(sources.alarms):
            return Workspace(self.traces)
        if self.own is not NO_CHANGES and sources.processing:
            dataflow_of(self.catalog).refuse_uncommitted(sources.processing, self.own)
        traces = self.unchecked(sources, pace, spill)
        if sources.alarms:
            sources.check(traces)
        return traces

    def unchecked(
        self, sources: Sources, pace: Pace, spill: Spill | None, *, to_fill: bool = False
    ) -> Workspace:
        if self.own is NO_CHANGES and not self.pending:
            return Workspace(self.traces)
        if not sources.views and not (to_fill and dataflow_of(self.catalog).has_watermarks):
            return Workspace(Layers(self.traces, (*self.pending, self.own)))
        changes = reduce(Changes.plus_rows, self.pending, self.own)
        pace.spend(sum(trace.stored_rows for trace in changes.added.values()))
        # A tick that is thrown away.
        return dataflow_of(self.catalog).advance(
            self.traces,
            changes,
            pace,
            spill,
            now=self.now,
            commits=(*self.pending, self.own),
            unfinished=to_fill,
            only=sources.views,
        )[0]
