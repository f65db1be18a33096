"""The one limit on the process's memory, and the check of whatever cannot be spilled or done in parts."""

import gc

from storage.kernel.memory import release_freed_memory, used

__all__ = ["Budget", "OutOfMemory", "afford", "follow_use", "require_room", "used"]

_UNCHECKED_BYTES = 4 << 20  # Asking the system takes microseconds, so small amounts are added up first.


class Budget:
    limit = 1 << 30
    lookup_bytes = limit // 4  # What one lookup may return.
    unchecked = 0
    haste = 1  # Private rows spill so many times sooner.


class OutOfMemory(MemoryError):
    """Its text says what needed the memory."""


def follow_use() -> None:
    """Called every so often. Many open transactions, each too small to spill, could add up to any amount."""
    Budget.haste = 32 if used() > Budget.limit * 5 // 8 else 1


def afford(size: int, what: str) -> None:
    """Before taking about so many bytes."""
    Budget.unchecked += size
    if Budget.unchecked > _UNCHECKED_BYTES:
        Budget.unchecked = 0
        require_room(size, what)


def require_room(size: int, what: str) -> None:
    """An eighth is kept back for the batches under way, and for small statements, which never ask."""
    most = Budget.limit - Budget.limit // 8 - size
    if most > 0 and used() > most:
        release_freed_memory()
        if used() > most:
            gc.collect()  # The traceback of a statement that failed is a cycle, which holds its rows.
            release_freed_memory()
    if used() > most:
        raise OutOfMemory(what)
