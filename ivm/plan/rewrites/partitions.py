"""A partition's least or greatest value seldom changes, and a window would read all its rows to find out."""

from ivm.plan.nodes import (
    Accumulator,
    Aggregate,
    Fold,
    Frame,
    FrameEdge,
    FrameExclusion,
    Join,
    JoinKind,
    Plan,
    Project,
    Shared,
    Window,
    WindowCall,
)
from ivm.plan.rewrites.context import Context
from ivm.plan.rewrites.domain import same_values
from ivm.plan.scalars import connect
from ivm.plan.tree import project, rename, transform


def join_to_partitions(plan: Plan, context: Context) -> Plan:
    """In a view, max(x) OVER (PARTITION BY k) => a join to SELECT k, max(x) ... GROUP BY k."""

    def rule(node: Plan) -> Plan:
        if not isinstance(node, Window) or not node.calls or context.reads_previous_round(node):
            return node
        if not all(_is_whole_extreme(call, node) for call in node.calls):
            return node
        rows = Shared(node.input)
        names = {column: context.ids.like(column) for column in rows.columns}
        folds = tuple(Accumulator(Fold(call.function), call.output, call.args) for call in node.calls)
        copy = Project(rows, tuple(names.values()), rows.columns)
        groups = rename(Aggregate(copy, tuple(dict.fromkeys(node.partition)), folds), names, deep=False)
        same = same_values(node.partition, tuple(names[column] for column in node.partition))
        return project(Join(JoinKind.INNER, rows, groups, condition=connect(same)), node.columns)

    return transform(plan, rule) if context.maintained and not context.final else plan


def _is_whole_extreme(call: WindowCall, window: Window) -> bool:
    frame = call.frame
    is_whole = (frame.start.edge, frame.end.edge) == (
        FrameEdge.UNBOUNDED_PRECEDING,
        FrameEdge.UNBOUNDED_FOLLOWING,
    ) or (not window.order and frame == Frame())
    is_plain = frame.exclusion is FrameExclusion.NO_OTHERS and call.filter is None
    return call.function in (Fold.MIN, Fold.MAX) and is_whole and is_plain
