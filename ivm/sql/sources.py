"""The leaves of a FROM clause: relations, WITH queries, subqueries and functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ivm.catalog import Relation, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.aggregates import is_aggregate
from ivm.expr.nodes import Call, Column, Const, Expr
from ivm.expr.resolve import set_columns
from ivm.plan.ids import instantiate
from ivm.plan.nodes import Columns, Expand, Plan, Query, Scan, SortKey
from ivm.plan.tree import nodes
from ivm.sql.binder import Binder
from ivm.sql.calls import function_name, plain_call
from ivm.sql.names import column_name, find_relation
from ivm.sql.scope import Clause, Item, Scope, named_columns
from ivm.sql.selection import ONE_ROW
from ivm.sql.tree import Node, items, strings
from ivm.types import INT8

_FUNCTION = Clause("functions in FROM")


@dataclass(slots=True)
class Source:
    plan: Plan
    items: list[Item]  # The last has the columns of the whole.
    order: tuple[SortKey, ...] = ()


def aliased(
    alias: Node | None, columns: Sequence[tuple[str, Column]], noun: str = "table"
) -> list[tuple[str, Column]]:
    names = strings(alias.get("colnames")) if alias else []
    if alias and len(names) > len(columns):
        message = (
            f'{noun} "{alias["aliasname"]}" has {len(columns)} columns available'
            f" but {len(names)} columns specified"
        )
        raise SqlError(SqlState.INVALID_COLUMN_REFERENCE, message)
    return [
        *((name, column) for name, (_, column) in zip(names, columns, strict=False)),
        *columns[len(names) :],
    ]


def _item(
    body: Node, name: str | None, columns: Sequence[tuple[str, Column]], relation: Relation | None = None
) -> Item:
    alias = body.get("alias")
    return (
        Item(alias["aliasname"], aliased(alias, columns), relation)
        if alias
        else Item(name, columns, relation)
    )


def attribute_columns(binder: Binder, relation: Relation) -> Columns:
    return tuple(binder.ids.new(attribute.name, attribute.type) for attribute in relation.attributes)


def read_relation(binder: Binder, relation: Relation) -> Query:
    """All of its rows. A plain view is replaced by its query."""
    binder.relations[relation.id] = None
    if relation.query is not None and relation.kind is RelationKind.VIEW:
        binder.expand(sum(len(node.columns) + 1 for node in nodes(relation.query.plan)))
        return instantiate(relation.query, binder.ids)
    columns = attribute_columns(binder, relation)
    return Query(Scan(relation.id, columns, tuple(range(len(columns)))), columns)


def named_source(body: Node, scope: Scope) -> Source:
    name, relation = body["relname"], None
    if "schemaname" not in body and name in scope.with_queries:
        query, names = scope.with_queries[name].use(scope.binder), scope.with_queries[name].names
    else:
        relation = find_relation(scope.binder.catalog, body)
        query, names = read_relation(scope.binder, relation), [each.name for each in relation.attributes]
    return Source(
        query.plan, [_item(body, name, list(zip(names, query.columns, strict=True)), relation)], query.order
    )


def subquery_source(body: Node, scope: Scope) -> Source:
    visible = scope if "lateral" in body else scope.at(scope.clause, ())
    query = visible.query(body["subquery"]["SelectStmt"]).finish(scope.binder)
    return Source(query.plan, [_item(body, None, named_columns(query.columns))], query.order)


def function_source(body: Node, outer: Scope) -> Source:
    """One function or several that advance together. One that returns no set gives one row."""
    binder, scope = outer.binder, outer.at(_FUNCTION)
    functions = [each for entry in body["functions"] for each in _functions(entry, body, scope)]
    alias = body.get("alias", {}).get("aliasname")
    calls, outputs, columns, values = [], [], [], []
    for name, expr in functions:
        label = alias if alias and len(functions) == 1 else name
        shape = set_columns(expr) if isinstance(expr, Call) else None
        own = tuple(binder.ids.new(field or label, type) for field, type in shape or [(None, expr.type)])
        columns += own
        if shape is None or not isinstance(expr, Call):
            values.append((own[0], expr))
        else:
            calls.append(expr)
            outputs.append(own)
    ordinality = binder.ids.new("ordinality", INT8) if "ordinality" in body else None
    if calls and values:
        raise unsupported("ROWS FROM over both set-returning and other functions")
    if calls:
        plan: Plan = Expand(binder.supply(ONE_ROW, calls), tuple(calls), tuple(outputs), ordinality)
    else:
        plan = binder.extend(ONE_ROW, [*values, (ordinality, Const(INT8, 1))] if ordinality else values)
    item = _item(
        body, functions[0][0], named_columns((*columns, ordinality) if ordinality else tuple(columns))
    )
    item.scalar = len(item.columns) == 1
    return Source(plan, [item], (SortKey(ordinality),) if ordinality else ())


def _functions(entry: Node, body: Node, scope: Scope) -> list[tuple[str, Expr]]:
    node, definitions = items(entry)
    if definitions or "coldeflist" in body:
        raise unsupported("a column definition list")
    call = node.get("FuncCall")
    name = function_name(call) if call else column_name(node)
    if call is None or is_aggregate(name):
        return [(name, scope.binder.typed(scope.expr(node)))]
    # unnest(a, b) is short for ROWS FROM (unnest(a), unnest(b)).
    each_alone = name == "unnest" and len(call.get("args", ())) > 1
    variants = [{**call, "args": [arg]} for arg in call["args"]] if each_alone else [call]
    try:
        return [(name, plain_call(name, variant, scope)) for variant in variants]
    except SqlError as error:
        if error.position is None:
            error.position = call.get("location")
        raise
