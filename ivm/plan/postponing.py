"""Volatile outputs wait for the sort, so that nextval() numbers rows in the order in which they come out."""

from ivm.expr.nodes import Expr, columns_in
from ivm.plan.nodes import Plan, Project, Query
from ivm.plan.scalars import is_volatile


def around_sort(query: Query) -> tuple[Plan, tuple[Expr, ...] | None]:
    """The plan to sort, and what then makes the query plan's columns from its own, if they differ."""
    plan, keys = query.plan, {key.column for key in query.order}
    if not isinstance(plan, Project):
        return plan, None
    outputs = dict(zip(plan.columns, plan.exprs, strict=True))
    late = {column: expr for column, expr in outputs.items() if column not in keys and is_volatile(expr)}
    if not late:
        return plan, None
    early = {column: expr for column, expr in outputs.items() if column not in late}
    early.update((column, column) for column in columns_in(*late.values()))
    return Project(plan.input, tuple(early), tuple(early.values())), tuple(
        late.get(each, each) for each in outputs
    )
