"""Constant folding."""

from msgspec.structs import replace

from ivm.expr.evaluate import fold_constants
from ivm.expr.nodes import Column, Const, Expr, Param
from ivm.plan.nodes import Apply, Expand, Filter, Join, Plan, Project, TopN, Values
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import TRUE
from ivm.plan.tree import transform


def fold(plan: Plan, context: Context) -> Plan:
    """WHERE x > 2 + 3 => WHERE x > 5. Values are left alone, since each is evaluated once anyway."""
    return transform(plan, _fold_node)


def _fold_node(plan: Plan) -> Plan:
    match plan:
        case Filter():
            predicate = _folded(plan.predicate)
            if isinstance(predicate, Const):
                return plan.input if predicate == TRUE else Values(plan.columns, ())
            return Filter(plan.input, predicate)
        case Project():
            return Project(plan.input, plan.columns, tuple(map(_folded, plan.exprs)))
        case Expand():
            return replace(
                plan, calls=tuple(replace(each, args=tuple(map(_folded, each.args))) for each in plan.calls)
            )
        case Join() | Apply() if plan.condition is not None:
            condition = _folded(plan.condition)
            return replace(plan, condition=None if condition == TRUE else condition)
        case TopN():
            limit, offset = (None if each is None else _folded(each) for each in (plan.limit, plan.offset))
            return replace(plan, limit=limit, offset=offset)
    return plan


def _folded(expr: Expr) -> Expr:
    return expr if isinstance(expr, Column | Const | Param) else fold_constants(expr)
