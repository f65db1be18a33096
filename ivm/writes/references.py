"""One foreign key: finding the parents of rows and the children of keys, a batch at a time.

A child claims its parent's key to REFER to it, and a parent claims a key to REMOVE it. The two conflict, so
whoever comes second waits, and then sees what the first did.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ivm.batches.layout import Key, Layout, index_layout, layout
from ivm.batches.pile import batches_of
from ivm.batches.zset import Ints, Sizes, ZSet, as_ints, from_numbers, present
from ivm.catalog import ForeignKey, Index, Relation
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator
from ivm.expr.evaluate_rows import Bindings
from ivm.expr.nodes import Column, Expr
from ivm.expr.overloads import plain
from ivm.expr.resolve import CastContext, Resolver
from ivm.operators.step import Pace
from ivm.types import INT2, INT4, INT8, TEXT, VARCHAR, SqlType
from ivm.writes.claims import Mode
from ivm.writes.edit import Edit
from ivm.writes.indexes import row_texts, without_nulls
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY, Trace

_ALIKE_AS_KEYS = ({INT2.oid, INT4.oid, INT8.oid}, {TEXT.oid, VARCHAR.oid})


def as_key_of(column: Column, parent: SqlType) -> Expr | None:
    """A value with the key bytes of the parent's that equals it. None if the types cannot be compared."""
    oids = {column.type.oid, parent.oid}
    if len(oids) == 1 or any(oids <= alike for alike in _ALIKE_AS_KEYS):
        return column
    return Resolver(Locale(), []).coerce(column, plain(parent), CastContext.IMPLICIT)


def _ordered_as(index: Index, columns: Sequence[int]) -> tuple[Key, ...]:
    keys = index.keys[: len(columns)]
    return tuple(Key(columns.index(key.position), key.descending, key.nulls_first) for key in keys)


class Side:
    """The key's values in its own order of columns, as the child's types hold them or as the parent's do."""

    def __init__(self, types: Iterable[SqlType], order: tuple[Key, ...]) -> None:
        self.types = tuple(types)
        self.layout = layout(self.types, order)
        self.numbered = layout((*self.types, INT8), order)

    def differing(self, old: ZSet, new: ZSet) -> Ints:
        """The places at which two batches of values are not equal."""
        _, groups, _ = Rows.concat([self.layout.encode_keys(old), self.layout.encode_keys(new)]).group()
        places: Ints = (groups[: len(old)] != groups[len(old) :]).nonzero()[0]
        return places


def complete(values: ZSet, width: int) -> ZSet:
    """Those with no null in their first columns. Only such a key refers, or is referred to."""
    mask = without_nulls(values.columns[:width])
    return values if mask is None else values.filter(mask)


