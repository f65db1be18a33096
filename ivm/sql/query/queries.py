"""A query of any shape: SELECT, VALUES or a set operation, under its WITH clause."""

from __future__ import annotations

from ivm.errors import SqlState
from ivm.expr.nodes import Column
from ivm.sql import limits
from ivm.sql.parsing.tree import Node, error_at
from ivm.sql.query.ctes import bind_with
from ivm.sql.query.locking import refuse_locking
from ivm.sql.query.select import Target, arrange, bind_order, bind_select
from ivm.sql.query.selection import Selection
from ivm.sql.query.set_operations import bind_set_operation
from ivm.sql.query.values import bind_values
from ivm.sql.scope import Clause, Item, Scope


def bind_query(body: Node, outer: Scope) -> Selection:
    binder = outer.binder
    binder.query_blocks += 1
    if binder.query_blocks > limits.MAX_QUERY_BLOCKS:
        raise limits.too_complex(f"It has more than {limits.MAX_QUERY_BLOCKS} queries.")
    if "intoClause" in body:
        raise error_at(
            body["intoClause"]["rel"], SqlState.SYNTAX_ERROR, "SELECT ... INTO is not allowed here"
        )
    if "valuesLists" in body or "larg" in body:
        refuse_locking(body, "UNION/INTERSECT/EXCEPT" if "larg" in body else "VALUES")
    with binder.deeper(limits.QUERY_NESTING_COST):
        scope = bind_with(body, outer.nested(body))
        if "valuesLists" in body:
            return _arranged(bind_values(body["valuesLists"], scope), body, scope, "*VALUES*")
        if "larg" in body:
            return _arranged(bind_set_operation(body, scope), body, scope, None)
        return bind_select(body, scope)


def _arranged(selection: Selection, body: Node, scope: Scope, name: str | None) -> Selection:
    """ORDER BY and LIMIT over VALUES or a set operation, whose outputs are plain columns."""
    if not body.keys() & {"sortClause", "limitCount", "limitOffset"}:
        return selection
    columns = [(label, expr) for label, expr in selection.outputs if isinstance(expr, Column)]
    targets = [Target(None, label, column) for label, column in columns]
    scope = scope.at(Clause("ORDER BY"), [Item(name, columns)])
    order = bind_order(body, targets, scope)
    if name is None:
        for each, node in zip(order, body.get("sortClause", ()), strict=True):
            if each.expr not in selection.exprs:
                raise error_at(
                    node,
                    SqlState.FEATURE_NOT_SUPPORTED,
                    "invalid UNION/INTERSECT/EXCEPT ORDER BY clause",
                    detail="Only result column names can be used, not expressions or functions.",
                    hint="Add the expression/function to every SELECT, or move the UNION into a FROM clause.",
                )
    return arrange(selection.plan, targets, order, None, body, scope)
