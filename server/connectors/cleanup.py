"""What connectors do on the other side after DROP."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ivm.catalog import Leftover, Relation
from ivm.environment import Environment, Locale
from server.connectors.options import Options
from server.connectors.runner import Runner
from server.connectors.tables import Linked, Site
from server.definitions.draft import Draft, run_draft

if TYPE_CHECKING:
    from server.database import Database

logger = logging.getLogger(__name__)

_PATIENCE = 7 * 86_400_000_000


class _Cleanup(Runner):
    def __init__(self, database: Database, site: Site, table: Relation) -> None:
        assert table.link is not None
        options = Options(dict(table.link.options), site.secrets)
        super().__init__(database, site, f"the clean-up after {table.name}", options)
        self.table = table


class SinkCleanup(_Cleanup):
    """A restart forgets it, which leaves no more than a mark of the job's progress."""

    def __init__(self, database: Database, site: Site, target: Relation, job: int) -> None:
        super().__init__(database, site, target)
        self._job = job

    def attempt(self) -> None:
        linked = Linked(self.table, self.site)
        linked.connector.forget_sink(linked.table(self._job))


class SourceCleanup(_Cleanup):
    """For tables of one group. They are in the catalog until it is done, so it outlasts a restart."""

    def __init__(
        self, database: Database, site: Site, leftovers: Sequence[Leftover], is_in_use: Callable[[], bool]
    ) -> None:
        super().__init__(database, site, leftovers[-1].table)
        self._leftovers = leftovers
        self._is_in_use = is_in_use  # Then the group's source sees to it.

    def attempt(self) -> None:
        if self.failures and self.database.now() > self._leftovers[-1].dropped + _PATIENCE:
            logger.warning("a clean-up was given up", extra={"task": self.title})
        elif not self._is_in_use():
            linked = Linked(self.table, self.site)
            linked.connector.forget_source(linked.table())
        self.on_loop(self._finish)

    async def _finish(self) -> None:
        def remove(draft: Draft) -> str:
            draft.remove(*(each.id for each in self._leftovers))
            return "DROP SOURCE"

        transaction = self.database.begin()
        try:
            await run_draft(transaction, None, remove, self.invocation(Environment(Locale())))
            durable = transaction.commit()
        except BaseException:
            transaction.rollback()
            raise
        if durable is not None:
            await durable
