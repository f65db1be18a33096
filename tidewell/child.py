"""A server in a child process, so that the calling program loads none of the engine."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tidewell.address import DEFAULT_HOST, HTTP_PREFIX, READY_PREFIX

# -P keeps the working directory, and any server.py in it, off the child's path.
OWN_COMMAND = (sys.executable, "-P", "-m", "tidewell")
STOP_SECONDS = 30


class ChildError(Exception):
    """The server did not start. It has said why on standard error."""


class ChildServer:
    """Ready once made. Leaving its `with` block stops it."""

    def __init__(
        self, data: Path, port: int = 0, command: Sequence[str] = OWN_COMMAND, *, http: bool = False
    ) -> None:
        without_http = {} if http else {"TIDEWELL_HTTP_PORT": "0", "TIDEWELL_HTTP_ORIGIN": ""}
        self.process = subprocess.Popen(
            [*command, "serve", "--data", data, "--host", DEFAULT_HOST, "--port", str(port)],
            env={**os.environ, **without_http},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout is not None
        announcement: str = self.process.stdout.readline()
        if not announcement.startswith(READY_PREFIX):
            self.stop()
            raise ChildError("the server did not start")
        self.dsn = announcement.removeprefix(READY_PREFIX).strip()
        has_http = http and os.environ.get("TIDEWELL_HTTP_PORT") != "0"
        self.http_url = self.process.stdout.readline().removeprefix(HTTP_PREFIX).strip() if has_http else None

    def __enter__(self) -> ChildServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.communicate(timeout=STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()  # Safe: every acknowledged write is already on disk.
            self.process.communicate()
