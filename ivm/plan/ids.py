"""Column ids, which are unique within a statement."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from ivm.expr.nodes import Column
from ivm.plan.nodes import Plan, Query, Recursive, RecursiveInput
from ivm.plan.tree import map_columns, nodes, transform
from ivm.types import SqlType


class ColumnIds:
    def __init__(self, first: int = 1) -> None:
        self._next = first

    def number(self) -> int:
        self._next += 1
        return self._next - 1

    def new(self, name: str, type: SqlType) -> Column:
        return Column(type, self.number(), name)

    def like(self, column: Column) -> Column:
        return self.new(column.name, column.type)


def instantiate(query: Query, ids: ColumnIds, outer: Collection[Column] = ()) -> Query:
    """A copy under fresh ids, but for the `outer` columns, which it takes from the queries around it."""
    numbers = {column.id: column.id for column in outer}

    def renumber(column: Column) -> Column:
        if column.id not in numbers:
            numbers[column.id] = ids.number()
        return Column(column.type, numbers[column.id], column.name)

    copy = map_columns(query, renumber)
    loops = {node.id: ids.number() for node in nodes(copy.plan) if isinstance(node, Recursive)}

    def renumber_loop(node: Plan) -> Plan:
        if isinstance(node, Recursive | RecursiveInput) and node.id in loops:
            return replace(node, id=loops[node.id])
        return node

    return replace(copy, plan=transform(copy.plan, renumber_loop)) if loops else copy
