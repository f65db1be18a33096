"""Constant folding."""

from msgspec.structs import replace

from ivm.expr.evaluate import fold_constants
from ivm.expr.functions.row_counts import SINGLE_ROW
from ivm.expr.nodes import And, Call, Case, Column, Const, Expr, Or, Param, rewrite, walk
from ivm.plan.nodes import Apply, Expand, Filter, Join, Plan, Process, Project, TopN, Values
from ivm.plan.restrictions import restriction
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import TRUE, cast, comparison, conjuncts, connect, operate
from ivm.plan.tree import transform
from ivm.types import DATE, TIMESTAMP
from ivm.types.calendar import DAY

_LONG_LIST = 8
_DAY_AND_MOMENT = DATE, TIMESTAMP.oid


def fold(plan: Plan, context: Context) -> Plan:
    """WHERE x > 2 + 3 => WHERE x > 5. Values are left alone, since each is evaluated once anyway."""
    return transform(plan, _fold_node)


def _fold_node(plan: Plan) -> Plan:
    match plan:
        case Filter():
            predicate = rewrite(_folded(plan.predicate), _cheaper_test)
            if isinstance(predicate, Const):
                return plan.input if predicate == TRUE else Values(plan.columns, ())
            return Filter(plan.input, _guards_first(predicate))
        case Project():
            exprs = [expr if isinstance(expr, Column) else fold_constants(expr) for expr in plan.exprs]
            return Project(plan.input, plan.columns, tuple(exprs))
        case Expand():
            return replace(
                plan, calls=tuple(replace(each, args=tuple(map(_folded, each.args))) for each in plan.calls)
            )
        case Join() | Apply() if plan.condition is not None:
            condition = _guards_first(_folded(plan.condition))
            return replace(plan, condition=None if condition == TRUE else condition)
        case Process():
            return replace(plan, scalars=tuple(each and _folded(each) for each in plan.scalars))
        case TopN():
            limit, offset = (None if each is None else _folded(each) for each in (plan.limit, plan.offset))
            return replace(plan, limit=limit, offset=offset)
    return plan


def _guards_first(predicate: Expr) -> Expr:
    """a / b > 1 AND b <> 0 does not fail in PostgreSQL, which tries the conjuncts with fewer calls first."""
    if not isinstance(predicate, And):
        return predicate
    tests = conjuncts(predicate)
    if not any(each.fails for each in tests) or any(each.volatile for each in tests):
        return predicate
    ranked: list[tuple[int, Expr]] = []
    most, past_risk = 0, False
    for each in tests:
        cost = sum(isinstance(part, Call) for part in walk(each.expr))
        most, past_risk = max(cost, most), past_risk or each.fails
        # One that can fail overtakes nothing, since whatever stands before it may be its guard.
        ranked.append((most if each.fails else cost if past_risk else 0, each.expr))
    return connect(expr for _, expr in sorted(ranked, key=lambda pair: pair[0])) or TRUE


def _cheaper_test(expr: Expr) -> Expr:
    """A long list of alternatives is one lookup, and a date compared with midnight needs no conversion."""
    match expr:
        case Or() if len(expr.args) >= _LONG_LIST and (found := restriction(expr)):
            return fold_constants(found.on(found.column))
        case Call(args=(day, Const(stored=int(moment)) as limit)) if (
            day.type,
            limit.type.oid,
        ) == _DAY_AND_MOMENT:
            if moment % DAY == 0 and (test := comparison(expr)):
                return operate(test.operator, day, fold_constants(cast(limit, DATE)))
    return expr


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
