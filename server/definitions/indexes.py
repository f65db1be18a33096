"""Creating and dropping indexes, the primary key's included."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from ivm.batches.layout import index_types
from ivm.batches.pile import batches_of, whole_keys
from ivm.catalog import PRIMARY_KEY, Catalog, Index, IndexKey, Relation
from ivm.errors import SqlError, SqlState
from ivm.plan.nodes import ROW_NUMBER, Join
from ivm.plan.properties import Analysis
from ivm.plan.tree import nodes
from ivm.sql.bound.definitions import CreateIndex
from ivm.sql.bound.tables import Place
from ivm.sql.limits import MAX_KEY_COLUMNS
from ivm.types import definition, describe
from ivm.writes.indexes import Placement, UniqueKey
from server.definitions.draft import Draft, Workshop
from server.definitions.mentions import stop_scanning, with_indexes
from server.definitions.names import claim, free_name
from server.definitions.rewriting import rewrite


def create_index(statement: CreateIndex, draft: Draft) -> str:
    relation, index = draft.catalog.relations[statement.relation], statement.index
    name = index.name or free_name(draft, relation, statement.labels, "idx")
    if claim(draft, Place(relation.schema, name), statement.if_not_exists):
        add_index(draft, relation, replace(index, id=draft.new_id(), name=name))
    return "CREATE INDEX"


def row_number_index(id: int, width: int) -> Index:
    return Index(id, None, (IndexKey(width),), unique=True)


def put_index(draft: Draft, relation: Relation, index: Index) -> None:
    """In place of the one with its id, whose rows it keeps."""
    draft.put(with_indexes(relation, lambda each: index if each.id == index.id else each))


def check_keys(relation: Relation, index: Index) -> None:
    if len(index.keys) + len(index.included) > MAX_KEY_COLUMNS:
        raise SqlError(
            SqlState.TOO_MANY_COLUMNS, f"cannot use more than {MAX_KEY_COLUMNS} columns in an index"
        )
    types = index_types(relation, index)
    for type in (
        types[at] if at >= 0 else index.exprs[~at].type for at in (key.position for key in index.keys)
    ):
        if not definition(type).sortable:
            message = f'data type {describe(type)} has no default operator class for access method "btree"'
            raise SqlError(SqlState.UNDEFINED_OBJECT, message)


def add_index(draft: Draft, relation: Relation, index: Index) -> None:
    check_keys(relation, index)
    if index.constraint == PRIMARY_KEY:
        _add_primary_key(draft, relation, replace(index, id=relation.indexes[0].id))
        return
    if index.unique and relation.maintenance is not None:
        _require_unique_query(draft, relation, [key.position for key in index.keys])
    if index.exprs or index.predicate:
        relation = replace(relation, computed_indexes=(*relation.computed_indexes, index))
    else:
        relation = replace(relation, indexes=(*relation.indexes, index))
    draft.put(relation)
    draft.examine(relation, partial(_build, relation, index))
    require_unique(draft, relation, index)


def _add_primary_key(draft: Draft, table: Relation, index: Index) -> None:
    if not table.numbered:
        message = f'multiple primary keys for table "{table.name}" are not allowed'
        raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
    draft.outdated.update(stop_scanning(draft, table.id, ROW_NUMBER))
    keyed = replace(table, indexes=(index, *table.indexes[1:]), numbered=False)
    require_unique(draft, rewrite(draft, table, keyed, table.row), index)


def makes_unique(catalog: Catalog, view: Relation, positions: Sequence[int]) -> bool:
    assert view.maintenance is not None
    query = view.maintenance.query
    return Analysis(catalog, maintained=True)(query.plan).unique_on([query.columns[at] for at in positions])


def _require_unique_query(draft: Draft, view: Relation, positions: Sequence[int]) -> None:
    if not makes_unique(draft.catalog, view, positions):
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED,
            f'the query of materialized view "{view.name}" does not make these columns unique',
            detail="A view cannot refuse a write to its tables, so it could not enforce the index.",
            hint="Leave out UNIQUE: a view needs no unique index to stay current.",
        )


def _build(relation: Relation, index: Index, shop: Workshop) -> None:
    first, built, placement = relation.indexes[0].id, shop.scratch(), Placement(relation, index)
    rows = shop.read([relation.id])[first]
    for batch in shop.batches(relation, rows):
        built.add(index.id, placement.encode(shop, batch))
    shop.keep(built, {index.id: {first: rows}} if relation.maintenance else None)


def require_unique(draft: Draft, table: Relation, index: Index) -> None:
    if index.unique and index.name and table.maintenance is None:
        draft.examine(table, partial(_check_unique, table, UniqueKey(table, index)))


def _check_unique(table: Relation, key: UniqueKey, shop: Workshop) -> None:
    for rows in whole_keys(batches_of(shop.read([table.id])[key.id])):
        shop.pace.spend(len(rows))
        if len(rows.keys()) < rows.weights.sum():
            entries = key.layout.decode(rows)
            _, groups, _ = rows.group()
            repeated, comparable = np.bincount(groups, rows.weights)[groups] > 1, key.comparable(entries)
            if len(places := (repeated if comparable is None else repeated & comparable).nonzero()[0]):
                row = entries.take(places[:1]).select(range(len(table.attributes) + table.numbered))
                raise key.violation(
                    f'could not create unique index "{key.index.name}"', shop, row, "is duplicated"
                )


def drop_index(draft: Draft, relation: Relation, index: Index) -> None:
    """It only loses its name while a view's join still reads it."""
    if index.constraint == PRIMARY_KEY:
        indexes = (row_number_index(index.id, len(relation.attributes)), *relation.indexes[1:])
        rewrite(draft, relation, replace(relation, indexes=indexes, numbered=True), relation.row)
        draft.weakened.add(relation.id)
    elif index in relation.computed_indexes:
        draft.put(
            replace(relation, computed_indexes=tuple(x for x in relation.computed_indexes if x != index))
        )
    else:
        put_index(draft, relation, Index(index.id, None, index.keys))
        drop_unused_indexes(draft)


def drop_unused_indexes(draft: Draft) -> None:
    for relation in draft.catalog.relations.values():
        if any(index.name is None for index in relation.indexes[1:]):
            used = _borrowed(draft.catalog)
            kept = [index for index in relation.indexes[1:] if index.name is not None or index.id in used]
            if len(kept) < len(relation.indexes[1:]):
                draft.put(replace(relation, indexes=(relation.indexes[0], *kept)))


def _borrowed(catalog: Catalog) -> set[int | None]:
    plans = (each.maintenance.query.plan for each in catalog.relations.values() if each.maintenance)
    joins = (node for plan in plans for node in nodes(plan) if isinstance(node, Join))
    return {index for join in joins for index in (join.left_index, join.right_index)}
