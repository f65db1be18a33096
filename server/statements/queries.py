"""SELECT: a circuit's first step, whose state is thrown away."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import Struct

from ivm.batches.zset import ZSet
from ivm.catalog import Catalog
from ivm.environment import Environment
from ivm.expr.analysis import implementation_of
from ivm.expr.functions.row_locks import LOCK, LOCK_AT_ONCE
from ivm.expr.implementation import Volatility
from ivm.expr.nodes import Call, Const, walk
from ivm.operators.circuit import Circuit
from ivm.operators.step import Allowance, Inputs, Pace, Step, TooMuchWork
from ivm.plan.nodes import Plan, Project, Query, Scan, TopN, Values
from ivm.plan.optimize import optimize
from ivm.plan.tree import expressions, nodes
from ivm.sql.bound.rows import Select
from ivm.views.dataflow import dataflow_of
from ivm.writes.edit import Edit
from ivm.writes.row_locks import RowLocker
from server.operations.disk import spill_or_keep
from server.snapshot import Instant
from server.statements.execution import Interrupt, Invocation, Outcome, RowStream
from server.transactions.transaction import Compiled, Transaction
from server.workers import INLINE_ROWS, Interruptible, Work, Workers
from storage.workspace import Spill, Workspace

_NO_STATE: dict[int, Any] = {}
_NO_INPUTS = Inputs(Workspace(_NO_STATE))


class Reading:
    """A one-shot query, whichever statement it is part of."""

    metered = False

    def __init__(self, query: Query, catalog: Catalog) -> None:
        self.query = optimize(query, catalog, maintained=False)
        self.circuit = Circuit(self.query, catalog, maintained=False, metered=self.metered)
        self._sources = dataflow_of(catalog).sources(self.circuit.relations)
        self.needs = {*self.circuit.relations, *self._sources.views}
        plan = self.query.plan
        parts = (part for node in nodes(plan) for expr in expressions(node) for part in walk(expr))
        calls = [part for part in parts if isinstance(part, Call)]
        locks = [call for call in calls if call.function in (LOCK, LOCK_AT_ONCE)]
        self.locked: tuple[int, ...] = tuple(
            {call.args[0].stored for call in locks if isinstance(call.args[0], Const)}
        )
        volatile = sum(implementation_of(call).volatility is Volatility.VOLATILE for call in calls)
        # Starting again on a worker would repeat the effects of such functions as nextval().
        is_values = isinstance(plan.input if isinstance(plan, Project) else plan, Values)
        self.has_effects = volatile > len(locks)
        self._previews = [
            id for id in self.circuit.relations if id in catalog.linked and not catalog.linked[id].position
        ]
        self.may_start_twice = is_values or not (self.has_effects or self._previews)

    def rows_for(self, transaction: Transaction, instant: Instant, edit: Edit) -> Iterator[ZSet]:
        """As part of a write, which then holds the locks of any FOR UPDATE."""
        environment = edit.environment
        if self.locked:
            locker = RowLocker(edit, lambda: [rival.claims for rival in transaction.rivals(self.locked)])
            environment = replace(environment, rows=locker)
        return self.rows(instant, environment, edit.params, edit.pace, edit.added.spill)

    def rows(
        self,
        instant: Instant,
        environment: Environment,
        params: Sequence[Any],
        pace: Pace,
        spill: Spill | None,
    ) -> Iterator[ZSet]:
        return self.circuit.rows(self.step(instant, environment, params, pace, spill))

    def step(
        self,
        instant: Instant,
        environment: Environment,
        params: Sequence[Any],
        pace: Pace,
        spill: Spill | None,
    ) -> Step:
        inputs = Inputs(instant.open(self._sources, pace, spill)) if self.needs else _NO_INPUTS
        for table in self._previews:
            assert environment.session is not None
            most = _rows_wanted(self.query.plan)
            inputs.after.changed.update(environment.session.preview(table, most, pace, spill))
        state = Workspace(_NO_STATE, spill)
        return Step(inputs, state, pace, environment, params, self.circuit.errors_stand)


def _rows_wanted(plan: Plan) -> int | None:
    """Where any so many rows of one table will do."""
    match [node for node in nodes(plan) if not isinstance(node, Project)]:
        case [TopN(partition=(), order=(), limit=Const(stored=int(limit)), offset=None), Scan(seek=None)]:
            return limit
    return None


def stream(
    produce: Work[Iterator[ZSet]], interrupt: Interrupt, workers: Workers, may_be_small: bool = True
) -> RowStream:
    """All at once on the event loop if there is little to do, and otherwise on workers."""
    if may_be_small:
        try:
            return ReadyRows(list(produce(Allowance(INLINE_ROWS), None)))
        except TooMuchWork:
            pass
    pace = workers.pace(interrupt)

    def batches() -> Iterator[ZSet]:
        yield from produce(pace, spill_or_keep(pace.spill))

    return _WorkerRows(batches(), pace, workers)


class ReadyRows(Struct, eq=False):
    _batches: list[ZSet]
    endless: bool = False

    def all_at_once(self) -> ZSet | None:
        """Its rows, if they are one small batch."""
        batches = self._batches
        return batches[0] if len(batches) == 1 and len(batches[0].weights) <= INLINE_ROWS else None

    async def next(self, interrupt: Interrupt, timeout: float | None = None) -> ZSet | None:
        return self._batches.pop(0) if self._batches else None

    def close(self) -> None:
        self._batches = []


class _WorkerRows:
    """Computes each batch when it is asked for, so a client that reads slowly holds no thread."""

    endless = False

    def __init__(self, batches: Iterator[ZSet], pace: Interruptible, workers: Workers) -> None:
        self._batches = batches
        self._pace = pace
        self._workers = workers

    async def next(self, interrupt: Interrupt, timeout: float | None = None) -> ZSet | None:
        self._pace.interrupt = interrupt
        return await self._workers.call(lambda: next(self._batches, None))

    def close(self) -> None:
        self._batches = iter(())


class CompiledSelect(Compiled):
    def __init__(self, statement: Select, catalog: Catalog, reading: type[Reading] = Reading) -> None:
        super().__init__(statement, catalog)
        self.columns = statement.query.columns
        self.source = reading(statement.query, catalog)
        self.needs = self.source.needs

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        source = self.source
        if source.locked:
            return await self._run_locking(transaction, invocation)
        if transaction.has_written:
            await transaction.settled(self)
        produce = partial(source.rows, transaction.instant(), invocation.environment, invocation.params)
        rows = stream(produce, invocation.interrupt, transaction.database.workers, source.may_start_twice)
        return Outcome("SELECT", rows)

    async def _run_locking(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        def read(instant: Instant, edit: Edit) -> list[ZSet]:
            return list(reading.rows_for(transaction, instant, edit))

        reading = self.source
        transaction.check_writable("SELECT FOR UPDATE")
        rows = await transaction.write(
            self, reading.locked, read, invocation, may_be_small=reading.may_start_twice
        )
        return Outcome("SELECT", ReadyRows(rows))
