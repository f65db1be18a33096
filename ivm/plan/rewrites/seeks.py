"""Index selection for one-shot queries."""

from __future__ import annotations

from typing import NamedTuple

from ivm.catalog import Index
from ivm.expr.evaluate import evaluate_constant
from ivm.expr.nodes import Column, Const, Expr, Or, columns_in
from ivm.plan.nodes import Bound, Filter, Plan, Scan, Seek, Union
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import Restriction, filtered, may_fail, not_true, operands, operate, restriction
from ivm.plan.tree import rename, transform

_MAX_ALTERNATIVES = 32


class _Choice(NamedTuple):
    merit: tuple[bool, int, int]  # Whether it finds at most one row; its equalities; its bounds.
    seek: Seek
    used: list[Restriction]


def choose_seeks(plan: Plan, context: Context) -> Plan:
    """Filter(Scan, k = $1 AND t > 5 AND p) => Filter(Scan by the index on (k, t), p)."""

    def rule(node: Plan) -> Plan:
        if isinstance(node, Filter) and isinstance(node.input, Scan):
            predicates = operands(node.predicate)
            return (
                seek(node.input, predicates, context) or _seek_each(node.input, predicates, context) or node
            )
        return node

    return plan if context.maintained else transform(plan, rule)


def seek(scan: Scan, predicates: list[Expr], context: Context) -> Plan | None:
    found = [restriction(each) for each in predicates]
    usable = [each for each in found if each is not None]
    if not all(map(columns_in, predicates)):  # A test of the parameters alone may be guarding a value.
        usable = [each for each in usable if not may_fail(each.value)]
    if not usable:
        return None
    at = dict(zip(scan.positions, scan.columns, strict=True))
    choices = (_match(index, at, usable) for index in context.catalog.relations[scan.relation].indexes)
    best = max((each for each in choices if each.used), key=lambda each: each.merit, default=None)
    if best is None:
        return None
    rest = [each for each, restricted in zip(predicates, found, strict=True) if restricted not in best.used]
    return filtered(Scan(scan.relation, scan.columns, scan.positions, best.seek), rest)


def _match(index: Index, at: dict[int, Column], usable: list[Restriction]) -> _Choice:
    def first(column: Column | None, *operators: str) -> Restriction | None:
        return next((each for each in usable if each.column == column and each.operator in operators), None)

    equal: list[Restriction] = []
    lower = upper = None
    for key in index.keys:
        column = at.get(key.position)
        if (equality := first(column, "=")) is None:
            lower, upper = first(column, ">", ">="), first(column, "<", "<=")
            break
        equal.append(equality)
    bounds = [each for each in (lower, upper) if each]
    merit = index.unique and len(equal) == len(index.keys), len(equal), len(bounds)
    chosen = Seek(index.id, tuple(each.value for each in equal), _bound(lower), _bound(upper))
    return _Choice(merit, chosen, equal + bounds)


def _bound(limit: Restriction | None) -> Bound | None:
    return Bound(limit.value, limit.operator.endswith("=")) if limit else None


def _seek_each(scan: Scan, predicates: list[Expr], context: Context) -> Plan | None:
    """k IN (1, 2) => the union of a seek for each value."""
    for predicate in predicates:
        alternatives = list(dict.fromkeys(operands(predicate, Or)))
        if not isinstance(predicate, Or) or len(alternatives) > _MAX_ALTERNATIVES:
            continue
        found = [each for each in map(restriction, alternatives) if each and each.operator == "="]
        if len(found) < len(alternatives) or len({each.column for each in found}) > 1:
            continue
        branches = []
        for place, alternative in enumerate(alternatives):
            # A row belongs to the first value that it equals.
            overlapping = [
                alternatives[at] for at in range(place) if not _differ(found[at].value, found[place].value)
            ]
            branch = seek(scan, [alternative, *map(not_true, overlapping)], context)
            if branch is None or may_fail(alternative):
                break
            branches.append(rename(branch, {column: context.ids.like(column) for column in scan.columns}))
        else:
            return filtered(
                Union(tuple(branches), scan.columns), [each for each in predicates if each is not predicate]
            )
    return None


def _differ(one: Expr, other: Expr) -> bool:
    if not isinstance(one, Const) or not isinstance(other, Const):
        return False
    return evaluate_constant(operate("=", one, other)) is not True
