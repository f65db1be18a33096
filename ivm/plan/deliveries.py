"""Fitting a query to what its sink can take."""

from __future__ import annotations

from collections.abc import Container

from msgspec.structs import replace

from ivm.catalog import Catalog, Relation
from ivm.expr.nodes import Column
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import (
    ROW_NUMBER,
    Aggregate,
    Expand,
    Filter,
    Join,
    Lifetime,
    Plan,
    Project,
    Query,
    Scan,
    TopN,
    Union,
    Window,
)
from ivm.plan.properties import insert_only, is_distinct
from ivm.plan.scalars import bigint
from ivm.plan.tree import children, nodes, project
from ivm.types import INT8


def with_arrival_order(query: Query, catalog: Catalog, ids: ColumnIds) -> Query | None:
    """With a first column that says which rows came earlier, if each comes from one row of a table."""
    number = ids.new("tw_arrival", INT8)
    plan = numbered(query.plan, number, catalog, ids)
    return None if plan is None else Query(plan, (number, *query.columns))


def numbered(
    plan: Plan, number: Column, catalog: Catalog, ids: ColumnIds, keyed: Container[int] = ()
) -> Plan | None:
    """With the number of the table's row that each row comes from. None unless there is always one.

    The rows of a `keyed` table have numbers only in the tick that inserts them (see `ivm.batches.fresh`).
    """
    match plan:
        case Scan() if catalog.relations[plan.relation].numbered or plan.relation in keyed:
            return replace(plan, columns=(*plan.columns, number), positions=(*plan.positions, ROW_NUMBER))
        case Project() if inner := numbered(plan.input, number, catalog, ids, keyed):
            return Project(inner, (*plan.columns, number), (*plan.exprs, number))
        case Filter() | Expand() | Lifetime() if inner := numbered(plan.input, number, catalog, ids, keyed):
            return replace(plan, input=inner)
        case Union():
            branches = []
            for branch in plan.inputs:
                if (inner := numbered(branch, own := ids.like(number), catalog, ids, keyed)) is None:
                    return None
                branches.append(project(inner, (*branch.columns, own)))
            return Union(tuple(branches), (*plan.columns, number))
    return None


def keyed_with_numbers(plan: Plan, catalog: Catalog) -> list[Relation]:
    scans = (each for each in nodes(plan) if isinstance(each, Scan) and ROW_NUMBER in each.positions)
    return [table for each in scans if not (table := catalog.relations[each.relation]).numbered]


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
