"""Runs INSERT, UPDATE, DELETE and COPY FROM in a transaction."""

from __future__ import annotations

from collections.abc import Awaitable, Iterable, Iterator
from functools import partial

from ivm.batches.zset import Sizes, ZSet
from ivm.catalog import Catalog
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator
from ivm.operators.step import Allowance, TooMuchWork
from ivm.sql.bound.rows import CopyFrom, Delete, Insert, Update
from ivm.writes.edit import Edit
from ivm.writes.integrity import conclude, tables_involved
from ivm.writes.statements import Writer, writer_for
from server.snapshot import Instant
from server.statements.execution import Invocation, Outcome
from server.statements.queries import Reading, ReadyRows
from server.transactions.pooling import may_be_pooled
from server.transactions.transaction import Compiled, Transaction


class CompiledWrite(Compiled):
    def __init__(
        self, statement: Insert | Update | Delete, catalog: Catalog, reading: type[Reading] = Reading
    ) -> None:
        super().__init__(statement, catalog)
        self._command = type(statement).__name__.upper()
        self.tag = "INSERT 0" if isinstance(statement, Insert) else self._command
        self._writer = writer_for(statement, catalog)
        self.source = reading(statement.source, catalog)
        removes = not isinstance(statement, Insert) or statement.on_conflict is not None
        self.tables = tables_involved(catalog, statement.table, removes=removes) + self.source.locked
        self.needs = {*self.tables, *self.source.needs}
        self._is_temporary = catalog.is_temporary(catalog.relations[statement.table])
        self._may_be_pooled = (
            isinstance(statement, Insert)
            and not self.source.needs
            and self.source.may_start_twice
            and may_be_pooled(statement, catalog)
        )
        self._returning = None
        self._carried = 0  # How many of the source's columns are the result, and not for the table.
        if statement.returning is not None:
            self.columns = statement.returning.columns
            self._returning = Evaluator(statement.returning.exprs, statement.returning.row)
            self._carried = len(self.columns) if statement.returning.in_source else 0

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        if transaction.read_only and not self._is_temporary:
            transaction.check_writable(self._command)
        if (
            self._may_be_pooled
            and transaction.is_one_statement
            and transaction.database.pools.is_crowded(self)
            and (count := await self._insert_in_pool(transaction, invocation))
        ):
            return Outcome(f"{self.tag} {count}")
        count, returned = await self.perform(transaction, invocation)
        return Outcome(f"{self.tag} {count}", ReadyRows(returned) if self._returning else None)

    async def _insert_in_pool(self, transaction: Transaction, invocation: Invocation) -> int:
        """Returns 0 to start again, as when a definition may have restarted a sequence that it drew from."""
        database, table = transaction.database, self.tables[0]
        if database.locks.is_exclusive(table):
            return 0
        instant, pace = transaction.instant(), Allowance(Sizes.small)
        try:
            batches = list(self.source.rows(instant, invocation.environment, invocation.params, pace, None))
        except TooMuchWork:
            return 0
        if not batches:
            return 0
        if await database.pools.commit(self, rows := ZSet.concat(batches), self.take, invocation):
            invocation.interrupt.error = None  # A cancel has come too late.
            transaction.has_counted = False  # That tick has stored the sequences.
        elif database.catalog is instant.catalog and database.locks.try_share(transaction.owner, table):
            await self.take(transaction, rows, invocation)
        else:
            return 0
        return len(rows.weights)

    def take(self, transaction: Transaction, batch: ZSet, invocation: Invocation) -> Awaitable[object]:
        return transaction.write(self, self.tables, partial(_write_batch, self._writer, batch), invocation)

    def perform(
        self, transaction: Transaction, invocation: Invocation, *, any_catalog: bool = False
    ) -> Awaitable[tuple[int, list[ZSet]]]:
        """With `any_catalog` the caller has locked all that it reads, and it is never stale."""
        write, small = partial(self.write, transaction), self.source.may_start_twice
        return transaction.write(
            None if any_catalog else self, self.tables, write, invocation, may_be_small=small
        )

    def write(self, transaction: Transaction, instant: Instant, edit: Edit) -> tuple[int, list[ZSet]]:
        count, returning = 0, self._returning
        returned: list[ZSet] = []
        source = self.source.rows_for(transaction, instant, edit)
        if edit.has_several_parts:
            source = self._writer.untouched(edit, source)
        if self._carried:
            source, returning = self._split(source, returned), None
        for batch in self._writer.write(edit, source):
            count += len(batch.weights)
            if returning is not None:
                returned.append(ZSet(returning(batch, edit), returning.kinds, batch.weights))
        if (edit.departures or edit.new_doubts) and not edit.has_several_parts:
            conclude(edit)
        return count, returned

    def _split(self, source: Iterable[ZSet], returned: list[ZSet]) -> Iterator[ZSet]:
        for batch in source:
            places = range(len(batch.columns))
            returned.append(batch.select(places[-self._carried :]))
            yield batch.select(places[: -self._carried])


class CompiledCopy(Compiled):
    statement: CopyFrom

    def __init__(self, statement: CopyFrom, catalog: Catalog) -> None:
        super().__init__(statement, catalog)
        self._writer = writer_for(statement, catalog)
        self._tables = tables_involved(catalog, statement.table, removes=False)

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        """Takes the lock, so that the table stays as it is while the input arrives."""
        transaction.check_writable("COPY FROM")
        if self.statement.restores and self.statement.table in transaction.database.catalog.entries:
            message = "COPY with RESTORE needs a table that this transaction has created"
            raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        for table in self._tables:
            await transaction.lock(table, invocation)
        await transaction.settled(self)
        return Outcome("COPY")

    def take(self, transaction: Transaction, batch: ZSet, invocation: Invocation) -> Awaitable[object]:
        return transaction.write(None, self._tables, partial(_write_batch, self._writer, batch), invocation)


def _write_batch(writer: Writer, batch: ZSet, _: Instant, edit: Edit) -> object:
    edit.pace.spend(len(batch))
    return list(writer.write(edit, [batch]))
