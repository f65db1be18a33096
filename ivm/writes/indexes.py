"""How a table's rows go into one of its indexes, and what a unique one refuses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ivm.batches.layout import index_layout, index_types
from ivm.batches.zset import Ints, Mask, Vector, ZSet, is_true, present
from ivm.catalog import Index, Relation
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator, as_filter
from ivm.expr.evaluate_arrays import working_values
from ivm.expr.evaluate_rows import Bindings
from ivm.plan.explain import expression_text
from ivm.types import SqlType, definition
from ivm.writes.claims import Mode
from ivm.writes.edit import Edit
from storage.kernel.rows import Rows


class RowError(SqlError):
    row: int  # Its place in the batch.

    @staticmethod
    def at(row: int, error: SqlError) -> RowError:
        located = RowError(error.state, error.message)
        located.__dict__.update(error.__dict__, row=row)
        return located


def raise_at(row: int, error: SqlError) -> None:
    raise RowError.at(row, error)


def row_texts(columns: Sequence[Vector], types: Sequence[SqlType], row: int, locale: Locale) -> list[str]:
    values = (
        working_values(column[row : row + 1], type)[0] for column, type in zip(columns, types, strict=False)
    )
    return [
        "null" if value is None else definition(type).format(value, locale)
        for value, type in zip(values, types, strict=True)
    ]


def first_rows(groups: Ints, count: int, rows: Ints) -> Ints:
    """For each of `count` groups, the least of the rows in it; past all rows if it has none."""
    firsts = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(firsts, groups, rows)
    return firsts


def without_nulls(columns: Sequence[Vector]) -> Mask | None:
    """Which rows have no null, or None if all."""
    masks = [mask for column in columns if (mask := present(column)) is not None]
    return np.logical_and.reduce(masks) if masks else None


class Placement:
    """A computed index holds the stored rows that satisfy its predicate, and its expressions after each."""

    def __init__(self, relation: Relation, index: Index) -> None:
        self.index = index
        self.id = index.id
        self.layout = index_layout(relation, index)
        self.is_computed = bool(index.exprs or index.predicate)
        self._exprs = Evaluator(index.exprs, relation.row) if index.exprs else None
        self._predicate = Evaluator([as_filter(index.predicate)], relation.row) if index.predicate else None

    def encode(self, bindings: Bindings, batch: ZSet) -> Rows:
        return self.layout.encode(
            self._entries(bindings, batch)[1] if self.is_computed else batch
        ).consolidate()

    def _entries(self, bindings: Bindings, batch: ZSet) -> tuple[Ints, ZSet]:
        """Also their places in the batch."""
        places = np.arange(len(batch))
        if self._predicate:
            places = is_true(self._predicate(batch, bindings, raise_at)[0]).nonzero()[0]
            batch = batch.take(places)
        if self._exprs:
            values = self._exprs(batch, bindings, lambda row, error: raise_at(int(places[row]), error))
            batch = batch.extend(values, self._exprs.kinds)
        return places, batch


class UniqueKey(Placement):
    def __init__(self, relation: Relation, index: Index) -> None:
        super().__init__(relation, index)
        self.positions = [key.position for key in self.layout.key]
        self._relation = relation
        certain = [at for at, attribute in enumerate(relation.attributes) if attribute.not_null]
        self._nullable = [] if index.nulls_equal else [at for at in self.positions if at not in certain]

    def comparable(self, entries: ZSet) -> Mask | None:
        """Those with no null in the key, since only they can conflict; None if that is all."""
        return without_nulls([entries.columns[at] for at in self._nullable])

    def groups(self, bindings: Bindings, batch: ZSet) -> tuple[Ints, Rows, Ints]:
        """The places of the comparable rows, their distinct keys, and each such row's place among those."""
        places, entries = self._entries(bindings, batch)
        if (mask := self.comparable(entries)) is not None:
            places, entries = places[mask], entries.filter(mask)
        keys, groups, _ = self.layout.encode_keys(entries).group()
        return places, keys, groups

    def claim(self, edit: Edit, batch: ZSet, rows: Rows) -> Rows:
        """The keys of a batch, which is also given as this index's rows, if they are all free."""
        if self.is_computed or (self._nullable and self.comparable(batch) is not None):
            places, keys, _ = self.groups(edit, batch)
            count = len(places)
        else:
            keys, count = rows.keys(), len(batch.weights)
        taken, starts = edit.current(self.id).lookup(keys, limit=1)
        if not taken and len(keys) == count:
            return keys
        edit.yield_to_rivals(self.id, Mode.FIND, taken.keys())
        places, keys, groups = self.groups(edit, batch)
        refused = (np.diff(starts) > 0)[groups] | (places > first_rows(groups, len(keys), places)[groups])
        row = int(places[refused][0])
        message = f'duplicate key value violates unique constraint "{self.index.name}"'
        raise RowError.at(row, self.violation(message, edit, batch.slice(row, row + 1), "already exists"))

    def violation(self, message: str, bindings: Bindings, row: ZSet, fault: str) -> SqlError:
        relation, index = self._relation, self.index
        types, columns = index_types(relation, index), self._entries(bindings, row)[1].columns
        names = (
            relation.attributes[at].name if at >= 0 else expression_text(index.exprs[~at])
            for at in (key.position for key in index.keys)
        )
        shown = [columns[at] for at in self.positions], [types[at] for at in self.positions]
        values = row_texts(*shown, 0, bindings.environment.locale)
        return SqlError(
            SqlState.UNIQUE_VIOLATION,
            message,
            detail=f"Key ({', '.join(names)})=({', '.join(values)}) {fault}.",
            table=relation.name,
            constraint=index.name,
        )
