"""INSERT, UPDATE, DELETE and COPY: from the rows of a statement's source to the changes to its table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ivm.catalog import Relation
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator
from ivm.plan.nodes import Project
from ivm.sql.statements import CopyFrom, Delete, Insert, Update
from ivm.writes.edit import Edit
from ivm.writes.table import RowError, Table
from ivm.writes.upsert import SkipConflicts, UpdateConflicts
from ivm.zset import ZSet


def refuse_if_append_only(relation: Relation, command: str) -> None:
    if relation.append_only:
        message = f'cannot run {command} on append-only table "{relation.name}"'
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, message)


class Writer:
    def __init__(self, relation: Relation) -> None:
        self.table = Table(relation)

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        """Gives the stored rows that it has written; for DELETE, those that it has removed."""
        for batch in batches:
            self.table.insert(edit, stored := self.table.numbered(edit, batch))
            yield stored


class _Upserter(Writer):
    def __init__(self, relation: Relation, statement: Insert) -> None:
        super().__init__(relation)
        clause = statement.on_conflict
        assert clause is not None
        if clause.update is not None:
            refuse_if_append_only(relation, "ON CONFLICT DO UPDATE")
        self._conflicts = (SkipConflicts if clause.update is None else UpdateConflicts)(self.table, clause)

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        return self._conflicts.write(edit, (self.table.numbered(edit, batch) for batch in batches))


class _Deleter(Writer):
    def __init__(self, relation: Relation) -> None:
        super().__init__(relation)
        refuse_if_append_only(relation, "DELETE")

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        for batch in batches:
            self.table.delete(edit, batch)
            yield batch


class _Updater(Writer):
    def __init__(self, relation: Relation, statement: Update) -> None:
        super().__init__(relation)
        refuse_if_append_only(relation, "UPDATE")
        width = self.table.width
        stored = width + relation.numbered
        self._old = range(stored)
        self._new = [*range(stored, stored + width), *range(width, stored)]
        plan = statement.source.plan
        values = plan.exprs if isinstance(plan, Project) else plan.columns
        self._moves_keys = any(
            values[at] != values[stored + at]
            for key in self.table.unique_keys.values()
            for at in key.positions
        )

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        table, layout, waiting = self.table, self.table.indexes[0][1], edit.pile()
        for batch in batches:
            table.delete(edit, batch.select(self._old))
            new = batch.select(self._new)
            if self._moves_keys:  # A key is free if any row gives it up, even a later one.
                table.check_values(edit, new)
                waiting.add(layout.encode(new))
            else:
                table.insert(edit, new, keys_are_new=False)
            yield new
        for rows in waiting:
            copies = layout.decode(rows.take(np.repeat(np.arange(len(rows)), rows.weights)))
            table.insert(edit, ZSet.of(copies.columns, copies.kinds, len(copies)))


class _Copier(Writer):
    def __init__(self, relation: Relation, statement: CopyFrom) -> None:
        super().__init__(relation)
        self._row = Evaluator(statement.row, statement.columns)

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        for batch in batches:
            failures: dict[int, SqlError] = {}
            rows = ZSet(self._row(batch, edit, failures.__setitem__), self._row.kinds, batch.weights)
            sound = min(failures, default=len(rows))
            if sound:
                yield from super().write(edit, [rows.slice(0, sound) if failures else rows])
            if failures:
                raise RowError.at(sound, failures[sound])


def writer_for(statement: Insert | Update | Delete | CopyFrom, relation: Relation) -> Writer:
    match statement:
        case Insert():
            return Writer(relation) if statement.on_conflict is None else _Upserter(relation, statement)
        case Update():
            return _Updater(relation, statement)
        case Delete():
            return _Deleter(relation)
    return _Copier(relation, statement)
