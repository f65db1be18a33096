"""The database: its latest snapshot, and the queue of ticks that leads to the next.

Everything here happens on the event loop, apart from `_write` and `_commit`. One tick runs at a time, and the
commits that arrive meanwhile share the next, so the busier the server is, the less each commit costs.
"""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from queue import SimpleQueue

from ivm.catalog import FIRST_ID, Catalog
from ivm.changes import NO_CHANGES, Changes, Layers
from ivm.errors import SqlError, SqlState
from ivm.operators.gauges import Meter
from ivm.operators.step import Allowance, Pace, TooMuchWork
from ivm.python.host import Python
from ivm.views.dataflow import dataflow_of
from server.connectors.runtime import Runtime
from server.feeds.changelog import Changelogs
from server.operations.disk import Disk, describe_trace, purpose_of, relieves
from server.operations.statistics import Statistics
from server.python.pool import Pool
from server.security.tokens import Signer
from server.snapshot import Snapshot
from server.ticks.compaction import Compactor, Merge
from server.ticks.counters import Counters
from server.ticks.fills import Fills
from server.ticks.retention import expired, filling_from
from server.ticks.sequences import Sequences
from server.ticks.stored_catalog import CATALOG_TRACE, load_catalog
from server.ticks.tick import Tick
from server.ticks.watermarks import clock_advances
from server.transactions.locks import Locks
from server.transactions.pooling import Pools
from server.transactions.transaction import Transaction
from server.workers import Workers, storage_error
from storage.errors import Damaged, DiskFull, StoreError
from storage.memory import follow_use
from storage.space import Purpose
from storage.store import Store
from storage.trace import EMPTY, Trace

logger = logging.getLogger(__name__)

_INLINE_TICK_ROWS = 4000
_GATHERING_TURNS = 6
_STATEMENT_THREADS = 256  # Made as needed. A long query must not keep a short one waiting for a thread.
_FEED_THREADS = 3  # A large tick wakes every subscriber at once, and each needs memory to work through it.
_HEARTBEAT_SECONDS = 0.1
# No time is handed out above the stored ceiling, and a restart begins there, whatever the clock then says.
_CEILING = "clock"
_CEILING_LEAD = 3_000_000
_LEAST_CEILING_LEAD = 100_000
_runs_of = attrgetter("runs")


