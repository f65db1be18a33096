"""Fitting a query to what its sink can take."""

from __future__ import annotations

from msgspec.structs import replace

from ivm.catalog import Catalog
from ivm.expr.nodes import Column
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Aggregate, Expand, Filter, Join, Plan, Project, Query, Scan, TopN, Window
from ivm.plan.properties import insert_only, is_distinct
from ivm.plan.scalars import bigint
from ivm.plan.tree import children
from ivm.types import INT8


def with_arrival_order(query: Query, catalog: Catalog, ids: ColumnIds) -> Query | None:
    """With a first column that says which rows came earlier, if each comes from one row of one table."""
    number = ids.new("tw_arrival", INT8)
    plan = _numbered(query.plan, number, catalog)
    return None if plan is None else Query(plan, (number, *query.columns))


def _numbered(plan: Plan, number: Column, catalog: Catalog) -> Plan | None:
    if isinstance(plan, Scan):
        table = catalog.relations[plan.relation]
        if not table.numbered or not table.append_only:
            return None
        return replace(
            plan, columns=(*plan.columns, number), positions=(*plan.positions, len(table.attributes))
        )
    if not isinstance(plan, Filter | Project | Expand) or not (
        inner := _numbered(plan.input, number, catalog)
    ):
        return None
    if isinstance(plan, Project):
        return Project(inner, (*plan.columns, number), (*plan.exprs, number))
    return replace(plan, input=inner)


def one_row_per_key(query: Query, key: list[int]) -> Query:
    partition = tuple(query.columns[at] for at in key)
    return Query(TopN(query.plan, partition, (), bigint(1)), query.columns)


def updating_operator(plan: Plan, catalog: Catalog) -> str | None:
    """What first takes rows back in an optimised plan, as a user would call it."""
    if insert_only(plan, catalog, maintained=True):
        return None
    for child in children(plan):
        if (found := updating_operator(child, catalog)) is not None:
            return found
    match plan:
        case Scan():
            return f"{catalog.relations[plan.relation].describe()}, which is not append-only,"
        case Aggregate():
            return "GROUP BY" if plan.keys else "an aggregate"
        case Join():
            return f"a {plan.kind.name} JOIN"
        case TopN():
            return "DISTINCT" if is_distinct(plan) else "a top-N"
        case Window():
            return "a window function"
    return f"the {type(plan).__name__} operator"
