"""Answers a view's lookup joins from the other system. See `ivm.operators.questions`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ivm.catalog import Catalog
from ivm.dataflow import View
from ivm.errors import SqlError, SqlState
from ivm.layout import index_layout
from ivm.operators.questions import Asked
from ivm.operators.time.lookup_join import LookupJoin
from ivm.writes.edit import Edit
from ivm.zset import from_numbers, present
from server.connectors import base
from server.connectors.intake import Intake
from server.connectors.options import Options
from server.connectors.runner import Runner, Superseded
from server.connectors.tables import Linked, Site, explained
from server.snapshot import Instant
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY

if TYPE_CHECKING:
    from server.database import Database


class Answerer(Runner):
    def __init__(self, database: Database, site: Site, view: View, catalog: Catalog) -> None:
        self.view = view
        self.tables = {join.lookup.table: catalog.relations[join.lookup.table] for join in view.lookups}
        names = ", ".join(table.name for table in self.tables.values())
        super().__init__(database, site, f"the lookup in {names}", Options({}))
        self.definition = view.maintenance, tuple(self.tables.values())
        self.asked = 0  # The loop counts this up,
        self.answered = 0  # and this follows once no row waits that did then.
        self._catalog = catalog
        self._open: dict[int, base.Lookup] = {}

    def has_rows(self) -> bool:
        traces = self.database.published.traces
        return any(traces.get(join.questions.waiting, EMPTY).runs for join in self.view.lookups)

    def attempt(self) -> None:
        self._open = {}
        self.on_loop(self.database.sync)  # An answer may still be on its way.
        intakes = {id: Intake(Linked(table, self.site), self._catalog) for id, table in self.tables.items()}
        with ExitStack() as connections:
            while not self.stopping:
                asked = self.asked
                for join in self.view.lookups:  # Each after those that feed it.
                    self._serve(join, intakes[join.lookup.table], connections)
                self.answered = asked
                self.note_progress()
                self.alarm.wait()
                self.alarm.clear()

    def _serve(self, join: LookupJoin, intake: Intake, connections: ExitStack) -> None:
        for asked in join.questions.open(self.database.published.traces.get(join.questions.waiting, EMPTY)):
            if self.stopping or self.database.published.traces.get(self.view.maintenance.failure, EMPTY).runs:
                return
            try:
                found = self._find(join, intake, asked, connections)
            except Exception as error:
                raise explained(error, intake.linked.options) from None
            self.on_loop(partial(self._commit, join, intake, asked, found))
            self.note_progress()

    def _find(self, join: LookupJoin, intake: Intake, asked: Asked, connections: ExitStack) -> list[Rows]:
        linked, table, keys = intake.linked, intake.relation, asked.arguments
        for at in range(len(keys.columns)):
            if keys and (given := present(keys.columns[at])) is not None:
                keys = keys.filter(given)
        if not keys:
            return []
        if table.id not in self._open:
            self._open[table.id] = connections.enter_context(
                closing(linked.connector.open_lookup(linked.table()))
            )
        fields = list(map(linked.fields.index, join.lookup.attributes))
        found, count = [], 0
        for batch in self._open[table.id].find(fields, join.questions.types, keys):
            accepted, rejected = intake.accept(base.Rows(batch))
            if rejected:
                message = f'a row of "{table.name}" cannot be read: {rejected[0].problem}'
                raise SqlError(SqlState.DATA_EXCEPTION, message)
            batch, count = accepted.batch, count + len(batch)
            if table.numbered:
                batch = batch.extend([from_numbers(np.arange(count - len(batch), count))], [Kind.INT64])
            found.append(index_layout(table, table.indexes[0]).encode(batch))
        return found

    async def _commit(self, join: LookupJoin, intake: Intake, asked: Asked, found: Sequence[Rows]) -> None:
        view, table = self.view, intake.relation

        def write(instant: Instant, edit: Edit) -> None:
            relations = instant.catalog.relations
            if (
                view.relation.id not in relations
                or relations[view.relation.id].maintenance != view.maintenance
            ):
                raise Superseded
            if relations[table.id] != table:
                raise Superseded
            edit.pace.spend(sum(map(len, found)))
            join.questions.answer(edit.added, asked, found)

        transaction = self.database.begin()
        try:
            await transaction.write(
                None, [table.id, view.relation.id], write, self.invocation(intake.environment)
            )
        except BaseException:
            transaction.rollback()
            raise
        await (transaction.commit() or self.database.sync())
