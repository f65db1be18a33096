"""Which relation's column each column of a result is. Drivers go by that to tell its nullability and more."""

from collections.abc import Mapping
from typing import TypeAlias

from ivm.expr.nodes import Column
from ivm.plan.nodes import Project, Query
from ivm.plan.tree import nodes

Origin: TypeAlias = tuple[int, int]  # A relation's id, and a column's number in it.
COMPUTED: Origin = (0, 0)


def origins_of(query: Query, read: Mapping[int, Origin]) -> tuple[Origin, ...]:
    """`read` has those of the columns in FROM, by id."""
    copies = {
        column.id: expr.id
        for node in nodes(query.plan)
        if isinstance(node, Project)
        for column, expr in zip(node.columns, node.exprs, strict=True)
        if isinstance(expr, Column) and expr.id != column.id
    }

    def origin(id: int) -> Origin:
        while id not in read and id in copies:
            id = copies[id]
        return read.get(id, COMPUTED)

    return tuple(origin(column.id) for column in query.columns)
