"""Raising a table's watermark by hand, or by the clock."""

from __future__ import annotations

from ivm.catalog import Catalog
from ivm.changes import Changes
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import evaluate_constant
from ivm.sql.bound.rows import AdvanceWatermark
from ivm.types.calendar import UNIX_EPOCH
from ivm.views.dataflow import dataflow_of
from ivm.watermarks import holding, raise_watermark
from server.snapshot import Snapshot
from server.statements.execution import Invocation, Outcome
from server.transactions.locks import Locks
from server.transactions.transaction import Compiled, Transaction


class CompiledAdvance(Compiled):
    statement: AdvanceWatermark

    def __init__(self, statement: AdvanceWatermark, catalog: Catalog) -> None:
        super().__init__(statement, catalog)
        self._watermark = next(each for each in catalog.relations[statement.table].watermarks if each.expr)

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        transaction.check_writable("CALL")
        time = evaluate_constant(self.statement.time, invocation.params, invocation.environment)
        if time is None:
            raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, "a watermark must not be null")
        await transaction.write(
            self,
            (self.statement.table,),
            lambda _, edit: raise_watermark(edit.added, self._watermark, time),
            invocation,
        )
        return Outcome("CALL")


def clock_advances(snapshot: Snapshot, locks: Locks, now: int) -> Changes:
    """For the PROCTIME() columns that some view is waiting on. None passes a row that is yet to commit."""
    dataflow, added = dataflow_of(snapshot.catalog), {}
    for table, trace_id in dataflow.clocks:
        time = min((owner.began for owner in locks.holders(table)), default=now) + UNIX_EPOCH
        if dataflow.awaits(snapshot.traces, trace_id, time):
            added[trace_id] = holding(time)
    return Changes(added)
