"""What falls due when a transaction commits, and when a session ends."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ivm.catalog import OnCommit, Schema
from ivm.environment import Environment, Locale
from ivm.errors import SqlError, SqlState
from ivm.sql.bound.definitions import Target
from server.database import Database
from server.definitions.draft import Draft, run_draft
from server.definitions.drop import drop_targets
from server.definitions.filling import catch_up
from server.statements.execution import Interrupt, Invocation
from server.transactions.constraints import check_constraints
from server.transactions.transaction import Transaction


def has_duties(transaction: Transaction) -> bool:
    changes = transaction.changes
    return bool(
        changes.doubts
        or changes.fills
        or ((changes.added or changes.entries) and transaction.catalog.transient)
    )


async def before_commit(transaction: Transaction, invocation: Invocation) -> None:
    await check_constraints(transaction, invocation, deferred_too=True)
    tables = transaction.catalog.transient
    await drop_quietly(
        transaction, [each.id for each in tables if each.on_commit is OnCommit.DROP], invocation
    )
    # No row of these has ever been committed.
    traces = {index.id for each in tables for index in each.all_indexes}
    added = {id: trace for id, trace in transaction.changes.added.items() if id not in traces}
    transaction.changes = replace(transaction.changes, added=added)
    if transaction.changes.fills:
        await catch_up(transaction, invocation)


async def drop_quietly(transaction: Transaction, ids: list[int], invocation: Invocation) -> None:
    if ids:
        read_only, transaction.read_only = transaction.read_only, False
        try:
            await run_draft(transaction, None, partial(_drop, ids), invocation)
        finally:
            transaction.read_only = read_only


def _drop(ids: list[int], draft: Draft) -> str:
    drop_targets(draft, [Target(id) for id in ids if id in draft.catalog.entries], cascade=True)
    draft.notices.clear()
    return "DROP"


async def drop_temporary_schemas(database: Database, name: str | None = None) -> None:
    """That of a session which has ended; or at start-up, all. What fails here is left for the next start."""
    schemas = database.catalog.of_type(Schema).values()
    ids = [each.id for each in schemas if each.temporary and name in (None, each.name)]
    invocation = Invocation((), Environment(Locale()), Interrupt(), lambda severity, notice: None)
    while ids:
        transaction = database.begin()
        try:
            await drop_quietly(transaction, ids, invocation)
            if (durable := transaction.commit()) is not None:
                with suppress(SqlError):
                    await durable
            return
        except SqlError as error:
            transaction.rollback()
            if error.state is not SqlState.DEADLOCK_DETECTED:
                return
