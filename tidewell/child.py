"""A server in a child process, so that the calling program loads none of the engine."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from tidewell.address import DEFAULT_HOST, HTTP_PREFIX, READY_PREFIX

# -P keeps the working directory, and any server.py in it, off the child's path.
OWN_COMMAND = (sys.executable, "-P", "-m", "tidewell")
STOP_SECONDS = 30


class ChildError(Exception):
    """The server did not start."""


class ChildServer:
    """Ready once made. It stops with its `with` block, or with this process, however that ends."""

    def __init__(
        self, data: Path, port: int = 0, command: Sequence[str] = OWN_COMMAND, *, http: bool = False
    ) -> None:
        without_http = {} if http else {"TIDEWELL_HTTP_PORT": "0", "TIDEWELL_HTTP_ORIGIN": ""}
        self.process = subprocess.Popen(
            [*command, "serve", "--child", "--data", data, "--host", DEFAULT_HOST, "--port", str(port)],
            env={**os.environ, **without_http},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,  # Ctrl-C, or interrupting a notebook's cell, is meant for this process.
        )
        assert self.process.stdout is not None and self.process.stderr is not None
        _running.add(self)
        self._early: list[str] | None = []  # What it says before it is ready, which may be why it never is.
        self._relays = [_relay(self.process.stderr, self._complain)]
        try:
            announcement: str = self.process.stdout.readline()
        except KeyboardInterrupt:
            self.stop()
            raise
        if not announcement.startswith(READY_PREFIX):
            self.stop()
            reason = "".join(self._early).strip().removeprefix("Error: ")
            raise ChildError(f"the server did not start: {reason or announcement}")
        self.dsn = announcement.removeprefix(READY_PREFIX).strip()
        has_http = http and os.environ.get("TIDEWELL_HTTP_PORT") != "0"
        self.http_url = self.process.stdout.readline().removeprefix(HTTP_PREFIX).strip() if has_http else None
        early, self._early = self._early, None
        sys.stderr.writelines(early)
        self._relays.append(_relay(self.process.stdout, lambda line: print(line, end="", flush=True)))

    def __enter__(self) -> ChildServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()  # Safe: every acknowledged write is already on disk.
            self.process.wait()
        self._let_go()
        for relay in self._relays:
            relay.join(1)  # A process of its own may still hold the pipe.

    def _let_go(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.close()

    def _complain(self, line: str) -> None:
        if (early := self._early) is None:
            print(line, end="", file=sys.stderr, flush=True)
        else:
            early.append(line)


def _relay(pipe: IO[str], write: Callable[[str], None]) -> threading.Thread:
    """A pipe that nobody reads would fill up, and stall the server."""

    def run() -> None:
        with pipe:
            for line in pipe:
                with suppress(OSError, ValueError):
                    write(line)

    thread = threading.Thread(target=run, name="tidewell-output", daemon=True)
    thread.start()
    return thread


def follow_parent() -> None:
    """In the child. Only the parent holds the other end of its input, so that ends when the parent does."""

    def wait() -> None:
        with suppress(ConnectionError):
            while os.read(0, 1024):
                pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait, name="parent", daemon=True).start()


def _disown_all() -> None:
    """A fork of the parent must not keep its servers alive."""
    for server in _running:
        server._let_go()


_running = weakref.WeakSet[ChildServer]()
os.register_at_fork(after_in_child=_disown_all)
