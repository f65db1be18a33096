"""EXPLAIN."""

from __future__ import annotations

from ivm.batches.zset import ZSet
from ivm.catalog import Catalog
from ivm.environment import Environment
from ivm.expr.nodes import Column
from ivm.plan.explain import explain
from ivm.plan.ids import ColumnIds
from ivm.plan.optimize import optimize
from ivm.plan.views import inlined
from ivm.sql.bound.definitions import CreateView
from ivm.sql.bound.rows import Delete, Insert, Select, Subscribe, Update
from ivm.sql.bound.statements import Explain
from ivm.types import TEXT
from server.definitions.views import planned, state_ttl
from server.statements.analyze import analyze_statement, analyze_view
from server.statements.execution import Invocation, Outcome
from server.statements.queries import ReadyRows
from server.transactions.transaction import Compiled, Transaction
from storage.kinds import Kind


def _lines(statement: Explain, catalog: Catalog, environment: Environment) -> list[str]:
    match subject := statement.subject:
        case int():
            maintenance = catalog.relations[subject].maintenance
            assert maintenance is not None
            return explain(maintenance.query, catalog, maintained=True)
        case Subscribe():
            query = optimize(subject.query, catalog, maintained=True, use_indexes=False)
            return explain(query, catalog, maintained=True)
        case CreateView(materialized=True):
            query = planned(
                subject.query, catalog, environment.locale, state_ttl(subject.options, environment)
            )
            return explain(query, catalog, maintained=True)
        case Select() | CreateView():
            query = inlined(subject.query, catalog, ColumnIds())
            return explain(optimize(query, catalog, maintained=False), catalog, maintained=False)
    source = explain(optimize(subject.source, catalog, maintained=False), catalog, maintained=False)
    return _under_heading(subject, source, catalog)


def _under_heading(subject: object, source: list[str], catalog: Catalog) -> list[str]:
    if not isinstance(subject, Insert | Update | Delete):
        return source
    heading = f"{type(subject).__name__} on {catalog.relations[subject.table].name}"
    return [heading, *(f"  {line}" for line in source)]


class CompiledExplain(Compiled):
    columns = (Column(TEXT, 0, "QUERY PLAN"),)
    statement: Explain

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        statement, catalog = self.statement, self.catalog
        if not statement.analyze:
            lines = _lines(statement, catalog, invocation.environment)
        elif isinstance(statement.subject, int):
            lines = await analyze_view(statement, statement.subject, transaction)
        else:
            plan, summary = await analyze_statement(statement, catalog, transaction, invocation)
            lines = _under_heading(statement.subject, plan, catalog) + summary
        return Outcome("EXPLAIN", ReadyRows([ZSet.of([lines], [Kind.TEXT], len(lines))]))
