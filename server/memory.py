"""--memory: the sizes that follow from it, and what a client is told when they are not enough."""

import pyarrow as pa

from ivm import zset
from ivm.errors import SqlError, SqlState
from ivm.operators.recursion.loop import Limits
from storage import trace
from storage.memory import Budget, OutOfMemory, used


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
