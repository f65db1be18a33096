"""A transaction: its private changes and locks, what its statements see, and how a write gets its turn."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ivm.batches.zset import ZSet
from ivm.catalog import Catalog
from ivm.changes import NO_CHANGES, Changes, Layers
from ivm.errors import SqlError, SqlState
from ivm.operators.step import Pace
from ivm.plan.nodes import Columns
from ivm.sql.bound.statements import Statement
from ivm.writes.claims import Claims, Mode
from ivm.writes.edit import Edit, concurrent
from server.snapshot import Instant, Snapshot
from server.statements.execution import Invocation, Outcome
from server.ticks.fills import Fill
from server.transactions.contention import Blocked, Conflict, find_conflict, first_blocked
from server.transactions.locks import NO_CLAIMS, Owner
from storage.kernel.rows import Rows
from storage.memory import Budget, follow_use
from storage.trace import Sizes, Trace
from storage.workspace import Spill, Workspace

if TYPE_CHECKING:
    from server.database import Database

T = TypeVar("T")

# Whether a write gets one of these depends on what others have written.
_CLASHES = (SqlState.UNIQUE_VIOLATION, SqlState.FOREIGN_KEY_VIOLATION, SqlState.SERIALIZATION_FAILURE)
_NEVER_SPILLED_BYTES = 64 << 10


class StalePlan(Exception):
    """The catalog changed while the statement waited. It has done nothing, and must be planned again."""


class Compiled:
    """A statement made ready for one catalog. It holds no state, so sessions share it."""

    columns: Columns | None = None  # Of its result.
    needs: Collection[int] | None = (
        None  # The entries that it relies on. None is all, and that there are no more.
    )

    def __init__(self, statement: Statement, catalog: Catalog) -> None:
        self.statement = statement
        self.catalog = catalog

    def fits(self, catalog: Catalog) -> bool:
        """Whether a statement that has started may go on under a later catalog."""
        if catalog is self.catalog or self.needs is None:
            return catalog is self.catalog
        return all(catalog.entries.get(id) is self.catalog.entries.get(id) for id in self.needs)

    def run(self, transaction: Transaction, invocation: Invocation) -> Awaitable[Outcome]:
        raise NotImplementedError

    def take(self, transaction: Transaction, batch: ZSet, invocation: Invocation) -> Awaitable[object]:
        """Rows that it did not compute here: a part of COPY's input, or several clients' at once."""
        raise NotImplementedError


class _Savepoint(NamedTuple):
    changes: Changes
    claims: Claims
    resources: dict[Hashable, bool]
    fills: tuple[Fill, ...]


class Transaction:
    # Most only read, and never set the rest.
    read_only = False
    repeatable_read = False
    is_one_statement = False  # The client has already asked for the commit.
    has_counted = False  # It has moved a sequence, and its commit waits for that to be stored.
    changes = NO_CHANGES
    fills: tuple[Fill, ...] = ()
    _owner: Owner | None = None
    _snapshot: Snapshot | None = None  # Under REPEATABLE READ.
    has_written = False  # So it has seen commits that were not yet durable,
    _lost_ticks = 0  # when so many ticks had been lost.
    _unspilled = 0
    _locks_at_rest: dict[int, bool] | None = None
    _private_catalog: tuple[Catalog, object, Catalog] | None = None

    def __init__(self, database: Database) -> None:
        self.database = database

    @property
    def catalog(self) -> Catalog:
        committed, entries = (self._snapshot or self.database.published).catalog, self.changes.entries
        if not entries:
            return committed
        known = self._private_catalog
        if known is None or known[0] is not committed or known[1] is not entries:
            known = self._private_catalog = committed, entries, committed.edited(entries)
        return known[2]

    @property
    def owner(self) -> Owner:
        if self._owner is None:
            self._owner = Owner(self.database.now())
        return self._owner

    def execute(self, compiled: Compiled, invocation: Invocation) -> Awaitable[Outcome]:
        if self.repeatable_read and self._snapshot is None:
            self._snapshot = self.database.published
        return compiled.run(self, invocation)

    def copy_in(self, compiled: Compiled, batch: ZSet, invocation: Invocation) -> Awaitable[object]:
        return compiled.take(self, batch, invocation)

    # Reading

    def instant(self) -> Instant:
        """What a statement that starts now sees. Once it has written, `await settled()` comes first."""
        database, changes = self.database, self.changes
        snapshot = self._snapshot or database.published
        catalog = self.catalog if changes.entries else snapshot.catalog
        if not self.has_written:
            return Instant(catalog, snapshot.traces, (), changes)
        pending = () if self._snapshot else database.pending
        return Instant(catalog, snapshot.traces, pending, changes, max(database.now(), snapshot.time + 1))

    @property
    def has_effects(self) -> bool:
        """Whether its commit has anything to store or to release."""
        return self.has_written or self._owner is not None or self.has_counted

    async def settled(self, compiled: Compiled | None) -> None:
        """Waits out any accepted change to the catalog, since the rows after it only fit the new one."""
        database = self.database
        while database.redefining:
            await database.sync()
        if not self.has_written:
            self.has_written, self._lost_ticks = True, database.lost_ticks
        self._check_nothing_lost()
        if compiled is not None and not compiled.fits(self.catalog):
            raise StalePlan

    async def at_rest(self) -> None:
        """Returns once all that the former holders of its locks wrote is published."""
        entries = self.database.catalog.entries
        locks = {id: exclusive for id, exclusive in self.owner.resources.items() if id in entries}
        if locks != self._locks_at_rest:  # To wait again would let other definitions overtake it for ever.
            await self.database.sync()
            self._locks_at_rest = locks

    # Writing

    def check_writable(self, command: str) -> None:
        if self.read_only:
            message = f"cannot execute {command} in a read-only transaction"
            raise SqlError(SqlState.READ_ONLY_SQL_TRANSACTION, message)

    async def lock(self, resource: Hashable, invocation: Invocation, *, exclusive: bool = False) -> None:
        """On an entry's id, or on a name. Writers share the lock of their table."""
        locks = self.database.locks
        if exclusive or not locks.try_share(self.owner, resource):
            await locks.acquire(self.owner, resource, exclusive, invocation)
        if self._snapshot is not None and isinstance(resource, int):
            then, now = self._snapshot.catalog, self.database.published.catalog
            if then.entries.get(resource) is not now.entries.get(resource):
                raise concurrent("change of a definition")

    async def write(
        self,
        compiled: Compiled | None,
        tables: Sequence[int],
        work: Callable[[Instant, Edit], T],
        invocation: Invocation,
        *,
        may_be_small: bool = True,
    ) -> T:
        """Does the work until it neither meets a lock nor relies on a row that has changed."""
        database, owner = self.database, self.owner
        for table in tables:
            if self._snapshot is not None or not database.locks.try_share(owner, table):
                await self.lock(table, invocation)
        started, hurried = 0.0, False
        last: Blocked | None = None
        while True:
            await self.settled(compiled)
            instant, accepted = self.instant(), database.accepted
            attempt = _Attempt(self, instant, tables, work, invocation, database.latest(), owner.claims.held)
            try:
                inline = may_be_small and self._unspilled * Budget.haste <= Sizes.spill_bytes
                edit, result = await database.workers.run(
                    attempt.run, invocation.interrupt, may_be_small=inline
                )
            except Blocked as blocked:
                conflict: Conflict | None = Conflict(blocked, False, owner.claims.held)
                hurried = False
            except SqlError as error:
                if error.state not in _CLASHES:
                    raise
                assert attempt.edit is not None
                conflict, hurried = await self._excuse(attempt.edit, instant, tables, invocation), False
                if conflict is None:
                    await database.caught_up()  # The client's next read must show what was in its way.
                    raise
            else:
                changes = replace(self.changes, added={**self.changes.added, **edit.added.changed})
                if edit.new_doubts or edit.doubts is not changes.doubts:
                    changes = replace(changes, doubts=(*edit.doubts, *edit.new_doubts))
                held = {**edit.held.base, **edit.held.changed} if edit.held.changed else edit.held.base
                owner.claims = Claims(held, changes.added)
                conflict = None
                if (
                    accepted != database.accepted
                    or self._snapshot is not None
                    or database.locks.are_shared(tables)
                ):
                    conflict = await self._find_conflict(edit, instant, tables, invocation)
                if conflict is None:
                    self.changes, self._unspilled = changes, edit.added.unspilled
                    if self._unspilled > _NEVER_SPILLED_BYTES and edit.added.spill is None:
                        self._spill_if_short()
                    return result
                hurried = edit.is_impatient and not (
                    hurried and conflict.blocked and conflict.blocked.is_like(last)
                )
                last = conflict.blocked
            assert conflict is not None
            owner.claims = Claims(conflict.held, self.changes.added)
            owner.wake_waiters()
            if conflict.rows_changed and self._snapshot is not None:
                await database.caught_up()  # Or its next try would start from the same snapshot.
                raise concurrent("update")
            started = started or time.monotonic()
            while (
                not hurried
                and conflict.blocked
                and (holder := conflict.blocked.holder(owner.its_waiters_first(self.rivals(tables))))
            ):
                await database.locks.wait(owner, holder, invocation, started)
            invocation.interrupt.check()

    def _spill_if_short(self) -> None:
        """A few long rows were written on the event loop, and it may now stay open for hours."""
        follow_use()
        if Budget.haste > 1 and self._unspilled * Budget.haste > Sizes.spill_bytes:
            self._unspilled = 0
            traces = self.changes.added.values()
            self.database.workers.spill_later([segment for trace in traces for segment in trace.segments()])

    async def _excuse(
        self, edit: Edit, instant: Instant, tables: Sequence[int], invocation: Invocation
    ) -> Conflict | None:
        """A clash does not count if the rows that led to it were not the statement's to change."""
        claims = self.owner.claims
        self.owner.claims = Claims({**edit.held.base, **edit.held.changed}, claims.added)
        edit.introduced.clear()
        edit.assumptions.clear()
        try:
            return await self._find_conflict(edit, instant, tables, invocation)
        finally:
            self.owner.claims = claims
            self.owner.wake_waiters()

    def rivals(self, tables: Sequence[int]) -> list[Owner]:
        holders = self.database.locks.holders
        return [other for table in tables for other in holders(table) if other is not self._owner]

    async def _find_conflict(
        self, edit: Edit, instant: Instant, tables: Sequence[int], invocation: Invocation
    ) -> Conflict | None:
        if not edit.locked and not edit.introduced:
            return None
        rivals = [(rival, rival.claims) for rival in self.rivals(tables)]
        read, now = Layers(instant.traces, instant.pending), self.database.latest()
        return await self.database.workers.run(
            lambda pace, _: find_conflict(edit, rivals, read, now, pace), invocation.interrupt
        )

    def check_snapshot_is_current(self, traces: Sequence[int]) -> None:
        """A definition cannot be based on an older catalog, nor rebuild traces from older rows."""
        then, now = self._snapshot, self.database.published
        if then is not None and then.catalog is not now.catalog:
            raise concurrent("change of a definition")
        if then is not None and any(then.traces.get(id) is not now.traces.get(id) for id in traces):
            raise concurrent("update")

    def show(self, fills: Sequence[Fill]) -> None:
        """Others can follow these until it ends."""
        self.fills += tuple(fills)
        self.database.fills.transactions.add(self)

    def redefine(self, changes: Changes) -> None:
        self.changes = changes
        self.owner.claims = Claims(self.owner.claims.held, changes.added)

    # Ending

    def savepoint(self) -> object:
        return _Savepoint(self.changes, self.owner.claims, dict(self.owner.resources), self.fills)

    def restore(self, savepoint: object) -> None:
        assert isinstance(savepoint, _Savepoint)
        self.changes, self.owner.claims, self.fills = savepoint.changes, savepoint.claims, savepoint.fills
        if not self.fills:
            self.database.fills.transactions.discard(self)
        self._locks_at_rest = None
        self.database.locks.release(self.owner, keep=savepoint.resources)

    def commit(self) -> asyncio.Future[None] | None:
        """Others may build on its writes at once. The future is done once they are durable and in views."""
        if not self.has_effects:
            return None
        self._check_nothing_lost()
        changes = self.changes
        durable = self.database.accept(changes)
        if changes.only_rows or durable is None:
            self.rollback()
        else:  # Until the new catalog is published, nobody may write or define under the old one.
            durable.add_done_callback(lambda _: self._release())
        return durable

    def rollback(self) -> None:
        self.changes = NO_CHANGES
        self._release()

    def _release(self) -> None:
        if self._owner is not None:
            self._owner.claims = NO_CLAIMS
            self.database.locks.release(self._owner)
            if self.fills:
                self.database.fills.transactions.discard(self)

    def _check_nothing_lost(self) -> None:
        if self.has_written and self._lost_ticks != self.database.lost_ticks:
            raise self.database.last_loss


