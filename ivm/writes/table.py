"""A table as something to write to: its constraints, and a copy of each row in each index."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ivm.catalog import Index, Relation
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate_arrays import working_values
from ivm.layout import index_layout
from ivm.types import definition
from ivm.writes.claims import Mode
from ivm.writes.edit import Edit
from ivm.zset import Ints, Mask, ZSet, from_numbers, present
from storage.kernel.rows import Rows
from storage.kinds import Kind

_SHOWN_CHARACTERS = 64  # Of each value of a failing row.


class RowError(SqlError):
    row: int  # Its place in the batch.

    @staticmethod
    def at(row: int, error: SqlError) -> RowError:
        located = RowError(error.state, error.message)
        located.__dict__.update(error.__dict__, row=row)
        return located


def row_texts(
    relation: Relation, batch: ZSet, row: int, positions: Sequence[int], locale: Locale
) -> list[str]:
    texts = []
    for position in positions:
        type = relation.attributes[position].type
        (value,) = working_values(batch.columns[position][row : row + 1], type)
        texts.append("null" if value is None else definition(type).format(value, locale))
    return texts


def first_rows(groups: Ints, count: int, rows: Ints) -> Ints:
    """For each of `count` groups, the least of the rows in it; past all rows if it has none."""
    firsts = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(firsts, groups, rows)
    return firsts


class UniqueKey:
    def __init__(self, relation: Relation, index: Index) -> None:
        self.index = index
        self.layout = index_layout(relation, index)
        self.positions = [key.position for key in index.keys]
        self._relation = relation
        self._nullable = [at for at in self.positions if not relation.attributes[at].not_null]

    def comparable(self, batch: ZSet) -> Mask | None:
        """The rows with no null in the key, since only they can conflict; None if that is all."""
        masks = [mask for at in self._nullable if (mask := present(batch.columns[at])) is not None]
        return np.logical_and.reduce(masks) if masks else None

    def groups(self, batch: ZSet) -> tuple[Ints, Rows, Ints]:
        """The places of the comparable rows, their distinct keys, and each such row's place among those."""
        mask = self.comparable(batch)
        places = np.arange(len(batch)) if mask is None else mask.nonzero()[0]
        keys, groups, _ = self.layout.encode_keys(batch if mask is None else batch.take(places)).group()
        return places, keys, groups

    def claim(self, edit: Edit, batch: ZSet, rows: Rows) -> Rows:
        """The keys of a batch, which is also given as this index's rows, if they are all free."""
        count = len(batch)
        if self._nullable and (mask := self.comparable(batch)) is not None:
            rows, count = self.layout.encode_keys(batch.filter(mask)), int(mask.sum())
        keys = rows.keys()
        taken, _ = edit.current(self.index.id).lookup(keys, limit=1)
        if not taken and len(keys) == count:
            return keys
        edit.yield_to_rivals(self.index.id, Mode.UPDATE, taken.keys())
        places, keys, groups = self.groups(batch)
        _, starts = edit.current(self.index.id).lookup(keys, limit=1)
        refused = (np.diff(starts) > 0)[groups] | (places > first_rows(groups, len(keys), places)[groups])
        row = int(places[refused][0])
        message = f'duplicate key value violates unique constraint "{self.index.name}"'
        raise RowError.at(row, self.violation(message, batch, row, "already exists", edit.environment.locale))

    def violation(self, message: str, batch: ZSet, row: int, fault: str, locale: Locale) -> SqlError:
        names = ", ".join(self._relation.attributes[at].name for at in self.positions)
        values = ", ".join(row_texts(self._relation, batch, row, self.positions, locale))
        return SqlError(
            SqlState.UNIQUE_VIOLATION,
            message,
            detail=f"Key ({names})=({values}) {fault}.",
            table=self._relation.name,
            constraint=self.index.name,
        )


class Table:
    """Its methods take *stored* rows: the attributes, then the row number if the table has one."""

    def __init__(self, relation: Relation) -> None:
        self.relation = relation
        self.width = len(relation.attributes)
        self.indexes = [(index.id, index_layout(relation, index)) for index in relation.indexes]
        self.unique_keys = {
            index.id: UniqueKey(relation, index) for index in relation.indexes if index.unique and index.name
        }
        self._not_null = [at for at, attribute in enumerate(relation.attributes) if attribute.not_null]

    def numbered(self, edit: Edit, batch: ZSet) -> ZSet:
        """Stored rows, from just the attributes."""
        if not self.relation.numbered:
            return batch
        count = len(batch)
        first = edit.take_row_numbers(count)
        numbers = [first] if count == 1 else from_numbers(np.arange(first, first + count))
        return batch.extend([numbers], [Kind.INT64])

    def insert(self, edit: Edit, batch: ZSet, *, keys_are_new: bool = True) -> None:
        """Raises the error of the first row that has one, as writing them one by one would."""
        try:
            encoded, claimed = self._checked(edit, batch, keys_are_new)
        except RowError as error:
            raise self._earliest(edit, batch, error, keys_are_new) from None
        for trace_id, rows in encoded:
            edit.added.add(trace_id, rows)
        for trace_id, keys in claimed:
            edit.introduce(trace_id, keys)

    def delete(self, edit: Edit, batch: ZSet) -> None:
        first = self.indexes[0][0]
        for trace_id, layout in self.indexes:
            rows = layout.encode(batch).consolidate()
            edit.added.add(trace_id, rows.negated())
            if trace_id == first:
                edit.lock(trace_id, Mode.UPDATE, rows.keys())

    def check_values(self, edit: Edit, batch: ZSet) -> None:
        """The constraints that look at one row alone."""
        for position in self._not_null:
            if (given := present(batch.columns[position])) is not None:
                table, column = self.relation.name, self.relation.attributes[position].name
                row = int(given.argmin())
                error = SqlError(
                    SqlState.NOT_NULL_VIOLATION,
                    f'null value in column "{column}" of relation "{table}" violates not-null constraint',
                    detail=self._failing_row(edit, batch, row),
                    table=table,
                    column=column,
                )
                raise RowError.at(row, error)

    def _failing_row(self, edit: Edit, batch: ZSet, row: int) -> str:
        texts = row_texts(self.relation, batch, row, range(self.width), edit.environment.locale)
        shown = (text[:_SHOWN_CHARACTERS] + "..." * (len(text) > _SHOWN_CHARACTERS) for text in texts)
        return f"Failing row contains ({', '.join(shown)})."

    def _checked(
        self, edit: Edit, batch: ZSet, keys_are_new: bool
    ) -> tuple[list[tuple[int, Rows]], list[tuple[int, Rows]]]:
        self.check_values(edit, batch)
        encoded, claimed = [], []
        for trace_id, layout in self.indexes:
            rows = layout.encode(batch).consolidate()
            encoded.append((trace_id, rows))
            if keys_are_new and trace_id in self.unique_keys:
                claimed.append((trace_id, self.unique_keys[trace_id].claim(edit, batch, rows)))
        return encoded, claimed

    def _earliest(self, edit: Edit, batch: ZSet, error: RowError, keys_are_new: bool) -> RowError:
        while error.row:
            try:
                self._checked(edit, batch.slice(0, error.row), keys_are_new)
                break
            except RowError as earlier:
                error = earlier
        return error
