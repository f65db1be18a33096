"""Which subplans are computed once for several uses."""

from __future__ import annotations

from collections import Counter

from ivm.expr.nodes import Column
from ivm.plan.nodes import (
    Aggregate,
    Join,
    Plan,
    Recursive,
    RecursiveInput,
    Scan,
    Shared,
    TopN,
    Values,
    Window,
)
from ivm.plan.rewrites.context import Context
from ivm.plan.rewrites.projects import merge_projects
from ivm.plan.rewrites.prune import prune_columns
from ivm.plan.scalars import is_volatile
from ivm.plan.tree import (
    PerNode,
    children,
    expressions,
    map_children,
    map_columns,
    nodes,
    project,
    with_children,
)

_STATEFUL = (Join, Aggregate, TopN, Window, Recursive)
_NOTHING = Values((), ())


def inline_single_uses(plan: Plan, context: Context) -> Plan:
    """A subplan with one use is opened to the rewrites around it."""
    uses = Counter(child for node in nodes(plan) for child in children(node) if isinstance(child, Shared))
    done: dict[Plan, Plan] = {}

    def visit(node: Plan) -> Plan:
        if not isinstance(node, Shared):
            return map_children(node, visit)
        if node not in done:
            done[node] = map_children(node, visit) if uses[node] > 1 else visit(node.input)
        return done[node]

    return visit(plan)


def share_common_subplans(plan: Plan, context: Context) -> Plan:
    """Subplans that keep state, and differ only in their columns' ids and names, become one."""
    scanned = [node.relation for node in nodes(plan) if isinstance(node, Scan)]
    if len(scanned) == len(set(scanned)):
        return plan
    shape = _Shapes()
    counts = Counter(shape(node) for node in nodes(plan) if isinstance(node, _STATEFUL))
    if max(counts.values(), default=1) == 1:
        return plan
    done: dict[int, Plan] = {}

    def visit(node: Plan) -> Plan:
        if not isinstance(node, Shared) and counts[shape(node)] < 2:
            return map_children(node, visit)
        if shape(node) not in done:
            body = map_children(node, visit)
            done[shape(node)] = body if isinstance(body, Shared) else Shared(body)
        return project(done[shape(node)], node.columns, done[shape(node)].columns)

    return merge_projects(prune_columns(inline_single_uses(visit(plan), context), context), context)


class _Shapes(PerNode[int]):
    """Numbers the nodes, so that those that must give the same rows have the same number."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers: dict[object, int] = {}

    def derive(self, plan: Plan) -> int:
        if isinstance(plan, RecursiveInput) or any(map(is_volatile, expressions(plan))):
            return self._numbers.setdefault(id(plan), len(self._numbers))
        inputs = children(plan)
        read = [column for child in inputs for column in child.columns]
        places = {column: place for place, column in enumerate(read)}

        def anonymous(column: Column) -> Column:
            return Column(column.type, places.setdefault(column, len(read) + len(places)), "")

        alone = map_columns(with_children(plan, [_NOTHING] * len(inputs)), anonymous)
        return self._numbers.setdefault((alone, *map(self, inputs)), len(self._numbers))
