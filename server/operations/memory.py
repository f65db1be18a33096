"""--memory: the sizes that follow from it, how much may run at once, and the error when it is used up."""

import time
from threading import get_ident

import pyarrow as pa

from ivm.batches import zset
from ivm.errors import SqlError, SqlState
from ivm.operators.recursion.loop import Limits
from storage import trace
from storage.memory import Budget, OutOfMemory, used

_BYTES_EACH = 64 << 20  # About what a large statement holds at a time.
_GROWING_SECONDS = 0.25  # By then it holds that.


def set_limit(size: int) -> None:
    """Before the server starts. Larger batches would be no faster, so more memory lets more run at once."""
    Budget.limit, Budget.lookup_bytes = size, size // 4
    zset.Sizes.batch_rows = min(size >> 13, 65_536)
    zset.Sizes.batch_bytes = min(size // 64, 16 << 20)
    zset.Sizes.surplus_pairs = size // 8
    trace.Sizes.spill_bytes = min(size // 64, 8 << 20)
    trace.Sizes.passing_bytes = size // 16
    Limits.size = size // 4
    # With one allocator, what Arrow frees is there for the kernels, and one call gives it all back.
    pa.set_memory_pool(pa.system_memory_pool())


def out_of_memory(error: MemoryError) -> SqlError:
    return SqlError(
        SqlState.OUT_OF_MEMORY,
        f"out of memory for {error}" if isinstance(error, OutOfMemory) else "out of memory",
        detail=f"The server may use {Budget.limit >> 20} MB, and is using {used() >> 20} MB.",
        hint="Work on less at a time, or start the server with a larger --memory.",
    )


class Crowd:
    """The threads that are doing large work. Past a few, more would only take memory, so they wait."""

    def __init__(self) -> None:
        self._threads: set[int] = set()
        self._last_entry = 0.0

    def has_room(self) -> bool:
        """Also while the others turn out to need little, or a few long queries would keep all waiting."""
        if len(self._threads) < max(Budget.limit // _BYTES_EACH, 1):
            return True
        return time.monotonic() - self._last_entry > _GROWING_SECONDS and used() < Budget.limit * 2 // 3

    def enter(self, *, is_new: bool) -> None:
        self._threads.add(get_ident())
        if is_new:
            self._last_entry = time.monotonic()

    def leave(self) -> None:
        self._threads.discard(get_ident())
