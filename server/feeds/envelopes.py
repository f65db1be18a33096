"""The rows that a subscriber gets for one tick's net change: as differences, or as upserts by key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ivm.batches.layout import keys_at, kinds_of, layout
from ivm.batches.pile import whole_keys
from ivm.batches.zset import Vector, ZSet, from_numbers, nulls, repeat
from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Column
from ivm.plan.nodes import Columns
from ivm.types import BOOL, INT8, TEXT
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.workspace import Workspace

_ROWS_BY_KEY = -1  # Among a subscription's private traces, which count from 0.


class Differences:
    _operation = Column(INT8, -3, "tw_diff")

    def __init__(self, row: Columns, progress: bool, key: Sequence[int] = ()) -> None:
        self._progress = progress
        self.layout = layout(tuple(column.type for column in row), keys_at(key))
        leading = (Column(INT8, -1, "tw_time"), *([Column(BOOL, -2, "tw_progress")] if progress else []))
        self.columns = (*leading, self._operation, *row)
        self._kinds = kinds_of([column.type for column in self.columns])
        self.nothing = ZSet.of([[] for _ in self._kinds], self._kinds, 0)

    def remember(self, change: Iterable[Rows], state: Workspace) -> None:
        """Sees every change, also one that is not sent."""

    def rows(self, change: Iterable[Rows], time: int) -> Iterator[ZSet]:
        for sign in (-1, +1):
            for rows in change:
                if signed := rows.signed(sign):
                    yield self._wrapped(
                        time, from_numbers(signed.weights), self.layout.decode(signed).columns
                    )

    def progress(self, time: int) -> Iterator[ZSet]:
        if self._progress:
            yield ZSet.of([[time], [True], *([None] for _ in self._kinds[2:])], self._kinds, 1)

    def _wrapped(self, time: int, operations: Vector, row: Sequence[Vector]) -> ZSet:
        count = len(operations)
        progress = [repeat(False, count, Kind.BOOL)] if self._progress else []
        return ZSet.of([repeat(time, count, Kind.INT64), *progress, operations, *row], self._kinds, count)


class Upserts(Differences):
    _operation = Column(TEXT, -3, "tw_op")

    def __init__(self, row: Columns, progress: bool, key: Sequence[int], known_unique: bool) -> None:
        super().__init__(row, progress, key)
        self._key = key
        self._known_unique = known_unique

    def remember(self, change: Iterable[Rows], state: Workspace) -> None:
        if self._known_unique:
            return
        for rows in whole_keys(iter(change)):
            state.add(_ROWS_BY_KEY, rows)
            found, starts = state[_ROWS_BY_KEY].lookup(rows.keys(), limit=2)
            if found.weights.sum() > np.count_nonzero(np.diff(starts)):
                raise SqlError(
                    SqlState.CARDINALITY_VIOLATION,
                    "more than one row has the same ENVELOPE UPSERT key",
                    hint="Choose a key that is unique, or leave out ENVELOPE UPSERT.",
                )

    def rows(self, change: Iterable[Rows], time: int) -> Iterator[ZSet]:
        for rows in whole_keys(iter(change)):
            keys, groups, _ = rows.group()
            replaced = np.zeros(len(keys), np.bool_)
            replaced[groups[rows.weights > 0]] = True
            if gone := self.layout.decode(rows.take((~replaced[groups]).nonzero()[0])):
                row = [
                    column if at in self._key else nulls(len(gone), kind)
                    for at, (column, kind) in enumerate(zip(gone.columns, gone.kinds, strict=True))
                ]
                yield self._wrapped(time, repeat("delete", len(gone), Kind.TEXT), row)
        for rows in change:
            if new := self.layout.decode(rows.signed(+1)):
                yield self._wrapped(time, repeat("upsert", len(new), Kind.TEXT), new.columns)
