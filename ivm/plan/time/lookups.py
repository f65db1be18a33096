"""Joins that ask another system for each key, rather than keep its table."""

from __future__ import annotations

from collections import Counter

from ivm.errors import unsupported
from ivm.expr.nodes import Column, columns_in
from ivm.expr.resolve import CastContext, Resolver
from ivm.plan.nodes import Filter, Join, KeyLookup, Plan, Project, Scan, Shared, TemporalJoin
from ivm.plan.rewrites.context import Context
from ivm.plan.tree import nodes, transform
from ivm.types import definition

_HINT = "With 'lookup.cache' = 'FULL' the whole table is kept here, and any join works."


def lookup_join(join: Join, context: Context) -> TemporalJoin | None:
    """None unless the right side reads a table that is looked up by key."""
    scans = [node for node in nodes(join.right) if isinstance(node, Scan)]
    links = context.catalog.linked
    if not any(scan.relation in links and links[scan.relation].by_key for scan in scans):
        return None
    table = context.catalog.relations[scans[0].relation]
    right = transform(join.right, lambda node: node.input if isinstance(node, Shared) else node)
    if not all(isinstance(node, Scan | Filter | Project) for node in nodes(right)):
        raise unsupported("a lookup in anything but one table's own rows", hint=_HINT)
    found = {}
    for key in join.keys:
        at = None if key.nulls_equal else _attribute(right, key.right, context)
        if at is not None and not table.attributes[at].generated:
            found[at] = key.left
    if not found:
        raise unsupported(
            f'a lookup that equates no column of "{table.name}" with the other side', hint=_HINT
        )
    lookup = KeyLookup(table.id, tuple(found), tuple(found.values()))
    return TemporalJoin(join.kind, join.left, right, join.condition, None, join.keys, lookup=lookup)


def _attribute(plan: Plan, column: Column, context: Context) -> int | None:
    """Which one the column is, perhaps as a wider kind of number or text."""
    if isinstance(plan, Scan):
        return plan.positions[plan.columns.index(column)]
    assert isinstance(plan, Filter | Project)
    expr = plan.exprs[plan.columns.index(column)] if isinstance(plan, Project) else column
    if len(sources := list(columns_in(expr))) != 1:
        return None
    if expr != (source := sources[0]):
        widened = Resolver(context.locale, []).coerce(source, expr.type, CastContext.IMPLICIT)
        if expr != widened or definition(expr.type).category not in "NS":
            return None
    return _attribute(plan.input, source, context)


def lookups_in(plan: Plan) -> list[KeyLookup]:
    return [node.lookup for node in nodes(plan) if isinstance(node, TemporalJoin) and node.lookup]


def only_looked_up(plan: Plan) -> set[int]:
    """The tables whose rows it does not need here."""
    scans = Counter(node.relation for node in nodes(plan) if isinstance(node, Scan))
    return {
        id for id, count in Counter(each.table for each in lookups_in(plan)).items() if count >= scans[id]
    }
