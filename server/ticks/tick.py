"""One tick: from a snapshot and the commits that were waiting, to the next snapshot."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter

from ivm.batches.zset import Sizes
from ivm.changes import NO_CHANGES, Changes
from ivm.errors import SqlError, SqlState
from ivm.operators.gauges import Meter
from ivm.operators.step import Pace, TooMuchWork, failure_mark
from ivm.views.dataflow import Deltas, dataflow_of
from ivm.views.view import View
from server.feeds.changelog import LogWork
from server.operations.memory import out_of_memory
from server.snapshot import Snapshot
from server.ticks.compaction import Merge
from server.ticks.retention import expire, note_arrivals
from server.ticks.stored_catalog import CATALOG_TRACE, catalog_changes
from server.workers import storage_error
from storage.errors import Damaged, Expired, StoreError
from storage.journal import Entry
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Spill

logger = logging.getLogger(__name__)

_SMALL_BYTES = 16 << 10


class Tick:
    """It takes commits until it starts. After that only one thread at a time touches it."""

    before: Snapshot
    time: int
    now: int  # By the wall clock, which `time` may be ahead of.
    keeps_rows: Callable[[int], bool]  # Whether a table's retention is suspended.
    logs: LogWork
    after: Snapshot
    written: dict[int, Trace]
    deltas: Deltas
    started: float
    meter: Meter
    computed = False  # Before it reaches the writer thread,
    prepared: Entry | None = None  # which then may have only this to write.

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.changes: Changes = NO_CHANGES
        self.commits: list[Changes] = []  # What those are the sum of.
        self.timers = False  # Some view has work that the clock has given it.
        self.merges: list[Merge] = []
        self.expiring: list[int] = []  # Tables.
        self.cramped = False  # The disk is full.
        self.open = True
        self.waiters: list[asyncio.Future[None]] = []

    def new_waiter(self) -> asyncio.Future[None]:
        self.waiters.append(waiter := self._loop.create_future())
        return waiter

    @property
    def looks_small(self) -> bool:
        changes = self.changes
        if not changes.only_rows or self.expiring:
            return False
        size = 0
        for trace in changes.added.values():
            for run in trace.runs:
                size += run.size
        return size <= _SMALL_BYTES

    def compute(self, pace: Pace, meter: Meter, spill: Spill | None, room: int | None = None) -> None:
        """`room` is how many more bytes the disk could take."""
        before, changes = self.before, self.changes
        self.started, self.meter = perf_counter(), meter
        catalog = before.catalog.edited(changes.entries)
        dataflow, passing = dataflow_of(catalog), catalog.passing
        state, deltas = dataflow.advance(
            before.traces,
            changes,
            pace,
            spill,
            now=self.time,
            commits=self.commits,
            timers=self.timers,
            passing=()
            if changes.fills or not passing
            else [id for id in changes.added if id in passing and not self.keeps_rows(passing[id])],
            on_failure=_failure,
            meter=self.meter,
        )
        self.logs.apply(state, before, dataflow, deltas, self.time)
        for trace_id, delta in deltas.items():
            if (table := dataflow.by_trace[trace_id]).retention is not None:
                note_arrivals(state, table, delta, self.now, keep=self.keeps_rows(table.id))
        for id in self.expiring:
            cramped = self.cramped or (room is not None and room < 2 * Sizes.batch_bytes)
            if id in catalog.relations:
                with suppress(Damaged):  # The table's readers are told, and other writers go on.
                    expire(state, catalog.relations[id], self.now, cramped=cramped)
        for merge in self.merges:
            with suppress(Damaged, Expired):
                state.changed[merge.trace_id] = state[merge.trace_id].replace(merge.inputs, merge.output)
        if room is not None:
            state.shed(room)
        self.written = {**changes.bases, **state.changed} if changes.bases else state.changed
        if changes.entries:
            self._redefine({trace for entry in catalog.entries.values() for trace in entry.traces()})
        traces = {**before.traces, **self.written}
        for trace_id, trace in self.written.items():
            if not trace.runs:
                del traces[trace_id]
        self.after, self.deltas = Snapshot(self.time, catalog, traces), deltas

    def _redefine(self, wanted: set[int]) -> None:
        self.written.update(dict.fromkeys({*self.before.traces, *self.written} - wanted, EMPTY))
        stored = self.before.traces.get(CATALOG_TRACE, EMPTY)
        self.written[CATALOG_TRACE] = stored.add(catalog_changes(stored, self.changes.entries))


def _failure(view: View, error: Exception) -> Rows:
    """The write still commits, and so do the other views."""
    if isinstance(error, Damaged):
        error = storage_error(error)
    if isinstance(error, TooMuchWork | StoreError):
        raise error
    logger.error("a view has failed", exc_info=error, extra={"view": view.relation.name, "error": error})
    if isinstance(error, MemoryError):
        error = out_of_memory(error)
    elif not isinstance(error, SqlError):
        error = SqlError(SqlState.INTERNAL_ERROR, f"{type(error).__name__}: {error}")
    return failure_mark(error)
