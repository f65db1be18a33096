"""Row locks. A transaction's locks are private traces of keys, in which other writers look up their own."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from storage.kernel.rows import Rows
from storage.trace import Trace


class Mode(IntEnum):
    UPDATE = 0  # To insert, change or delete the row under a key.
    SHARE = 1  # To keep it as it is.
    REMOVE = 2  # To take away a key that a foreign key may refer to.
    REFER = 3  # To keep such a key there, whatever happens to the rest of its row.


_CONFLICTS = {
    Mode.UPDATE: (Mode.UPDATE, Mode.SHARE),
    Mode.SHARE: (Mode.UPDATE,),
    Mode.REMOVE: (Mode.REFER,),
    Mode.REFER: (Mode.REMOVE,),
}


def slot(index: int, mode: Mode) -> int:
    """Where the keys of this index that are held in this mode are kept."""
    return index * len(Mode) + mode


class Claims(NamedTuple):
    held: Mapping[int, Trace]  # By slot.
    added: Mapping[int, Trace]  # By index. A key that was written is claimed without being listed again.

    def first_conflict(self, index: int, mode: Mode, keys: Rows) -> int | None:
        """The place of the first of these keys that another transaction may not take in this mode."""
        traces = [self.held.get(slot(index, other)) for other in _CONFLICTS[mode]]
        if Mode.UPDATE in _CONFLICTS[mode]:
            traces.append(self.added.get(index))
        places = []
        for trace in filter(None, traces):
            found, starts = trace.lookup(keys)
            if found:
                places.append(int(starts.nonzero()[0][0]) - 1)
        return min(places, default=None)
