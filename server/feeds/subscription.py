"""One subscriber's way through a feed. It reads at its own pace: the changes wait for it on disk."""

from __future__ import annotations

import asyncio
import time as clock
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ivm.batches.zset import ZSet
from ivm.errors import SqlError, SqlState
from ivm.operators.step import Pace
from ivm.views.dataflow import dataflow_of
from server.feeds import entries
from server.feeds.feed import Feed
from server.feeds.routing import Reader
from server.snapshot import Snapshot
from server.statements.execution import Interrupt, Invocation, RowStream
from server.statements.queries import stream
from server.workers import Workers
from storage.memory import Budget
from storage.trace import EMPTY, Sizes, Trace
from storage.workspace import Spill, Workspace

if TYPE_CHECKING:
    from server.database import Database

_IDLE_PROGRESS_SECONDS = 1.0
_SENT_TOGETHER, _JOINED_BATCHES = (
    200,
    8,
)  # A backlog's small ticks go out this many rows, or ticks, at a time.
_STALLED_SECONDS = 0.5


def too_far_behind() -> SqlError:
    return SqlError(
        SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE,
        "the subscription has fallen further behind than its max_lag, and its changes are no longer kept",
        detail="An ALTER TABLE that ends a table's feeds also discards its changes.",
        hint="Subscribe again, with a snapshot.",
    )


