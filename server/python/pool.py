"""The children that run functions. A step borrows one at a time, so a crash or a kill costs no other."""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ivm.errors import SqlState, unsupported
from ivm.python.code import Code
from ivm.python.host import Runner, Stopped
from server.python.process import POLL_SECONDS, Child, Overdue

_LOADING = "server.python.child.loading"
LOAD_SECONDS = 60.0  # To start, and to run a module's own statements, which may import much.
_START_SECONDS = 0.3
_IDLE_SECONDS = 60.0
_CORES = os.cpu_count() or 1
_MOST_CHILDREN = max(16, 2 * _CORES)


class _Member(Child):
    def __init__(self, generation: int) -> None:
        super().__init__()
        self.generation = generation
        self.prepared: dict[Code, set[str]] = {}  # With the handlers that have been used.
        self.last_used = 0.0


class Pool:
    def __init__(self) -> None:
        self._idle: list[_Member] = []  # In the order in which they came back.
        self._generation = 0
        self._packages: set[str] = set()  # Those that this generation has been asked to import from.
        self._lent = 0
        self._changed = threading.Condition()

    @contextmanager
    def running(self, code: Code, check: Callable[[], None]) -> Iterator[Runner]:
        if asyncio._get_running_loop() is not None:
            hint = "Call it in a select list or in WHERE."
            raise unsupported(f'Python function "{code.name}" in this place', hint=hint)
        child = self._take(code, check)

        def call(timeout: float, name: str, *arguments: Any) -> Any:
            try:
                return child.call(f"{_LOADING}:{name}", code, *arguments, timeout=timeout, check=check)
            except Overdue:
                raise overdue(code, timeout) from None
            except ChildProcessError as error:
                message = f'Python function "{code.name}" has crashed: {error}'
                raise Stopped(SqlState.EXTERNAL_ROUTINE_EXCEPTION, message) from None

        def runner(handler: str, *arguments: Any) -> Any:
            if handler not in child.prepared.setdefault(code, set()):
                call(max(code.timeout, LOAD_SECONDS), "prepare", handler)
                child.prepared[code].add(handler)
            return call(code.timeout, "dispatch", handler, *arguments)

        try:
            yield runner
        finally:
            self._give_back(child)

    def _take(self, code: Code, check: Callable[[], None]) -> _Member:
        """A busy child is often free again sooner than another could start."""
        patience = time.monotonic() + _START_SECONDS
        with self._changed:
            while not self._idle and self._lent >= (
                _CORES if time.monotonic() < patience else _MOST_CHILDREN
            ):
                check()
                self._changed.wait(POLL_SECONDS)
            child = max(reversed(self._idle), key=lambda each: code in each.prepared, default=None)
            if child is not None:
                self._idle.remove(child)
            self._lent += 1
            if code.package is not None:
                self._packages.add(code.package)
        if child is not None and child.is_alive:
            return child
        if child is not None:
            child.close()
        try:
            return _Member(self._generation)
        except OSError as error:
            self._give_back(None)
            raise Stopped(SqlState.IO_ERROR, f"could not start a process for Python: {error}") from None

    def _give_back(self, child: _Member | None) -> None:
        with self._changed:
            self._lent -= 1
            self._changed.notify()
            if child is not None and not child.busy and child.generation == self._generation:
                child.last_used = time.monotonic()
                self._idle.append(child)
                return
        if child is not None:
            child.close()

    def trim(self) -> None:
        """Ends a child that has long been idle. The last one stays, so that no write waits for a start."""
        if len(self._idle) < 2:
            return
        with self._changed:
            if len(self._idle) < 2 or time.monotonic() - self._idle[0].last_used < _IDLE_SECONDS:
                return
            child = self._idle.pop(0)
        child.close()

    def reload_for(self, code: Code, *, replaces: bool) -> None:
        """Before CREATE FUNCTION: a module that children have imported for it may have been edited since."""
        if replaces or code.package in self._packages:
            self.retire()

    def retire(self) -> None:
        """Ends each child as soon as it is idle. Those that follow import their modules afresh."""
        with self._changed:
            idle, self._idle = self._idle, []
            self._generation += 1
            self._packages = set()
        for child in idle:
            child.close()


def overdue(code: Code, timeout: float) -> Stopped:
    return Stopped(
        SqlState.EXTERNAL_ROUTINE_EXCEPTION,
        f'Python function "{code.name}" was stopped at its timeout of {timeout:g} s',
        hint="If one call needs longer, create the function with SET timeout = '1 min'.",
    )