class Reference:
    def __init__(self, key: ForeignKey, child: Relation, parent: Relation) -> None:
        self.key = key
        self.child = child
        self.parent = parent
        self.width = len(key.columns)
        columns = [child.row[at] for at in key.columns]
        types = [parent.attributes[at].type for at in key.parent_columns]
        exprs = [as_key_of(column, type) or column for column, type in zip(columns, types, strict=True)]
        index = next(each for each in parent.indexes if each.id == key.parent_index)
        order = _ordered_as(index, key.parent_columns)
        self.referring, self.referred = Side((expr.type for expr in exprs), order), Side(types, order)
        self._values = Evaluator(exprs, child.row)
        self._casts = exprs != columns

    def values_of(self, bindings: Bindings, children: ZSet) -> ZSet:
        return ZSet(self._values(children, bindings), self._values.kinds, children.weights)

    def binding(self, values: ZSet) -> ZSet:
        """Those that need a parent."""
        whole = complete(values, self.width)
        if self.key.match_full and len(whole) < len(values):
            masks = (present(column) for column in values.columns)
            given = np.sum(
                [np.ones(len(values), np.bool_) if mask is None else mask for mask in masks], axis=0
            )
            if ((given > 0) & (given < self.width)).any():
                raise self._orphaned("MATCH FULL does not allow mixing of null and nonnull key values.")
        return whole

    def unmatched(self, parents: Trace, values: ZSet, side: Side) -> tuple[ZSet, Rows]:
        """The values that no parent has, and the keys of the others."""
        keys, groups, _ = side.layout.encode_keys(values).group()
        found, starts = parents.lookup(keys, limit=1)
        if len(found) == len(keys):
            return values.slice(0, 0), keys.keys()
        return values.filter((starts[1:] == starts[:-1])[groups]), found.keys()

    def claim_parents(self, edit: Edit, values: ZSet, side: Side) -> ZSet:
        """Gives back the values that have none."""
        missing, keys = self.unmatched(edit.current(self.key.parent_index), values, side)
        if keys:
            edit.lock(self.key.parent_index, Mode.REFER, keys)
        return missing

    def children(self, edit: Edit, values: ZSet, side: Side) -> Iterator[tuple[ZSet, Ints]]:
        """The rows that refer to these values, and for each a place among them."""
        places = from_numbers(np.arange(len(values)))
        wanted = EMPTY.add(
            side.numbered.encode(values.select(range(self.width)).extend([places], [Kind.INT64]))
        )
        index, stored = self._child_index

        def matching(candidates: Iterable[Rows], pace: Pace) -> Iterator[tuple[ZSet, Ints]]:
            for rows in candidates:
                pace.spend(len(rows))
                batch = stored.decode(rows)
                keys, groups, _ = self.referring.layout.encode_keys(self.values_of(edit, batch)).group()
                found, starts = wanted.lookup(keys, limit=1)
                if found:
                    refers = (starts[1:] != starts[:-1])[groups]
                    numbers = as_ints(side.numbered.decode(found, [self.width]).columns[0])
                    yield batch.filter(refers), numbers[starts[groups[refers]]]

        def has_no_newcomer(now: Mapping[int, Trace], pace: Pace) -> bool:
            since = now.get(index.id, EMPTY).since(
                edit.latest.get(index.id, EMPTY), max_rows=Sizes.batch_rows, max_bytes=Sizes.batch_bytes
            )
            return not any(matching(filter(None, (rows.signed(+1) for rows in since)), pace))

        edit.assumptions.append(has_no_newcomer)
        return matching(self._candidates(edit, values, side), edit.pace)

    def _serves(self, index: Index) -> bool:
        leading = [key.position for key in index.keys[: self.width]]
        return not self._casts and sorted(leading) == sorted(set(self.key.columns)) == sorted(
            self.key.columns
        )

    @cached_property
    def _child_index(self) -> tuple[Index, Layout]:
        """One that starts with the key's columns. Without that, all of the first is read."""
        index = next(filter(self._serves, self.child.indexes), self.child.indexes[0])
        return index, index_layout(self.child, index)

    def _candidates(self, edit: Edit, values: ZSet, side: Side) -> Iterator[Rows]:
        index = self._child_index[0]
        trace = edit.current(index.id)
        if not self._serves(index):
            if trace.stored_rows > edit.pace.rows_allowed():
                edit.expect_delay()
            yield from batches_of(trace)
            return
        keys = layout(side.types, _ordered_as(index, self.key.columns)).encode_keys(values).keys()
        while keys:
            whole = len(index.keys) == self.width
            rows, starts = trace.lookup(keys, whole_keys=whole, max_rows=edit.pace.rows_allowed())
            if rows:
                yield rows
            keys = keys.slice(len(starts) - 1, len(keys))

    def violation(self, values: ZSet, row: int, side: Side, locale: Locale) -> SqlError:
        key, is_child = self.key, side is self.referring
        table, positions = (self.child, key.columns) if is_child else (self.parent, key.parent_columns)
        names = ", ".join(table.attributes[at].name for at in positions)
        shown = f"Key ({names})=({', '.join(row_texts(values.columns, side.types, row, locale))})"
        if is_child:
            return self._orphaned(f'{shown} is not present in table "{self.parent.name}".')
        return SqlError(
            SqlState.FOREIGN_KEY_VIOLATION,
            f'update or delete on table "{table.name}" violates foreign key constraint "{key.name}"'
            f' on table "{self.child.name}"',
            detail=f'{shown} is still referenced from table "{self.child.name}".',
            table=self.child.name,
            constraint=key.name,
        )

    def _orphaned(self, detail: str) -> SqlError:
        table, name = self.child.name, self.key.name
        message = f'insert or update on table "{table}" violates foreign key constraint "{name}"'
        return SqlError(SqlState.FOREIGN_KEY_VIOLATION, message, detail=detail, table=table, constraint=name)
