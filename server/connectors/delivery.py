"""Runs a job: reads its view's changelog at the sink's own pace, as a named subscription would."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ivm.batches.zset import ZSet, from_numbers
from ivm.catalog import Catalog, Job
from ivm.environment import Environment, Locale
from ivm.errors import SqlError
from ivm.sql.bound.definitions import Target
from ivm.views.dataflow import dataflow_of
from server.connectors.base import Fatal, Mode, Sink
from server.connectors.intake import unattended
from server.connectors.options import Options
from server.connectors.outbox import Outbox
from server.connectors.runner import Runner, State, Superseded
from server.connectors.table_sink import TableSink
from server.connectors.tables import Linked, Site
from server.definitions.draft import Draft, run_draft
from server.definitions.drop import drop_targets
from server.feeds import entries
from server.feeds.feed import unique_keys
from server.snapshot import Snapshot
from server.workers import Interruptible
from storage.kinds import Kind
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace

if TYPE_CHECKING:
    from server.database import Database

_LONGEST_ROUND_SECONDS = 1.0  # A backlog is committed in parts, at the end of a tick.


def changelog_of(job: Job, snapshot: Snapshot) -> Trace:
    return snapshot.traces.get(snapshot.catalog.relations[job.relation].changelog or 0, EMPTY)


class Deliverer(Runner):
    def __init__(self, database: Database, site: Site, job: Job, catalog: Catalog) -> None:
        self._target = target = catalog.relations[job.target]
        options = Options(dict(target.link.options) if target.link else {}, site.secrets)
        super().__init__(database, site, job.describe(), options)
        self.job = job
        self.definition = job.id, target.link and (target.link.options, target.attributes)
        self.position = database.changelogs.position(job)  # The last tick that it has delivered.
        self.reached = 0  # The target shows all changes up to this time.
        self.wanted = 0  # Someone waits for it to reach this.
        self.rows = 0
        self._catalog = catalog
        self._interval = 0.0
        self._sink: Sink | None = None
        self._signed: Callable[[ZSet], ZSet] = lambda batch: batch

    def attempt(self) -> None:
        self._require_backlog(self._snapshot())
        sink, outbox = self._open()
        self._sink = sink
        with closing(sink):
            if (delivered := sink.delivered()) is not None and delivered > self.position:
                if delivered > self.database.published.time:
                    raise Fatal("the target has later changes than this server, which must be an older copy")
                self._acknowledge(delivered)
            while not self.stopping:
                self.alarm.clear()
                started = time.monotonic()
                if not self._round(sink, outbox):
                    continue
                if self.job.once:
                    break
                self._rest(started)
        if self.job.once and not self.stopping:
            self.on_loop(self._drop)

    def stop(self) -> None:
        super().stop()
        if self._sink is not None:
            self._sink.hurry()

    def _open(self) -> tuple[Sink, Outbox]:
        job, target, view = self.job, self._target, self._catalog.relations[self.job.relation]
        assert view.maintenance is not None
        if target.link is None:
            key = [] if target.numbered else [key.position for key in target.indexes[0].keys]
            sink = TableSink(self, job, unattended(view.maintenance.locale))
            return sink, Outbox(view, job.ordered, key)
        linked = Linked(target, self.site)
        table, connector = linked.table(job.id), linked.connector
        self._interval = connector.commit_interval
        if linked.has_diff:
            self._signed = partial(_with_diff, len(linked.fields))
        if connector.takes_old_rows and not table.key:
            keys = [] if job.ordered else unique_keys(view.maintenance.query, self._catalog)
            table = replace(table, key=tuple(keys[0] if keys else range(len(table.fields))))
        upserts = table.mode is Mode.UPSERT and not connector.takes_old_rows
        return connector.open_sink(table), Outbox(view, job.ordered, table.key if upserts else ())

    def _snapshot(self) -> Snapshot:
        if self.job.id not in (snapshot := self.database.published).catalog.entries:
            raise Superseded
        return snapshot

    def _require_backlog(self, snapshot: Snapshot) -> None:
        job, log = snapshot.catalog.jobs[self.job.id], snapshot.catalog.relations[self.job.relation].changelog
        oldest = entries.first_time(changelog_of(job, snapshot), self.position)
        if self.position < (self.database.changelogs.start_of(log or 0) or 0) or (
            oldest is not None and oldest < self.database.now() - job.max_lag
        ):
            raise Fatal("it fell further behind than its max_lag, and has lost changes: create it again")

    def _round(self, sink: Sink, outbox: Outbox) -> bool:
        """Whether it has delivered all that it can."""
        snapshot, workers, last = self._snapshot(), self.database.workers, None
        self._require_backlog(snapshot)
        alarm = _alarm(self.job, snapshot)
        if alarm is not None and self.state is State.PAUSED:
            self.note_error(alarm, State.PAUSED)
            return True
        deadline = time.monotonic() + _LONGEST_ROUND_SECONDS
        log, pace, written = changelog_of(self.job, snapshot), Interruptible(self.interrupt, workers), 0
        for last, batches in outbox.ticks(log, self.position, snapshot.time, pace, workers.spill):
            for batch in batches:
                self.interrupt.check()
                sink.write(self._signed(batch), last)
                written += len(batch)
            if time.monotonic() > deadline:
                break
        complete = time.monotonic() <= deadline
        if last is not None:
            if written:
                sink.commit(last)
            self.rows += written
            self._acknowledge(last)
        self.note_progress()
        if complete and alarm is not None:
            self.note_error(alarm, State.PAUSED)
        elif complete and (self.wanted > self.reached or self.job.once):
            sink.settle()
            self.reached = snapshot.time
        return complete

    def _rest(self, since: float) -> None:
        self.alarm.wait()
        while not self.stopping and (left := since + self._interval - time.monotonic()) > 0:
            self.alarm.clear()
            if self.wanted > self.reached:
                return
            self.alarm.wait(left)

    def _acknowledge(self, time: int) -> None:
        def acknowledge() -> None:
            if self.job.id in self.database.catalog.entries:
                self.database.changelogs.acknowledge(self.job, time)

        self.position = time
        self.tell_loop(acknowledge)

    async def _drop(self) -> None:
        def drop(draft: Draft) -> str:
            if self.job.id in draft.catalog.entries:
                drop_targets(draft, [Target(self.job.id)], cascade=True)
            return "DROP JOB"

        transaction = self.database.begin()
        try:
            await run_draft(transaction, None, drop, self.invocation(Environment(Locale())))
            transaction.commit()
        except BaseException:
            transaction.rollback()
            raise


def _alarm(job: Job, snapshot: Snapshot) -> SqlError | None:
    try:
        dataflow_of(snapshot.catalog).sources([job.relation]).check(Workspace(snapshot.traces))
    except SqlError as error:
        return error
    return None


def _with_diff(place: int, batch: ZSet) -> ZSet:
    columns, kinds = list(batch.columns), list(batch.kinds)
    columns.insert(place, from_numbers(batch.weights))
    kinds.insert(place, Kind.INT64)
    return ZSet.of(columns, kinds, len(batch))
