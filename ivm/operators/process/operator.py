"""A process table function.

Delta: what the function emits: for the timers that the clock has reached, then for each row that has arrived,
       and then for the timers that the watermark has reached. Nothing is ever retracted.
State: a record for each key that has state or timers, and an alarm for its first timer of each kind.
Cost:  one probe for each distinct key of a batch, and one request to a child process for each batch.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ivm.batches.layout import kinds_of
from ivm.batches.zset import Sizes, ZSet, as_array, as_list
from ivm.catalog import Catalog
from ivm.errors import SqlError
from ivm.expr.evaluate import Evaluator
from ivm.expr.nodes import Column
from ivm.operators.process.intake import Intake
from ivm.operators.process.memories import Memories, Recalled, Rung
from ivm.operators.process.refusals import Refusals
from ivm.operators.scan import UNIT
from ivm.operators.step import NewTrace, Operator, Step, Timed
from ivm.plan import nodes
from ivm.plan.properties import insert_only
from ivm.plan.time.frontiers import sources, value_of
from ivm.python.batches import HANDLER, Arrivals, Fields, Reply, Request, Signature
from ivm.python.context import Times
from ivm.python.host import run
from ivm.types import TEXT, TIMESTAMPTZ
from ivm.types.calendar import INFINITY, MINUS_INFINITY, UNIX_EPOCH
from ivm.watermarks import watermark_in
from storage.kinds import Kind

_TIMER = Column(TEXT, -1, "timer")


class Process(Timed):
    def __init__(
        self,
        node: nodes.Process,
        inputs: Sequence[Operator],
        catalog: Catalog,
        new_trace: NewTrace,
        *,
        maintained: bool,
    ) -> None:
        self._node = node
        self._catalog = catalog
        self._maintained = maintained
        only_grows = [insert_only(each, catalog, maintained=maintained) for each in node.inputs]
        self._intake = Intake(node, inputs, only_grows, catalog)
        self._memories = Memories(node, new_trace)
        self._refusals = {
            at: Refusals(each.columns, new_trace) for at, each in enumerate(node.tables) if each.retractions
        }
        self._scalars = Evaluator([each for each in node.scalars if each is not None], ())
        self._kinds = kinds_of([each.type for each in node.columns])
        self._zoned = None if node.time is None else node.time.type.oid == TIMESTAMPTZ.oid
        self._signature = Signature(
            node.code.name,
            tuple(key.type for key in node.keys),
            tuple(Fields(each.names, tuple(column.type for column in each.columns)) for each in node.tables),
            tuple(None if each is None else each.type for each in node.scalars),
            Fields(tuple(each.name for each in node.outputs), tuple(each.type for each in node.outputs)),
        )

    def is_due(self, step: Step) -> bool:
        return self._memories.is_due(step, self._now(step))

    def changes(self, step: Step) -> Iterator[ZSet]:
        now = self._now(step)
        before, after = self._watermarks(step, now)
        rung = Rung(before, now, step.pile())
        for keys in self._memories.ring_clock(step, rung):
            yield from self._fire(step, keys, rung, before)
        for batch in self._intake.batches(step):
            yield from self._deliver(step, batch, rung)
        rung = rung._replace(watermark=after)
        for keys in self._memories.ring_watermark(step, before, rung):
            yield from self._fire(step, keys, rung, before)

    def _now(self, step: Step) -> int:
        if (session := step.environment.session) is not None:
            return session.statement_time
        return max(step.clock.now + UNIX_EPOCH, self._memories.last_rung(step))

    def _watermarks(self, step: Step, now: int) -> tuple[int, int]:
        """A plain query goes as far as a new view would. With no watermark, it goes to the end of time."""
        if (frontier := self._node.frontier) is None:
            return MINUS_INFINITY, MINUS_INFINITY if self._node.time is None else INFINITY
        if self._maintained:
            return step.clock.span(frontier)
        wanted = set(sources(frontier))
        reached = {
            each.trace: watermark_in(step.inputs.after[each.trace]) if each.expr else now
            for table in self._catalog.relations.values()
            for each in table.watermarks
            if each.trace in wanted
        }
        return MINUS_INFINITY, value_of(frontier, reached)

    def _deliver(self, step: Step, batch: ZSet, rung: Rung) -> Iterator[ZSet]:
        intake = self._intake
        if batch.weights[0] < 0 and not (batch := self._without_refused(step, batch)):
            return
        tables = intake.tables(batch)
        keys, groups = self._memories.recall(step, intake.keys(batch))
        arrivals = Arrivals(
            groups.tolist(),
            tables.tolist(),
            batch.weights.tolist(),
            intake.times(batch) if self._node.time else None,
            [intake.rows(batch, at).filter(tables == at).columns for at in range(len(self._node.tables))],
        )
        reply = self._call(step, keys, rung, arrivals)
        for table in range(len(self._node.tables)) if reply.failed_rows else ():
            if failures := {at: error for at, error in reply.failed_rows.items() if tables[at] == table}:
                self._fail(step, table, intake.rows(batch, table), failures)
        yield from self._emitted(keys, reply, rung.watermark)

    def _without_refused(self, step: Step, retracted: ZSet) -> ZSet:
        tables, kept = self._intake.tables(retracted), np.ones(len(retracted), np.bool_)
        for table, refusals in self._refusals.items():
            if refusals.any(step) and (own := tables == table).any():
                kept[own] = ~refusals.withdraw(step, self._intake.rows(retracted, table).filter(own))
        return retracted.filter(kept)

    def _fail(self, step: Step, table: int, rows: ZSet, failures: Mapping[int, SqlError]) -> None:
        """The error of a retraction stands, since the function has gone on counting the row."""
        step.fail(rows.with_weights(np.abs(rows.weights)), self._node.tables[table].columns, failures)
        if table in self._refusals and rows.weights[0] > 0:
            self._refusals[table].note(step, rows, failures)

    def _fire(self, step: Step, keys: Recalled, rung: Rung, watermark: int) -> Iterator[ZSet]:
        reply = self._call(step, keys, rung, None)
        if reply.failed_timers:
            places, names, errors = zip(*reply.failed_timers, strict=True)
            timers = keys.keys.take(np.array(places)).extend([list(names)], [Kind.TEXT])
            step.fail(timers, (*self._node.keys, _TIMER), dict(enumerate(errors)))
        yield from self._emitted(keys, reply, watermark)

    def _call(self, step: Step, keys: Recalled, rung: Rung, arrivals: Arrivals | None) -> Reply:
        step.expect_delay()
        values = map(as_list, self._scalars(UNIT, step), self._scalars.kinds)
        scalars = [None if each is None else next(values)[0] for each in self._node.scalars]
        times = Times(rung.now, None if rung.watermark == MINUS_INFINITY else rung.watermark, self._zoned)
        request = Request(
            self._signature, scalars, times, keys.keys.columns, keys.states, keys.timers, arrivals
        )
        reply: Reply = run(self._node.code, step.expect_delay, HANDLER, request)
        self._memories.replace(step, keys, reply, rung)
        return reply

    def _emitted(self, keys: Recalled, reply: Reply, watermark: int) -> Iterator[ZSet]:
        """The rows from a timer that goes by the clock take the watermark as their time, so none is late."""
        if not reply.keys:
            return
        columns = [*keys.keys.take(np.array(reply.keys)).columns, *reply.columns]
        if self._node.time is not None:
            is_known = watermark != MINUS_INFINITY
            columns.append(
                as_array(reply.times, Kind.INT64).fill_null(watermark) if is_known else reply.times
            )
        batch = ZSet.of(columns, self._kinds, len(reply.keys))
        for start in range(0, len(batch), Sizes.batch_rows):
            yield batch.slice(start, start + Sizes.batch_rows)
