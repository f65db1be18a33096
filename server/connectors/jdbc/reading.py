"""Reads another database's table: all of it, or the rows under some keys."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence

from ivm.batches.zset import ZSet
from ivm.types import SqlType
from server.connectors.base import Delivery, Lookup, Position, Rows, Source, Truncated
from server.connectors.jdbc.remote import Remote


class JdbcScan(Source):
    """Each load replaces the last in one tick. Without an interval between loads there is only one."""

    def __init__(self, remote: Remote, interval: float | None) -> None:
        self._remote = remote
        self._interval = interval
        self._begun = self._ended = 0  # How many loads have.
        self._due = 0.0
        self._loading: Iterator[Delivery | None] = iter(())

    def read(self, timeout: float) -> Delivery | None:
        if self._begun == self._ended:
            if time.monotonic() < self._due:
                time.sleep(timeout)
                return None
            self._begun, self._loading = self._begun + 1, self._load()
            self._due = time.monotonic() + (self._interval or 0)
        return next(self._loading)

    def catch_up(self) -> Callable[[], bool]:
        wanted, self._due = self._begun + 1, 0.0
        return lambda: self._ended >= wanted or self.finished

    def describe(self, position: Position) -> str:
        return f"{position} rows"

    def close(self) -> None:
        self._remote.close()

    def _load(self) -> Iterator[Delivery | None]:
        self._remote.describe()
        yield Delivery([Truncated()], None, whole=False)
        count = 0
        for batch in self._remote.scan():
            count += len(batch or ())
            yield None if batch is None else Delivery([Rows(batch)], None, whole=False)
        self._ended, self.finished = self._begun, self._interval is None
        yield Delivery((), count)


class JdbcLookup(Lookup):
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._described = False

    def find(self, fields: Sequence[int], types: Sequence[SqlType], keys: ZSet) -> Iterator[ZSet]:
        if not self._described:
            self._remote.describe()
            self._described = True
        return filter(None, self._remote.find(fields, types, keys))

    def close(self) -> None:
        self._remote.close()
