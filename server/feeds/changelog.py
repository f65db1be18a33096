"""Which relations have a changelog, how far back each is complete, and who reads it."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from ivm.catalog import Catalog, Job, Relation, Subscription
from ivm.changes import Changes
from ivm.errors import SqlError, SqlState
from ivm.views.dataflow import Dataflow, Deltas, dataflow_of
from server.feeds import entries
from server.feeds.entries import Tag
from server.feeds.routing import Reader, Router
from server.snapshot import Snapshot
from server.ticks.counters import Counters
from storage.trace import EMPTY
from storage.workspace import Workspace

DEFAULT_HISTORY = 3_600_000_000
_RENEWAL = 60_000_000  # How often the stored end of a default history is moved on while it has readers.


class LogWork(Struct, eq=False):
    """What one tick does to the changelogs, and then what it did."""

    logged: frozenset[int]  # Changelogs.
    trims: dict[int, int]  # For some of those, the time up to which entries may go.
    counts: dict[int, int | None] = {}  # The rows logged for each relation; None with a marker.

    def apply(
        self, state: Workspace, before: Snapshot, dataflow: Dataflow, deltas: Deltas, time: int
    ) -> None:
        if not self.logged and not self.trims:
            return
        self.counts = {}
        for trace_id, delta in deltas.items():
            relation = dataflow.by_trace[trace_id]
            if relation.changelog in self.logged:
                count = 0
                for rows in delta:
                    count += len(rows)
                    state.add(relation.changelog, entries.logged(rows, time))
                self.counts[relation.id] = count
        if dataflow.catalog is not before.catalog or not dataflow.alarms.isdisjoint(state.changed):
            self._mark_errors(state, before, dataflow, time)
        for log, cutoff in self.trims.items():
            state.changed[log] = state[log].forget_before(entries.after(cutoff))

    def _mark_errors(self, state: Workspace, before: Snapshot, dataflow: Dataflow, time: int) -> None:
        for id, view in dataflow.views.items():
            if (log := view.relation.changelog) in self.logged:
                was = dataflow_of(before.catalog).sources([id]).in_error(Workspace(before.traces))
                if was != dataflow.sources([id]).in_error(state):
                    state.add(log, entries.marker(Tag.ERROR_ENDS if was else Tag.ERROR_BEGINS, time))
                    self.counts[id] = None


class Changelogs:
    """Kept on the event loop. What must outlast a restart is in counters."""

    def __init__(self, counters: Counters, catalog: Catalog) -> None:
        self._counters = counters
        self._routers: dict[int, Router] = {}  # By changelog, for those that have readers.
        self._trims: dict[int, int] = {}
        self._unstarted: set[int] = set()
        self._promised: set[int] = set()  # Wanted by definitions that the published catalog may still lack.
        logs = (relation.changelog for relation in catalog.relations.values())
        self._logged = frozenset(log for log in logs if log is not None and self.start_of(log) is not None)

    def start_of(self, log: int) -> int | None:
        """It holds every change that is later than this."""
        return self._counters.get(f"changelog.{log}.start")

    def created(self, subscription: Subscription) -> int | None:
        return self._counters.get(f"subscription.{subscription.id}.created")

    def acknowledged(self, subscription: Subscription) -> int | None:
        return self._counters.get(f"subscription.{subscription.id}.acknowledged")

    def position(self, subscription: Subscription) -> int:
        return self.acknowledged(subscription) or self.created(subscription) or 0

    def acknowledge(self, subscription: Subscription, time: int) -> None:
        if time >= self.position(subscription):
            self._counters.set(f"subscription.{subscription.id}.acknowledged", time)

    def subscribers(self, relation: Relation) -> int:
        router = self._routers.get(relation.changelog or 0)
        return len(router.readers) if router else 0

    def attach(self, reader: Reader) -> None:
        """Its changelogs are written from the next tick that starts."""
        for log in reader.logs.values():
            self._routers.setdefault(log, Router()).add(reader)
            if log not in self._logged:
                self._unstarted.add(log)

    def detach(self, reader: Reader) -> None:
        for log in reader.logs.values():
            self._routers[log].remove(reader)
            if not self._routers[log].readers:
                del self._routers[log]

    def work_for(self, before: Snapshot, changes: Changes, time: int, now: int) -> LogWork:
        for log in self._unstarted:
            self._start(log, before.time)
            self._renew(log, now)
        self._unstarted.clear()
        for job in changes.entries.values():
            if isinstance(job, Job) and job.id not in before.catalog.entries:
                view = changes.entries[job.relation]  # The rows that it was filled with are its first change.
                assert isinstance(view, Relation) and view.changelog is not None
                self._start(view.changelog, time - 1)
        work = LogWork(self._logged, self._trims)
        self._trims = {}
        if changes.entries:
            self._follow_definitions(before.catalog, before.catalog.edited(changes.entries), time)
        return work

    def _start(self, log: int, time: int) -> None:
        if log not in self._logged:
            self._logged |= {log}
            self._counters.set(f"changelog.{log}.start", time)

    def _renew(self, log: int, now: int) -> None:
        if (self._counters.get(f"changelog.{log}.until") or 0) < now + DEFAULT_HISTORY:
            self._counters.set(f"changelog.{log}.until", now + DEFAULT_HISTORY + _RENEWAL)

    def _follow_definitions(self, before: Catalog, after: Catalog, time: int) -> None:
        named = after.subscriptions
        for id in named.keys() - before.entries.keys():
            self._counters.set(f"subscription.{id}.created", time - (id in after.jobs))
        subscribed = {subscription.relation for subscription in named.values()}
        self._promised = set()
        for relation in after.relations.values():
            if relation.changelog is not None and (relation.history or relation.id in subscribed):
                self._start(relation.changelog, time)
                self._promised.add(relation.changelog)

    def publish(self, before: Snapshot, after: Snapshot, work: LogWork, deltas: Deltas) -> None:
        for id, count in work.counts.items():
            relation = after.catalog.relations[id]
            if relation.changelog in self._routers:
                delta = deltas.get(relation.indexes[0].id, ())
                for reader in self._routers[relation.changelog].concerned(relation, delta, count):
                    if reader.unread_after is None:
                        reader.unread_after = before.time
                        reader.signal.wake()
        if after.catalog is not before.catalog:
            self._promised.clear()
            self._forget_dropped(before, after.catalog)

    def abandon(self) -> None:
        """The tick that was under way has failed."""
        self._promised.clear()

    def _forget_dropped(self, before: Snapshot, catalog: Catalog) -> None:
        logs = {relation.changelog for relation in catalog.relations.values()}
        for log in self._logged - logs:
            self._stop(log)
        for id in before.catalog.subscriptions.keys() - catalog.entries.keys():
            self._counters.set(f"subscription.{id}.created", None)
            self._counters.set(f"subscription.{id}.acknowledged", None)
        replaced = any(
            old.maintenance and old.query is not catalog.relations.get(id, old).query
            for id, old in before.catalog.relations.items()
        )
        for reader in {reader for router in self._routers.values() for reader in router.readers}:
            if reader.ending is None and (error := _lost_input(reader, before.catalog, catalog, replaced)):
                reader.ending = before, error
                reader.signal.wake()

    def _stop(self, log: int) -> None:
        self._logged -= {log}
        self._counters.set(f"changelog.{log}.start", None)
        self._counters.set(f"changelog.{log}.until", None)

    def horizon(self, relation: Relation, catalog: Catalog, now: int) -> int:
        """Changes up to this time are no longer owed to anyone."""
        assert relation.changelog is not None
        router = self._routers.get(relation.changelog)
        consumers = [
            *((each.unread_after, each.max_lag) for each in (router.readers if router else ())),
            *((self.position(each), each.max_lag) for each in _subscriptions_of(relation, catalog)),
        ]
        history = DEFAULT_HISTORY if relation.history is None else relation.history
        return min([now - history, *(max(at, now - lag) for at, lag in consumers if at is not None)])

    def tend(self, snapshot: Snapshot, now: int) -> bool:
        """Stops the changelogs that nobody wants. Returns whether the next tick has anything to free."""
        for relation in snapshot.catalog.relations.values():
            if (log := relation.changelog) is None or log in self._promised:
                continue
            if log in self._logged and not self._is_wanted(relation, log, snapshot.catalog, now):
                self._stop(log)
            if (trace := snapshot.traces.get(log, EMPTY)).runs:
                kept = log in self._logged
                cutoff = self.horizon(relation, snapshot.catalog, now) if kept else snapshot.time
                ends = (entries.time_of(segment.last) for segment in trace.segments())
                if (freed := max((end for end in ends if end <= cutoff), default=None)) is not None:
                    self._trims[log] = freed
                    if kept:
                        self._counters.set(f"changelog.{log}.start", max(self.start_of(log) or 0, freed))
        return bool(self._trims)

    def _is_wanted(self, relation: Relation, log: int, catalog: Catalog, now: int) -> bool:
        if log in self._routers:
            self._renew(log, now)
            return True
        if relation.history or any(_subscriptions_of(relation, catalog)):
            return True
        return relation.history is None and now < (self._counters.get(f"changelog.{log}.until") or 0)


def _subscriptions_of(relation: Relation, catalog: Catalog) -> Iterable[Subscription]:
    return (each for each in catalog.subscriptions.values() if each.relation == relation.id)


def _lost_input(reader: Reader, before: Catalog, after: Catalog, replaced: bool) -> SqlError | None:
    for id in sorted(reader.needs - after.entries.keys()):
        message = f"the subscription has ended because {before.entries[id].describe()} was dropped"
        return SqlError(SqlState.UNDEFINED_TABLE, message)
    for id, log in reader.logs.items():
        if after.relations[id].changelog != log:
            message = f"the subscription has ended because {after.entries[id].describe()} was altered"
            return SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message, hint="Subscribe again.")
    if replaced and not reader.fits(after):
        message = "the subscription has ended because a view that it reads was replaced"
        detail = "It relied on a key being unique, or on rows never being retracted."
        return SqlError(
            SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message, detail=detail, hint="Subscribe again."
        )
    return None
