"""How much of the disk a write may take.

The data file is allocated ahead of what it holds. The last part is a reserve that no other program can take,
so that when the disk is full there is still room for the writes that free some.
"""

import os
import resource
import shutil
import sys
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

JOURNAL_BYTES = 256 << 10
INLINE_BYTES = 1600  # A segment up to this is in its listing, which still shares a B-tree leaf.
LISTING_COST = 2048  # About the most bytes of a leaf that a listing takes.
_OTHER_FILES = JOURNAL_BYTES + (128 << 10)
_LEAST_RESERVE, _MOST_RESERVE = 1 << 20, 256 << 20
_LEAST_STEP, _MOST_STEP = 1 << 20, 64 << 20


class Purpose(IntEnum):
    """What a write is for. The number is how many eighths of the reserve it must leave."""

    GROWTH = 8
    UPKEEP = 4  # It frees space in the end, as a merge does.
    RELIEF = 1  # It frees space at once.


class Space:
    def __init__(self, file: Path, limit: int | None) -> None:
        self.limit = limit  # For the whole directory.
        self._file = file
        self._most = sys.maxsize if limit is None else limit - _OTHER_FILES

    @property
    def allocated(self) -> int:
        return self._file.stat().st_size

    def spare(self, used: int, purpose: Purpose) -> int:
        """What is left when the file holds this much, after growing it if need be. Negative is too little."""
        needed, step = used + _reserve(used), min(max(used // 128, _LEAST_STEP), _MOST_STEP)
        allocated = self.allocated
        for least, size in ((needed + step, needed + 2 * step), (needed, needed)):
            if allocated < min(least, self._most):
                allocate(self._file, allocated, min(size, self._most))
                allocated = self.allocated
        usable = allocated if purpose is Purpose.RELIEF else min(allocated, self._most)
        return usable - used - _reserve(used) * purpose // 8

    def room(self, used: int, purpose: Purpose) -> int:
        """As `spare`, if the file grew all that it could. A guess, which allocates nothing."""
        reachable = min(self.allocated + shutil.disk_usage(self._file).free, self._most)
        if (largest_file := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) >= 0:
            reachable = min(reachable, largest_file)
        return reachable - used - _reserve(reachable) * purpose // 8

    def obstacle(self, used: int) -> str:
        if self.limit is not None and self.allocated >= min(self._most, used + _reserve(used)):
            return f"it has reached its limit of {self.limit / (1 << 20):,.0f} MB"
        return "there is no space left for it"


def allocate(file: Path, start: int, end: int) -> None:
    """As far as it can. The file's size shows how far that was."""
    with suppress(OSError), open(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as opened:
        if sys.platform != "darwin":
            os.posix_fallocate(opened.fileno(), start, end - start)
        elif file.stat().st_size < end:  # APFS copies on write, and so can promise no room.
            opened.truncate(end)


def _reserve(used: int) -> int:
    return min(max(used // 32, _LEAST_RESERVE), _MOST_RESERVE)
