"""Sources and jobs, with how far each had got, so that a restored one neither repeats nor skips a row.

A job's state is computed again from the restored rows. In place of the result, it is given the changes that
it still owed. Where the rows are not all there to compute from, it is restored stopped, to start afresh.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import msgspec

from ivm.batches.layout import index_layout
from ivm.batches.pile import Pile
from ivm.catalog import Job, Relation
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate_arrays import working_values
from ivm.identifiers import quoted
from ivm.operators.step import Pace
from ivm.plan.nodes import OnClose, TemporalJoin
from ivm.plan.tree import nodes
from ivm.sql.bound.rows import DEFAULT_MAX_LAG
from ivm.sql.limits import MAX_STATEMENT_CHARACTERS
from ivm.sql.parsing.parser import parse
from ivm.sql.parsing.respelling import ON_CLOSE
from ivm.types import definition
from ivm.views.dataflow import dataflow_of
from server.connectors.records import Bookmark, load_bookmark
from server.connectors.tables import Linked
from server.database import Database
from server.definitions.restoring import JobState, Owed, SourceState
from server.dump import members
from server.dump.steps import Caveat, Speller, Step, interval, restore_call, under, with_options
from server.feeds import entries
from storage.trace import EMPTY, Trace

_MOST_OWED_BYTES = MAX_STATEMENT_CHARACTERS // 4  # They have to fit into one statement, as text.


def encoded(state: object) -> str:
    return msgspec.json.encode(state).decode()


class Progress:
    def __init__(self, database: Database, speller: Speller, traces: Mapping[int, Trace]) -> None:
        self._database, self._speller, self._traces = database, speller, traces
        self._catalog = speller.catalog

    def bookmark(self, table: Relation) -> Bookmark | None:
        """Of a connector table, if another server can go on from there. Only then are its rows dumped."""
        if table.link is None or table.link.position is None:
            return None
        linked = Linked(table, self._database.connectors.site)
        if not linked.connector.portable or linked.connector.preloads(linked.options):
            return None
        return load_bookmark(self._traces.get(table.link.position, EMPTY))

    def source(self, table: Relation) -> Iterator[Step]:
        """It stays stopped until all that reads it is there."""
        if table.link is not None and table.link.position is not None:
            name = self._speller.name(table)
            yield restore_call("source", name, encoded(SourceState(self.bookmark(table))))
            yield f"STOP JOB {name}"

    def job(self, job: Job) -> Iterator[Step]:
        speller, view = self._speller, self._catalog.relations[job.relation]
        copies = [each for each in self._catalog.relations.values() if each.owner == job.id and each.link]
        temporary = {each.name: each for each in copies}.values()
        for table in temporary:
            yield from members.create(table, speller)
            yield from members.constraints(table, speller)
        yield from self._definition(job, view)
        yield from (f"DROP TABLE {speller.name(table)}" for table in temporary)
        state = JobState(follows_target=not job.named)
        if obstacle := self._obstacle(job, view):
            yield Caveat(
                f"{job.describe()} is dumped as stopped, because {obstacle}. Once started, it sends all "
                "that it computes from the start, so empty its target first"
            )
        else:
            read = ((each.name, self.bookmark(each)) for each in sorted(copies, key=lambda each: each.name))
            state = JobState(state.follows_target, self._owed(job, view), {k: v for k, v in read if v})
        yield restore_call("job", job.name, encoded(state))
        if job.stopped or obstacle:
            yield f"STOP JOB {quoted(job.name)}"

    def _definition(self, job: Job, view: Relation) -> Iterator[str]:
        settings, text = members.stored_query(view, self._speller)
        text = ON_CLOSE.sub("", text)
        if parse(text)[0].kind != "InsertStmt":
            text = f"INSERT INTO {self._speller.name(self._catalog.relations[job.target])}\n{text}"
        if view.query and any(isinstance(node, OnClose) for node in nodes(view.query.plan)):
            text += " EMIT ON WINDOW CLOSE"
        lag = None if job.max_lag == DEFAULT_MAX_LAG else interval(job.max_lag)
        options = with_options({"max_lag": lag, **members.view_options(view)})
        return under(settings, f"CREATE JOB {quoted(job.name)}{options} AS\n{text}")

    def _obstacle(self, job: Job, view: Relation) -> str | None:
        """Why the job cannot go on from where it is."""
        dataflow = dataflow_of(self._catalog)
        views = [dataflow.views[id] for id in sorted(dataflow.sources([view.id]).views)]
        logs = self._database.changelogs
        if logs.position(job) < (logs.start_of(view.changelog or 0) or 0) or any(
            self._traces.get(each.maintenance.failure, EMPTY).runs for each in views
        ):
            return "it has lost changes"
        if any(each.askers for each in views):
            return "it would ask for its lookups and asynchronous results again"
        clocks = {trace for _, trace in dataflow.clocks}
        plan = (node for each in views for node in nodes(each.maintenance.query.plan))
        is_timed = any(each.follows_clock or not clocks.isdisjoint(each.waits_for) for each in views)
        if is_timed or any(isinstance(node, TemporalJoin) for node in plan):
            return "its state depends on when its rows arrived"
        read = {id for each in views for id in each.inputs} - dataflow.views.keys()
        tables = sorted((self._catalog.relations[id] for id in read), key=lambda each: each.name)
        for table in tables:
            if table.link and not Linked(table, self._database.connectors.site).connector.portable:
                return f'"{table.name}" has to be read again from its start'
        if all((bookmark := self.bookmark(table)) and bookmark.finished for table in tables):
            return None
        for table in tables:
            is_needed = not table.append_only or any(each.maintenance.state for each in views)
            if is_needed and (table.owner or table.retention is not None):
                return f'its state comes from rows of "{table.name}" that are no longer there to dump'
        return None

    def _owed(self, job: Job, view: Relation) -> list[Owed]:
        """The net change that its target lacks. A table has stored, with its rows, how far it has got."""
        if self._catalog.relations[job.target].link is None:
            position = load_bookmark(self._traces.get(job.delivered, EMPTY)).position or 0
        else:
            position = self._database.changelogs.position(job)
        net, size = Pile(None), 0
        for _, tag, rows in entries.read(
            self._traces.get(view.changelog or 0, EMPTY), position, 2**62, Pace()
        ):
            if tag == entries.Tag.ROWS:
                net.add(rows)
                if (size := size + rows.size) > _MOST_OWED_BYTES:
                    message = f"{job.describe()} has more undelivered changes than a dump can hold"
                    hint = "Let it catch up, drop it, or use tidewell.backup() instead."
                    raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message, hint=hint)
        owed: list[Owed] = []
        for batch in map(index_layout(view, view.indexes[0]).decode, net):
            texts = (
                [None if value is None else definition(each.type).format(value, Locale()) for value in values]
                for column, each in list(zip(batch.columns, view.attributes, strict=True))[job.ordered :]
                for values in [working_values(column, each.type)]
            )
            owed += zip(batch.weights.tolist(), zip(*texts, strict=True), strict=True)
        return owed