class Subscriber:
    """Goes in legs: each reads all that one snapshot has for it."""

    endless = True

    def __init__(
        self,
        database: Database,
        feed: Feed,
        reader: Reader,
        invocation: Invocation,
        progress: bool,
        up_to: int | None,
    ) -> None:
        self._database = database
        self._feed = feed
        self._reader = reader
        self._invocation = invocation
        self._progress = progress
        self._up_to = up_to
        self._state: dict[int, Trace] = {}
        self._unspilled = 0
        self._leg_state = Workspace({})
        self._stall_timer: asyncio.TimerHandle | None = None
        self._leg: RowStream | None = None
        self._reached = 0  # It has sent, or the present leg will send, everything up to this time.
        self._reported_at = clock.monotonic()
        self._failure: SqlError | None = None  # Raised once the ticks before it are sent.
        self._attached = True

    def begin(self, snapshot: Snapshot, time: int, send_snapshot: bool) -> None:
        traces = {
            trace: snapshot.traces[trace]
            for relation in self._feed.relations
            for trace in relation.traces()
            if trace in snapshot.traces
        }
        now, self._reached = snapshot.time, time
        self._reader.unread_after = time if time < now else None

        def rows(state: Workspace, pace: Pace) -> Iterator[ZSet]:
            yield from self._feed.start(traces, now, time, send_snapshot, state, pace, self._invocation)
            yield from self._feed.envelope.progress(time)

        self._start_leg(rows, self._invocation.interrupt, self._database.workers)

    async def next(self, interrupt: Interrupt, timeout: float | None = None) -> ZSet | None:
        deadline = None if timeout is None else clock.monotonic() + timeout
        reader = self._reader
        self._stop_timer()
        while True:
            if self._leg is not None:
                if (batch := await self._leg.next(interrupt)) is not None:
                    if self._leg_state.spill is not None:
                        self._stall_timer = asyncio.get_running_loop().call_later(
                            _STALLED_SECONDS, self._park
                        )
                    return batch
                self._leg = None
            if self._up_to is not None and self._reached >= self._up_to and self._failure is None:
                return None
            if self._failure is not None:
                raise self._failure
            if reader.unread_after is not None or reader.ending is not None:
                self._read(interrupt)
            elif (idle := self._seconds_until_due()) is not None and idle <= 0:
                self._reported_at = clock.monotonic()
                with suppress(SqlError):  # While the disk is full, time stands still.
                    await self._database.sync()
                self._read(interrupt)
            else:
                left = None if deadline is None else deadline - clock.monotonic()
                if left is not None and left <= 0:
                    return self._feed.envelope.nothing
                await reader.signal.wait(
                    interrupt, min((s for s in (idle, left) if s is not None), default=None)
                )

    def close(self) -> None:
        self._stop_timer()
        self._leg, self._state, self._leg_state = None, {}, Workspace({})
        if self._attached:
            self._attached = False
            self._database.changelogs.detach(self._reader)

    def _park(self) -> None:
        """The client has stopped reading in the middle of a large change."""
        traces = list(self._leg_state.changed.values())
        self._database.workers.spill_later([segment for trace in traces for segment in trace.segments()])

    def _stop_timer(self) -> None:
        if self._stall_timer is not None:
            self._stall_timer.cancel()
            self._stall_timer = None

    def _seconds_until_due(self) -> float | None:
        """Until it has something to say although nothing has changed."""
        waits = [self._reported_at + _IDLE_PROGRESS_SECONDS - clock.monotonic()] if self._progress else []
        if self._up_to is not None:
            ahead = min(self._up_to - self._database.published.time, self._up_to - clock.time_ns() // 1000)
            waits.append(max(min(ahead / 1e6, 3600), self._reported_at + 0.01 - clock.monotonic()))
        return min(waits, default=None)

    def _read(self, interrupt: Interrupt) -> None:
        reader, feed = self._reader, self._feed
        snapshot, self._failure = reader.ending or (self._database.published, None)
        up_to = snapshot.time if self._up_to is None else min(snapshot.time, self._up_to)
        after = up_to if reader.unread_after is None else max(reader.unread_after, self._reached)
        logs = {
            each.indexes[0].id: snapshot.traces.get(reader.logs[each.id], EMPTY) for each in feed.relations
        }
        if reader.ending is None and after < up_to:
            self._check_kept(logs, after)
        try:
            dataflow_of(snapshot.catalog).sources(reader.logs).check(Workspace(snapshot.traces))
        except SqlError as error:
            self._failure = error
        sound, reached = self._failure is None, self._reached
        reader.unread_after, self._reached = None, max(reached, up_to)

        def rows(state: Workspace, pace: Pace) -> Iterator[ZSet]:
            reported = reached
            for reported, batches in feed.follow(logs, after, up_to, state, pace, self._invocation):
                yield from batches
                yield from feed.envelope.progress(reported)
            if sound and reported < up_to and (after == up_to or up_to == self._up_to):
                yield from feed.envelope.progress(up_to)

        self._start_leg(rows, interrupt, self._database.feed_workers)

    def _check_kept(self, logs: dict[int, Trace], after: int) -> None:
        oldest = clock.time_ns() // 1000 - self._reader.max_lag
        for relation in self._feed.relations:
            if after < (self._database.changelogs.start_of(self._reader.logs[relation.id]) or 0):
                raise too_far_behind()
            if (
                after < oldest
                and (entries.first_time(logs[relation.indexes[0].id], after) or oldest) < oldest
            ):
                raise too_far_behind()

    def _start_leg(
        self, rows: Callable[[Workspace, Pace], Iterator[ZSet]], interrupt: Interrupt, workers: Workers
    ) -> None:
        def produce(pace: Pace, spill: Spill | None) -> Iterator[ZSet]:
            state = self._leg_state = Workspace(self._state, spill)
            state.unspilled = self._unspilled
            waiting: list[ZSet] = []
            count = 0
            try:
                for batch in rows(state, pace):
                    waiting.append(batch)
                    if (count := count + len(batch)) >= _SENT_TOGETHER or len(waiting) >= _JOINED_BATCHES:
                        yield ZSet.concat(waiting)
                        waiting, count = [], 0
            except SqlError as error:
                self._failure = error
            if waiting:
                yield ZSet.concat(waiting)
            self._state, self._unspilled = {**self._state, **state.changed}, state.unspilled

        self._reported_at = clock.monotonic()
        # Only a worker moves state to disk and merges its large runs.
        tidy = self._unspilled * Budget.haste <= Sizes.spill_bytes
        self._leg = stream(produce, interrupt, workers, may_be_small=tidy)
