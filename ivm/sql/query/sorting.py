"""Sort specifications, as ORDER BY, aggregates, windows and indexes give them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ivm.errors import SqlState
from ivm.expr.nodes import Column, Expr
from ivm.plan.nodes import SortKey
from ivm.sql.names import builtin_name
from ivm.sql.parsing.tree import Node, error_at, strings


class Sort(NamedTuple):
    expr: Expr
    descending: bool
    nulls_first: bool


def as_sorts(keys: Iterable[SortKey]) -> list[Sort]:
    return [Sort(key.column, key.descending, key.nulls_first) for key in keys]


def nulls_first(placement: str, descending: bool) -> bool:
    return descending if placement == "SORTBY_NULLS_DEFAULT" else placement == "SORTBY_NULLS_FIRST"


def sort_direction(sort_by: Node) -> tuple[bool, bool]:
    """Whether it descends, and whether nulls come first."""
    descending = sort_by["sortby_dir"] == "SORTBY_DESC"
    if "useOp" in sort_by:
        operator = builtin_name(strings(sort_by["useOp"]))
        if operator not in ("<", ">"):
            raise error_at(
                sort_by.get("location"),
                SqlState.WRONG_OBJECT_TYPE,
                f"operator {operator} is not a valid ordering operator",
                hint='Ordering operators must be "<" or ">" members of btree operator families.',
            )
        descending = operator == ">"
    return descending, nulls_first(sort_by["sortby_nulls"], descending)


def sort_keys(order: Iterable[Sort], columns: Mapping[Expr, Column]) -> tuple[SortKey, ...]:
    return without_repeats(SortKey(columns[each.expr], each.descending, each.nulls_first) for each in order)


def without_repeats(keys: Iterable[SortKey]) -> tuple[SortKey, ...]:
    """A key that comes again changes nothing."""
    first: dict[Column, SortKey] = {}
    for key in keys:
        first.setdefault(key.column, key)
    return tuple(first.values())
