"""Join key extraction."""

from ivm.expr.nodes import Case, Column, Expr
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Join, JoinKey, Plan
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import (
    NOT_DISTINCT,
    Conjunct,
    conjuncts,
    connect,
    join_equality,
    may_fail,
    null,
    of_one_type,
)
from ivm.plan.tree import extend, project, transform


def extract_join_keys(plan: Plan, context: Context) -> Plan:
    """ON l.a + 1 = r.b AND l.c < r.d => the key (k, r.b), with k = l.a + 1 computed below, and l.c < r.d."""

    def rule(node: Plan) -> Plan:
        return project(with_keys(node, context.ids), node.columns) if isinstance(node, Join) else node

    return transform(plan, rule)


class _Side:
    def __init__(self, plan: Plan, ids: ColumnIds) -> None:
        self.columns = set(plan.columns)
        self.computed: dict[Column, Expr] = {}
        self._ids = ids

    def key(self, expr: Expr, earlier: list[Conjunct]) -> Column:
        """A key that can fail is computed only for rows that pass the earlier tests of this side."""
        if isinstance(expr, Column):
            return expr
        guard = connect(each.expr for each in earlier if each.columns <= self.columns and not each.volatile)
        if guard is not None and may_fail(expr):
            expr = Case(expr.type, (guard, expr, null(expr.type)))
        column = self._ids.new("key", expr.type)
        self.computed[column] = expr
        return column


def with_keys(join: Join, ids: ColumnIds) -> Join:
    left, right = _Side(join.left, ids), _Side(join.right, ids)
    keys: list[JoinKey] = []
    rest: list[Conjunct] = []
    for each in conjuncts(join.condition):
        found = join_equality(each.expr, left.columns, right.columns)
        if found and (pair := of_one_type(found)):
            keys.append(
                JoinKey(left.key(pair[0], rest), right.key(pair[1], rest), found.operator == NOT_DISTINCT)
            )
        else:
            rest.append(each)
    sides = extend(join.left, left.computed), extend(join.right, right.computed)
    return Join(join.kind, *sides, tuple(dict.fromkeys(keys)), connect(each.expr for each in rest), join.mark)
