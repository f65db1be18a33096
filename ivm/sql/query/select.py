"""One SELECT, clause by clause in the order of evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ivm.errors import SqlError, SqlState
from ivm.expr.aggregates import Grouping
from ivm.expr.nodes import Column, Expr
from ivm.plan.nodes import Plan, SortKey
from ivm.sql import limits
from ivm.sql.flink.windows import group_window, is_group_window
from ivm.sql.names import column_name
from ivm.sql.parsing.tree import Node, bare_name, bodies, error_at, integer_of, start_of
from ivm.sql.query.arrival import in_arrival_order
from ivm.sql.query.from_clause import bind_from
from ivm.sql.query.grouping import GroupKeys, grouping_sets, ungrouped
from ivm.sql.query.limit import apply_limit
from ivm.sql.query.locking import bind_locks, filtered
from ivm.sql.query.selection import Output, Selection, comparable, first_of_each, where
from ivm.sql.query.sorting import Sort, as_sorts, sort_direction, sort_keys, without_repeats
from ivm.sql.scalars.containers import expand_star
from ivm.sql.scalars.windows import define_windows
from ivm.sql.scope import Clause, Scope

WHERE = Clause("WHERE")
_SELECT_LIST = Clause("SELECT", aggregates=True, windows=True, sets=True)
_GROUP_BY = Clause("GROUP BY", sets=True)
_HAVING = Clause("HAVING", aggregates=True)


@dataclass(slots=True)
class Target:
    """An entry of the select list. It is bound when first needed, which GROUP BY may do early."""

    node: Node | None  # None for a column of `*`.
    alias: str | None
    expr: Expr | None = None
    is_key: bool = False  # GROUP BY gives its name or number.

    @property
    def name(self) -> str:
        return self.alias or column_name(self.node or {})

    def bind(self, scope: Scope) -> Expr:
        if self.expr is None:
            assert self.node is not None
            self.expr = scope.expr(self.node)
        return self.expr


def target_list(nodes: Sequence[Node] | None, scope: Scope) -> list[Target]:
    targets: list[Target] = []
    for entry in bodies(nodes):
        expanded = expand_star(entry["val"], scope)
        if expanded is None:
            targets.append(Target(entry["val"], entry.get("name")))
        else:
            targets += (Target(None, name, expr) for name, expr in expanded)
        if len(targets) > limits.MAX_RESULT_COLUMNS:
            message = f"target lists can have at most {limits.MAX_RESULT_COLUMNS} entries"
            raise SqlError(SqlState.TOO_MANY_COLUMNS, message)
    return targets


def _target_for(node: Node, targets: Sequence[Target], scope: Scope, clause: str) -> Target | None:
    """The entry that a bare name or a number stands for."""
    name = bare_name(node)
    if name is not None:
        if clause == "GROUP BY" and scope.has_column(name):
            return None
        found = [target for target in targets if target.name == name]
        if len(found) > 1 and len({target.bind(scope) for target in found}) > 1:
            raise error_at(node, SqlState.AMBIGUOUS_COLUMN, f'{clause} "{name}" is ambiguous')
        return found[0] if found else None
    if "A_Const" not in node:
        return None
    place = integer_of(node)
    if place is None:
        raise error_at(node, SqlState.SYNTAX_ERROR, f"non-integer constant in {clause}")
    if not 0 < place <= len(targets):
        raise error_at(
            node, SqlState.INVALID_COLUMN_REFERENCE, f"{clause} position {place} is not in select list"
        )
    return targets[place - 1]


def _key(node: Node, targets: Sequence[Target], scope: Scope, clause: str) -> Expr:
    """An expression of GROUP BY, ORDER BY or DISTINCT ON."""
    binder, ordering = scope.binder, clause == "ORDER BY"
    target = _target_for(node, targets, scope, clause)
    if target is None:
        key = scope.over_groups(comparable(binder, scope.expr(node), ordering=ordering))
        return _remembered(node, key, scope)
    target.expr = comparable(binder, target.bind(scope), ordering=ordering, location=start_of(node))
    target.is_key |= clause == "GROUP BY"
    return _remembered(target.node, target.expr, scope)


def _remembered(node: Node | None, expr: Expr, scope: Scope) -> Expr:
    if node is not None and scope.binder.needs_supply(expr):
        scope.binder.expand(len(scope.level.written))
        scope.level.written.append((node, expr))
    return expr


def bind_order(body: Node, targets: Sequence[Target], scope: Scope) -> list[Sort]:
    return [
        Sort(_key(each["node"], targets, scope, "ORDER BY"), *sort_direction(each))
        for each in bodies(body.get("sortClause"))
    ]


def bind_select(body: Node, scope: Scope) -> Selection:
    binder, level = scope.binder, scope.level
    source = bind_from(body.get("fromClause", ()), scope)
    level.input = source.plan
    scope = scope.at(_SELECT_LIST, source.items)
    predicate = scope.at(WHERE).condition(body["whereClause"], "WHERE") if "whereClause" in body else None

    first = len(binder.references)
    targets = target_list(body.get("targetList"), scope)
    if "groupClause" in body:
        by = scope.at(_GROUP_BY)
        timed = [node for node in body["groupClause"] if is_group_window(node, by)]
        others = [node for node in body["groupClause"] if node not in timed]
        sets = grouping_sets(
            others, "groupDistinct" in body, lambda node: _key(node, targets, by, "GROUP BY")
        )
        if timed:  # A row that WHERE drops must not prolong a session.
            rows, predicate = (
                source.plan if predicate is None else where(binder, source.plan, predicate),
                None,
            )
            level.input, bounds = group_window(timed, rows, sets[0], by)
            sets = [each + bounds for each in sets]
        level.keys = GroupKeys(scope, level.input, sets)
    if "windowClause" in body:
        define_windows(bodies(body["windowClause"]), scope)
    for target in targets:
        expr = target.bind(scope)
        target.expr = level.keys.column_for(expr) if level.keys and target.is_key else scope.over_groups(expr)
    if "distinctClause" in body:
        for target in targets:
            _remembered(target.node, target.bind(scope), scope)
    having = None
    if "havingClause" in body:
        having = scope.over_groups(scope.at(_HAVING).condition(body["havingClause"], "HAVING"))
    order = bind_order(body, targets, scope)
    distinct = (
        _distinct_keys(body["distinctClause"], targets, order, scope) if "distinctClause" in body else None
    )

    plan = level.input if predicate is None else where(binder, level.input, predicate)
    locks = bind_locks(body, plan, scope)
    grouped = level.keys is not None or having is not None or bool(level.aggregate_calls)
    if level.recursive and level.aggregate_calls:
        message = "aggregate functions are not allowed in a recursive query's recursive term"
        raise error_at(level.aggregate_calls[0], SqlState.INVALID_RECURSION, message)
    if grouped:
        plan = _aggregate(plan, scope, first)
    if having is not None:
        plan = where(binder, plan, having)
    if level.windows is not None:
        plan = level.windows.build(binder, plan)
    if not order and not grouped and distinct is None:
        order = as_sorts(source.order)
    selection = arrange(filtered(plan, locks.free), targets, order, distinct, body, scope)
    selection.plan = filtered(selection.plan, locks.taken)
    return selection


def _aggregate(plan: Plan, scope: Scope, first_reference: int) -> Plan:
    binder, level = scope.binder, scope.level
    keys = level.keys
    if keys is None:
        for reference in binder.references[first_reference:]:
            if reference.scope.level is level:
                raise ungrouped(reference, in_subquery=reference.outer)
        keys = GroupKeys(scope, plan, [()])
    return keys.build(plan, level.grouping or Grouping(binder.ids, binder))


def _distinct_keys(
    nodes: Sequence[Node], targets: Sequence[Target], order: Sequence[Sort], scope: Scope
) -> list[Expr]:
    binder = scope.binder
    if not nodes[0]:
        for target in targets:
            target.expr = comparable(binder, target.bind(scope))
        keys = [target.bind(scope) for target in targets]
        for each in order:
            if each.expr not in keys:
                message = "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
                raise error_at(binder.locate(each.expr), SqlState.INVALID_COLUMN_REFERENCE, message)
        return keys
    keys = [_key(node, targets, scope, "DISTINCT ON") for node in nodes]
    sorted_by = list(dict.fromkeys(each.expr for each in order))
    leading = next((place for place, expr in enumerate(sorted_by) if expr not in keys), None)
    if leading is not None:
        for node, key in zip(nodes, keys, strict=True):
            if key not in sorted_by[:leading]:
                message = "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
                raise error_at(node, SqlState.INVALID_COLUMN_REFERENCE, message)
    return keys


def arrange(
    plan: Plan,
    targets: Sequence[Target],
    order: Sequence[Sort],
    distinct: Sequence[Expr] | None,
    body: Node,
    scope: Scope,
) -> Selection:
    """DISTINCT, ORDER BY and LIMIT. Outputs that none of them needs are computed only for the rows left."""
    binder = scope.binder
    exprs = [target.bind(scope) for target in targets]
    plan = binder.supply_sets(plan, exprs + [each.expr for each in order])
    keys: tuple[SortKey, ...] = ()
    if order or distinct is not None:
        columns: dict[Expr, Column]
        plan, columns = binder.materialize(plan, [*(distinct or ()), *(each.expr for each in order)])
        exprs = [binder.alike(expr, columns.get(expr, expr)) for expr in exprs]
        keys = sort_keys(order, columns)
        if distinct is not None:
            plan, ties = (
                in_arrival_order(binder, plan, sorts_anyway=True) if body["distinctClause"][0] else (plan, ())
            )
            plan = first_of_each(plan, [columns[expr] for expr in distinct], without_repeats(keys + ties))
    plan = binder.supply(apply_limit(plan, keys, body, scope), exprs)
    return Selection(
        plan, [Output(target.name, expr) for target, expr in zip(targets, exprs, strict=True)], keys
    )
