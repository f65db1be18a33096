"""A session's transaction as SQL sees it: implicit or begun, failed or not, with its savepoints.

Settings, portals and notifications belong to it too, and are kept or undone together with the writes.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ivm.errors import SqlError, SqlState
from ivm.sql.bound.control import TransactionMode
from server.connectors.waits import settle
from server.database import Database
from server.session.ending import before_commit, has_duties
from server.session.notifications import Action, Mailbox, discard
from server.session.portals import Portal, Portals
from server.settings import checks
from server.settings.values import Settings, Values
from server.statements.execution import Invocation
from server.transactions.transaction import Transaction


@dataclass(frozen=True, slots=True)
class _Savepoint:
    name: str
    writes: object
    settings: Values
    read_only: bool
    portals: frozenset[Portal]
    actions: int


class Block:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        portals: Portals,
        mailbox: Mailbox,
        warn: Callable[[SqlError], None],
        invocation: Callable[[Sequence[Any]], Invocation],
    ) -> None:
        self._database = database
        self._settings = settings
        self._portals = portals
        self._mailbox = mailbox
        self._warn = warn
        self._invocation = invocation
        self.actions: list[Action] = []
        self.transaction: Transaction | None = None
        self.explicit = False  # After BEGIN.
        self.failed = False
        self.in_script = False  # Several statements of one simple query also form a block.
        self.has_read = False
        self.isolation = settings.values.isolation
        self.read_only = settings.values.read_only
        self.start_time = 0
        self._settings_at_start = settings.values
        self._savepoints: list[_Savepoint] = []

    def open(self, now: int) -> Transaction:
        """The current transaction, or a new implicit one."""
        if self.transaction is not None:
            return self.transaction
        transaction = self.transaction = self._database.begin()
        values = self._settings_at_start = self._settings.values
        self.isolation = values.isolation
        self.read_only = transaction.read_only = values.read_only
        transaction.repeatable_read = values.isolation == "repeatable read"
        self.has_read = False
        self.start_time = now
        return transaction

    def begin(self, mode: TransactionMode) -> None:
        if self.explicit:
            self._warn(
                SqlError(SqlState.ACTIVE_SQL_TRANSACTION, "there is already a transaction in progress")
            )
        self.set_mode(mode)
        self.explicit = True

    def set_mode(self, mode: TransactionMode) -> None:
        assert self.transaction is not None
        if mode.isolation is not None and mode.isolation != self.isolation:
            level = checks.isolation("transaction_isolation", mode.isolation)
            if self.has_read:
                raise _too_late("SET TRANSACTION ISOLATION LEVEL must be called before any query")
            if self._savepoints:
                raise _too_late("SET TRANSACTION ISOLATION LEVEL must not be called in a subtransaction")
            self.isolation = level
            self.transaction.repeatable_read = level == "repeatable read"
        if mode.read_only is not None:
            if self.read_only and not mode.read_only:
                if self._savepoints:
                    raise _too_late("cannot set transaction read-write mode inside a read-only transaction")
                if self.has_read:
                    raise _too_late("transaction read-write mode must be set before any query")
            self.read_only = self.transaction.read_only = mode.read_only

    async def end(self, commit: bool, chain: bool, now: int) -> str:
        """COMMIT or ROLLBACK. Returns the tag of the one that happened."""
        if chain and not self.explicit:
            raise outside_block("COMMIT AND CHAIN" if commit else "ROLLBACK AND CHAIN")
        if not self.explicit:
            self._warn(SqlError(SqlState.NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress"))
        commit = commit and not self.failed
        mode = TransactionMode(self.isolation, self.read_only)
        if commit:
            await self.commit()
        else:
            self.rollback()
        if chain:
            self.open(now)
            self.begin(mode)
        return "COMMIT" if commit else "ROLLBACK"

    def end_implicit(self) -> Awaitable[None] | None:
        """As `commit`. One that has only read has nothing to wait for."""
        if self.transaction is not None:
            if self.transaction.has_effects or self._settings.values.lasting:
                return self.commit()
            self.transaction = None
        self._finish(committed=True)
        return None

    async def commit(self) -> None:
        """Returns once the writes are on disk. If it raises, everything has been rolled back."""
        if self.transaction is not None:
            try:
                if self.transaction.has_written and has_duties(self.transaction):
                    await before_commit(self.transaction, self._invocation(()))
                defined = self.transaction.changes.entries
                durable = self.transaction.commit()
                self.transaction = None
                if durable is not None:
                    await durable
            except Exception:
                self._settings.values = self._settings_at_start
                self.rollback()
                raise
            values = self._settings.values
            self._settings.values = values.lasting or values
            if defined:
                await settle(self._database, defined, self._invocation(()))
        self._finish(committed=True)

    def rollback(self) -> None:
        self._undo()
        self._finish(committed=False)

    def fail(self) -> None:
        """After any error."""
        if not self.explicit:
            self.rollback()
            return
        self.failed = True
        # Others need not wait for the locks of what cannot be saved.
        if not self._savepoints:
            self._undo()
        elif self.transaction is not None:
            self.transaction.restore(self._savepoints[-1].writes)

    def _undo(self) -> None:
        transaction, self.transaction = self.transaction, None
        if transaction is not None:
            self._settings.values = self._settings_at_start
            transaction.rollback()

    def _finish(self, committed: bool) -> None:
        self.explicit = self.failed = False
        self._savepoints.clear()
        if self.actions:
            actions, self.actions = self.actions, []
            (self._mailbox.commit if committed else discard)(actions)
        if self._portals.by_name:
            self._portals.end_transaction(committed)

    def define_savepoint(self, name: str) -> None:
        if not self.explicit or self.transaction is None:
            raise outside_block("SAVEPOINT")
        portals = frozenset(self._portals.by_name.values())
        writes = self.transaction.savepoint()
        self._savepoints.append(
            _Savepoint(name, writes, self._settings.values, self.read_only, portals, len(self.actions))
        )

    def release_savepoint(self, name: str) -> None:
        place = self._find_savepoint(name, "RELEASE SAVEPOINT")
        assert self.transaction is not None
        self.read_only = self.transaction.read_only = self._savepoints[place].read_only
        del self._savepoints[place:]

    def restore_savepoint(self, name: str) -> None:
        del self._savepoints[self._find_savepoint(name, "ROLLBACK TO SAVEPOINT") + 1 :]
        savepoint = self._savepoints[-1]
        assert self.transaction is not None
        self._portals.close_all(keep=savepoint.portals)
        discard(self.actions[savepoint.actions :])
        del self.actions[savepoint.actions :]
        self.transaction.restore(savepoint.writes)
        self.read_only = self.transaction.read_only = savepoint.read_only
        self._settings.values = savepoint.settings
        self.failed = False

    def _find_savepoint(self, name: str, command: str) -> int:
        if not self.explicit:
            raise outside_block(command)
        for place in reversed(range(len(self._savepoints))):
            if self._savepoints[place].name == name:
                return place
        raise SqlError(SqlState.INVALID_SAVEPOINT_SPECIFICATION, f'savepoint "{name}" does not exist')


def outside_block(command: str) -> SqlError:
    return SqlError(SqlState.NO_ACTIVE_SQL_TRANSACTION, f"{command} can only be used in transaction blocks")


def in_failed_block() -> SqlError:
    message = "current transaction is aborted, commands ignored until end of transaction block"
    return SqlError(SqlState.IN_FAILED_SQL_TRANSACTION, message)


def _too_late(message: str) -> SqlError:
    return SqlError(SqlState.ACTIVE_SQL_TRANSACTION, message)
