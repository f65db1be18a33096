"""EXPLAIN ANALYZE: a plan with the rows, state and time of each operator."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from time import perf_counter_ns
from typing import Any

from ivm.catalog import Catalog
from ivm.environment import Environment
from ivm.errors import unsupported
from ivm.operators.gauges import STEPS, TIME, Meter
from ivm.operators.step import Pace, Step
from ivm.plan.explain import explain
from ivm.plan.nodes import Plan
from ivm.sql.bound.rows import Delete, Insert, Select, Update
from ivm.sql.bound.statements import Explain
from ivm.views.dataflow import dataflow_of
from ivm.views.profile import OperatorProfile, profile
from server.connectors.statements import CompiledInsert
from server.snapshot import Instant
from server.statements.execution import Invocation
from server.statements.queries import CompiledSelect, Reading
from server.statements.writes import CompiledWrite
from server.transactions.transaction import Transaction
from storage.trace import EMPTY
from storage.workspace import Spill


class _MeteredReading(Reading):
    """For one run, so it may hold on to its step. Work that starts again counts only the second time."""

    metered = True
    last: Step | None = None

    def step(
        self,
        instant: Instant,
        environment: Environment,
        params: Sequence[Any],
        pace: Pace,
        spill: Spill | None,
    ) -> Step:
        self.last = super().step(instant, environment, params, pace, spill)
        Meter(perf_counter_ns).attach(self.last, (0, 0), self.circuit.tally_size)
        return self.last


def _milliseconds(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e6:.3f} ms"


def _notes(operators: Iterable[OperatorProfile], timing: bool) -> dict[Plan, str]:
    notes = {}
    for each in operators:
        figures = [f"rows_in={each.rows_in}"]
        if each.rows_out is not None:
            figures.append(f"rows_out={each.rows_out}")
        if each.state:
            figures += [f"state_rows={each.state_rows}", f"state_bytes={each.state_bytes}"]
        if timing and each.nanoseconds is not None:
            figures.append(f"time={_milliseconds(each.nanoseconds)}")
        notes[each.node] = f"  ({' '.join(figures)})"
    return notes


async def analyze_view(statement: Explain, id: int, transaction: Transaction) -> list[str]:
    """As last committed. Its counts are those since the server started."""
    database = transaction.database
    _, catalog, traces = database.published
    if (view := dataflow_of(catalog).views.get(id)) is None or id in transaction.changes.entries:
        raise unsupported("EXPLAIN ANALYZE of a view that this transaction has defined", hint="Commit first.")
    query, tally = view.maintenance.query, database.statistics.tally_of(view)
    operators = profile(query.plan, view.circuit, tally, traces)
    notes = await database.workers.call(lambda: _notes(operators, statement.timing))
    summary = [
        f"Rows: {traces.get(view.relation.indexes[0].id, EMPTY).weight}",
        f"State: {sum(each.state_bytes for each in operators)} bytes",
        f"Steps: {tally[STEPS]}",
        f"Maintenance Time: {_milliseconds(tally[TIME])}",
    ]
    return explain(query, catalog, maintained=True, notes=notes) + summary * statement.summary


def _compiled(subject: object, catalog: Catalog, invocation: Invocation) -> CompiledSelect | CompiledWrite:
    if isinstance(subject, Select):
        return CompiledSelect(subject, catalog, _MeteredReading)
    assert isinstance(subject, Insert | Update | Delete)
    if (
        isinstance(subject, Insert)
        and subject.origin
        and not CompiledInsert(subject, catalog).is_plain(invocation)
    ):
        raise unsupported("EXPLAIN ANALYZE of an INSERT that starts a job or writes to a connector")
    return CompiledWrite(subject, catalog, _MeteredReading)


async def analyze_statement(
    statement: Explain, catalog: Catalog, transaction: Transaction, invocation: Invocation
) -> tuple[list[str], list[str]]:
    """Runs it, and throws its rows away. Returns the plan's lines, and the summary's."""
    workers, began = transaction.database.workers, perf_counter_ns()
    compiled = await workers.call(lambda: _compiled(statement.subject, catalog, invocation))
    planned = perf_counter_ns()
    if (rows := (await transaction.execute(compiled, invocation)).rows) is not None:
        with closing(rows):
            while await rows.next(invocation.interrupt) is not None:
                invocation.interrupt.check()
    summary = [
        f"Planning Time: {_milliseconds(planned - began)}",
        f"Execution Time: {_milliseconds(perf_counter_ns() - planned)}",
    ]
    reading = compiled.source
    assert isinstance(reading, _MeteredReading) and reading.last and reading.last.tally
    query = reading.query
    operators = profile(query.plan, reading.circuit, reading.last.tally, reading.last.state.changed)
    notes = await workers.call(lambda: _notes(operators, statement.timing))
    lines = explain(query, catalog, maintained=False, notes=notes)
    if query.order and statement.timing:
        lines[1] += f"  (time={_milliseconds(reading.last.tally[reading.circuit.gauges[query] + 1])})"
    return lines, summary * statement.summary
