"""A table as something to write to: its own constraints, and a copy of each row in each index."""

from __future__ import annotations

import numpy as np

from ivm.batches.fresh import with_columns
from ivm.batches.vector_loops import has_nulls
from ivm.batches.zset import Sizes, Vector, ZSet, from_numbers, is_true, present
from ivm.catalog import Relation
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator
from ivm.expr.nodes import Expr, Not
from ivm.types import BOOL
from ivm.writes.claims import Mode
from ivm.writes.edit import Edit
from ivm.writes.indexes import Placement, RowError, UniqueKey, raise_at, row_texts
from storage.kernel.rows import Rows
from storage.kinds import Kind

_SHOWN_CHARACTERS = 64  # Of each value of a failing row.


def breach_of(condition: Expr, relation: Relation) -> Evaluator:
    """True for the rows that a check refuses. Null satisfies one."""
    return Evaluator([Not(BOOL, (condition,))], relation.row)


def first_true(flags: Vector) -> int | None:
    if isinstance(flags, list):
        return flags.index(True) if True in flags else None
    mask = is_true(flags)
    return int(mask.argmax()) if mask.any() else None


class Table:
    """Its methods take *stored* rows: the attributes, then the row number if the table has one."""

    def __init__(self, relation: Relation, *, in_order: bool = False) -> None:
        self.relation = relation
        self._in_order = in_order
        self.width = len(relation.attributes)
        self.indexes = [
            (UniqueKey if index.unique and index.name else Placement)(relation, index)
            for index in relation.all_indexes
        ]
        self.first = self.indexes[0]
        self.unique_keys = {index.id: index for index in self.indexes if isinstance(index, UniqueKey)}
        self._not_null = [at for at, attribute in enumerate(relation.attributes) if attribute.not_null]
        checks = sorted(relation.checks, key=lambda check: check.name)
        self._checks = [(check.name, breach_of(check.condition, relation)) for check in checks]
        values = [
            attribute.default if attribute.generated and attribute.default else column
            for attribute, column in zip(relation.attributes, relation.row, strict=True)
        ]
        self._generation = None if tuple(values) == relation.row else Evaluator(values, relation.row)

    def stored(self, edit: Edit, batch: ZSet) -> ZSet:
        """New rows, from just the attributes."""
        if self._generation is not None:
            batch = self.regenerated(edit, batch)
        return self.numbered(edit, batch) if self.relation.numbered else batch

    @staticmethod
    def numbered(edit: Edit, batch: ZSet) -> ZSet:
        count = len(batch)
        first = edit.take_row_numbers(count)
        numbers = [first] if count == 1 else from_numbers(np.arange(first, first + count))
        return batch.extend([numbers], [Kind.INT64])

    def regenerated(self, edit: Edit, batch: ZSet) -> ZSet:
        if self._generation is None:
            return batch
        columns = [*self._generation(batch, edit, raise_at), *batch.columns[self.width :]]
        return ZSet(columns, batch.kinds, batch.weights)

    def insert(self, edit: Edit, batch: ZSet, *, keys_are_new: bool = True) -> None:
        """Raises the error of the first row that has one, as writing them one by one would."""
        try:
            encoded, claimed = self._checked(edit, batch, keys_are_new)
        except RowError as error:
            raise self._earliest(edit, batch, error, keys_are_new) from None
        added, first = edit.added, self.first.id
        before = added[first] if self._in_order or len(batch.weights) > Sizes.small else None
        for trace_id, rows in encoded:
            added.add(trace_id, rows)
        if before is not None:
            kept = self.numbered(edit, batch) if self._in_order else batch
            added.changed[first] = with_columns(before, added[first], kept)
        for trace_id, keys in claimed:
            edit.introduce(trace_id, keys)

    def delete(self, edit: Edit, batch: ZSet) -> None:
        for index in self.indexes:
            rows = index.encode(edit, batch)
            edit.added.add(index.id, rows.negated())
            if index is self.first:
                edit.lock(index.id, Mode.UPDATE, rows.keys())
            elif index.id in self.unique_keys:
                edit.give_up(index.id, rows)

    def check_values(self, edit: Edit, batch: ZSet) -> None:
        """The constraints that look at one row alone."""
        table = self.relation.name
        for position in self._not_null if has_nulls(batch.columns, self._not_null) else ():
            if (given := present(batch.columns[position])) is not None:
                column = self.relation.attributes[position].name
                message = (
                    f'null value in column "{column}" of relation "{table}" violates not-null constraint'
                )
                error = SqlError(SqlState.NOT_NULL_VIOLATION, message, table=table, column=column)
                raise self._failing(error, edit, batch, int(given.argmin()))
        for name, breach in self._checks:
            if (row := first_true(breach(batch, edit, raise_at)[0])) is not None:
                message = f'new row for relation "{table}" violates check constraint "{name}"'
                error = SqlError(SqlState.CHECK_VIOLATION, message, table=table, constraint=name)
                raise self._failing(error, edit, batch, row)

    def _failing(self, error: SqlError, edit: Edit, batch: ZSet, row: int) -> RowError:
        types = [attribute.type for attribute in self.relation.attributes]
        texts = row_texts(batch.columns, types, row, edit.environment.locale)
        shown = (text[:_SHOWN_CHARACTERS] + "..." * (len(text) > _SHOWN_CHARACTERS) for text in texts)
        error.detail = f"Failing row contains ({', '.join(shown)})."
        return RowError.at(row, error)

    def _checked(
        self, edit: Edit, batch: ZSet, keys_are_new: bool
    ) -> tuple[list[tuple[int, Rows]], list[tuple[int, Rows]]]:
        self.check_values(edit, batch)
        encoded, claimed = [], []
        for index in self.indexes:
            rows = index.encode(edit, batch)
            encoded.append((index.id, rows))
            if keys_are_new and isinstance(index, UniqueKey):
                claimed.append((index.id, index.claim(edit, batch, rows)))
        return encoded, claimed

    def _earliest(self, edit: Edit, batch: ZSet, error: RowError, keys_are_new: bool) -> RowError:
        while error.row:
            try:
                self._checked(edit, batch.slice(0, error.row), keys_are_new)
                break
            except RowError as earlier:
                error = earlier
        return error
