"""The server process: its interpreter settings, its listening socket, and its signals."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import uvloop

from server.database import Database
from server.http.port import HttpPort, HttpSettings
from server.network.connection import Connections
from server.security.admission import Admission, StartError
from server.session.ending import drop_temporary_schemas
from storage.store import StoreError

logger = logging.getLogger(__name__)

RECURSION_LIMIT = 20_000
THREAD_STACK_BYTES = 256 << 20  # Enough for that many frames, even when each passes through C.
# Arrow and LMDB drop the GIL at every call. To get it back from a busy event loop, a thread waits this long.
SWITCH_INTERVAL_SECONDS = 0.0002
GC_THRESHOLDS = (50_000, 20, 100)
OTHER_FILES = 256
_FOR_HTTP = " (it is for HTTP: choose another with --http-port, or 0 for none)"

OnReady = Callable[[str, int, str | None], None]  # The host, the port, and HTTP's address.


class _WithoutPandas:
    """Where pandas is installed, Arrow imports it at its first conversion: 40 MB, and a pause for all."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the server does not use pandas", name=name)


def serve(
    data: Path,
    host: str,
    port: int,
    on_ready: OnReady,
    admission: Admission,
    paused: bool = False,
    http: HttpSettings | None = None,
    max_disk: int | None = None,
) -> None:
    """Blocks until SIGINT or SIGTERM. Port 0 picks a free one."""
    host = "127.0.0.1" if host == "localhost" else host
    admission.check_host(host)
    _allow_files(admission.max_connections + 2 * admission.max_starting + OTHER_FILES)
    sys.meta_path.insert(0, _WithoutPandas())
    sys.setrecursionlimit(RECURSION_LIMIT)
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    threading.stack_size(THREAD_STACK_BYTES)
    stop: Future[None] = Future()

    def request_stop(*_: object) -> None:
        with suppress(InvalidStateError):  # A second signal, which may even interrupt this handler.
            stop.set_result(None)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, request_stop)
    # The event loop binds statements, so it too needs a large stack, which the main thread cannot be given.
    with (
        _listen(host, port) as listening,
        _listen(host, http.port, _FOR_HTTP) if http else nullcontext() as for_http,
        ThreadPoolExecutor(1, "event-loop") as thread,
    ):
        open_http = partial(HttpPort, for_http, http) if for_http and http else None
        thread.submit(
            uvloop.run, _run(data, listening, open_http, admission, stop, on_ready, paused, max_disk)
        ).result()


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < count:
        with suppress(ValueError, OSError):
            wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _listen(host: str, port: int, advice: str = "") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise StartError(f"cannot listen on {host} port {port}: {reason}{advice}") from error


async def _run(
    data: Path,
    listening: socket.socket,
    open_http: Callable[[Connections], HttpPort] | None,
    admission: Admission,
    stop: Future[None],
    on_ready: OnReady,
    paused: bool,
    max_disk: int | None,
) -> None:
    try:
        database = Database(data, paused=paused, max_disk=max_disk)
    except StoreError as error:
        raise StartError(str(error)) from error
    await database.start()
    try:
        await drop_temporary_schemas(database)
        # What exists by now lives as long as the process, so the collector need never look at it again.
        gc.freeze()
        gc.set_threshold(*GC_THRESHOLDS)
        connections = Connections(database, admission)
        loop = asyncio.get_running_loop()
        server = await loop.create_server(connections.accept, sock=listening, backlog=socket.SOMAXCONN)
        http = open_http(connections) if open_http else None
        host, port = listening.getsockname()[:2]
        on_ready(host, port, http.url if http else None)
        fields = {
            "data": data,
            "host": host,
            "port": port,
            "http": http and http.url,
            "process_id": os.getpid(),
        }
        logger.info("the server is ready", extra=fields)
        await asyncio.wrap_future(stop)
        logger.info("the server is stopping")
        server.close()
        await connections.close()
        if http is not None:
            await http.close()
    finally:
        await database.close()
