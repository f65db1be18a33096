"""How any definition runs: it is drafted, what the draft touches is locked, and then its rows are seen to."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ivm.batches.layout import index_layout
from ivm.batches.pile import batches_of
from ivm.batches.zset import ZSet
from ivm.catalog import Edits, Entry, Leftover, Relation
from ivm.catalog.namespace import DEFAULT_PATH, Namespace
from ivm.changes import Changes
from ivm.errors import SqlError, SqlState
from ivm.operators.step import Pace
from ivm.views.dataflow import dataflow_of
from server.snapshot import Instant
from server.statements.execution import Invocation, Outcome
from server.ticks.fills import Fill
from server.transactions.transaction import Compiled, Transaction
from storage.trace import Trace
from storage.workspace import Spill, Workspace, giving_way


class Workshop:
    """Where a definition reads and builds traces. Tables that it has changed are locked and at rest.

    It is also the bindings that its expressions are evaluated under.
    """

    params: Sequence[Any] = ()

    def __init__(self, draft: Draft, instant: Instant, pace: Pace, spill: Spill | None) -> None:
        self.environment = draft.environment
        self.take_row_numbers = draft.take_row_numbers
        self.instant = instant
        self.pace = pace
        self.spill = spill

    @property
    def changes(self) -> Changes:
        return self.instant.own

    @changes.setter
    def changes(self, changes: Changes) -> None:
        self.instant = replace(self.instant, own=changes)

    def read(self, relations: Iterable[int], *, to_fill: bool = False) -> Workspace:
        sources = dataflow_of(self.instant.catalog).sources(relations)
        return self.instant.unchecked(sources, self.pace, self.spill, to_fill=to_fill)

    def batches(
        self, relation: Relation, rows: Trace | None = None, positions: Sequence[int] | None = None
    ) -> Iterator[ZSet]:
        """Its stored rows, or those of one version of its first index."""
        layout = index_layout(relation, relation.indexes[0])
        for batch in batches_of(rows or self.read([relation.id])[relation.indexes[0].id]):
            self.pace.spend(len(batch))
            yield layout.decode(batch, positions)

    def expect_delay(self) -> None:
        self.pace.expect_delay()

    def scratch(self) -> Workspace:
        return Workspace({}, self.spill)

    def keep(self, built: Workspace, fills: Mapping[int, Mapping[int, Trace]] | None = None) -> None:
        old = self.changes
        self.changes = replace(
            old, added={**old.added, **built.changed}, fills={**old.fills, **(fills or {})}
        )

    def empty(self, traces: Iterable[int]) -> None:
        old, gone = self.changes, frozenset(traces)
        added = {trace_id: trace for trace_id, trace in old.added.items() if trace_id not in gone}
        fills = {trace_id: basis for trace_id, basis in old.fills.items() if trace_id not in gone}
        self.changes = replace(old, added=added, emptied=old.emptied | gone, fills=fills)


class Draft:
    """It is thrown away and made again if the catalog changes before its locks are granted."""

    def __init__(self, transaction: Transaction, invocation: Invocation) -> None:
        self.original = self.catalog = transaction.catalog
        self.database = transaction.database
        self.invocation = invocation
        self.environment = invocation.environment
        self.locale = invocation.environment.locale
        self.changes = transaction.changes  # Before this statement.
        self.sequences = transaction.database.sequences
        self.take_row_numbers = transaction.database.take_row_numbers
        self.new_id = transaction.database.new_id
        self.published = transaction.database.published
        self.edits: dict[int, Entry | None] = {}
        self.locks: dict[Hashable, bool] = {}  # True for exclusive. `put` and `remove` add what they need.
        self.notices: list[tuple[str, SqlError]] = []
        self.jobs: list[Callable[[Workshop], None]] = []  # They run in order, under the finished catalog.
        self.fills: list[Fill] = []  # Of the views that those jobs fill.
        self.tag: str | None = None  # A job may set this, if only it can know the command tag.
        self.follow_up: Callable[[Transaction], Awaitable[str]] | None = None  # Gives the tag instead.
        # What is seen to once the statement's other changes are made:
        self.rewritten: set[int] = set()  # Tables whose rows are laid out anew.
        self.weakened: set[int] = (
            set()
        )  # Relations that no longer promise all that a view's plan may rely on.
        self.outdated: set[int] = set()  # Materialized views that have to be built again.
        self.unproven: set[int] = set()  # Foreign keys whose columns have changed type.

    @property
    def namespace(self) -> Namespace:
        session = self.environment.session
        return Namespace(self.catalog, session.namespace.path if session else DEFAULT_PATH)

    def is_new(self, table: Relation) -> bool:
        """This statement creates it, so it has no rows."""
        return table.id not in self.original.entries

    def examine(self, relation: Relation, job: Callable[[Workshop], None]) -> None:
        """A job that has nothing to do where there are no rows."""
        if not self.is_new(relation):
            self.jobs.append(job)

    def refuse_if_in_doubt(self, table: Relation, command: str) -> None:
        for doubt in self.changes.doubts:
            key = self.catalog.foreign_keys.get(doubt.key)
            if key is not None and table.id == (key.parent if doubt.departed else key.table):
                message = f'cannot {command} "{table.name}" because it has pending trigger events'
                raise SqlError(SqlState.OBJECT_IN_USE, message)

    def weaken(self, table: Relation) -> None:
        """Puts a table that promises less. Its feeds end, since their plans cannot be made again."""
        self.put(replace(table, changelog=self.new_id()))
        self.weakened.add(table.id)

    def touch(self, ids: Iterable[int]) -> None:
        """Locks these entries, and shows transactions with older snapshots that their rules have changed."""
        for id in ids:
            self.put(replace(self.catalog.entries[id]))

    def put(self, entry: Entry) -> None:
        old = self.catalog.entries.get(entry.id)
        if old is not None:
            self.locks[entry.id] = True
        self.locks.update(dict.fromkeys(set(entry.names()).difference(old.names() if old else ()), True))
        self.share(entry.needs())
        self._edit({entry.id: entry})

    def remove(self, *ids: int) -> None:
        self.locks.update(dict.fromkeys(ids, True))
        edits: dict[int, Entry | None] = dict.fromkeys(ids)
        for table in filter(None, map(self.catalog.relations.get, ids)):
            if table.id in self.database.catalog.linked and self.database.connectors.holds_upstream(table):
                leftover = Leftover(self.new_id(), table.name, table, self.database.now())
                edits[leftover.id] = leftover
        self._edit(edits)

    def share(self, ids: Iterable[Hashable]) -> None:
        """Keeps these entries as they are until the transaction ends."""
        for id in ids:
            self.locks.setdefault(id, False)

    def notice(
        self, message: str, state: SqlState = SqlState.SUCCESSFUL_COMPLETION, detail: str | None = None
    ) -> None:
        self.notices.append(("NOTICE", SqlError(state, message, detail=detail)))

    def warn(self, message: str, detail: str | None = None) -> None:
        self.notices.append(("WARNING", SqlError(SqlState.WARNING, message, detail=detail)))

    def send_notices(self) -> None:
        for severity, notice in self.notices:
            self.invocation.notify(severity, notice)

    def _edit(self, edits: Edits) -> None:
        self.edits.update(edits)
        self.catalog = self.catalog.edited(edits)


async def run_draft(
    transaction: Transaction,
    compiled: Compiled | None,
    handler: Callable[[Draft], str],
    invocation: Invocation,
) -> Outcome:
    database = transaction.database
    while True:
        await transaction.settled(compiled)
        draft = Draft(transaction, invocation)
        try:
            tag = handler(draft)
        except SqlError:
            draft.send_notices()
            raise
        transaction.check_writable(tag)
        for resource, exclusive in draft.locks.items():
            await transaction.lock(resource, invocation, exclusive=exclusive)
        if draft.jobs:
            await transaction.at_rest()
        await transaction.settled(None)
        if transaction.catalog is draft.original:
            break
    transaction.check_snapshot_is_current(_locked_traces(draft))
    changes = transaction.changes
    if draft.edits:
        # Functions that its jobs call see the new entries. If it fails, a rollback has to follow.
        changes = transaction.changes = replace(changes, entries={**changes.entries, **draft.edits})
    if draft.fills:
        transaction.show(draft.fills)
    if draft.jobs:
        instant = replace(transaction.instant(), catalog=draft.catalog, own=changes)

        @giving_way()
        def work(pace: Pace, spill: Spill | None) -> Changes:
            workshop = Workshop(draft, instant, pace, spill)
            for job in draft.jobs:
                job(workshop)
            return workshop.changes

        changes = await database.workers.run(work, invocation.interrupt, may_be_small=False)
    transaction.redefine(_without_dropped(changes, draft))
    draft.send_notices()
    return Outcome(draft.tag or tag if draft.follow_up is None else await draft.follow_up(transaction))


def _locked_traces(draft: Draft) -> list[int]:
    entries = (entry for id, entry in draft.original.entries.items() if draft.jobs and draft.locks.get(id))
    return [trace for entry in entries for trace in entry.traces()]


def _without_dropped(changes: Changes, draft: Draft) -> Changes:
    before = filter(None, map(draft.original.entries.get, draft.edits))
    gone = {trace for entry in before for trace in entry.traces()}
    gone.difference_update(trace for entry in draft.edits.values() if entry for trace in entry.traces())
    return replace(
        changes,
        added={id: trace for id, trace in changes.added.items() if id not in gone},
        emptied=changes.emptied - gone,
        bases={id: trace for id, trace in changes.bases.items() if id not in gone},
        fills={id: basis for id, basis in changes.fills.items() if id not in gone},
        nets={id: net for id, net in changes.nets.items() if id not in gone},
    )
