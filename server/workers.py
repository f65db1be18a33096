"""Where work runs: on the event loop while it is small, and otherwise on a thread that can be interrupted."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ivm.errors import SqlError, SqlState
from ivm.operators.step import Allowance, Pace, TooMuchWork
from server.execution import Interrupt
from storage.kernel.segment import Segment
from storage.store import DiskFull, StoreError
from storage.workspace import Spill

T = TypeVar("T")
Work = Callable[[Pace, Spill | None], T]

INLINE_ROWS = 2000  # Handing work to a thread and back costs about as much as this many rows.


def storage_error(error: StoreError) -> SqlError:
    return SqlError(SqlState.DISK_FULL if isinstance(error, DiskFull) else SqlState.IO_ERROR, str(error))


class Interruptible(Pace):
    def __init__(self, interrupt: Interrupt, workers: Workers) -> None:
        self.interrupt = interrupt
        self._workers = workers

    def spend(self, rows: int) -> None:
        self.interrupt.check()
        if self._workers.closing:
            raise SqlError(SqlState.ADMIN_SHUTDOWN, "terminating connection due to administrator command")

    def expect_delay(self) -> None:
        self.spend(0)


class Workers:
    def __init__(self, spill: Spill, threads: int) -> None:
        self.spill = spill
        self.closing = False
        self._pool = ThreadPoolExecutor(threads, "worker")

    async def run(self, work: Work[T], interrupt: Interrupt, *, may_be_small: bool = True) -> T:
        """The work must have no effect but its result, because it may be started twice."""
        if may_be_small:
            try:
                return work(Allowance(INLINE_ROWS), None)
            except TooMuchWork:
                pass
        pace = Interruptible(interrupt, self)
        return await self.call(lambda: work(pace, self.spill))

    async def call(self, function: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, function)
        except StoreError as error:
            raise storage_error(error) from error

    def spill_later(self, segments: list[Segment]) -> None:
        """If it fails, they simply stay in memory."""
        if not self.closing:
            self._pool.submit(self.spill, segments)

    def close(self) -> None:
        self.closing = True
        self._pool.shutdown(cancel_futures=True)
