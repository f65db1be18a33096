"""CALL tidewell.backup: a copy of one tick, written while later ones go on."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path

from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import evaluate_constant
from ivm.sql.bound.rows import Backup
from server.statements.execution import Invocation, Outcome
from server.transactions.transaction import Compiled, Transaction
from server.workers import Interruptible
from storage.backup import back_up
from storage.store import Store


class CompiledBackup(Compiled):
    statement: Backup

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        database = transaction.database
        name = evaluate_constant(self.statement.directory, invocation.params, invocation.environment)
        if not name:
            raise SqlError(SqlState.INVALID_PARAMETER_VALUE, "a backup needs the name of a directory")
        if transaction.has_written:
            message = "a backup cannot run in a transaction that has written, whose changes it would not hold"
            raise SqlError(SqlState.ACTIVE_SQL_TRANSACTION, message)
        with suppress(SqlError):  # It stores what subscribers and jobs have acknowledged, if there is room.
            await database.sync()
        proceed = Interruptible(invocation.interrupt, database.workers).spend
        folders = [database.connectors.site.secrets]
        await database.workers.call(partial(_write, database.disk.store, name, folders, partial(proceed, 0)))
        return Outcome("CALL")


def _write(store: Store, name: str, folders: list[Path], proceed: partial[None]) -> None:
    try:
        target = Path(name).resolve()
        if target.is_relative_to(store.directory.resolve()):
            raise SqlError(SqlState.INVALID_PARAMETER_VALUE, "a backup cannot be inside the data directory")
        back_up(store, target, folders, proceed)
    except FileExistsError:
        message = f'"{name}" already exists, and is not an empty directory'
        raise SqlError(SqlState.DUPLICATE_FILE, message) from None
    except (OSError, RuntimeError) as error:  # The latter is a loop of symbolic links.
        reason = error.strerror if isinstance(error, OSError) else error
        raise SqlError(SqlState.IO_ERROR, f'could not make directory "{name}": {reason}') from error
