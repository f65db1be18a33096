"""FROM clauses and their joins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Coalesce, Column, Const, Expr
from ivm.plan.nodes import Apply, Expand, Join, JoinKind, Plan, Query, Union
from ivm.plan.tree import free_columns, project
from ivm.sql import limits
from ivm.sql.binder import Binder, Reference
from ivm.sql.flink.joins import as_of, check_lifetimes, refuse_as_of, temporal_join, with_lifetime
from ivm.sql.parsing.tree import Node, possible_row_names, start_of, strings, unwrap
from ivm.sql.query.selection import ONE_ROW, TRUE, all_of, where
from ivm.sql.query.sources import Source, aliased, named_source, subquery_source
from ivm.sql.query.table_functions import function_source
from ivm.sql.scope import Clause, Item, Scope
from ivm.types import BOOL

_FROM = Clause("FROM clause of their own query level")
_ON = Clause("JOIN conditions", computes=False)
_KINDS = {
    "JOIN_INNER": JoinKind.INNER,
    "JOIN_LEFT": JoinKind.LEFT,
    "JOIN_RIGHT": JoinKind.LEFT,
    "JOIN_FULL": JoinKind.FULL,
}
_LEAVES = {"RangeVar": named_source, "RangeSubselect": subquery_source, "RangeFunction": function_source}
_UNSUPPORTED = {"RangeTableSample": "TABLESAMPLE", "RangeTableFunc": "XMLTABLE", "JsonTable": "JSON_TABLE"}


def bind_from(nodes: Sequence[Node], scope: Scope) -> Source:
    """The product of the list. The scope's own items are visible to LATERAL, and not part of the result."""
    binder, result = scope.binder, None
    for node in nodes:
        first = len(binder.references)
        source = _source(node, scope.at(_FROM, [*scope.items, *(result.items if result else ())]))
        _check_names([*scope.items, *(result.items if result else ())], source.items)
        if result is not None:
            lateral = _reads(binder.references[first:], result.plan)
            source = Source(_product(result.plan, source.plan, lateral), result.items + source.items)
        result = source
    check_lifetimes(scope)
    return result or Source(ONE_ROW, [])


def _source(node: Node, scope: Scope) -> Source:
    kind, body = unwrap(node)
    if kind == "JoinExpr":
        with scope.binder.deeper():
            return _join(body, scope)
    if kind not in _LEAVES:
        refuse_as_of(node)
        raise unsupported(_UNSUPPORTED.get(kind, kind), position=start_of(node))
    if len(scope.level.items) >= limits.MAX_JOINED_RELATIONS:
        raise limits.too_complex(f"FROM may join at most {limits.MAX_JOINED_RELATIONS} relations.")
    source = _LEAVES[kind](body, scope)
    source.plan = with_lifetime(source, scope)
    scope.level.items += source.items
    if source.order:
        scope.binder.sorted_plans[id(source.plan)] = source.plan, source.order
    return source


def _check_names(left: Sequence[Item], right: Sequence[Item]) -> None:
    for item in right:
        if item.name is not None and any(
            other.name == item.name and not _are_namesakes(item, other) for other in left
        ):
            raise SqlError(SqlState.DUPLICATE_ALIAS, f'table name "{item.name}" specified more than once')


def _are_namesakes(one: Item, other: Item) -> bool:
    """Relations of different schemas, each under its own name."""
    first, second = one.relation, other.relation
    return bool(first and second and first.id != second.id and first.name == second.name == one.name)


def _reads(references: Sequence[Reference], plan: Plan) -> bool:
    return bool(references) and not set(plan.columns).isdisjoint(each.column for each in references)


def _product(left: Plan, right: Plan, lateral: bool) -> Plan:
    """a, f(a.x) JOIN b => (a, f(a.x)) JOIN b, so that WHERE can keep rows of f from the join."""
    if lateral and isinstance(right, Join | Apply) and right.kind in (JoinKind.INNER, JoinKind.LEFT):
        is_guarded, outer = isinstance(right, Apply) and right.guard is not None, set(left.columns)
        if not is_guarded and outer & free_columns(right.left):
            reads = isinstance(right, Apply) or bool(outer & free_columns(right.right))
            return _combine(right.kind, _product(left, right.left, True), right.right, right.condition, reads)
    return _combine(JoinKind.INNER, left, right, None, lateral)


def _combine(kind: JoinKind, left: Plan, right: Plan, condition: Expr | None, lateral: bool) -> Plan:
    if not lateral:
        return Join(kind, left, right, condition=condition)
    if kind is JoinKind.INNER and condition is None and isinstance(right, Expand) and right.input is ONE_ROW:
        return Expand(left, right.calls, right.outputs, right.ordinality)
    return Apply(kind, left, right, condition)


