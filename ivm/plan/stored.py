"""Plans as they are stored. Written out at each use, nested shared subplans would double at every level."""

from __future__ import annotations

from msgspec.structs import replace

from ivm.plan.nodes import Plan, Query, Repeated, Shared
from ivm.plan.tree import map_children


def packed(query: Query) -> Query:
    numbers: dict[Plan, int] = {}

    def visit(node: Plan) -> Plan:
        if isinstance(node, Shared) and node in numbers:
            return Repeated(numbers[node])
        copy = map_children(node, visit)
        if isinstance(node, Shared):
            numbers[node] = len(numbers)
        return copy

    return replace(query, plan=visit(query.plan))


def unpacked(query: Query) -> Query:
    shared: list[Plan] = []

    def visit(node: Plan) -> Plan:
        if isinstance(node, Repeated):
            return shared[node.number]
        copy = map_children(node, visit)
        if isinstance(node, Shared):
            shared.append(copy)
        return copy

    return replace(query, plan=visit(query.plan))
