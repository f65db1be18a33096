"""What passes between a session and its transaction when a statement runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec import Struct

from ivm.batches.zset import ZSet
from ivm.environment import Environment
from ivm.errors import SqlError


class Interrupt:
    """Stops one statement: between two batches on a worker, or at once while it waits."""

    __slots__ = ("error", "wake")

    def __init__(self) -> None:
        self.error: SqlError | None = None
        self.wake: Callable[[], None] | None = None  # Set by whatever the statement is waiting for.

    def fire(self, error: SqlError) -> None:
        self.error = error
        if self.wake is not None:
            self.wake()

    def check(self) -> None:
        if self.error is not None:
            raise self.error


class Invocation(Struct):
    """One run of a statement."""

    params: Sequence[Any]  # Working values.
    environment: Environment
    interrupt: Interrupt
    notify: Callable[[str, SqlError], None]  # Takes "NOTICE" or "WARNING". Called on the event loop.
    lock_timeout: float = 0.0  # Seconds that each wait for a lock may last; 0 is no limit.


class RowStream(Protocol):
    """A statement's rows, a bounded batch at a time. Every weight is 1."""

    endless: bool  # A subscription: send each batch at once, and let FETCH return what is ready.

    async def next(self, interrupt: Interrupt, timeout: float | None = None) -> ZSet | None:
        """None at the end. Only an endless stream heeds the timeout, and returns no rows when it passes."""

    def close(self) -> None: ...


class Outcome(Struct):
    tag: str  # The whole command tag. For SELECT and SUBSCRIBE the session adds the count of rows sent.
    rows: RowStream | None = None
