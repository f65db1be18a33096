"""A thread that keeps trying at one source, job or clean-up, and says how it is doing."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from enum import StrEnum
from typing import TYPE_CHECKING, TypeVar

from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from server.connectors.base import Fatal
from server.connectors.options import Options
from server.connectors.tables import Site, explained
from server.statements.execution import Interrupt, Invocation
from server.workers import storage_error
from storage.errors import DiskFull, StoreError

if TYPE_CHECKING:
    from server.database import Database

logger = logging.getLogger(__name__)
T = TypeVar("T")

_FIRST_DELAY_SECONDS = 0.1
_LONGEST_DELAY_SECONDS = 10.0
_ROOM_WORTH_A_TRY = 128 << 10


class State(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    RETRYING = "retrying"
    PAUSED = "paused"
    STOPPED = "stopped"
    FAILED = "failed"
    FINISHED = "finished"


class Superseded(Exception):
    """What it works on was dropped or altered. Any successor goes on from what is stored."""


class Runner:
    """The event loop reads its plain fields, and only its own thread writes them."""

    definition: Hashable = None  # It is replaced when this changes.

    def __init__(self, database: Database, site: Site, title: str, options: Options) -> None:
        self.database = database
        self.site = site
        self.title = title  # "job paid"
        self.state = State.STARTING
        self.error: SqlError | None = None  # The last, also if it has since recovered.
        self.error_time: int | None = None
        self.failures = 0
        self.interrupt = Interrupt()
        self.alarm = threading.Event()  # There may be something to do.
        self._options = options
        self._delay = _FIRST_DELAY_SECONDS
        self._hurry = threading.Event()  # Cuts a back-off short.
        self._loop = asyncio.get_running_loop()
        self._predecessors: list[Runner] = []
        self._thread = threading.Thread(target=self._live, name=title, daemon=True)

    def attempt(self) -> None:
        """Returns when there will never be more to do."""
        raise NotImplementedError

    def start(self, predecessors: list[Runner]) -> None:
        self._predecessors = predecessors
        self._thread.start()

    def hurry(self) -> None:
        self._hurry.set()
        self.alarm.set()

    def stop(self) -> None:
        self.interrupt.fire(SqlError(SqlState.ADMIN_SHUTDOWN, f"{self.title} is stopping"))
        self.hurry()

    @property
    def stopping(self) -> bool:
        return self.interrupt.error is not None

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def note_progress(self) -> None:
        self.state, self._delay = State.RUNNING, _FIRST_DELAY_SECONDS

    def note_error(self, error: Exception, state: State) -> None:
        shown = explained(storage_error(error) if isinstance(error, StoreError) else error, self._options)
        if self.state is not state or self.error is None or self.error.message != shown.message:
            fields = {"task": self.title, "state": state, "sqlstate": shown.state, "error": shown.message}
            logger.warning("a connector has an error", extra=fields)
        self.error, self.error_time, self.state = shown, self.database.now(), state
        self.failures += 1

    def invocation(self, environment: Environment) -> Invocation:
        return Invocation((), environment, self.interrupt, lambda severity, notice: None)

    def on_loop(self, work: Callable[[], Awaitable[T]]) -> T:
        async def run() -> T:
            return await work()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def tell_loop(self, work: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(work)

    def _await_room(self) -> None:
        """Each try fails a tick that others share, so it waits for a sign that the next may not."""

        def stored() -> int:
            return sum(trace.size for trace in self.database.published.traces.values())

        disk, before = self.database.disk, stored()
        was_full, deadline = disk.is_full(), time.monotonic() + _LONGEST_DELAY_SECONDS
        while not self._hurry.wait(_FIRST_DELAY_SECONDS):
            has_changed = was_full or stored() < before - _ROOM_WORTH_A_TRY or time.monotonic() > deadline
            if has_changed and not disk.is_full():
                break
        self._delay = _FIRST_DELAY_SECONDS

    def _live(self) -> None:
        while self._predecessors:
            self._predecessors.pop()._thread.join()
        while not self.stopping:
            self._hurry.clear()
            try:
                self.attempt()
                self.state = State.FINISHED
                return
            except Fatal as error:
                self.note_error(error, State.FAILED)
                return
            except Superseded:
                pass
            except Exception as error:
                if self.stopping:
                    return
                full = isinstance(error, DiskFull) or getattr(error, "state", None) is SqlState.DISK_FULL
                self.note_error(error, State.PAUSED if full else State.RETRYING)
                if full:
                    self._await_room()
            if not self.stopping:
                self._hurry.wait(self._delay)
            self._delay = min(2 * self._delay, _LONGEST_DELAY_SECONDS)
