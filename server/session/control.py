"""The statements that act on the session rather than on data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ivm.batches.zset import ZSet
from ivm.errors import SqlError, SqlState, unsupported
from ivm.plan.nodes import Columns
from ivm.sql.bound.control import (
    Begin,
    Declare,
    End,
    Fetch,
    Flush,
    Listen,
    LockTables,
    Notify,
    Prepare,
    Release,
    Savepoint,
    Set,
    SetConstraints,
    SetTransaction,
    Show,
    Vacuum,
)
from server.connectors.waits import flush
from server.network.results import RowReader, row_encoder
from server.session.block import outside_block
from server.session.ending import drop_quietly
from server.session.notifications import Joined, Left
from server.session.portals import FetchedRows, Portal
from server.session.prepared import Plan, Prepared
from server.session.session import Session
from server.settings import flink
from server.settings.definitions import SETTINGS
from server.statements.execution import Interrupt, Outcome
from server.transactions.constraints import set_constraints
from server.transactions.transaction import StalePlan
from storage.kinds import Kind

_ALL_BINARY = b"\0\1"


async def run_control(
    session: Session, plan: Plan, params: Sequence[Any], columns: Columns | None
) -> Outcome:
    block = session.block
    match statement := plan.statement:
        case Begin(mode, tag):
            block.begin(mode)
            return Outcome(tag)
        case End(commit, chain):
            return Outcome(await block.end(commit, chain, session.statement_time))
        case Savepoint("define", name):
            block.define_savepoint(name)
            return Outcome("SAVEPOINT")
        case Savepoint("release", name):
            block.release_savepoint(name)
            return Outcome("RELEASE")
        case Savepoint("rollback", name):
            block.restore_savepoint(name)
            return Outcome("ROLLBACK")
        case SetTransaction():
            return _set_transaction(session, statement)
        case Set():
            return _set(session, statement)
        case Show(name):
            return Outcome("SHOW", _show(session, name))
        case Declare():
            return await _declare(session, statement, plan, params)
        case Fetch():
            return await _fetch(session, statement, columns)
        case Prepare(name, parsed, param_types):
            prepared = Prepared(parsed, [each.oid for each in param_types])
            session.keep_statement(name.encode(), prepared.for_client(await session.replan(prepared)))
            return Outcome("PREPARE")
        case Listen(channel, source):
            feed = (await session.execute(plan, ())).rows if source else None
            block.actions.append(Joined(channel, feed))
            return Outcome("LISTEN")
        case Notify(channel, payload):
            session.send_notification(channel, payload)
            return Outcome("NOTIFY")
        case Release():
            return Outcome(await _release(session, statement))
        case LockTables():
            return await _lock_tables(session, statement, plan)
        case SetConstraints():
            if not _in_block(session):
                session.warn(outside_block("SET CONSTRAINTS"))
            await set_constraints(block.open(session.statement_time), statement, session.invocation(()))
            return Outcome("SET CONSTRAINTS")
        case Flush():
            return await _flush(session)
        case Vacuum(tag):
            if tag == "VACUUM":
                _refuse_in_block(session, tag)
            return Outcome(tag)
    raise AssertionError(f"{statement} does not act on the session")


async def _flush(session: Session) -> Outcome:
    """It commits the statements before it in a script, since it is their rows that it waits for."""
    block = session.block
    if block.transaction is not None and block.transaction.has_written:
        if block.explicit:
            raise SqlError(
                SqlState.ACTIVE_SQL_TRANSACTION, "FLUSH cannot run in a transaction that has written"
            )
        await block.commit()
    await flush(session.shared.database, session.invocation(()))
    return Outcome("FLUSH")


def _in_block(session: Session) -> bool:
    return session.block.explicit or session.block.in_script


def _refuse_in_block(session: Session, command: str) -> None:
    if _in_block(session):
        raise SqlError(SqlState.ACTIVE_SQL_TRANSACTION, f"{command} cannot run inside a transaction block")


async def _lock_tables(session: Session, statement: LockTables, plan: Plan) -> Outcome:
    if not _in_block(session):
        raise outside_block("LOCK TABLE")
    transaction, invocation = session.block.open(session.statement_time), session.invocation(())
    for id in statement.tables:
        if statement.nowait and transaction.database.locks.would_wait(
            transaction.owner, id, statement.exclusive
        ):
            message = f'could not obtain lock on relation "{plan.catalog.entries[id].name}"'
            raise SqlError(SqlState.LOCK_NOT_AVAILABLE, message)
        await transaction.lock(id, invocation, exclusive=statement.exclusive)
    await transaction.database.sync()  # What the former holders wrote is then there to be read.
    if transaction.catalog is not plan.catalog:
        raise StalePlan
    return Outcome("LOCK TABLE")


def _set_transaction(session: Session, statement: SetTransaction) -> Outcome:
    mode = statement.mode
    if not statement.session:
        if not _in_block(session):
            session.warn(outside_block("SET TRANSACTION"))
        session.block.set_mode(mode)
        return Outcome("SET")
    if mode.isolation is not None:
        session.set_setting("default_transaction_isolation", mode.isolation, local=False)
    if mode.read_only is not None:
        session.set_setting("default_transaction_read_only", str(mode.read_only), local=False)
    return Outcome("SET")


def _set(session: Session, statement: Set) -> Outcome:
    if statement.name is None:
        session.settings.reset_all()
    else:
        if statement.local and not _in_block(session):
            session.warn(outside_block("SET LOCAL"))
        name = flink.ALIASES.get(statement.name, statement.name)
        session.set_setting(name, statement.value, statement.local)
        if statement.value is not None and (advice := flink.instead_of(name)):
            session.notify(
                "NOTICE", SqlError(SqlState.SUCCESSFUL_COMPLETION, f'"{name}" has no effect. {advice}')
            )
    return Outcome(statement.tag)


class _TextRows:
    endless = False

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        columns = [list(column) for column in zip(*rows, strict=True)]
        self._batch: ZSet | None = ZSet.of(columns, [Kind.TEXT] * len(columns), len(rows))

    async def next(self, interrupt: Interrupt, timeout: float | None = None) -> ZSet | None:
        batch, self._batch = self._batch, None
        return batch

    def close(self) -> None:
        self._batch = None


def _show(session: Session, name: str | None) -> _TextRows:
    if name is not None:
        return _TextRows([[session.get_setting(name)]])
    return _TextRows(
        [[each.name, session.get_setting(key), each.description] for key, each in SETTINGS.items()]
    )


async def _declare(session: Session, statement: Declare, plan: Plan, params: Sequence[Any]) -> Outcome:
    if not statement.hold and not _in_block(session):
        raise outside_block("DECLARE CURSOR")
    name = statement.name.encode()
    session.portals.claim(name)
    outcome, compiled = await session.execute(plan, params), plan.compiled
    assert compiled is not None and compiled.columns is not None and outcome.rows is not None
    formats = _ALL_BINARY if statement.binary else b""
    encoder = row_encoder(compiled.columns, formats, plan.locale)
    session.portals.by_name[name] = Portal(
        None, (), compiled.columns, encoder, outcome.tag, RowReader(outcome.rows), formats, statement.hold
    )
    return Outcome("DECLARE CURSOR")


async def _fetch(session: Session, statement: Fetch, columns: Columns | None) -> Outcome:
    cursor = session.portals.get(statement.name.encode(), "cursor")
    if cursor.rows is None:
        raise unsupported("FETCH from a portal that has not started to return rows")
    if not statement.move and columns != cursor.columns:
        raise SqlError(
            SqlState.INVALID_CURSOR_NAME, f'cursor "{statement.name}" was declared after the FETCH'
        )
    rows = FetchedRows(cursor.rows, statement.count, statement.timeout)
    if not statement.move:
        return Outcome("FETCH", rows)
    moved = 0
    while (batch := await rows.next(session.interrupt)) is not None:
        moved += len(batch)
    return Outcome(f"MOVE {moved}")


async def _release(session: Session, statement: Release) -> str:
    match statement.what, statement.name:
        case "cursor", None:
            session.portals.close_all()
            return "CLOSE CURSOR ALL"
        case "cursor", str(name):
            session.portals.get(name.encode(), "cursor")
            session.portals.close(name.encode())
            return "CLOSE CURSOR"
        case "statement", None:
            _forget_named_statements(session)
            return "DEALLOCATE ALL"
        case "statement", str(name):
            session.statement(name.encode())
            del session.statements[name.encode()]
            return "DEALLOCATE"
        case "listener", channel:
            session.block.actions.append(Left(channel))
            return "UNLISTEN"
        case "plans", _:  # One that could be out of date is never used.
            return "DISCARD PLANS"
        case "sequences", _:
            session.sequences.discard()
            return "DISCARD SEQUENCES"
        case "temp", _:
            await _drop_temporary_objects(session)
            return "DISCARD TEMP"
    _refuse_in_block(session, "DISCARD ALL")
    await _drop_temporary_objects(session)
    session.sequences.discard()
    session.portals.close_all()
    session.set_setting("session_authorization", None, local=False)
    session.settings.reset_all()
    session.block.actions.append(Left(None))
    _forget_named_statements(session)
    return "DISCARD ALL"


async def _drop_temporary_objects(session: Session) -> None:
    ids = [each.id for each in session.catalog.dependants.get(session.namespace.path.temporary, ())]
    await drop_quietly(session.block.open(session.statement_time), ids, session.invocation(()))


def _forget_named_statements(session: Session) -> None:
    session.statements = {name: prepared for name, prepared in session.statements.items() if not name}
