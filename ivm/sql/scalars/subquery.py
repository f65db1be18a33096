"""Binding a query that stands inside an expression."""

from __future__ import annotations

from ivm.errors import SqlState, unsupported
from ivm.expr.nodes import Expr
from ivm.plan.nodes import Query
from ivm.sql.binder import Binder
from ivm.sql.parsing.tree import Node, error_at
from ivm.sql.query.arrival import in_arrival_order
from ivm.sql.query.sorting import without_repeats
from ivm.sql.scope import Scope

_NEVER = (
    "DEFAULT expressions",
    "check constraints",
    "column generation expressions",
    "index expressions",
    "index predicates",
    "transform expressions",
)


def subquery(sublink: Node, scope: Scope) -> Query:
    binder, clause = scope.binder, scope.clause
    if clause.name in _NEVER:
        message = f"cannot use subquery in {clause.name.removesuffix('s')}"
        raise error_at(sublink.get("location"), SqlState.FEATURE_NOT_SUPPORTED, message)
    if not clause.subqueries:
        raise unsupported(f"a subquery in {clause.within or clause.name}", position=sublink.get("location"))
    first = len(binder.references)
    query = scope.query(sublink["subselect"]["SelectStmt"]).finish(binder)
    keys = scope.group_keys
    return keys.substitute_in_subquery(query, binder.references[first:]) if keys else query


def array_of_rows(binder: Binder, query: Query) -> Expr:
    plan, ties = in_arrival_order(binder, query.plan, sorts_anyway=bool(query.order))
    return binder.subqueries.array(Query(plan, query.columns, without_repeats(query.order + ties)))


def check_width(query: Query, width: int, sublink: Node) -> None:
    if len(query.columns) != width:
        message = f"subquery has too {'many' if len(query.columns) > width else 'few'} columns"
        raise error_at(sublink.get("location"), SqlState.SYNTAX_ERROR, message)


def subquery_row(sublink: Node, scope: Scope, width: int) -> list[Expr]:
    query = subquery(sublink, scope)
    check_width(query, width, sublink)
    return row_values(scope.binder, query)


def row_values(binder: Binder, query: Query) -> list[Expr]:
    """The fields of a subquery's only row."""
    copies = (binder.copy(query) for _ in query.columns)
    return [
        binder.subqueries.scalar(Query(copy.plan, (copy.columns[place],)))
        for place, copy in enumerate(copies)
    ]
