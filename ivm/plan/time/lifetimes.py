"""state_ttl: puts a Lifetime directly under each operator that may forget its input."""

from __future__ import annotations

from msgspec.structs import replace

from ivm.errors import unsupported
from ivm.plan.nodes import (
    Aggregate,
    Closing,
    Expand,
    Filter,
    Join,
    JoinKind,
    Lifetime,
    Plan,
    Process,
    Project,
    Remember,
    Shared,
    TopN,
    Windows,
)
from ivm.plan.properties import insert_only
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import TRUE
from ivm.plan.tree import children, map_children


def assign_lifetimes(plan: Plan, context: Context) -> Plan:
    done: dict[Plan, Plan] = {}

    def only_grows(node: Plan) -> bool:
        return insert_only(node, context.catalog, maintained=True)

    def limited(bound: Plan, lowered: Plan, allowed: bool = True) -> Plan:
        """A row that was retracted after its state had gone would leave its output behind."""
        hint, allowed = _hint(bound), allowed and only_grows(lowered)
        if hint and not allowed:
            raise unsupported(
                "a STATE_TTL hint on input that is not append-only, or whose matches may be retracted"
            )
        ttl = context.ttl if hint is None else hint
        return Lifetime(lowered, ttl) if ttl and allowed else lowered

    def visit(node: Plan) -> Plan:
        match node:
            case Lifetime():
                return visit(node.input)
            case Closing():
                return replace(node, input=map_children(node.input, visit))
            case Shared():
                if node not in done:
                    done[node] = map_children(node, visit)
                return done[node]
            case Aggregate(keys=(_, *_)) | TopN(partition=(_, *_)) if not only_grows(node):
                return replace(node, input=limited(node.input, visit(node.input)))
            case Join():
                return join(node, *map(visit, children(node)))
            case Process():
                if any(_hint(each) is not None for each in node.inputs):
                    hint = "Give the view a state_ttl."
                    raise unsupported("a STATE_TTL hint on the input of a process table function", hint=hint)
                return map_children(replace(node, ttl=context.ttl or None), visit)
        return map_children(node, visit)

    def join(node: Join, left: Plan, right: Plan) -> Plan:
        """A row that is judged by its matches must find them all again to be retracted."""
        left = limited(node.left, left, node.kind is not JoinKind.FULL or only_grows(right))
        right = limited(node.right, right, node.kind is JoinKind.INNER or only_grows(left))
        if not isinstance(left, Lifetime) and not isinstance(right, Lifetime):
            return replace(node, left=left, right=right)
        # With a condition, it counts each row's matches, and so remembers those that have expired.
        condition = node.condition or (None if node.kind is JoinKind.INNER else TRUE)
        return Join(node.kind, left, right, node.keys, condition, node.mark)

    return visit(plan)


def _hint(plan: Plan) -> int | None:
    while isinstance(plan, Filter | Project | Expand | Remember | Windows):
        plan = plan.input
    return plan.ttl if isinstance(plan, Lifetime) else None
