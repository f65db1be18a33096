"""The leaves of a FROM clause: relations, WITH queries, subqueries and functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ivm.catalog import FIRST_ID, Relation, RelationKind, SequenceGenerator
from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Column, Const
from ivm.plan.nodes import Columns, Plan, Query, Scan, SortKey
from ivm.plan.tree import extend, nodes
from ivm.plan.views import inlined
from ivm.sql.binder import Binder
from ivm.sql.names import find_member, find_relation
from ivm.sql.parsing.tree import Node, strings
from ivm.sql.query.system import read_sequence, read_system_relation
from ivm.sql.scope import Item, Scope, named_columns
from ivm.types import INT8, OID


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


def item_of(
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
    if relation.id < FIRST_ID:
        return read_system_relation(binder, relation)
    binder.relations[relation.id] = binder.dependencies[relation.id] = None
    view = relation.query if relation.kind is RelationKind.VIEW else None
    if view is not None and (view.order or not binder.keeps_views):  # A Scan could not pass its order on.
        return inlined(view, binder.catalog, binder.ids, lambda copied: binder.expand(_size(copied)))
    columns = attribute_columns(binder, relation)
    return Query(Scan(relation.id, columns, tuple(range(len(columns)))), columns)


def _size(query: Query) -> int:
    return sum(len(node.columns) + 1 for node in nodes(query.plan))


def _with_key(source: Source, table: Relation, binder: Binder) -> Source:
    """For FOR UPDATE."""
    stored = source.plan.columns + ((binder.ids.new("row_number", INT8),) if table.numbered else ())
    source.items[0].key = tuple(stored[key.position] for key in table.indexes[0].keys)
    return Source(Scan(table.id, stored, tuple(range(len(stored)))), source.items)


def named_source(body: Node, scope: Scope) -> Source:
    name, relation = body["relname"], None
    unlisted: Sequence[tuple[str, Column]] = ()
    if "schemaname" not in body and name in scope.with_queries:
        entry = scope.with_queries[name]
        if entry.silent:
            message = f'WITH query "{name}" does not have a RETURNING clause'
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, message, position=body.get("location"))
        query, names, unlisted = entry.use(scope.binder), entry.names, entry.hidden
        scope.level.recursive |= entry.working
    elif isinstance(found := find_member(scope.binder, body, to_read=True), SequenceGenerator):
        query = read_sequence(scope.binder, found)
        names = [column.name for column in query.columns]
    else:
        relation = find_relation(scope.binder, body, to_read=True)
        query, names = read_relation(scope.binder, relation), [each.name for each in relation.attributes]
        scope.binder.origins |= {each.id: (relation.id, at) for at, each in enumerate(query.columns, 1)}
        if relation.id < FIRST_ID and relation.kind is RelationKind.TABLE:
            unlisted = [("tableoid", column := scope.binder.ids.new("tableoid", OID))]
            query = Query(extend(query.plan, {column: Const(OID, relation.id)}), query.columns)
    item = item_of(body, name, list(zip(names, query.columns, strict=True)), relation)
    item.unlisted = unlisted
    source = Source(query.plan, [item], query.order)
    if (
        relation
        and relation.changelog
        and relation.kind is RelationKind.TABLE
        and "lockingClause" in (scope.level.statement or ())
    ):
        return _with_key(source, relation, scope.binder)
    return source


def subquery_source(body: Node, scope: Scope) -> Source:
    visible = scope if "lateral" in body else scope.at(scope.clause, ())
    query = visible.query(body["subquery"]["SelectStmt"]).finish(scope.binder)
    item = item_of(body, None, named_columns(query.columns))
    item.is_subquery = True
    return Source(query.plan, [item], query.order)
