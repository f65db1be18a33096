"""The statements that may turn out to need a connector or a job, though they do not say so."""

from __future__ import annotations

from functools import cached_property

from ivm.catalog import Catalog
from ivm.errors import unsupported
from ivm.sql.bound.rows import Insert, Subscribe
from server.definitions import jobs, links
from server.definitions.draft import Draft, run_draft
from server.feeds.statements import CompiledSubscribe
from server.statements.execution import Invocation, Outcome
from server.statements.writes import CompiledWrite
from server.transactions.transaction import Compiled, StalePlan, Transaction


class CompiledInsert(Compiled):
    """An INSERT that reads tables or writes to a connector. A setting has a say, so each run decides."""

    statement: Insert

    def __init__(self, statement: Insert, catalog: Catalog) -> None:
        super().__init__(statement, catalog)
        self.columns = statement.returning.columns if statement.returning else None
        self._into_connector = statement.table in catalog.linked

    @cached_property
    def _write(self) -> CompiledWrite:
        return CompiledWrite(self.statement, self.catalog)

    def _is_continuous(self, invocation: Invocation) -> bool:
        session = invocation.environment.session
        assert session is not None
        setting = session.get_setting(jobs.CONTINUOUS)
        return jobs.is_continuous(self.statement.source, self._into_connector, self.catalog, setting)

    def is_plain(self, invocation: Invocation) -> bool:
        return not (self._into_connector or self._is_continuous(invocation))

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        if self._is_continuous(invocation):
            return await run_draft(transaction, self, self._start, invocation)
        if self._into_connector:
            return await run_draft(transaction, self, self._send, invocation)
        return await self._write.run(transaction, invocation)

    def _start(self, draft: Draft) -> str:
        jobs.start_job(draft, self.statement, {})
        links.follow_links(draft)
        draft.jobs.append(lambda _: setattr(draft, "tag", f"INSERT 0 {(draft.tag or '0').split()[-1]}"))
        return "INSERT"

    def _send(self, draft: Draft) -> str:
        jobs.send_once(draft, self.statement)
        return "INSERT"


class CompiledFirstSubscribe(CompiledSubscribe):
    """It starts the connector tables that it reads, whatever becomes of its own transaction."""

    def __init__(self, statement: Subscribe, catalog: Catalog, tables: list[int]) -> None:
        super().__init__(statement, catalog)
        self._tables = tables

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        if transaction.repeatable_read or not transaction.owner.resources.keys().isdisjoint(self._tables):
            hint = "Subscribe outside this transaction."
            raise unsupported("a SUBSCRIBE that would start a connector table here", hint=hint)
        starter = transaction.database.begin()
        try:
            await run_draft(starter, None, self._start, invocation)
            durable = starter.commit()
        except BaseException:
            starter.rollback()
            raise
        if durable is not None:
            await durable
        raise StalePlan

    def _start(self, draft: Draft) -> str:
        links.start_ingesting(draft, links.tables_to_start(draft.catalog, self._tables))
        return "SUBSCRIBE"
