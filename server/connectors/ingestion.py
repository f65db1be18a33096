"""Runs a source: it decodes while the last tick runs, and commits rows and position in one transaction."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ivm.batches.parts import total_bytes
from ivm.batches.zset import Sizes
from ivm.catalog import Attribute, Catalog, Relation
from ivm.environment import Environment
from ivm.expr.nodes import Const
from ivm.sql.bound.tables import AddColumn, Formula
from ivm.types import definition
from ivm.types.calendar import MINUS_INFINITY
from ivm.watermarks import raise_watermark
from ivm.writes.edit import Edit
from server.connectors.base import Delivery, Mode, Position, Rejected, Rows, Source, Truncated, Widened
from server.connectors.intake import Accepted, Intake
from server.connectors.options import Options
from server.connectors.records import load_bookmark, store_bookmark, store_rejected
from server.connectors.runner import Runner, Superseded
from server.connectors.tables import Linked, Site
from server.connectors.watermarks import PartitionMarks
from server.definitions.columns import add_column
from server.definitions.draft import Draft, run_draft
from server.snapshot import Instant
from server.transactions.transaction import Transaction
from storage.trace import EMPTY, Trace

if TYPE_CHECKING:
    from server.database import Database

_COMMITS_IN_FLIGHT = 2  # One in the tick that runs, and one waiting for the next.
_DELIVERIES_IN_A_TICK = 4
_POLL_SECONDS = 0.05


def shape_of(table: Relation) -> Hashable:
    """All of it that its connector is opened for."""
    assert table.link is not None
    return table.id, table.attributes, table.indexes[0].keys, table.link.options


class _Inlet:
    """One of the source's tables, and what the open transaction has for it."""

    def __init__(self, linked: Linked, catalog: Catalog, traces: Mapping[int, Trace]) -> None:
        table = linked.relation
        assert table.link and table.link.position and table.link.rejected
        self.intake = Intake(linked, catalog)
        self.position, self.rejections = table.link.position, table.link.rejected
        self.bookmark = load_bookmark(traces.get(self.position, EMPTY))
        watermark = next((each for each in table.watermarks if each.expr), None)
        self.marks = watermark and PartitionMarks(self.intake, watermark, self.bookmark.watermarks)
        self.watermark = MINUS_INFINITY
        self.accepted: list[Accepted] = []
        self.rejected: list[Rejected] = []

    def take(self, part: Rows | Rejected) -> None:
        rows, rejected = 0, [part] if isinstance(part, Rejected) else []
        if isinstance(part, Rows):
            accepted, rejected = self.intake.accept(part)
            self.accepted.append(accepted)
            rows = len(accepted.batch)
            if self.marks:
                self.marks.observe(accepted)
        self.rejected += rejected
        old = self.bookmark
        self.bookmark = replace(old, rows=old.rows + rows, rejected=old.rejected + len(rejected))

    def advances(self, source: Source) -> bool:
        old = self.watermark
        if self.marks:
            least = self.marks.least(source.partitions(), source.finished)
            self.watermark = max(old, min(least, source.ceiling()))
        return self.watermark > old

    def write(self, edit: Edit, last: bool) -> None:
        for accepted in self.accepted:
            self.intake.write(edit, accepted)
        if self.rejected:
            store_rejected(edit, self.rejections, self.rejected, self.bookmark.rejected)
        if last:
            marks = self.marks.marks if self.marks else {}
            store_bookmark(edit, self.position, replace(self.bookmark, watermarks=marks))
            if self.marks and self.watermark > MINUS_INFINITY:
                raise_watermark(edit.added, self.marks.watermark, self.watermark)


