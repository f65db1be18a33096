"""A statement whose WITH holds writes: they are made as one, each from the same snapshot."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from ivm.batches.layout import index_layout
from ivm.batches.zset import ZSet, from_numbers
from ivm.catalog import Catalog, Relation
from ivm.sql.bound.rows import Select, WritingWith
from ivm.writes.edit import Edit
from ivm.writes.integrity import conclude
from server.snapshot import Instant
from server.statements.execution import Invocation, Outcome
from server.statements.queries import Reading, ReadyRows
from server.statements.writes import CompiledWrite
from server.transactions.transaction import Compiled, Transaction
from storage.kinds import Kind
from storage.workspace import Workspace


class CompiledWritingWith(Compiled):
    def __init__(self, statement: WritingWith, catalog: Catalog) -> None:
        super().__init__(statement, catalog)
        wider = catalog.edited({each.result.id: each.result for each in statement.writes if each.result})
        parts = [(CompiledWrite(each.statement, wider), each.result) for each in statement.writes]
        self._read = [(write, result) for write, result in parts if result is not None]
        self._unread = [
            write for write, result in parts if result is None
        ]  # As in PostgreSQL, they come last.
        writes, main = [write for write, _ in parts], statement.main
        self._main: Reading | CompiledWrite
        if isinstance(main, Select):
            self._main = source = Reading(main.query, wider)
            self.columns = main.query.columns
        else:
            self._main = CompiledWrite(main, wider)
            self.columns, source = self._main.columns, self._main.source
            writes.append(self._main)
        self._tables = tuple({*source.locked, *(table for write in writes for table in write.tables)})
        self._may_be_small = not source.has_effects and not any(write.source.has_effects for write in writes)

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        def work(instant: Instant, edit: Edit) -> Outcome:
            edit.has_several_parts = True
            for write, result in self._read:
                stored = _stored(result, write.write(transaction, instant, edit)[1], edit)
                instant = replace(instant, traces={**instant.traces, **stored.changed})
            outcome = self._run_main(transaction, instant, edit)
            for write in self._unread:
                write.write(transaction, instant, edit)
            conclude(edit)
            return outcome

        transaction.check_writable("SELECT" if isinstance(self._main, Reading) else self._main.tag.split()[0])
        return await transaction.write(self, self._tables, work, invocation, may_be_small=self._may_be_small)

    def _run_main(self, transaction: Transaction, instant: Instant, edit: Edit) -> Outcome:
        if isinstance(self._main, Reading):
            return Outcome("SELECT", ReadyRows(list(self._main.rows_for(transaction, instant, edit))))
        count, returned = self._main.write(transaction, instant, edit)
        return Outcome(f"{self._main.tag} {count}", None if self.columns is None else ReadyRows(returned))


def _stored(table: Relation, batches: list[ZSet], edit: Edit) -> Workspace:
    layout, traces, count = index_layout(table, table.indexes[0]), Workspace({}, edit.added.spill), 0
    for batch in batches:
        numbers = from_numbers(np.arange(count, count := count + len(batch)))
        traces.add(table.id, layout.encode(batch.extend([numbers], [Kind.INT64])))
    return traces
