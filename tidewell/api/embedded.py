"""The servers that this program has started. Those who open one directory share its server."""

from __future__ import annotations

import atexit
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tidewell.child import ChildError, ChildServer

_servers: dict[Path, ChildServer] = {}
_users = Counter[ChildServer]()
_guard = threading.Lock()


@contextmanager
def serving(data: Path, port: int) -> Iterator[str]:
    """Gives its address. Running a notebook's cell again thus finds the server that the first run left."""
    data = data.resolve()
    with _guard:
        server = _servers.get(data)
        if server is None or server.process.poll() is not None:
            try:
                server = _servers[data] = ChildServer(data, port)
            except ChildError as error:
                raise psycopg.OperationalError(str(error)) from None
        elif port and f":{port}/" not in server.dsn:
            raise psycopg.OperationalError(f"this program already serves {data} at {server.dsn}")
        _users[server] += 1
    try:
        yield server.dsn
    finally:
        with _guard:
            if server in _users:
                _users[server] -= 1
                if not _users[server]:
                    del _users[server]
                    server.stop()


@atexit.register
def _stop_all() -> None:
    while _users:
        _users.popitem()[0].stop()


os.register_at_fork(after_in_child=_users.clear)  # They are the parent's to stop.
