"""One child process, as the server sees it. All users' code runs in one of these."""

from __future__ import annotations

import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from server.python.channel import Channel, encoded
from server.python.child.main import Reply

_ROOT = str(Path(__file__).parents[2])
# Our packages come from where the server's did, whatever is on the user's path.
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import tidewell; from server.python.child import main;"
    "del sys.path[0]; main.serve(*map(int, sys.argv[2:]))"
)
POLL_SECONDS = 0.05
_EXIT_SECONDS = 1.0
_STDERR = 2


class Overdue(Exception):
    """The child has made no progress for too long."""


class Child:
    """It serves one request at a time, for one thread at a time.

    A request names a handler, `package.module:function`, which the child imports and calls. If that raises,
    so does `answer`, with a SqlError, and the child can be used again. After any other exception it is
    still `busy`, and has to be closed: ChildProcessError if it has ended, Overdue, or what `check` raised.
    """

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        ours.settimeout(POLL_SECONDS)
        self._channel = Channel(ours)
        self._readable = select.poll()
        self._readable.register(ours, select.POLLIN)
        watched, self._lifeline = os.pipe()  # It closes however the server ends.
        self.busy = False
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _START, _ROOT, str(theirs.fileno()), str(watched)],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,
                pass_fds=[theirs.fileno(), watched],
                start_new_session=True,
                env={**os.environ, "PYTHONHASHSEED": "0"},  # So that a set has one order in all of them.
            )
        except OSError:
            ours.close()
            os.close(self._lifeline)
            raise
        finally:
            theirs.close()
            os.close(watched)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, handler: str, *arguments: Any, timeout: float, check: Callable[[], None] = lambda: None
    ) -> Any:
        self.ask(handler, *arguments, timeout=timeout, check=check)
        return self.answer(timeout, check)

    def ask(
        self, handler: str, *arguments: Any, timeout: float, check: Callable[[], None] = lambda: None
    ) -> None:
        self.send((handler, arguments), timeout, check)

    def send(self, message: Any, timeout: float, check: Callable[[], None] = lambda: None) -> None:
        request = encoded(message)
        self.busy = True
        try:
            self._channel.send(request, _deadline(timeout, check))
        except OSError:
            raise self._ended() from None

    def fileno(self) -> int:
        return self._channel.socket.fileno()

    def has_answer(self, seconds: float) -> bool:
        return bool(self._readable.poll(seconds * 1000))

    def answer(self, timeout: float, check: Callable[[], None] = lambda: None) -> Any:
        """The timeout starts again whenever the handler shows progress. `check` is called while it waits."""
        while True:
            try:
                kind, value = self._channel.receive(_deadline(timeout, check))
            except (EOFError, OSError):
                raise self._ended() from None
            if kind is Reply.PROGRESS:
                check()
                continue
            self.busy = False
            if kind is Reply.ERROR:
                raise value
            return value

    def _ended(self) -> ChildProcessError:
        try:
            status = self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return ChildProcessError("its process closed the connection to the server")
        if status < 0:
            return ChildProcessError(
                f"its process was ended by signal {-status} ({signal.strsignal(-status)})"
            )
        return ChildProcessError(f"its process ended with status {status}")

    def close(self) -> None:
        """Kills it, and the processes that it has started."""
        if self._channel.socket.fileno() < 0:
            return
        if self._process.returncode is None:  # Once it has been waited for, its id may be another's.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._channel.socket.close()
        os.close(self._lifeline)
        self._process.wait()


def _deadline(timeout: float, check: Callable[[], None]) -> Callable[[], None]:
    end = time.monotonic() + timeout

    def waiting() -> None:
        check()
        if time.monotonic() > end:
            raise Overdue

    return waiting
