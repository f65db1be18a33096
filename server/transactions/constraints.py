"""Foreign keys whose check has waited: for the end of a COPY, for SET CONSTRAINTS, or for the commit."""

from __future__ import annotations

from msgspec.structs import replace

from ivm.sql.bound.control import SetConstraints
from ivm.writes.edit import Edit
from ivm.writes.integrity import resolve
from server.snapshot import Instant
from server.statements.execution import Invocation
from server.transactions.transaction import Transaction


async def check_constraints(
    transaction: Transaction, invocation: Invocation, *, deferred_too: bool = False
) -> None:
    def check(instant: Instant, edit: Edit) -> None:
        edit.pace.spend(sum(len(doubt.values) for doubt in instant.own.doubts))
        edit.doubts = tuple(resolve(edit, instant.own.doubts, deferred_too=deferred_too))

    if doubts := transaction.changes.doubts:
        keys = filter(None, map(transaction.catalog.foreign_keys.get, {doubt.key for doubt in doubts}))
        await transaction.write(None, list({id for key in keys for id in key.needs()}), check, invocation)


async def set_constraints(
    transaction: Transaction, statement: SetConstraints, invocation: Invocation
) -> None:
    changes, deferred = transaction.changes, statement.deferred
    deferrals: dict[int | None, bool] = {None: deferred}
    if statement.keys is not None:
        deferrals = {**changes.deferrals, **dict.fromkeys(statement.keys, deferred)}
    transaction.changes = replace(changes, deferrals=deferrals)
    await check_constraints(transaction, invocation)
