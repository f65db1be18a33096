"""The thread and the child process that make one model's or function's calls, for all who want them."""

from __future__ import annotations

import os
import select
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from ivm.errors import SqlError, SqlState
from server.models.schedule import Item, Schedule
from server.models.services import Service
from server.python.child.awaiting import Failure, Task, timed_out
from server.python.process import Child, Overdue

_LOAD_SECONDS = 1800.0  # It may have to download the model.
_IDLE_SECONDS = 600.0


def started(task: Task, check: Callable[[], None]) -> Child:
    """A child that is ready for calls. It raises SqlError."""
    state = SqlState.EXTERNAL_ROUTINE_EXCEPTION
    try:
        child = Child()
        try:
            child.call("server.python.child.awaiting:serve", task, timeout=_LOAD_SECONDS, check=check)
        except BaseException:
            child.close()
            raise
    except Overdue:
        raise SqlError(state, f"it did not load within {_LOAD_SECONDS:g} s") from None
    except OSError as error:
        raise SqlError(state, f"it could not be loaded: {error}") from None
    return child


class Caller:
    """Both start with the first row, and end when there has long been none."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.schedule = Schedule(service.limits, service.shown)
        # With this many rows on order, a call can start as soon as another ends.
        self.window = 2 * service.limits.concurrency * service.limits.batch_size
        self._lock = threading.Lock()
        self._bell: int | None = None  # While the thread lives.
        self._patience = _IDLE_SECONDS
        self._child: Child | None = None
        self._task: Task | None = None
        self._worked = 0.0  # When it last started all the calls that were due.

    def submit(self, items: Iterable[Item]) -> None:
        with self._lock:
            self.schedule.new.extend(items)
            if self._bell is None:
                heard, self._bell = os.pipe()
                os.set_blocking(self._bell, False)
                threading.Thread(
                    target=self._live, args=(heard,), name=self.service.title, daemon=True
                ).start()
            self._ring()

    def retire(self) -> None:
        """It ends as soon as it is idle."""
        with self._lock:
            self._patience = 0.0
            self._ring()

    def _ring(self) -> None:
        if self._bell is not None:
            with suppress(BlockingIOError):
                os.write(self._bell, b"\0")

    def _live(self, heard: int) -> None:
        schedule, idle_since = self.schedule, time.monotonic()
        while True:
            if not schedule.is_idle:
                self._work()
                idle_since = time.monotonic()
            with self._lock:
                now = time.monotonic()
                if schedule.is_idle and now >= idle_since + self._patience:
                    assert self._bell is not None
                    child, self._child = self._child, None
                    os.close(self._bell)
                    self._bell = None
                    break
                until = idle_since + self._patience if schedule.is_idle else schedule.next_time(self._worked)
            self._wait(heard, None if until is None else max(until - now, 0))
        os.close(heard)
        if child is not None:
            child.close()

    def _wait(self, heard: int, seconds: float | None) -> None:
        poll = select.poll()
        poll.register(heard, select.POLLIN)
        if self._child is not None and self.schedule.running:
            poll.register(self._child, select.POLLIN)
        if heard in dict(poll.poll(None if seconds is None else seconds * 1000)):
            os.read(heard, 4096)

    def _work(self) -> None:
        schedule, timeout = self.schedule, self.service.limits.timeout
        while True:
            try:
                self._collect()
                if schedule.is_idle:
                    return
                if not schedule.running and self._child is not None and not self._child.is_alive:
                    self._lose(None)
                if self._child is None:
                    self._task = self.service.task()
                    self._child = started(self._task, lambda: None)
                self._worked = time.monotonic()
                if calls := schedule.start(self._worked):
                    self._child.send(calls, timeout)
                if (schedule.deadline or self._worked) < self._worked:
                    raise Overdue
                return
            except Overdue:
                self._lose(timed_out(timeout))
            except ChildProcessError as error:
                self._lose(SqlError(SqlState.EXTERNAL_ROUTINE_EXCEPTION, f"it has crashed: {error}"))
            except Exception as error:
                self._lose(None)
                known = (
                    error if isinstance(error, SqlError) else SqlError(SqlState.INTERNAL_ERROR, repr(error))
                )
                schedule.give_up(known)

    def _collect(self) -> None:
        while self._child is not None and self.schedule.running and self._child.has_answer(0):
            number, outcome = self._child.answer(self.service.limits.timeout)
            if isinstance(outcome, Failure) and self.service.task() != self._task:
                self._lose(None)  # A secret has been changed, which may be all that it needs.
            else:
                self.schedule.ended(number, outcome, time.monotonic())

    def _lose(self, error: SqlError | None) -> None:
        if self._child is not None:
            self._child.close()
        self._child = None
        self.schedule.lost(error, time.monotonic())
