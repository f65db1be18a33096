"""Outer joins whose padded rows are all discarded further up."""

from msgspec.structs import replace

from ivm.expr.nodes import Column, Expr, IsNull
from ivm.plan.nodes import Filter, Join, JoinKind, Plan, Project, Shared
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import null, nulled_by, operands, required_by
from ivm.plan.tree import extend, map_children, project, transform


def simplify_outer_joins(plan: Plan, context: Context) -> Plan:
    """a LEFT JOIN b ON ... WHERE b.x > 0 => a JOIN b ON ... WHERE b.x > 0. Likewise FULL becomes LEFT."""

    def rule(node: Plan) -> Plan:
        if isinstance(node, Filter):
            tests = operands(node.predicate)
            absent = {each.args[0] for each in tests if isinstance(each, IsNull)}
            return Filter(_unmatched(node.input, absent, context), node.predicate) if absent else node
        return Shared(_simplify(node.input, set())) if isinstance(node, Shared) else node

    return _simplify(transform(plan, rule), set())


def _unmatched(plan: Plan, absent: set[Expr], context: Context) -> Plan:
    """a LEFT JOIN b ON ... WHERE b.id IS NULL => an anti join, which makes no pairs only to drop them."""
    match plan:
        case Project():
            sources = {
                expr for column, expr in zip(plan.columns, plan.exprs, strict=True) if column in absent
            }
            return replace(plan, input=_unmatched(plan.input, sources, context))
        case Join(kind=JoinKind.LEFT, right=right, condition=condition) if condition is not None:
            matched = context.facts(right).not_null | required_by(condition)
            if not absent.isdisjoint(matched.intersection(right.columns)):
                padding: dict[Column, Expr] = {column: null(column.type) for column in right.columns}
                return extend(replace(plan, kind=JoinKind.ANTI), padding)
    return plan


def _simplify(plan: Plan, required: set[Column]) -> Plan:
    """Rows in which a `required` column is null are of no use."""
    match plan:
        case Shared():
            return plan
        case Filter():
            required = required | required_by(plan.predicate)
        case Project():
            outputs = zip(plan.columns, plan.exprs, strict=True)
            required = {
                source for column, expr in outputs if column in required for source in nulled_by(expr)
            }
        case Join():
            return _simplify_join(plan, required)
        case _:
            required = set()
    return map_children(plan, lambda child: _simplify(child, required))


def _simplify_join(join: Join, required: set[Column]) -> Plan:
    needs_left, needs_right = (not required.isdisjoint(side.columns) for side in (join.left, join.right))
    kind = join.kind
    if kind is JoinKind.FULL and needs_left:
        kind = JoinKind.LEFT
    elif kind is JoinKind.FULL and needs_right:
        swapped = Join(JoinKind.LEFT, join.right, join.left, condition=join.condition)
        return project(_simplify_join(swapped, required), join.columns)
    if kind is JoinKind.LEFT and needs_right:
        kind = JoinKind.INNER
    to_match = required | required_by(join.condition) if join.condition is not None else required
    left = _simplify(join.left, to_match if kind in (JoinKind.INNER, JoinKind.SEMI) else required)
    right = _simplify(join.right, required if kind is JoinKind.FULL else to_match)
    return replace(join, kind=kind, left=left, right=right)