class _Attempt(Struct, Generic[T]):
    """All that a write needs, gathered on the event loop so that it can run anywhere."""

    transaction: Transaction
    instant: Instant
    tables: Sequence[int]
    work: Callable[[Instant, Edit], T]
    invocation: Invocation
    latest: Mapping[int, Trace]
    held: Mapping[int, Trace]
    edit: Edit | None = None

    def run(self, pace: Pace, spill: Spill | None) -> tuple[Edit, T]:
        transaction, instant, invocation = self.transaction, self.instant, self.invocation
        own, catalog = instant.own, instant.catalog
        edit = self.edit = Edit(
            self.latest,
            own,
            Workspace(own.added, spill, catalog.passing, transaction._unspilled),
            Workspace(self.held, spill),
            pace,
            catalog,
            invocation.environment,
            invocation.params,
            transaction.database.take_row_numbers,
            partial(_yield_to_rivals, transaction, self.tables),  # A method would make a cycle.
            own.doubts,
            instant.traces if transaction.repeatable_read else None,
        )
        return edit, self.work(instant, edit)


def _yield_to_rivals(
    transaction: Transaction, tables: Sequence[int], index: int, mode: Mode, keys: Rows
) -> None:
    rivals = [(rival, rival.claims) for rival in transaction.rivals(tables)]
    if (found := first_blocked(rivals, index, mode, keys)) is not None:
        raise found[1]
