"""Index selection for one-shot queries."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from ivm.catalog import Index, IndexKey
from ivm.expr.nodes import Column, Const, Expr, Param, columns_in
from ivm.plan.nodes import Aggregate, Bound, Filter, Fold, Plan, Project, Scan, Seek, SortKey, TopN, Walk
from ivm.plan.restrictions import AMONG, Restriction, prefix_range, restriction
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import bigint, filtered, is_null, negate, operands
from ivm.plan.tree import rename, transform


class _Choice(NamedTuple):
    merit: tuple[bool, int, int]  # Whether a value finds at most one row; its equalities; its bounds.
    seek: Seek
    used: list[Restriction]
    rest: list[Expr]
    keys: tuple[IndexKey, ...]


def choose_seeks(plan: Plan, context: Context) -> Plan:
    """Filter(Scan, k = $1 AND t > 5 AND p) => Filter(Scan by the index on (k, t), p)."""

    def rule(node: Plan) -> Plan:
        if isinstance(node, Filter) and isinstance(node.input, Scan) and not node.input.seek:
            return seek(node.input, operands(node.predicate), context) or node
        return node

    return plan if context.maintained else transform(plan, rule)


def walk_indexes(plan: Plan, context: Context) -> Plan:
    """ORDER BY k LIMIT n, min(k) and max(k) read an index in its order, and stop when they have enough."""

    def rule(node: Plan) -> Plan:
        match node:
            case TopN(partition=(), order=(_, *_), number=None) if node.limit is not None:
                if ordered := _in_order(node.input, node.order, [], context):
                    return replace(node, input=ordered, order=())
            case Aggregate(keys=(), accumulators=(only,)) if only.fold in (Fold.MIN, Fold.MAX):
                order = (SortKey(only.args[0], descending=only.fold is Fold.MAX),)
                if not only.filter and (ordered := _in_order(node.input, order, [order[0].column], context)):
                    return replace(node, input=TopN(ordered, (), (), bigint(1)))
        return node

    return plan if context.maintained else transform(plan, rule)


def seek(scan: Scan, predicates: list[Expr], context: Context) -> Plan | None:
    implied = [bound for each in predicates for bound in prefix_range(each)]
    best = max(_choices(scan, predicates + implied, context), key=lambda each: each.merit)
    rest = [each for each in best.rest if not any(each is bound for bound in implied)]
    return filtered(replace(scan, seek=best.seek), rest) if best.used else None


def _choices(scan: Scan, predicates: list[Expr], context: Context) -> list[_Choice]:
    at = dict(zip(scan.positions, scan.columns, strict=True))
    found = _restrictions(predicates)
    choices = [_match(index, at, predicates, found) for index in context.indexes(scan.relation)]
    relation = context.catalog.relations[scan.relation]
    for index in relation.computed_indexes:
        names = {column: at[place] for place, column in enumerate(relation.row) if place in at}
        if set(operands(rename(index.predicate, names))) <= set(predicates):
            # Each of its expressions stands in the predicates as one more column.
            added = {~place: Column(expr.type, ~place, "") for place, expr in enumerate(index.exprs)}
            stored: dict[Expr, Expr] = dict(zip(rename(index.exprs, names), added.values(), strict=True))
            over_index = _restrictions([_replaced(each, stored) for each in predicates])
            choices.append(_match(index, at | added, predicates, over_index))
    return choices


def _replaced(expr: Expr, parts: dict[Expr, Expr]) -> Expr:
    if expr in parts or isinstance(expr, Column | Const | Param):
        return parts.get(expr, expr)
    return replace(expr, args=tuple(_replaced(arg, parts) for arg in expr.args))


def _restrictions(predicates: list[Expr]) -> list[Restriction | None]:
    guarded = not all(map(columns_in, predicates))  # A test of the parameters alone may be guarding a value.
    return [
        each if each and (each.is_simple or not guarded) else None for each in map(restriction, predicates)
    ]


def _match(
    index: Index, at: dict[int, Column], predicates: list[Expr], found: list[Restriction | None]
) -> _Choice:
    usable = list(filter(None, found))

    def first(column: Column | None, *operators: str) -> Restriction | None:
        return next((each for each in usable if each.column == column and each.operator in operators), None)

    equal: list[Restriction] = []
    among = lower = upper = None
    for key in index.keys:
        column = at.get(key.position)
        if (equality := first(column, "=")) is None:
            if (among := first(column, AMONG)) is None:
                lower, upper = first(column, ">", ">="), first(column, "<", "<=")
            break
        equal.append(equality)
    bounds, fixed = list(filter(None, (lower, upper))), [*equal, among] if among else equal
    merit = index.unique and len(fixed) == len(index.keys), len(fixed), len(bounds)
    values = tuple(each.value for each in equal)
    chosen = Seek(index.id, values, _bound(lower), _bound(upper), among.value if among else None)
    used = fixed + bounds
    rest = [each for each, restricted in zip(predicates, found, strict=True) if restricted not in used]
    return _Choice(merit, chosen, used, rest, index.keys)


def _bound(limit: Restriction | None) -> Bound | None:
    return Bound(limit.value, limit.operator.endswith("=")) if limit else None


def _in_order(
    plan: Plan, order: tuple[SortKey, ...], not_null: list[Column], context: Context
) -> Plan | None:
    """The plan's rows in this order, but for those with a null in `not_null`, if an index has them so."""
    if isinstance(plan, Project):
        sources = dict(zip(plan.columns, plan.exprs, strict=True))
        below = {key.column: source for key in order if isinstance(source := sources[key.column], Column)}
        if not all(key.column in below for key in order):
            return None
        order = tuple(replace(key, column=below[key.column]) for key in order)
        ordered = _in_order(plan.input, order, [below[column] for column in not_null], context)
        return ordered and replace(plan, input=ordered)
    scan, predicates = (plan.input, operands(plan.predicate)) if isinstance(plan, Filter) else (plan, [])
    if not isinstance(scan, Scan):
        return None
    known = context.facts(plan).not_null
    predicates += [negate(is_null(column)) for column in not_null if column not in known]
    choices = sorted(_choices(scan, predicates, context), key=lambda each: each.merit, reverse=True)
    for each in choices:
        if choices[0].merit[0] or each.merit[1] < choices[0].merit[1]:
            break
        if walk := _walk(each, scan, order, known.union(not_null)):
            return filtered(replace(scan, seek=replace(each.seek, walk=walk)), each.rest)
    return None


def _walk(
    choice: _Choice, scan: Scan, order: tuple[SortKey, ...], not_null: frozenset[Column]
) -> Walk | None:
    """The direction in which the seek gives rows in this order."""
    fixed = {each.column for each in choice.used if each.operator == "="}
    wanted = [key for key in order if key.column not in fixed]
    given = choice.keys[len(choice.seek.equal) :]
    if choice.seek.among or not 0 < len(wanted) <= len(given):
        return None
    positions = dict(zip(scan.columns, scan.positions, strict=True))
    reverse = wanted[0].descending != given[0].descending
    for key, stored in zip(wanted, given, strict=False):
        if positions[key.column] != stored.position or (key.descending != stored.descending) != reverse:
            return None
        if key.column not in not_null and (key.nulls_first != stored.nulls_first) != reverse:
            return None
    return Walk.BACKWARD if reverse else Walk.FORWARD
