"""Row locks. A transaction's locks are private traces of keys, in which other writers look up their own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import IntEnum

import numpy as np
from msgspec import Struct

from ivm.batches.zset import Mask
from storage.kernel.rows import Rows
from storage.trace import Trace


class Mode(IntEnum):
    UPDATE = 0  # To insert, change or delete the row under a key.
    SHARE = 1  # To keep it as it is.
    REMOVE = 2  # To take away a key that a foreign key may refer to.
    REFER = 3  # To keep such a key there, whatever happens to the rest of its row.
    FIND = 4  # To rely on a key's being taken. It is never held, and waits only for those who wrote the row.


_CONFLICTS = {
    Mode.UPDATE: (Mode.UPDATE, Mode.SHARE),
    Mode.SHARE: (Mode.UPDATE,),
    Mode.REMOVE: (Mode.REFER,),
    Mode.REFER: (Mode.REMOVE,),
    Mode.FIND: (),
}


def slot(index: int, mode: Mode) -> int:
    """Where the keys of this index that are held in this mode are kept."""
    return index * len(Mode) + mode


class Claims(Struct, frozen=True, eq=False):
    held: Mapping[int, Trace]  # By slot.
    added: Mapping[int, Trace]  # By index. A key that was written is claimed without being listed again.

    def conflicts(self, index: int, mode: Mode, keys: Rows) -> Mask:
        """Which of these keys another transaction may not take in this mode."""
        claimed = np.zeros(len(keys), np.bool_)
        for mask in self._matches(index, mode, keys):
            claimed |= mask
        return claimed

    def first_conflict(self, index: int, mode: Mode, keys: Rows) -> int | None:
        return min((int(mask.argmax()) for mask in self._matches(index, mode, keys)), default=None)

    def _matches(self, index: int, mode: Mode, keys: Rows) -> Iterator[Mask]:
        traces = [self.held.get(slot(index, other)) for other in _CONFLICTS[mode]]
        if mode is Mode.FIND or Mode.UPDATE in _CONFLICTS[mode]:
            traces.append(self.added.get(index))
        for trace in filter(None, traces):
            found, starts = trace.lookup(keys)
            if found:
                yield starts[1:] != starts[:-1]
