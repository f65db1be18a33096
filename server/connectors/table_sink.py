"""A job's target that is an ordinary table. The tick that it has reached commits with the rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ivm.batches.zset import Sizes, ZSet
from ivm.catalog import Job
from ivm.environment import Environment
from ivm.writes.edit import Edit
from ivm.writes.integrity import conclude, tables_involved
from ivm.writes.replay import Replay
from server.connectors.base import Sink
from server.connectors.records import Bookmark, load_bookmark, store_bookmark
from server.connectors.runner import Runner, Superseded
from server.snapshot import Instant
from server.transactions.constraints import check_constraints
from storage.trace import EMPTY


class TableSink(Sink):
    def __init__(self, runner: Runner, job: Job, environment: Environment) -> None:
        self._runner = runner
        self._job = job
        self._invocation = runner.invocation(environment)
        self._transaction = runner.database.begin()
        self._batches: list[ZSet] = []
        self._replay: tuple[object, Replay] | None = None  # With the catalog that it is for.

    def delivered(self) -> int | None:
        database = self._runner.database
        self._runner.on_loop(database.sync)
        time: int | None = load_bookmark(database.published.traces.get(self._job.delivered, EMPTY)).position
        return time

    def write(self, batch: ZSet, time: int) -> None:
        self._batches.append(batch)
        if sum(map(len, self._batches)) >= Sizes.batch_rows or len(self._batches) > 256:
            self._runner.on_loop(partial(self._write, lambda edit: None))

    def commit(self, time: int) -> None:
        self._runner.on_loop(partial(self._commit, time))

    def close(self) -> None:
        self._runner.tell_loop(self._transaction.rollback)

    async def _commit(self, time: int) -> None:
        await self._write(partial(store_bookmark, trace_id=self._job.delivered, bookmark=Bookmark(time)))
        if self._transaction.changes.doubts:
            await check_constraints(self._transaction, self._invocation, deferred_too=True)
        durable = self._transaction.commit()
        self._transaction = self._runner.database.begin()
        if durable is not None:
            await durable

    async def _write(self, finish: Callable[[Edit], None]) -> None:
        transaction, job = self._transaction, self._job
        await transaction.lock(job.id, self._invocation)
        tables = tables_involved(transaction.catalog, job.target, removes=True)
        await transaction.write(None, tables, partial(self._edit, finish), self._invocation)
        self._batches = []

    def _edit(self, finish: Callable[[Edit], None], instant: Instant, edit: Edit) -> None:
        catalog = instant.catalog
        if self._job.id not in catalog.jobs or catalog.jobs[self._job.id].stopped:
            raise Superseded
        if self._replay is None or self._replay[0] is not catalog:
            self._replay = catalog, Replay(catalog, self._job.target)
        if self._batches:
            replay = self._replay[1]
            replay.apply(edit, replay.table.regenerated(edit, ZSet.concat(self._batches)))
        if edit.departures or edit.new_doubts:
            conclude(edit)
        finish(edit)
