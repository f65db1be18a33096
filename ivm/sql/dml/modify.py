"""UPDATE and DELETE: the query that finds the rows, and for UPDATE what becomes of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ivm.catalog import Relation
from ivm.expr.nodes import Expr
from ivm.plan.nodes import Columns, Join, JoinKind, Plan, Query, Scan
from ivm.plan.tree import extend
from ivm.sql.bound.rows import Delete, Returning, Update
from ivm.sql.dml.assignments import bind_returning, bind_set, carry_returning, target_item, target_table
from ivm.sql.parsing.tree import Node
from ivm.sql.query.ctes import bind_with
from ivm.sql.query.from_clause import bind_from
from ivm.sql.query.select import WHERE
from ivm.sql.query.selection import first_of_each, project, where
from ivm.sql.query.sources import attribute_columns
from ivm.sql.scope import Clause, Scope
from ivm.types import INT8

_SET = Clause("UPDATE")


@dataclass(frozen=True, slots=True)
class _Matches:
    """The rows to change, each once, beside one row of the other tables that matched it."""

    table: Relation
    plan: Plan
    row: Columns
    stored: Columns
    scope: Scope
    returning: Returning | None

    def source(self, *more: Expr) -> tuple[Query, Returning | None]:
        binder = self.scope.binder
        if any(reference.column in self.row for reference in binder.references):
            binder.relations[self.table.id] = None
        names = [column.name for column in (*self.stored, *self.row[: len(more)])]
        plan = project(binder, binder.supply(self.plan, more), [*self.stored, *more], names)
        if self.returning is None or not self.returning.in_source:
            return Query(plan, plan.columns), self.returning
        written = plan.columns[len(self.stored) :] if more else self.row
        source = Query(extend(plan.input, dict(zip(plan.columns, plan.exprs, strict=True))), plan.columns)
        return carry_returning(binder, self.table, source, written, self.returning)


def _matches(body: Node, others: str, verb: str, outer: Scope) -> _Matches:
    outer.level.statement = body
    scope = bind_with(body, outer)
    binder, table = scope.binder, target_table(body["relation"], scope, verb)
    row = attribute_columns(binder, table)
    stored = (*row, binder.ids.new("row_number", INT8)) if table.numbered else row
    plan: Plan = Scan(table.id, stored, tuple(range(len(stored))))
    items = [target_item(body["relation"], table, row)]
    scope.level.items += items
    if others in body:
        reason = "The table being changed cannot be referenced from this part of the query."
        source = bind_from(body[others], scope.at(scope.clause, [replace(items[0], forbidden=reason)]))
        plan, items = Join(JoinKind.INNER, plan, source.plan), items + source.items
    scope = scope.at(WHERE, items)
    if "whereClause" in body:
        plan = where(binder, plan, scope.condition(body["whereClause"], "WHERE"))
    if others in body:
        plan = first_of_each(plan, [stored[key.position] for key in table.indexes[0].keys])
    returning = None
    if "returningClause" in body:
        written = attribute_columns(binder, table)
        returning = bind_returning(
            body, written, [target_item(body["relation"], table, written), *items[1:]], scope
        )
    return _Matches(table, plan, row, stored, scope, returning)


def bind_update(body: Node, scope: Scope) -> Update:
    found = _matches(body, "fromClause", "UPDATE of", scope)
    values = bind_set(body["targetList"], found.table, found.row, found.scope.at(_SET))
    return Update(found.table.id, *found.source(*values))


def bind_delete(body: Node, scope: Scope) -> Delete:
    found = _matches(body, "usingClause", "DELETE from", scope)
    return Delete(found.table.id, *found.source())
