"""A bounded row_number() needs only the first rows of each partition."""

from ivm.expr.nodes import Case, Const, Expr
from ivm.plan.nodes import Filter, Plan, TopN, Window, WindowCall
from ivm.plan.restrictions import Restriction, restriction
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import bigint, cast, filtered, operands, operate
from ivm.plan.tree import transform
from ivm.types import INT8


def bound_row_numbers(plan: Plan, context: Context) -> Plan:
    """Filter(Window(row_number() AS n), n <= 3) => TopN(limit 3, number n)."""
    return transform(plan, _bound)


def _bound(plan: Plan) -> Plan:
    match plan:
        case Filter(Window(source, partition, order, (WindowCall("row_number", number),)), predicate):
            predicates = operands(predicate)
            for each in predicates:
                found = restriction(each)
                if found and found.column == number and found.operator in ("<", "<=", "="):
                    limit, exact = _limit(found)
                    rest = [other for other in predicates if other is not each or not exact]
                    return filtered(TopN(source, partition, order, limit, number=number), rest)
    return plan


def _limit(bound: Restriction) -> tuple[Expr, bool]:
    """The limit, and whether it leaves only rows within the bound."""
    if isinstance(bound.value, Const):
        limit = max((bound.value.stored or 0) - (bound.operator == "<"), 0)
        return bigint(limit), bound.operator != "=" or limit <= 1
    value = cast(bound.value, INT8)
    return Case(INT8, (operate(">", value, bigint(0)), value, bigint(0))), bound.operator == "<="
