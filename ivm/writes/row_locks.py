"""The rows that a statement locks without writing them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ivm.batches.layout import Key, layout, stored_types
from ivm.batches.zset import Ints, Mask, Vector, ZSet
from ivm.environment import RowLock
from ivm.errors import SqlError, SqlState
from ivm.writes.claims import Claims, Mode
from ivm.writes.edit import Edit
from storage.kernel.rows import Rows

_MODES = {
    RowLock.SHARE: (Mode.SHARE,),
    RowLock.UPDATE: (Mode.UPDATE,),
    RowLock.REMOVE: (Mode.UPDATE, Mode.REMOVE),
}


class RowLocker:
    def __init__(self, edit: Edit, rivals: Callable[[], Sequence[Claims]]) -> None:
        self._edit = edit
        self._rivals = rivals
        self._skipping: set[int] = set()  # Tables whose locked rows it passes over.

    def are_free(self, table: int, lock: RowLock, keys: Sequence[Vector]) -> Mask:
        self._skipping.add(table)
        index, distinct, groups = self._encoded(table, keys)
        return ~self._claimed(index, lock, distinct)[groups]

    def take(self, table: int, lock: RowLock, keys: Sequence[Vector], *, waits: bool) -> Mask:
        index, distinct, groups = self._encoded(table, keys)
        if not waits:
            self._edit.is_impatient = True
            if table not in self._skipping and self._claimed(index, lock, distinct).any():
                message = (
                    f'could not obtain lock on row in relation "{self._edit.catalog.relations[table].name}"'
                )
                raise SqlError(SqlState.LOCK_NOT_AVAILABLE, message)
        for mode in _MODES[lock]:
            self._edit.lock(index, mode, distinct.keys())
        return np.ones(len(groups), np.bool_)

    def _encoded(self, table: int, columns: Sequence[Vector]) -> tuple[int, Rows, Ints]:
        relation = self._edit.catalog.relations[table]
        index, types = relation.indexes[0], stored_types(relation)
        order = tuple(Key(place, key.descending, key.nulls_first) for place, key in enumerate(index.keys))
        keys = layout(tuple(types[key.position] for key in index.keys), order)
        distinct, groups, _ = keys.encode_keys(ZSet.of(columns, keys.kinds, len(columns[0]))).group()
        return index.id, distinct, groups

    def _claimed(self, index: int, lock: RowLock, keys: Rows) -> Mask:
        claimed = np.zeros(len(keys), np.bool_)
        for claims in self._rivals():
            for mode in _MODES[lock]:
                claimed |= claims.conflicts(index, mode, keys)
        return claimed
