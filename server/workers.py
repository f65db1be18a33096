"""Where work runs: on the event loop while it is small, and otherwise on a thread that can be interrupted."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ivm.errors import SqlError, SqlState
from ivm.operators.step import Allowance, Pace, TooMuchWork
from server.operations.memory import Crowd, out_of_memory
from server.statements.execution import Interrupt
from storage.errors import Damaged, DiskFull, Expired, StoreError
from storage.kernel.segment import Segment
from storage.memory import Budget, follow_use, require_room
from storage.workspace import Spill

T = TypeVar("T")
Work = Callable[[Pace, Spill | None], T]

INLINE_ROWS = 2000  # Handing work to a thread and back costs about as much as this many rows.
_ROWS_BETWEEN_CHECKS = 16_384  # Of memory. Work that is smaller neither waits nor is refused.
_WAITING_SECONDS = 0.02


def storage_error(error: StoreError) -> SqlError:
    match error:
        case DiskFull():
            hint = "Make room on the disk, raise --max-disk, or DROP or TRUNCATE something."
            return SqlError(SqlState.DISK_FULL, str(error), hint=hint)
        case Damaged():
            hint = "tidewell check lists all damage. REFRESH rebuilds a view; restore a table from a backup."
            return SqlError(SqlState.DATA_CORRUPTED, str(error), hint=hint)
        case Expired():
            return SqlError(SqlState.SNAPSHOT_TOO_OLD, str(error), hint="Start the transaction again.")
    return SqlError(SqlState.IO_ERROR, str(error))


class Interruptible(Pace):
    def __init__(self, interrupt: Interrupt, workers: Workers) -> None:
        self.interrupt = interrupt
        self._workers = workers
        self._spilled = 0

    def spend(self, rows: int) -> None:
        self.interrupt.check()
        if self._workers.closing:
            raise SqlError(SqlState.ADMIN_SHUTDOWN, "terminating connection due to administrator command")

    def expect_delay(self) -> None:
        self.spend(0)

    def explode(self) -> None:
        """Pairs that are only counted or sent take nothing but their client's time."""
        if self._spilled > Budget.limit:
            super().explode()

    def spill(self, segments: Iterable[Segment]) -> None:
        wanted = [each for each in segments if each.data is not None]
        self._workers.spill(wanted)
        self._spilled += sum(each.size for each in wanted if each.data is None)


class _WithinMemory(Interruptible):
    """Once the work turns out to be large it waits for room to start, and fails if memory runs out."""

    _unchecked = 0
    _is_large = False

    def spend(self, rows: int) -> None:
        super().spend(rows)
        self._unchecked += rows
        if self._unchecked < _ROWS_BETWEEN_CHECKS:
            return
        crowd, self._unchecked = self._workers.crowd, 0
        while not self._is_large and not crowd.has_room():
            time.sleep(_WAITING_SECONDS)
            super().spend(0)
        crowd.enter(is_new=not self._is_large)
        self._is_large = True
        require_room(0, "the rows that this statement and others are holding")


class Workers:
    def __init__(self, spill: Spill, threads: int, *, refuses: bool = True) -> None:
        self.spill = spill
        self._refuses = refuses
        self.crowd = Crowd()
        self.closing = False
        self._pool = ThreadPoolExecutor(threads, "worker")

    def pace(self, interrupt: Interrupt) -> Interruptible:
        """For work on these threads."""
        return (_WithinMemory if self._refuses else Interruptible)(interrupt, self)

    async def run(self, work: Work[T], interrupt: Interrupt, *, may_be_small: bool = True) -> T:
        """The work must have no effect but its result, because it may be started twice."""
        if may_be_small:
            try:
                return work(Allowance(INLINE_ROWS), None)
            except TooMuchWork:
                pass
        pace = self.pace(interrupt)
        return await self.call(lambda: work(pace, pace.spill))

    async def call(self, function: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, self._perform, function)
        except StoreError as error:
            raise storage_error(error) from error

    def _perform(self, function: Callable[[], T]) -> T:
        follow_use()
        try:
            return function()
        except MemoryError as error:  # Its traceback would keep all that the work had taken.
            refusal = out_of_memory(error)
        finally:
            self.crowd.leave()
        raise refusal

    def spill_later(self, segments: list[Segment]) -> None:
        """If it fails, they simply stay in memory."""
        if not self.closing:
            self._pool.submit(self.spill, segments)

    def close(self) -> None:
        self.closing = True
        self._pool.shutdown(cancel_futures=True)
