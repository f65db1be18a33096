"""A subscription that outlives its connection.

A tick's changes are held back until its progress row has come. So the time of the last such row is always
a place from which SUBSCRIBE ... AFTER loses nothing and repeats nothing.
"""

from __future__ import annotations

import asyncio
import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any, NamedTuple, Self, TypeAlias

import psycopg

from tidewell.api.text import Sql

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

_FETCH_ROWS = 10_000
_LONGEST_WAIT_SECONDS = 0.25  # So long may it take to notice close().
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 2.0
_SHUTTING_DOWN = "57P01"
log = logging.getLogger("tidewell")


class Change(NamedTuple):
    time: int  # The tick, in microseconds since 1970.
    diff: int  # So many copies of the row came, or went if it is negative.
    row: dict[str, Any]


class Feed:
    """Iterate over it, with `for` or `async for`. It ends when it or its database is closed."""

    def __init__(
        self,
        connect: Callable[[], Connection],
        query: Sql,
        columns: Sequence[str],
        snapshot: bool,
        after: int | None,
    ) -> None:
        self._connect, self._query, self._columns = connect, query, columns
        self._snapshot = snapshot
        self._reached = after  # Every change up to this time is in `_ready`, or has been taken from there.
        self._taken = after
        self._ready: deque[Change] = deque()
        self._unfinished: list[Change] = []
        self._connection: Connection | None = None
        self._pause = 0.0
        self._closed = threading.Event()
        self._receiving = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "tidewell-feed")  # It starts at the first `async for`.
        try:
            self._subscribe()
            while not snapshot and self._reached is None:  # Until then there is nowhere to resume from.
                self._fetch(_LONGEST_WAIT_SECONDS)
        except BaseException:
            self._disconnect()
            raise

    @property
    def time(self) -> int | None:
        """Every change up to this time has been given out. It is what `subscribe(after=...)` takes."""
        reached = self._reached
        return self._taken if self._ready else reached

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def poll(self, timeout: float | None = None) -> list[Change]:
        """All the changes that are ready, up to the end of a tick. Waits for some, or for so many seconds."""
        deadline = monotonic() + (math.inf if timeout is None else timeout)
        while not self._ready and not self._closed.is_set():
            self._receive(min(max(deadline - monotonic(), 0), _LONGEST_WAIT_SECONDS))
            if monotonic() >= deadline:
                break
        return [self._take() for _ in range(len(self._ready))]

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown(wait=False)
        with self._receiving:
            self._disconnect()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Change:
        while not self._closed.is_set():
            if self._ready:
                return self._take()
            self._receive(_LONGEST_WAIT_SECONDS)
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        """If it is cancelled, what the thread goes on to receive waits for the next call."""
        while not self._closed.is_set():
            if self._ready:
                return self._take()
            await asyncio.get_running_loop().run_in_executor(
                self._thread, self._receive, _LONGEST_WAIT_SECONDS
            )
        raise StopAsyncIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def __del__(self) -> None:
        """Leaving `for change in table.subscribe()` leaves nothing that could call close()."""
        self._disconnect()

    def _take(self) -> Change:
        change = self._ready.popleft()
        if not self._ready or self._ready[0].time > change.time:
            self._taken = change.time
        return change

    def _receive(self, seconds: float) -> None:
        with self._receiving:
            if self._closed.is_set():
                return
            try:
                if self._connection is None:
                    self._subscribe()
                self._fetch(seconds)
                self._pause = 0
                return
            except psycopg.OperationalError as error:
                is_lost = (
                    self._connection is None or self._connection.broken or error.sqlstate == _SHUTTING_DOWN
                )
                self._disconnect()
                if not is_lost:
                    raise
                if not self._pause or self._pause * 2 >= _LONGEST_PAUSE_SECONDS > self._pause:
                    log.warning("a feed has no connection, and keeps trying: %s", str(error).strip())
            except BaseException:  # Rows may have been sent and not read.
                self._disconnect()
                raise
            self._pause = min(self._pause * 2 or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self._closed.wait(self._pause)

    def _subscribe(self) -> None:
        self._connection = self._connect()
        start = f", SNAPSHOT = {self._snapshot})" if self._reached is None else f") AFTER {self._reached:d}"
        statement = Sql(
            "DECLARE feed CURSOR WITH HOLD FOR SUBSCRIBE (", self._query, ") WITH (PROGRESS", start
        )
        self._connection.execute(*statement.bound())

    def _fetch(self, seconds: float) -> None:
        assert self._connection is not None
        fetch = f"FETCH {_FETCH_ROWS} feed WITH (TIMEOUT = '{math.ceil(seconds * 1000)} ms')"
        for time, is_progress, diff, *values in self._connection.execute(fetch).fetchall():
            if is_progress:
                self._taken = self.time
                self._ready += self._unfinished
                self._unfinished, self._reached = [], time
            else:
                self._unfinished.append(Change(time, diff, dict(zip(self._columns, values, strict=True))))

    def _disconnect(self) -> None:
        connection, self._connection, self._unfinished = self._connection, None, []
        if connection is not None:
            connection.close()
