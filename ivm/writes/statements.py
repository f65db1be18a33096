"""INSERT, UPDATE, DELETE and COPY: from the rows of a statement's source to the changes to its table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from ivm.batches.zset import ZSet
from ivm.catalog import Catalog, Relation
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator
from ivm.plan.nodes import Project
from ivm.sql.bound.rows import CopyFrom, Delete, Insert, OnConflict, Update
from ivm.views.dataflow import dataflow_of
from ivm.writes.edit import Edit
from ivm.writes.indexes import RowError
from ivm.writes.integrity import Links
from ivm.writes.replace import replace_rows
from ivm.writes.table import Table
from ivm.writes.upsert import SkipConflicts, UpdateConflicts


def refuse_if_append_only(relation: Relation, command: str) -> None:
    if relation.append_only:
        message = f'cannot run {command} on append-only table "{relation.name}"'
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, message)


def refuse_if_linked(relation: Relation) -> None:
    if relation.link is not None:
        message = f'cannot change the rows of connector table "{relation.name}" with this statement'
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, message, hint="Only a plain INSERT writes to a connector.")


class Writer:
    def __init__(self, catalog: Catalog, table: int, changing: Collection[int] | None = None) -> None:
        self.table = Table(catalog.relations[table], in_order=table in dataflow_of(catalog).in_order)
        self.links = Links(catalog, table, changing)
        self._replacing = next((key for key in self.table.unique_keys.values() if key.index.replaces), None)

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        """Gives the stored rows that it has written; for DELETE, those that it has removed."""
        for batch in batches:
            stored = self.table.stored(edit, batch)
            if self._replacing is not None and not self.table.relation.append_only:
                replace_rows(self.table, self.links, self._replacing, edit, stored)
            else:
                self.table.insert(edit, stored)
                if self.links.exist:
                    self.links.note(edit, None, stored)
            yield stored

    def untouched(self, edit: Edit, batches: Iterator[ZSet]) -> Iterator[ZSet]:
        """Without the rows that another part of the statement has already changed."""
        return batches


class _Remover(Writer):
    """Its source starts with the stored rows to remove."""

    def untouched(self, edit: Edit, batches: Iterator[ZSet]) -> Iterator[ZSet]:
        first = self.table.first
        for batch in batches:
            rows = first.layout.encode(batch.select(range(len(first.layout.kinds))))
            _, places, _ = rows.group()  # Each has a key of its own.
            if batch := batch.filter((edit.current(first.id).weights_of(rows.consolidate()) > 0)[places]):
                yield batch


class _Upserter(Writer):
    def __init__(self, catalog: Catalog, table: int, clause: OnConflict) -> None:
        super().__init__(catalog, table)
        if clause.update is not None:
            refuse_if_append_only(self.table.relation, "ON CONFLICT DO UPDATE")
        conflicts = SkipConflicts if clause.update is None else UpdateConflicts
        self._conflicts = conflicts(self.table, self.links, clause)

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        return self._conflicts.write(edit, (self.table.stored(edit, batch) for batch in batches))


class _Deleter(_Remover):
    def __init__(self, catalog: Catalog, table: int) -> None:
        super().__init__(catalog, table)
        refuse_if_append_only(self.table.relation, "DELETE")

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        for batch in batches:
            self.table.delete(edit, batch)
            self.links.note(edit, batch, None)
            yield batch


class _Updater(_Remover):
    def __init__(self, catalog: Catalog, statement: Update) -> None:
        relation = catalog.relations[statement.table]
        refuse_if_append_only(relation, "UPDATE")
        width = len(relation.attributes)
        stored = width + relation.numbered
        self._old = range(stored)
        self._new = [*range(stored, stored + width), *range(width, stored)]
        plan = statement.source.plan
        values = plan.exprs if isinstance(plan, Project) else plan.columns
        changing = {
            at
            for at in range(width)
            if values[at] != values[stored + at] or relation.attributes[at].generated
        }
        super().__init__(catalog, statement.table, changing)
        self._moves_keys = any(
            key.is_computed or not changing.isdisjoint(key.positions)
            for key in self.table.unique_keys.values()
        )

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        table, layout, waiting = self.table, self.table.first.layout, edit.pile()
        for batch in batches:
            table.delete(edit, old := batch.select(self._old))
            new = table.regenerated(edit, batch.select(self._new))
            if self._moves_keys:  # A key is free if any row gives it up, even a later one.
                table.check_values(edit, new)
                waiting.add(layout.encode(new))
            else:
                table.insert(edit, new, keys_are_new=False)
            if self.links.exist:
                self.links.note(edit, old, new)
            yield new
        for rows in waiting:
            copies = layout.decode(rows.take(np.repeat(np.arange(len(rows)), rows.weights)))
            table.insert(edit, ZSet.of(copies.columns, copies.kinds, len(copies)))


class _Copier(Writer):
    def __init__(self, catalog: Catalog, statement: CopyFrom) -> None:
        super().__init__(catalog, statement.table)
        self._row = Evaluator(statement.row, statement.columns)
        if statement.restores:  # A computed column keeps the value that it is given.
            relation, given = self.table.relation, {column.name for column in statement.columns}
            kept = (replace(x, generated=False) if x.name in given else x for x in relation.attributes)
            self.table = Table(replace(relation, attributes=tuple(kept)))

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        for batch in batches:
            failures: dict[int, SqlError] = {}
            rows = ZSet(self._row(batch, edit, failures.__setitem__), self._row.kinds, batch.weights)
            sound = min(failures, default=len(rows))
            if sound:
                yield from super().write(edit, [rows.slice(0, sound) if failures else rows])
            if failures:
                raise RowError.at(sound, failures[sound])


def writer_for(statement: Insert | Update | Delete | CopyFrom, catalog: Catalog) -> Writer:
    if not (isinstance(statement, CopyFrom) and statement.restores):
        refuse_if_linked(catalog.relations[statement.table])
    match statement:
        case Insert(table=table, on_conflict=clause):
            return Writer(catalog, table) if clause is None else _Upserter(catalog, table, clause)
        case Update():
            return _Updater(catalog, statement)
        case Delete():
            return _Deleter(catalog, statement.table)
    return _Copier(catalog, statement)
