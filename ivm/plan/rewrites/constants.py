"""Constant folding."""

from msgspec.structs import replace

from ivm.expr.evaluate import fold_constants
from ivm.expr.functions.row_counts import SINGLE_ROW
from ivm.expr.nodes import Call, Case, Column, Const, Expr, Param, rewrite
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
            exprs = [expr if isinstance(expr, Column) else fold_constants(expr) for expr in plan.exprs]
            return Project(plan.input, plan.columns, tuple(exprs))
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


def drop_needless_checks(plan: Plan, context: Context) -> Plan:
    """A scalar subquery that looks a key up cannot give two rows, so nothing need count them."""

    def without_check(expr: Expr) -> Expr:
        match expr:
            case Case(args=(Call(function=function, args=(count,)), value, _)) if function == SINGLE_ROW:
                return value if _at_most_one(count) else expr
        return expr

    def rule(node: Plan) -> Plan:
        if isinstance(node, Project):
            return replace(node, exprs=tuple(rewrite(expr, without_check) for expr in node.exprs))
        return node

    return transform(plan, rule)


def _at_most_one(count: Expr) -> bool:
    if isinstance(count, Case):
        return all(map(_at_most_one, (*count.args[1::2], count.args[-1])))
    return isinstance(count, Const) and (count.stored or 0) <= 1