class Ingestion(Runner):
    def __init__(self, database: Database, site: Site, tables: Sequence[Relation]) -> None:
        assert tables[0].link is not None
        options = Options(dict(tables[0].link.options), site.secrets)
        super().__init__(database, site, f"source {tables[0].name}", options)
        self.tables = [table.id for table in tables]
        self.definition = tuple(map(shape_of, tables))
        self.asked = 0  # The loop counts this up,
        self.answered = 0  # and this follows once all that the input then held is in the tables.
        self.lag: int | None = None
        self.position: str | None = None
        self._inlets: list[_Inlet] = []
        self._transaction: Transaction | None = None
        self._in_flight: deque[tuple[Future[None], Position]] = deque()

    def attempt(self) -> None:
        self.on_loop(self.database.sync)
        _, catalog, traces = self.database.published
        tables = [catalog.relations[id] for id in self.tables if id in catalog.relations]
        if tuple(map(shape_of, tables)) != self.definition:
            raise Superseded
        self._inlets = [_Inlet(Linked(table, self.site), catalog, traces) for table in tables]
        if all(inlet.bookmark.finished for inlet in self._inlets):
            return
        intakes = [inlet.intake for inlet in self._inlets]
        positions = [inlet.bookmark.position for inlet in self._inlets]
        source = intakes[0].linked.connector.open_source([each.table for each in intakes], positions, False)
        with closing(source):
            try:
                self.position = None if positions[0] is None else source.describe(positions[0])
                if marks := self._inlets[0].marks:
                    source.follow_time(marks.mark_of, in_any_order=intakes[0].linked.mode is Mode.APPEND)
                self._pump(source)
            finally:
                self._in_flight.clear()
                if self._transaction is not None:
                    self.tell_loop(self._transaction.rollback)
                    self._transaction = None

    def _pump(self, source: Source) -> None:
        asked, caught_up = 0, None
        while not self.stopping and not source.finished:
            if caught_up is None and self.asked > self.answered:
                asked, caught_up = self.asked, source.catch_up()
            delivery = self._read(source, 0 if caught_up and caught_up() else _POLL_SECONDS)
            self.lag = source.lag()
            self._take(source, delivery)
            answers = caught_up is not None and self._transaction is None and caught_up()
            self._confirm(source, 0 if answers else _COMMITS_IN_FLIGHT - 1)
            self.note_progress()
            if answers:
                self.answered, caught_up = asked, None
        if source.finished and not self._inlets[0].bookmark.finished:
            self._take(source, None)
        self._confirm(source, 0)

    @staticmethod
    def _read(source: Source, timeout: float) -> Delivery | None:
        """Under a backlog several deliveries share a tick, since a row costs less in a larger one."""
        gathered = last = source.read(timeout)
        size = 0
        for _ in range(_DELIVERIES_IN_A_TICK - 1):
            if gathered is None or last is None or not last.whole or source.finished or not _is_full(last):
                break
            latest = sum(total_bytes(part.batch) for part in last.parts if isinstance(part, Rows))
            if (size := size + latest) + latest > Sizes.batch_bytes:  # Another like it would not fit.
                break
            if (last := source.read(0)) is not None:
                gathered = last._replace(parts=[*gathered.parts, *last.parts])
        return gathered

    def _take(self, source: Source, delivery: Delivery | None) -> None:
        for part in delivery.parts if delivery else ():
            inlet = self._inlets[part.table]
            if isinstance(part, Rows | Rejected):
                inlet.take(part)
                continue
            self._write(last=False)
            self.on_loop(partial(self._truncate if isinstance(part, Truncated) else self._widen, inlet, part))
        if delivery is None and self._transaction is not None:
            return
        if delivery is not None and not delivery.whole:
            self._write(last=False)
            return
        finished = source.finished
        advanced = [inlet.advances(source) for inlet in self._inlets]
        if delivery is None and not finished and not any(advanced):
            return
        for inlet in self._inlets:
            position = inlet.bookmark.position if delivery is None else delivery.position
            inlet.bookmark = replace(inlet.bookmark, position=position, finished=finished)
        durable = self._write(last=True)
        self._in_flight.append((durable, None if delivery is None else delivery.position))

    def _confirm(self, source: Source, most_left: int) -> None:
        """Waits while the ticks are behind, and tells the source what is durable."""
        position, flying = None, self._in_flight
        while flying and (len(flying) > most_left or flying[0][0].done()):
            durable, reached = flying.popleft()
            durable.result()
            position = position if reached is None else reached
        if position is not None:
            self.position = source.describe(position)
            source.stored(position)

    def _write(self, last: bool) -> Future[None]:
        """The result is only ever done if this is the transaction's last write."""
        durable: Future[None] = Future()
        self.on_loop(partial(self._write_on_loop, durable if last else None))
        for inlet in self._inlets:
            inlet.accepted, inlet.rejected = [], []
        return durable

    async def _write_on_loop(self, durable: Future[None] | None) -> None:
        transaction = self._transaction = self._transaction or self.database.begin()
        work = partial(self._edit, durable is not None)
        invocation = self.invocation(self._inlets[0].intake.environment)
        await transaction.write(None, self.tables, work, invocation)
        if durable is not None:
            published = transaction.commit() or self.database.sync()
            published.add_done_callback(partial(_pass_on, durable))
            self._transaction = None

    def _edit(self, last: bool, instant: Instant, edit: Edit) -> None:
        edit.pace.spend(sum(len(each.batch) for inlet in self._inlets for each in inlet.accepted))
        for inlet in self._inlets:
            known = inlet.intake.relation
            if (table := instant.catalog.relations.get(known.id)) is not known:
                if table is None or shape_of(table) != shape_of(known):
                    raise Superseded
                inlet.intake = Intake(Linked(table, self.site), instant.catalog)
            inlet.write(edit, last)

    async def _truncate(self, inlet: _Inlet, _: object) -> None:
        assert self._transaction is not None
        old, gone = self._transaction.changes, {index.id for index in inlet.intake.relation.all_indexes}
        added = {trace_id: trace for trace_id, trace in old.added.items() if trace_id not in gone}
        self._transaction.redefine(replace(old, added=added, emptied=old.emptied | gone))

    async def _widen(self, inlet: _Inlet, part: object) -> None:
        assert self._transaction is not None and isinstance(part, Widened)
        id, locale = inlet.intake.relation.id, inlet.intake.linked.locale

        def widen(draft: Draft) -> str:
            for field, text in zip(part.fields, part.defaults, strict=True):
                value = None if text is None else definition(field.type).parse(text, locale)
                attribute = Attribute(field.name, field.type, spelling=field.name)
                column = AddColumn(attribute, _constant(Const.of(value, field.type)))
                add_column(column, draft.catalog.relations[id], draft)
            return "ALTER TABLE"

        await run_draft(self._transaction, None, widen, self.invocation(Environment(locale)))
        catalog = self._transaction.catalog
        inlet.intake = Intake(Linked(catalog.relations[id], self.site), catalog)


def _is_full(delivery: Delivery) -> bool:
    return 2 * sum(len(part.batch) for part in delivery.parts if isinstance(part, Rows)) > Sizes.batch_rows


def _constant(value: Const) -> Callable[[Catalog, Relation], Formula]:
    return lambda catalog, table: Formula(value)


def _pass_on(durable: Future[None], published: asyncio.Future[None]) -> None:
    if (error := published.exception()) is None:
        durable.set_result(None)
    else:
        durable.set_exception(error)
