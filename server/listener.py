"""The server process: its interpreter settings, its listening socket, and its signals."""

from __future__ import annotations

import asyncio
import gc
import ipaddress
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import uvloop

from server.connection import MAX_SOCKETS, Connections
from server.database import Database
from storage.store import StoreError

RECURSION_LIMIT = 20_000
THREAD_STACK_BYTES = 256 << 20  # Enough for that many frames, even when each passes through C.
# Arrow and LMDB drop the GIL at every call. A thread that wants it back from a busy event loop waits this long.
SWITCH_INTERVAL_SECONDS = 0.0002
GC_THRESHOLDS = (50_000, 20, 100)


class StartError(Exception):
    """The server cannot start. The message is for the user."""


def serve(data: Path, host: str, port: int, on_ready: Callable[[str, int], None]) -> None:
    """Blocks until SIGINT or SIGTERM. Port 0 picks a free one."""
    if os.environ.get("TIDEWELL_PASSWORD"):
        raise StartError("TIDEWELL_PASSWORD is set, but passwords are not supported: anyone could log in")
    sys.setrecursionlimit(RECURSION_LIMIT)
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    threading.stack_size(THREAD_STACK_BYTES)
    stop: Future[None] = Future()

    def request_stop(*_: object) -> None:
        if not stop.done():
            stop.set_result(None)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, request_stop)
    # The event loop binds statements, so it too needs a large stack, which the main thread cannot be given.
    with _listen(host, port) as listening, ThreadPoolExecutor(1, "event-loop") as thread:
        thread.submit(uvloop.run, _run(data, listening, stop, on_ready)).result()


def _listen(host: str, port: int) -> socket.socket:
    address = None
    with suppress(ValueError):
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    if address is None or not address.is_loopback:
        raise StartError(f"cannot listen on {host}: without passwords, only a loopback address is allowed")
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    try:
        return socket.create_server((str(address), port), family=family, backlog=MAX_SOCKETS)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise StartError(f"cannot listen on {host} port {port}: {reason}") from error


async def _run(
    data: Path, listening: socket.socket, stop: Future[None], on_ready: Callable[[str, int], None]
) -> None:
    try:
        database = Database(data)
    except StoreError as error:
        raise StartError(str(error)) from error
    await database.start()
    try:
        # What exists by now lives as long as the process, so the collector need never look at it again.
        gc.freeze()
        gc.set_threshold(*GC_THRESHOLDS)
        connections = Connections(database)
        loop = asyncio.get_running_loop()
        server = await loop.create_server(connections.accept, sock=listening, backlog=MAX_SOCKETS)
        on_ready(*listening.getsockname()[:2])
        await asyncio.wrap_future(stop)
        server.close()
        await connections.close()
    finally:
        await database.close()
