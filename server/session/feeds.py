"""A subscription has no end, so the right to it is checked again whenever the catalog has changed."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence

from ivm.batches.zset import ZSet
from server.database import Database
from server.security.privileges import Guard
from server.statements.execution import Interrupt, Outcome, RowStream


class GuardedFeed:
    def __init__(self, feed: RowStream, database: Database, role: int, reads: Sequence[int]) -> None:
        self.endless = feed.endless
        self._feed = feed
        self._database = database
        self._role = role
        self._reads = reads
        self._checked = database.catalog.access

    @staticmethod
    async def around(
        running: Awaitable[Outcome], database: Database, role: int, reads: Sequence[int]
    ) -> Outcome:
        outcome = await running
        assert outcome.rows is not None
        return Outcome(outcome.tag, GuardedFeed(outcome.rows, database, role, reads))

    async def next(self, interrupt: Interrupt, timeout: float | None = None) -> ZSet | None:
        batch = await self._feed.next(interrupt, timeout)
        catalog = self._database.catalog
        if catalog.access is not self._checked:
            Guard(catalog, self._role).read(self._reads)
            self._checked = catalog.access
        return batch

    def close(self) -> None:
        self._feed.close()
