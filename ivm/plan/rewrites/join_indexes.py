"""Joins that look rows up in a relation's own index, rather than in a copy of the relation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ivm.expr.nodes import Case, Column, Expr
from ivm.plan.nodes import Aggregate, Filter, Join, JoinKey, JoinKind, Plan, Project, Scan, TopN
from ivm.plan.rewrites.context import Context
from ivm.plan.rewrites.projects import simplest
from ivm.plan.rewrites.seeks import seek
from ivm.plan.scalars import (
    NOT_DISTINCT,
    bigint,
    connect,
    is_movable,
    is_null,
    is_volatile,
    null,
    operands,
    operate,
    substitute,
)
from ivm.plan.tree import project, transform


class _Fit(NamedTuple):
    id: int  # The index's.
    keys: tuple[JoinKey, ...]  # Those that the index starts with, in its order.
    whole: bool  # Whether it has no others. A lookup can then skip runs by their filters.
    unique: bool  # Whether they find at most one row.


def choose_join_indexes(plan: Plan, context: Context) -> Plan:
    def rule(node: Plan) -> Plan:
        if not isinstance(node, Join):
            return node
        node = replace(node, left=simplest(node.left), right=simplest(node.right))
        join, outputs = _project_later(node, context)
        indexed = _share_indexes(join, context) if context.maintained else _nested_loop(join, context)
        return project(indexed, node.columns, outputs)

    return transform(plan, rule) if context.use_indexes else plan


def _project_later(join: Join, context: Context) -> tuple[Join, Sequence[Expr]]:
    """Uncovers an indexed right side. Gives the join's former columns in terms of its new ones."""
    right, unchanged = join.right, (join, join.columns)
    if join.kind not in (JoinKind.INNER, JoinKind.LEFT) or not isinstance(right, Project):
        return unchanged
    values = dict(zip(right.columns, right.exprs, strict=True))
    keys = tuple(replace(key, right=values[key.right]) for key in join.keys)
    found = next((key.right for key in keys if not key.nulls_equal), None)
    if found is None or not all(isinstance(key.right, Column) for key in keys):
        return unchanged
    if not _fits(right.input, keys, context) or not all(map(is_movable, right.exprs)):
        return unchanged
    outputs = [
        expr
        if isinstance(expr, Column) or join.kind is JoinKind.INNER
        else Case(expr.type, (is_null(found), null(expr.type), expr))
        for expr in right.exprs
    ]
    condition = join.condition and substitute(join.condition, values)
    return replace(join, right=right.input, keys=keys, condition=condition), [*join.left.columns, *outputs]


def _swapped(join: Join) -> Join:
    keys = tuple(JoinKey(key.right, key.left, key.nulls_equal) for key in join.keys)
    return Join(join.kind, join.right, join.left, keys, join.condition)


def _fits(scan: Plan, keys: tuple[JoinKey, ...], context: Context) -> list[_Fit]:
    """The indexes of a join's right side that start with some of its keys, the best first."""
    if not isinstance(scan, Scan) or scan.seek:
        return []
    relation = context.catalog.relations[scan.relation]
    if context.maintained and relation.retention is not None:  # The view must outlast the rows.
        return []
    positions = dict(zip(scan.columns, scan.positions, strict=True))
    by_position = {positions[key.right]: key for key in keys}
    found = []
    for index in context.indexes(scan.relation):
        prefix: list[JoinKey] = []
        for each in index.keys:
            if each.descending or each.nulls_first or each.position not in by_position:
                break
            prefix.append(by_position[each.position])
        if prefix and len(set(prefix)) == len(prefix):
            whole = len(prefix) == len(index.keys)
            found.append(_Fit(index.id, tuple(prefix), whole, whole and index.unique))
    return sorted(found, key=lambda fit: (fit.unique, len(fit.keys), fit.whole), reverse=True)


def whole_index(join: Join, context: Context) -> tuple[tuple[JoinKey, ...], int] | None:
    """An index of the right side that starts with all the keys, and those in its order."""
    fits = _fits(join.right, join.keys, context)
    return next(((fit.keys, fit.id) for fit in fits if len(fit.keys) == len(join.keys)), None)


def _share_indexes(join: Join, context: Context) -> Join:
    """A side that counts each row's matches keeps those counts under rows of its own."""
    counts = join.condition is not None

    def complete(fits: list[_Fit]) -> list[_Fit]:
        return [fit for fit in fits if len(fit.keys) == len(join.keys)]

    if not (counts and join.kind is JoinKind.FULL):
        for fit in complete(_fits(join.right, join.keys, context))[:1]:
            join = replace(join, keys=fit.keys, right_index=fit.id)
    if not (counts and join.kind is not JoinKind.INNER):
        for fit in complete(_fits(join.left, _swapped(join).keys, context)):
            keys = _swapped(replace(join, keys=fit.keys)).keys
            if join.right_index is None or keys == join.keys:
                return replace(join, keys=keys, left_index=fit.id)
    return join


def _nested_loop(join: Join, context: Context) -> Plan:
    """A one-shot query streams the left side, so that should be the smaller if the other has an index."""
    if join.kind is JoinKind.FULL:
        return join
    if join.kind not in (JoinKind.INNER, JoinKind.LEFT) and not join.keys and join.condition is None:
        return replace(join, right=TopN(join.right, (), (), bigint(1)))  # EXISTS is settled by one row.
    options = [join]
    if join.kind is JoinKind.INNER:
        options.append(_swapped(join))
    elif join.kind is JoinKind.SEMI and join.condition is None and context.facts(join.right).share < 1:
        values = Aggregate(join.right, tuple(dict.fromkeys(key.right for key in join.keys)), ())
        options.append(_swapped(replace(join, kind=JoinKind.INNER, right=values)))
    # What a recursive step joins to its previous round is stored once, for all rounds.
    options = [each for each in options if not context.reads_previous_round(each.right)] or options[:1]
    indexed = [found for each in options if (found := _by_index(each, context))]
    best = min(indexed, key=lambda each: context.facts(each.left).rows, default=options[0])
    return project(best, join.columns)


def _by_index(join: Join, context: Context) -> Join | None:
    """The right side's filter, and the keys that the index lacks, are then tested on the rows found."""
    right = join.right
    scan, tests = (right.input, operands(right.predicate)) if isinstance(right, Filter) else (right, [])
    fits = _fits(scan, join.keys, context)
    if not fits or any(map(is_volatile, tests)):
        return None
    assert isinstance(scan, Scan)
    fit, outer, inner = fits[0], context.facts(join.left), context.facts(join.right)
    if len(fit.keys) < len(join.keys) and not fit.unique and outer.rows > 1:
        return None  # Part of a key may match far more rows than the whole.
    if tests and outer.rows >= inner.rows and (outer.share == 1 or seek(scan, tests, context)):
        return None
    others = [
        operate(NOT_DISTINCT if key.nulls_equal else "=", key.left, key.right)
        for key in join.keys
        if key not in fit.keys
    ]
    condition = connect([*others, *tests, *operands(join.condition)])
    return replace(join, right=scan, keys=fit.keys, condition=condition, right_index=fit.id)
