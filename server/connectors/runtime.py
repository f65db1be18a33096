"""Keeps one runner for each source and job in the catalog. All of this happens on the event loop."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Collection, Hashable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ivm.catalog import Catalog, Leftover, Relation
from ivm.errors import SqlError
from ivm.python.host import Python
from ivm.views.dataflow import dataflow_of
from server.connectors.answerer import Answerer
from server.connectors.cleanup import SinkCleanup, SourceCleanup
from server.connectors.delivery import Deliverer
from server.connectors.ingestion import Ingestion
from server.connectors.runner import Runner, State
from server.connectors.tables import Linked, Site
from server.models.callers import Callers

if TYPE_CHECKING:
    from server.database import Database

_IDENTITY = "identity"
_SHUTDOWN_SECONDS = 10


class Runtime:
    def __init__(self, database: Database, directory: Path, paused: bool) -> None:
        if (identity := database.counters.get(_IDENTITY)) is None:
            database.counters.set(_IDENTITY, identity := secrets.randbits(48))
        self.site = Site(directory.resolve() / "secrets", f"{identity:012x}")
        self.paused = paused
        self.callers = Python.awaited = Callers(self.site.secrets, paused)
        self.runners: dict[int, Runner] = {}  # By table or job. Tables that share a source share its runner.
        self.leaving: dict[Runner, Collection[Hashable]] = {}  # Stopped ones and clean-ups, with subjects.
        self._database = database
        self._catalog = Catalog()
        self._by_view: dict[int, Runner] = {}
        self.answerers: list[Answerer] = []  # They are among the runners, by view.

    def follow(self, catalog: Catalog, changed_views: Collection[int] = ()) -> None:
        """After each tick."""
        if catalog is not self._catalog and not self.paused:
            before, self._catalog = self._catalog, catalog
            self.callers.follow(catalog)
            if reaches_outside(catalog) or self.runners or before.linked or catalog.leftovers:
                self._reconcile(before)
        for answerer in self.answerers:
            if answerer.has_work():
                answerer.alarm.set()
        if self._by_view:
            for view in changed_views:
                if runner := self._by_view.get(view):
                    runner.alarm.set()

    def retry(self, ids: Collection[int]) -> None:
        """What has failed gets another try when its definition is touched, as by START JOB."""
        owned = (id for id in self._catalog.linked if self._catalog.relations[id].owner in ids)
        for runner in filter(None, map(self.runners.get, (*ids, *owned))):
            runner.hurry()
            if runner.state is State.FAILED:
                runner.definition = None
        if not self.paused:
            self._reconcile(self._catalog)

    async def close(self) -> None:
        self.paused = True
        runners = {*self.runners.values(), *self.leaving}
        for runner in runners:
            runner.stop()
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        while any(runner.alive for runner in runners) and time.monotonic() < deadline:
            await asyncio.sleep(0.005)

    def _reconcile(self, before: Catalog) -> None:
        old, self.runners = self.runners, {}
        self.leaving = {runner: ids for runner, ids in self.leaving.items() if runner.alive}
        started = []
        for ids, runner in self._wanted():
            if ids[0] in old and old[ids[0]].definition == runner.definition:
                runner = old[ids[0]]
                runner.alarm.set()
            else:
                started.append((ids, runner))
            self.runners.update(dict.fromkeys(ids, runner))
        for runner in set(old.values()).difference(self.runners.values()):
            runner.stop()
            self.leaving[runner] = self._subjects(runner, before)
        self._clean_up(before)
        for _, runner in started:
            runner.start(self._predecessors(self._subjects(runner, self._catalog)))
        self.answerers = [each for each in self.runners.values() if isinstance(each, Answerer)]
        jobs = (each for each in self.runners.values() if isinstance(each, Deliverer))
        self._by_view = {each.job.relation: each for each in jobs}

    def _subjects(self, runner: Runner, catalog: Catalog) -> list[Hashable]:
        """No two runners with one in common run at the same time."""
        if isinstance(runner, Ingestion):
            return [*runner.tables, self._group(catalog.relations[runner.tables[0]])]
        if isinstance(runner, Answerer):
            return [runner.view.relation.id]
        assert isinstance(runner, Deliverer)
        return [runner.job.id]

    def _predecessors(self, ids: Collection[Hashable]) -> list[Runner]:
        return [runner for runner, former in self.leaving.items() if not set(former).isdisjoint(ids)]

    def _wanted(self) -> Iterator[tuple[list[int], Runner]]:
        catalog, groups = self._catalog, dict[Hashable, list[Relation]]()
        for table in _ingesting(catalog):
            if not is_stopped(table, catalog):
                groups.setdefault(self._group(table), []).append(table)
        for tables in groups.values():
            yield [table.id for table in tables], Ingestion(self._database, self.site, tables)
        for id, view in dataflow_of(catalog).views.items():
            if view.askers:
                yield [id], Answerer(self._database, self.site, view, catalog)
        busy = set()  # Statements reach a sink in the order of their commits.
        for job in catalog.jobs.values():
            if not job.stopped and not (job.once and job.name in busy):
                yield [job.id], Deliverer(self._database, self.site, job, catalog)
            if job.once:
                busy.add(job.name)

    def _group(self, table: Relation) -> Hashable:
        try:
            linked = Linked(table, self.site)
            group = linked.connector.group(linked.table())
        except (SqlError, ImportError):
            return table.id  # Its runner will show the error.
        return table.id if group is None else (linked.options.text("connector").lower(), group)

    def holds_upstream(self, table: Relation) -> bool:
        """Whether dropping it calls for a clean-up. A paused copy leaves all that to its original."""
        if self.paused or table.link is None or not table.link.position:
            return False
        try:
            return Linked(table, self.site).connector.holds_upstream
        except (SqlError, ImportError):
            return False

    def _clean_up(self, before: Catalog) -> None:
        database, site, catalog = self._database, self.site, self._catalog
        groups: dict[Hashable, list[Leftover]] = {}
        for id, leftover in catalog.leftovers.items():
            if id not in before.entries:
                groups.setdefault(self._group(leftover.table), []).append(leftover)
        for group, leftovers in groups.items():
            cleanup = SourceCleanup(database, site, leftovers, partial(self._is_read, leftovers[-1].table))
            self._start_cleanup([group, *(each.table.id for each in leftovers)], cleanup)
        for job in before.jobs.values():
            if job.id not in catalog.entries and (target := before.relations[job.target]).link:
                self._start_cleanup([job.id], SinkCleanup(database, site, target, job.id))

    def _is_read(self, dropped: Relation) -> bool:
        """Whether its group has other tables. Any thread may ask."""
        return self._group(dropped) in map(self._group, _ingesting(self._database.catalog))

    def _start_cleanup(self, subjects: list[Hashable], cleanup: Runner) -> None:
        cleanup.start(self._predecessors(subjects))
        self.leaving[cleanup] = subjects


def reaches_outside(catalog: Catalog) -> bool:
    return bool(catalog.linked or catalog.jobs or dataflow_of(catalog).has_questions)


def _ingesting(catalog: Catalog) -> list[Relation]:
    return [catalog.relations[id] for id, link in catalog.linked.items() if link.position]


def is_stopped(table: Relation, catalog: Catalog) -> bool:
    return bool(catalog.jobs[table.owner].stopped if table.owner else table.link and table.link.stopped)
