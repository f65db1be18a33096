"""The children that run functions. A step borrows one at a time, so a crash or a kill costs no other."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ivm.errors import SqlState, unsupported
from ivm.python.code import Code
from ivm.python.host import Runner, Stopped
from server.python.process import Child, Overdue

_LOADING = "server.python.child.loading"
LOAD_SECONDS = 60.0  # To start, and to run a module's own statements, which may import much.
_MOST_IDLE = 4


class _Member(Child):
    def __init__(self, generation: int) -> None:
        super().__init__()
        self.generation = generation
        self.loaded: set[Code] = set()


class Pool:
    def __init__(self) -> None:
        self._idle: list[_Member] = []
        self._generation = 0
        self._lock = threading.Lock()

    @contextmanager
    def running(self, code: Code, check: Callable[[], None]) -> Iterator[Runner]:
        if asyncio._get_running_loop() is not None:
            hint = "Call it in a select list or in WHERE."
            raise unsupported(f'Python function "{code.name}" in this place', hint=hint)
        child = self._take(code)

        def call(timeout: float, name: str, *arguments: Any) -> Any:
            try:
                return child.call(f"{_LOADING}:{name}", code, *arguments, timeout=timeout, check=check)
            except Overdue:
                raise overdue(code, timeout) from None
            except ChildProcessError as error:
                message = f'Python function "{code.name}" has crashed: {error}'
                raise Stopped(SqlState.EXTERNAL_ROUTINE_EXCEPTION, message) from None

        def runner(handler: str, *arguments: Any) -> Any:
            return call(code.timeout, "dispatch", handler, *arguments)

        try:
            if code not in child.loaded:
                call(max(code.timeout, LOAD_SECONDS), "prepare")
                child.loaded.add(code)
            yield runner
        finally:
            self._give_back(child)

    def _take(self, code: Code) -> _Member:
        while True:
            with self._lock:
                if not self._idle:
                    break
                child = max(reversed(self._idle), key=lambda each: code in each.loaded)
                self._idle.remove(child)
            if child.is_alive:
                return child
            child.close()
        try:
            return _Member(self._generation)
        except OSError as error:
            raise Stopped(SqlState.IO_ERROR, f"could not start a process for Python: {error}") from None

    def _give_back(self, child: _Member) -> None:
        with self._lock:
            if not child.busy and child.generation == self._generation and len(self._idle) < _MOST_IDLE:
                self._idle.append(child)
                return
        child.close()

    def retire(self) -> None:
        """Ends each child as soon as it is idle. Those that follow import their modules afresh."""
        with self._lock:
            idle, self._idle = self._idle, []
            self._generation += 1
        for child in idle:
            child.close()


def overdue(code: Code, timeout: float) -> Stopped:
    return Stopped(
        SqlState.EXTERNAL_ROUTINE_EXCEPTION,
        f'Python function "{code.name}" was stopped at its timeout of {timeout:g} s',
        hint="If one call needs longer, create the function with SET timeout = '1 min'.",
    )
