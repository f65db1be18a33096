"""Whether any row lies beyond a value depends only on the furthest one."""

from ivm.expr.analysis import volatility
from ivm.expr.implementation import Volatility
from ivm.expr.nodes import columns_in
from ivm.plan.nodes import Accumulator, Aggregate, Fold, Join, JoinKind, Plan
from ivm.plan.properties import insert_only
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import comparison, is_movable, operate
from ivm.plan.tree import extend, transform


def compare_with_extremes(plan: Plan, context: Context) -> Plan:
    """EXISTS (SELECT FROM r WHERE r.k = l.k AND r.x > l.y) only needs max(r.x) for each r.k."""

    def rule(node: Plan) -> Plan:
        match node:
            case Join(kind=JoinKind.SEMI | JoinKind.ANTI | JoinKind.MARK):
                return _with_extreme(node, context) or node
        return node

    return transform(plan, rule)


def _with_extreme(join: Join, context: Context) -> Join | None:
    test = join.condition and comparison(join.condition)
    if not join.condition or not test or test.is_equality or volatility(join.condition) >= Volatility.STABLE:
        return None
    left, keys = set(join.left.columns), tuple(dict.fromkeys(key.right for key in join.keys))
    operator, value, bound = test if columns_in(test.left) <= left else test.mirrored()
    apart = columns_in(value) <= left and left.isdisjoint(columns_in(bound))
    if not (apart and is_movable(bound) and (keys or is_movable(value))) or not _gains(join, context):
        return None
    given, extreme = context.ids.new("bound", bound.type), context.ids.new("extreme", bound.type)
    fold = Accumulator(Fold.MAX if operator in ("<", "<=") else Fold.MIN, extreme, (given,))
    right = Aggregate(extend(join.right, {given: bound}), keys, (fold,))
    return Join(join.kind, join.left, right, join.keys, operate(operator, value, extreme), join.mark)


def _gains(join: Join, context: Context) -> bool:
    if context.reads_previous_round(join) or context.facts(join.right).unique_on(
        [key.right for key in join.keys]
    ):
        return False
    if context.maintained:  # An extreme changes, where the rows themselves would only be added to.
        return not insert_only(join.right, context.catalog, maintained=True)
    return not (join.keys and context.facts(join.left).few)  # Those are better looked up in an index.
