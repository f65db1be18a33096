"""LIMIT, OFFSET and FETCH FIRST."""

from __future__ import annotations

from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import fold_constants
from ivm.expr.functions.row_counts import VALID_LIMIT, VALID_OFFSET
from ivm.expr.nodes import Call, Coalesce, Const, Expr, columns_in
from ivm.plan.nodes import Filter, Plan, SortKey, TopN, Window, WindowCall
from ivm.sql.parsing.tree import Node
from ivm.sql.query.arrival import in_arrival_order
from ivm.sql.query.selection import TRUE, where
from ivm.sql.query.sorting import without_repeats
from ivm.sql.scope import Clause, Scope
from ivm.types import BOOL, INT8


def _count(node: Node | None, construct: str, scope: Scope) -> Expr | None:
    if node is None:
        return None
    count = scope.binder.require(
        scope.at(Clause(construct, computes=False)).constant(node, construct), INT8, construct
    )
    return None if count == Const(INT8, None) else count


def apply_limit(plan: Plan, order: tuple[SortKey, ...], body: Node, scope: Scope) -> Plan:
    offset = _count(body.get("limitOffset"), "OFFSET", scope)
    limit = _count(body.get("limitCount"), "LIMIT", scope)
    with_ties = body.get("limitOption") == "LIMIT_OPTION_WITH_TIES"
    if with_ties and limit is None:
        message = "row count cannot be null in FETCH FIRST ... WITH TIES clause"
        raise SqlError(SqlState.INVALID_ROW_COUNT_IN_LIMIT_CLAUSE, message)
    counts = [count for count in (limit, offset) if count is not None]
    if not counts:
        return plan
    if not with_ties:
        plan, ties = in_arrival_order(scope.binder, plan, sorts_anyway=bool(order))
        order = without_repeats(order + ties)
    if with_ties or columns_in(*counts):
        return _by_numbering(plan, order, limit, offset, with_ties, scope)
    return TopN(plan, (), order, limit, offset)


def _by_numbering(
    plan: Plan,
    order: tuple[SortKey, ...],
    limit: Expr | None,
    offset: Expr | None,
    with_ties: bool,
    scope: Scope,
) -> Plan:
    """For ties, and for counts that come from a subquery or an outer row: filters on each row's place."""
    binder = scope.binder
    limit = limit and Call(INT8, VALID_LIMIT, (limit,))
    offset = offset and Call(INT8, VALID_OFFSET, (offset,))
    number, rank = binder.ids.new("row_number", INT8), binder.ids.new("rank", INT8)
    calls = [WindowCall("row_number", number)] if offset is not None or not with_ties else []
    plan = Window(plan, (), order, (*calls, WindowCall("rank", rank)) if with_ties else tuple(calls))
    skipped = None if offset is None else Coalesce(INT8, (offset, Const(INT8, 0)))
    if limit is not None:
        last = fold_constants(limit if skipped is None else binder.operator("+", [limit, skipped]))
        within = binder.operator("<=", [rank if with_ties else number, last])
        plan = where(binder, plan, within if isinstance(last, Const) else Coalesce(BOOL, (within, TRUE)))
        if with_ties and skipped is not None:
            plan = Filter(plan, Coalesce(BOOL, (binder.operator(">", [limit, Const(INT8, 0)]), TRUE)))
    return plan if skipped is None else where(binder, plan, binder.operator(">", [number, skipped]))
