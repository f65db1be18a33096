"""Subqueries as values: scalar, EXISTS, IN, ANY, ALL and ARRAY."""

from __future__ import annotations

from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Expr
from ivm.sql.names import builtin_name
from ivm.sql.parsing.tree import Node, strings
from ivm.sql.scalars.predicates import compare, operand
from ivm.sql.scalars.subquery import array_of_rows, check_width, subquery
from ivm.sql.scope import Scope


def sublink(body: Node, scope: Scope) -> Expr:
    binder, kind = scope.binder, body["subLinkType"]
    query = subquery(body, scope)
    if kind == "EXISTS_SUBLINK":
        return binder.subqueries.exists(query)
    if kind in ("EXPR_SUBLINK", "ARRAY_SUBLINK"):
        if len(query.columns) != 1:
            raise SqlError(SqlState.SYNTAX_ERROR, "subquery must return only one column")
        body["column_name"] = query.columns[0].name
        return binder.subqueries.scalar(query) if kind == "EXPR_SUBLINK" else array_of_rows(binder, query)
    tested = operand(body["testexpr"], scope)
    left = [scope.over_groups(expr) for expr in (tested if isinstance(tested, list) else [tested])]
    check_width(query, len(left), body)
    location = body.get("location")
    name = builtin_name(strings(body["operName"]), location) if "operName" in body else "="
    test = compare(binder, name, left, list(query.columns), location)
    return binder.subqueries.any(query, test) if kind == "ANY_SUBLINK" else binder.subqueries.all(query, test)
