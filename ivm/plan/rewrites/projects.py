"""Merging and removing projections."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ivm.expr.nodes import Column, Const, Expr, Param, columns_in, walk
from ivm.plan.nodes import Filter, Plan, Project, Scan, Values
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import is_volatile, substitute
from ivm.plan.tree import project, transform

_MAX_INLINED_NODES = 64  # Without a bound, stacked subqueries could grow an expression exponentially.


def can_inline(values: Mapping[Column, Expr], users: Iterable[Expr], *, repeat: bool = True) -> bool:
    """Whether the users may compute the values that they read for themselves."""
    uses = Counter(node for expr in users for node in walk(expr) if isinstance(node, Column))
    computed = [
        (values[column], count)
        for column, count in uses.items()
        if not isinstance(values.get(column, column), Column | Const | Param)
    ]
    if any(is_volatile(value) or (count > 1 and not repeat) for value, count in computed):
        return False
    return all(count * sum(1 for _ in walk(value)) <= _MAX_INLINED_NODES for value, count in computed)


def merge_projects(plan: Plan, context: Context) -> Plan:
    return transform(plan, _merge)


def simplest(plan: Plan) -> Plan:
    """With the projections at its top merged."""
    return _merge(replace(plan, input=simplest(plan.input))) if isinstance(plan, Project) else plan


def _renamed_scan(plan: Plan) -> Plan:
    """A projection that only picks and renames a relation's columns is part of the scan."""
    if not isinstance(plan, Project) or not all(isinstance(expr, Column) for expr in plan.exprs):
        return plan
    source = plan.input
    scan = source.input if isinstance(source, Filter) else source
    if not isinstance(scan, Scan) or len(set(plan.exprs)) < len(plan.exprs):
        return plan
    names: dict[Expr, Column] = dict(zip(plan.exprs, plan.columns, strict=True))
    positions: dict[Expr, int] = dict(zip(scan.columns, scan.positions, strict=True))
    picked = Scan(scan.relation, plan.columns, tuple(positions[expr] for expr in plan.exprs), scan.seek)
    if not isinstance(source, Filter):
        return picked
    read = columns_in(source.predicate)
    if not read <= names.keys():
        return plan
    return Filter(picked, substitute(source.predicate, {column: names[column] for column in read}))


def _merge(plan: Plan) -> Plan:
    match plan:
        case Project(input=Project() as inner):
            values = dict(zip(inner.columns, inner.exprs, strict=True))
            if not any(map(is_volatile, inner.exprs)) and can_inline(values, plan.exprs, repeat=False):
                return _merge(
                    Project(inner.input, plan.columns, tuple(substitute(each, values) for each in plan.exprs))
                )
        case Project(input=Values(columns=(), rows=((),))):
            return Values(plan.columns, (plan.exprs,))
    if not isinstance(plan, Project):
        return plan
    return _renamed_scan(project(plan.input, plan.columns, plan.exprs))