def _join(body: Node, scope: Scope) -> Source:
    binder, join_type = scope.binder, body["jointype"]
    left = _source(body["larg"], scope)
    beside = left.items
    if join_type in ("JOIN_RIGHT", "JOIN_FULL"):
        reason = "The combining JOIN type must be INNER or LEFT for a LATERAL reference."
        beside = [replace(item, forbidden=reason) for item in beside]
    first = len(binder.references)
    table, time = as_of(body["rarg"])
    right = _source(table, scope.at(_FROM, [*scope.items, *beside]))
    lateral = _reads(binder.references[first:], left.plan)
    _check_names(left.items, right.items)

    sides = left.items[-1], right.items[-1]
    names = strings(body.get("usingClause"))
    if "isNatural" in body:
        names = [name for name, _ in sides[0].columns if sides[1].named(name)]
    pairs = _using_pairs(names, *sides)
    condition = None
    if "quals" in body:
        condition = scope.at(_ON, left.items + right.items).condition(body["quals"], "JOIN/ON")
    merged = [(name, _merged(binder, join_type, name, *pair)) for name, pair in pairs.items()]
    if pairs:
        condition = all_of(
            [binder.boolean(binder.operator("=", pair), "JOIN/USING") for pair in pairs.values()]
        )

    if join_type in ("JOIN_LEFT", "JOIN_FULL"):
        _mark_presence(right, scope)
    if join_type in ("JOIN_RIGHT", "JOIN_FULL"):
        _mark_presence(left, scope)
    outer, inner = (right.plan, left.plan) if join_type == "JOIN_RIGHT" else (left.plan, right.plan)
    if time is None:
        plan = _join_plan(binder, _KINDS[join_type], outer, inner, condition, lateral)
    else:
        plan = temporal_join(join_type, left, right.plan, condition, time, scope)
    shared = [(name, column) for name, (column, _) in merged]
    columns = shared + [
        (name, column) for side in sides for name, column in side.columns if name not in pairs
    ]
    if len(columns) > limits.MAX_JOIN_COLUMNS:
        raise SqlError(
            SqlState.PROGRAM_LIMIT_EXCEEDED, f"joins can have at most {limits.MAX_JOIN_COLUMNS} columns"
        )
    plan = binder.extend(plan, (value for _, value in merged))
    if "alias" in body:
        return Source(
            plan, [Item(body["alias"]["aliasname"], aliased(body["alias"], columns, "join expression"))]
        )
    visible = [item.hidden() for item in left.items + right.items if item.name is not None]
    if "join_using_alias" in body:
        using = Item(body["join_using_alias"]["aliasname"], shared, exposed=False)
        _check_names(visible, [using])
        visible.append(using)
    return Source(plan, [*visible, Item(None, columns, unlisted=[*sides[0].unlisted, *sides[1].unlisted])])


def _mark_presence(side: Source, scope: Scope) -> None:
    """Where an outer join finds no row, the whole row is null, and not a row of nulls."""
    level = scope.level
    if level.row_names is None:
        level.row_names = possible_row_names(level.statement or {})
    for item in side.items:
        if item.name in level.row_names and item.present is None:
            keys = item.relation.indexes[0].keys if item.relation and item.relation.indexes else ()
            if keys and item.relation and item.relation.indexes[0].constraint == "PRIMARY KEY":
                item.present = item.columns[keys[0].position][1]
            else:
                item.present = scope.binder.ids.new("present", BOOL)
                side.plan = scope.binder.extend(side.plan, [(item.present, TRUE)])


def _using_pairs(names: Sequence[str], left: Item, right: Item) -> dict[str, tuple[Column, Column]]:
    pairs = {}
    for name in names:
        if name in pairs:
            raise SqlError(
                SqlState.DUPLICATE_COLUMN, f'column name "{name}" appears more than once in USING clause'
            )
        for side, item in (("left", left), ("right", right)):
            if not item.named(name):
                message = f'column "{name}" specified in USING clause does not exist in {side} table'
                raise SqlError(SqlState.UNDEFINED_COLUMN, message)
            if len(item.named(name)) > 1:
                message = f'common column name "{name}" appears more than once in {side} table'
                raise SqlError(SqlState.AMBIGUOUS_COLUMN, message)
        pairs[name] = left.named(name)[0], right.named(name)[0]
    return pairs


def _merged(binder: Binder, join_type: str, name: str, left: Column, right: Column) -> tuple[Column, Expr]:
    """The one column that USING makes of two, and its value."""
    first, second = binder.unify([left, right], "JOIN/USING")
    value = first
    if join_type == "JOIN_FULL":
        value = Coalesce(first.type, (first, second))
    elif join_type == "JOIN_RIGHT" or (join_type == "JOIN_INNER" and first != left and second == right):
        value = second
    if isinstance(value, Column):
        return value, value
    column = binder.ids.new(name, value.type)
    binder.merged[column] = value
    return column, value


def _join_plan(
    binder: Binder, kind: JoinKind, left: Plan, right: Plan, condition: Expr | None, lateral: bool
) -> Plan:
    if condition is None or not binder.subqueries.pending(condition):
        return _combine(kind, left, right, condition, lateral)
    if kind is JoinKind.INNER:
        return where(binder, _combine(kind, left, right, None, lateral), condition)
    read = binder.subqueries.outer_columns(condition)
    if read.isdisjoint(right.columns):
        return _combine(kind, binder.supply(left, [condition]), right, condition, lateral)
    if read.isdisjoint(left.columns):
        return _combine(kind, left, binder.supply(right, [condition]), condition, lateral)
    matched = Apply(JoinKind.LEFT, left, where(binder, right, condition))
    if kind is JoinKind.LEFT:
        return matched
    columns = left.columns + right.columns
    unmatched = Apply(JoinKind.ANTI, right, where(binder, left, condition))
    padding = [Const(column.type, None) for column in left.columns]
    padded = project(unmatched, [binder.ids.like(column) for column in columns], [*padding, *right.columns])
    parts = project(matched, columns), padded
    return Union(tuple(binder.copy(Query(part, part.columns)).plan for part in parts), columns)
