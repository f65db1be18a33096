"""Plain views within plans.

A view's stored query reads another plain view through a Scan, so that replacing that one shows in it.
"""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from ivm.catalog import Catalog, RelationKind
from ivm.plan.ids import ColumnIds, instantiate
from ivm.plan.nodes import Plan, Project, Query, Scan
from ivm.plan.tree import transform


def inlined(
    query: Query, catalog: Catalog, ids: ColumnIds, note: Callable[[Query], None] | None = None
) -> Query:
    """A copy under fresh ids, with each plain view replaced by its query. `note` is told of each copy."""

    def rule(node: Plan) -> Plan:
        view = catalog.relations.get(node.relation) if isinstance(node, Scan) else None
        if not isinstance(node, Scan) or not view or not view.query or view.kind is not RelationKind.VIEW:
            return node
        inner = inlined(view.query, catalog, ids, note)
        return Project(inner.plan, node.columns, tuple(inner.columns[at] for at in node.positions))

    if note is not None:
        note(query)
    copy = instantiate(query, ids)
    return replace(copy, plan=transform(copy.plan, rule))