class Database:
    def __init__(self, directory: Path, *, paused: bool = False, max_disk: int | None = None) -> None:
        self._store = store = Store(directory, max_disk)
        store.describe = partial(describe_trace, Catalog())
        self.counters = Counters(store.counters)
        self._stored_version = self.counters.version
        self.signer = Signer(self.counters)
        traces = store.traces
        catalog = load_catalog(traces.get(CATALOG_TRACE, EMPTY))
        self.published = Snapshot(self.counters.get(_CEILING) or 0, catalog, traces)
        self.catalog = catalog  # The published one.
        self.disk = Disk(store, lambda: self.catalog)
        self.pending: Sequence[Changes] = ()  # Accepted, and not yet published.
        self.redefining = False  # Some of those change more than rows.
        self.accepted = 0
        self.lost_ticks = 0
        self._loss = SqlError(SqlState.IO_ERROR, "could not write to the data directory")
        self.locks = Locks()
        self.pools = Pools(self)
        self.fills = Fills()
        self.statistics = Statistics()
        self.sequences = Sequences(self.counters, catalog)
        self.workers = Workers(store.spill, _STATEMENT_THREADS)
        self.feed_workers = Workers(store.spill, _FEED_THREADS, refuses=False)
        self.python = Python.host = Pool()
        self.changelogs = Changelogs(self.counters, catalog)
        self.connectors = Runtime(self, directory, paused)
        self._ticks: deque[Tick] = deque()  # Only the first may have started.
        self._to_write: SimpleQueue[Tick | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="writer", daemon=True)
        self._compactor = Compactor(store, lambda: self.published.traces, self._merged)

    async def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._writer.start()
        self._compactor.start()
        self._beat()
        if self._ticks:  # What fell due while it was stopped is done before anyone reads.
            await asyncio.gather(self._ticks[-1].new_waiter(), return_exceptions=True)
        self.connectors.follow(self.catalog)

    async def close(self) -> None:
        await self.connectors.close()
        self._heartbeat.cancel()
        await asyncio.gather(*(asyncio.to_thread(each.close) for each in (self.workers, self.feed_workers)))
        await asyncio.to_thread(self._compactor.close)
        while self._ticks:
            await asyncio.gather(self._ticks[-1].new_waiter(), return_exceptions=True)
        self._to_write.put(None)
        self._writer.join()
        self.python.retire()
        self.sequences.close()
        self.counters.set(_CEILING, self.published.time)
        try:
            self._store.commit({}, self.counters.copy()[1])
        except StoreError as error:
            logger.warning("the last counters could not be stored", extra={"error": error})
        self._store.close()

    @property
    def last_loss(self) -> SqlError:
        """A new one each time: once raised, it would hold on to the refused rows through its frames."""
        return SqlError(self._loss.state, self._loss.message, hint=self._loss.hint)

    @staticmethod
    def now() -> int:
        return time.time_ns() // 1000

    def begin(self) -> Transaction:
        return Transaction(self)

    def new_id(self) -> int:
        return self.counters.take("ids", 1, first=FIRST_ID, reserve=0)

    def take_row_numbers(self, count: int) -> int:
        return self.counters.take("rows", count)

    def latest(self) -> Mapping[int, Trace]:
        """The tables with every accepted commit. The views in it may be behind."""
        return Layers(self.published.traces, self.pending) if self.pending else self.published.traces

    def accept(self, changes: Changes) -> asyncio.Future[None] | None:
        """The future is done once these changes, and all before them, are published."""
        if (only_rows := changes.only_rows) and not any(map(_runs_of, changes.added.values())):
            if self.counters.version != self._stored_version:
                return self.sync()
            return self._ticks[-1].new_waiter() if self.pending else None
        if self._store.refusal is not None and (refused := self._refuse(changes)) is not None:
            return refused
        self.accepted += 1
        # A change of definitions has a tick to itself, so that all of a tick's rows fit one catalog.
        versioned = dataflow_of(self.catalog).versioned
        shares = only_rows and (not versioned or versioned.isdisjoint(changes.added))
        tick = self._open_tick() if shares else self._new_tick()
        tick.commits.append(changes)
        tick.changes = changes if tick.changes is NO_CHANGES else tick.changes.plus_rows(changes)
        tick.open = only_rows
        self._note_pending()
        return self.fills.paced(changes, tick.new_waiter()) if self.fills.brakes else tick.new_waiter()

    def _refuse(self, changes: Changes) -> asyncio.Future[None] | None:
        """Failing in its tick instead, it would take along any DROP that had queued behind it."""
        if relieves(changes, self.catalog) or not self.disk.is_full():
            return None
        refused = self._loop.create_future()
        refused.set_exception(storage_error(DiskFull(self._store.refusal)))
        return refused

    def sync(self) -> asyncio.Future[None]:
        """Done after a tick that starts later than now."""
        return self._open_tick().new_waiter()

    async def caught_up(self) -> None:
        """Returns once the commits that are accepted by now have been published, or lost."""
        if self.pending:
            with suppress(SqlError):
                await self._ticks[-1].new_waiter()

    def _open_tick(self) -> Tick:
        return self._ticks[-1] if self._ticks and self._ticks[-1].open else self._new_tick()

    def _new_tick(self) -> Tick:
        if not self._ticks:
            self._loop.call_soon(self._start_tick)  # After the other connections that are ready now.
        self._ticks.append(Tick(self._loop))
        return self._ticks[-1]

    def _note_pending(self) -> None:
        pending, redefining = [], False
        for tick in self._ticks:
            if tick.changes is not NO_CHANGES:
                pending.append(tick.changes)
                redefining = redefining or not tick.changes.only_rows
        self.pending, self.redefining = pending, redefining

    def _start_tick(self) -> None:
        tick, now = self._ticks[0], self.now()
        tick.open = False
        tick.before, tick.now, tick.time = self.published, now, max(now, self.published.time + 1)
        if tick.time > (self.counters.get(_CEILING) or 0):
            self.counters.set(_CEILING, max(now + _CEILING_LEAD, tick.time + _LEAST_CEILING_LEAD))
        tick.keeps_rows = self._keeps_rows
        if tick.expiring:
            tick.expiring = [table for table in tick.expiring if not self._keeps_rows(table)]
        tick.logs = self.changelogs.work_for(tick.before, tick.changes, tick.time, now)
        try:
            tick.computed = self._compute_if_small(tick)
            has_only_rows_to_store = tick.computed and self.counters.version == self._stored_version
            if has_only_rows_to_store and tick.written:
                # Its rows are in this core's cache. The writer thread would take twice as long over them.
                tick.prepared = self._store.prepare(tick.written)
        except Exception as error:
            self._finish_tick(tick, error)
            return
        if has_only_rows_to_store and not tick.written:
            self._finish_tick(tick, None)
        else:
            self._to_write.put(tick)

    def _keeps_rows(self, table: int) -> bool:
        """A new index or view must not be built from rows that then leave without its hearing of it."""
        return self.locks.is_exclusive(table) or bool(self.locks.holders(filling_from(table)))

    def _compute_if_small(self, tick: Tick) -> bool:
        """Here it needs no turns at the GIL, each of which would take longer than the work."""
        if not tick.looks_small:
            return False
        try:
            tick.compute(Allowance(_INLINE_TICK_ROWS), self.statistics.meter_for_small(tick), None)
        except TooMuchWork:
            return False
        return True

    def _write(self) -> None:
        while (tick := self._to_write.get()) is not None:
            failure = None
            try:
                if tick.prepared is None or not self._store.commit_prepared(tick.prepared):
                    self._commit(tick)
            except Exception as error:
                failure = error
            self._loop.call_soon_threadsafe(self._finish_tick, tick, failure)
            del tick, failure  # They would keep old pages from being freed.

    def _commit(self, tick: Tick) -> None:
        purpose = purpose_of(tick)
        if not tick.computed:
            spill = partial(self._store.spill, purpose=purpose)
            tick.compute(Pace(), Meter(time.perf_counter_ns), spill, self._store.room(Purpose.GROWTH))
        # Counters keep a commit out of the journal, which could not tell a new layout from the old.
        if self.counters.version == self._stored_version and not tick.changes.entries:
            self._store.commit(tick.written, None, purpose)
        else:
            version, counters = self.counters.copy()
            self._store.commit(tick.written, counters, purpose)
            self._stored_version = version

    def _finish_tick(self, tick: Tick, failure: Exception | None) -> None:
        if failure is not None:
            self._lose_ticks(failure)
            return
        self._ticks.popleft()
        self.published, self.catalog = tick.after, tick.after.catalog
        self._note_pending()
        for merge in tick.merges:
            merge.applied = True
        self._compactor.consider(tick.written)
        self.changelogs.publish(tick.before, tick.after, tick.logs, tick.deltas)
        self.connectors.follow(tick.after.catalog, tick.logs.counts)
        self.statistics.note(tick)
        if tick.changes.entries:
            self.statistics.forget_dropped(
                tick.after.catalog, {fill.view.id for fill in self.fills.current()}
            )
            self.sequences.forget_dropped(tick.before.catalog, tick.after.catalog)
        for waiter in tick.waiters:
            waiter.set_result(None)
        self._loop.call_soon(id, tick)  # So that what it replaced is freed after the answers, not before.
        if self._ticks:
            self._loop.call_soon(self._gather, None, _GATHERING_TURNS)

    def _gather(self, accepted: int | None, turns: int) -> None:
        """Starts the next tick once a turn of the loop has brought it nothing more.

        The clients that were just answered can so join those that were waiting, and all share one commit.
        """
        if turns and (accepted != self.accepted or self.pools.open) and self._ticks[0].open:
            self._loop.call_soon(self._gather, self.accepted, turns - 1)
        else:
            self._start_tick()

    def _lose_ticks(self, failure: Exception) -> None:
        """Later commits, and open transactions, may have built on the one that failed."""
        unforeseen = None if isinstance(failure, StoreError) else failure
        logger.error("a tick failed", exc_info=unforeseen, extra={"error": failure})
        if isinstance(failure, StoreError):
            self._loss = storage_error(failure)
        else:
            self._loss = SqlError(SqlState.INTERNAL_ERROR, f"could not commit: {failure!r}")
        self.statistics.failed_ticks += 1
        self.changelogs.abandon()
        lost = [self._ticks.popleft()]
        if lost[0].changes is not NO_CHANGES:
            self.lost_ticks += 1
            lost += self._ticks
            self._ticks.clear()
        elif self._ticks:
            self._loop.call_soon(self._start_tick)
        self._note_pending()
        for tick in lost:
            for merge in tick.merges:
                merge.applied = True
            for waiter in tick.waiters:
                waiter.set_exception(self.last_loss)

    def _merged(self, merge: Merge) -> None:
        self._loop.call_soon_threadsafe(self._take_merge, merge)

    def _take_merge(self, merge: Merge) -> None:
        if not self.workers.closing:
            self._open_tick().merges.append(merge)

    def _beat(self) -> None:
        """Starts a tick when only the passing of time calls for one."""
        self._heartbeat = self._loop.call_later(_HEARTBEAT_SECONDS, self._beat)
        follow_use()
        self.python.trim()
        snapshot, now = self.published, self.now()
        expiring = []
        for table in snapshot.catalog.relations.values():
            if table.arrivals:
                with suppress(Damaged):
                    if expired(snapshot.traces.get(table.arrivals, EMPTY), table, now, 1):
                        expiring.append(table.id)
        if self.disk.is_full():  # Only what frees space goes on, in ticks whose failure nobody shares.
            if self.changelogs.tend(snapshot, now):
                self._open_tick()
            if expiring and not self._ticks:
                tick = self._new_tick()
                tick.expiring, tick.cramped, tick.open = expiring, True, False
            return
        if self.changelogs.tend(snapshot, now) or expiring:
            self._open_tick().expiring = expiring
        if dataflow_of(snapshot.catalog).due(snapshot.traces, max(now, snapshot.time + 1)):
            self._open_tick().timers = True
        advances = NO_CHANGES
        with suppress(Damaged):
            advances = NO_CHANGES if self.redefining else clock_advances(snapshot, self.locks, now)
        if advances.added and (durable := self.accept(advances)) is not None:
            durable.add_done_callback(asyncio.Future.exception)  # A failure has been logged.
