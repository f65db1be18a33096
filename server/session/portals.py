"""Portals: statements with their parameters, perhaps partly read. A cursor is one too."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from ivm.batches.zset import ZSet
from ivm.errors import SqlError, SqlState
from ivm.plan.nodes import Columns
from server.network.results import EXHAUSTED, RowEncoder, RowReader
from server.session.prepared import Prepared
from server.statements.execution import Interrupt
from wire.text import decode_text


class Portal(Struct, eq=False):
    prepared: Prepared | None  # None for an empty query, and for a cursor, which starts when it is declared.
    params: Sequence[Any]
    columns: Columns | None
    encoder: RowEncoder | None
    tag: str | None = None  # Set once it has started.
    rows: RowReader | None = None
    formats: bytes = b""  # For a FETCH in a simple query.
    hold: bool = False  # It outlives a commit,
    committed: bool = False  # and then a rollback too.

    def close(self) -> None:
        if self.rows is not None:
            self.rows.close()


class Portals:
    def __init__(self) -> None:
        self.by_name: dict[bytes, Portal] = {}

    def get(self, name: bytes, noun: str) -> Portal:
        portal = self.by_name.get(name)
        if portal is None:
            raise SqlError(SqlState.INVALID_CURSOR_NAME, f'{noun} "{decode_text(name)}" does not exist')
        return portal

    def claim(self, name: bytes) -> None:
        """Makes sure that the name is free. The unnamed portal gives way."""
        if name in self.by_name:
            if name:
                raise SqlError(SqlState.DUPLICATE_CURSOR, f'cursor "{decode_text(name)}" already exists')
            self.close(name)

    def close(self, name: bytes) -> None:
        if (portal := self.by_name.pop(name, None)) is not None:
            portal.close()

    def close_all(self, keep: frozenset[Portal] = frozenset()) -> None:
        for name, portal in list(self.by_name.items()):
            if portal not in keep:
                self.close(name)

    def end_transaction(self, committed: bool) -> None:
        ended, self.by_name = self.by_name, {}
        for name, portal in ended.items():
            if portal.committed or (portal.hold and committed):
                portal.committed = True
                self.by_name[name] = portal
            elif portal.rows is not None and portal.rows is not EXHAUSTED:
                portal.rows.close()


class FetchedRows:
    """What one FETCH takes from a cursor. From a subscription: all that is ready, once any is."""

    endless = False

    def __init__(self, cursor: RowReader, count: int | None, timeout: float | None) -> None:
        self._cursor = cursor
        self._wanted = count
        self._deadline = None if timeout is None else time.monotonic() + timeout

    async def next(self, interrupt: Interrupt, timeout: float | None = None) -> ZSet | None:
        while self._wanted != 0:
            wait = None if self._deadline is None else max(self._deadline - time.monotonic(), 0.0)
            batch = await self._cursor.read(interrupt, self._wanted, wait)
            if batch is None or (self._cursor.endless and wait == 0 and not len(batch)):
                break
            if len(batch):
                self._wanted = self._wanted and self._wanted - len(batch)
                self._deadline = 0.0
                return batch
        return None

    def close(self) -> None:
        self._wanted = 0
