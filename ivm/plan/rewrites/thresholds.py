"""Views that compare each row with one value that changes, such as an average."""

from ivm.expr.nodes import Column, columns_in
from ivm.plan.nodes import Join, JoinKind, Plan, Recursive
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import comparable, comparison, conjuncts, filtered, is_movable, operate
from ivm.plan.tree import extend, nodes, project, transform


def order_by_threshold(plan: Plan, context: Context) -> Plan:
    """WHERE x > (SELECT avg(x) ...) keeps the rows by x, so a new average meets only those that it passes."""
    if not context.maintained or any(isinstance(node, Recursive) for node in nodes(plan)):
        return plan

    def rule(node: Plan) -> Plan:
        match node:
            case Join(kind=JoinKind.SEMI, keys=()) if context.facts(node.right).unique_on(()):
                return _as_threshold(node, context) or node
        return node

    return transform(plan, rule)


def _as_threshold(join: Join, context: Context) -> Plan | None:
    left, tests = set(join.left.columns), conjuncts(join.condition)
    links = [each for each in tests if not each.columns <= left]
    if len(links) != 1 or links[0].volatile or (links[0].fails and links[0] is not tests[0]):
        return None
    if (test := comparison(links[0].expr)) is None or test.is_equality:
        return None
    operator, value, bound = test if columns_in(test.left) <= left else test.mirrored()
    apart = columns_in(value) <= left and left.isdisjoint(columns_in(bound))
    if not (apart and is_movable(value) and comparable(value.type, bound.type)):
        return None
    column = value if isinstance(value, Column) else context.ids.new("key", value.type)
    rows = extend(join.left, {} if column is value else {column: value})
    ordered = Join(join.kind, rows, join.right, condition=operate(operator, column, bound), threshold=True)
    return project(filtered(ordered, (each.expr for each in tests if each is not links[0])), join.columns)
