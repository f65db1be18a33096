"""Creating and dropping indexes."""

from __future__ import annotations

from functools import partial

import numpy as np
from msgspec.structs import replace

from ivm.catalog import Catalog, Index, Relation
from ivm.dataflow import add_to_index
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.pile import batches_of, whole_keys
from ivm.plan.nodes import Join
from ivm.plan.properties import Analysis
from ivm.plan.tree import nodes
from ivm.sql.statements import CreateIndex
from ivm.writes.table import UniqueKey
from server.definitions.draft import Draft, Workshop
from server.definitions.names import claim, free_name
from storage.trace import Trace


def create_index(statement: CreateIndex, draft: Draft) -> str:
    relation = draft.catalog.relations[statement.relation]
    columns = [relation.attributes[key.position].name for key in statement.keys]
    name = statement.name or free_name(draft, relation.name, columns, "idx")
    if claim(draft, name, statement.if_not_exists):
        add_index(draft, relation, Index(draft.new_id(), name, statement.keys, statement.unique))
    return "CREATE INDEX"


def add_index(draft: Draft, relation: Relation, index: Index) -> None:
    if index.unique and relation.maintenance is not None:
        query = relation.maintenance.query
        if not Analysis(draft.catalog, maintained=True)(query.plan).unique_on(
            [query.columns[key.position] for key in index.keys]
        ):
            raise SqlError(
                SqlState.FEATURE_NOT_SUPPORTED,
                f'the query of materialized view "{relation.name}" does not make these columns unique',
                detail="A view cannot refuse a write to its tables, so it could not enforce the index.",
                hint="Leave out UNIQUE: a view needs no unique index to stay current.",
            )
    relation = replace(relation, indexes=(*relation.indexes, index))
    draft.put(relation)
    draft.jobs.append(partial(_build, relation, index, draft.locale))


def _build(relation: Relation, index: Index, locale: Locale, shop: Workshop) -> None:
    first, built = relation.indexes[0].id, shop.scratch()
    rows = shop.read([relation.id])[first]
    for batch in batches_of(rows):
        shop.pace.spend(len(batch))
        add_to_index(built, relation, index, [batch])
    if relation.maintenance is not None:
        shop.keep(built, {index.id: {first: rows}})
        return
    if index.unique:
        _check_unique(UniqueKey(relation, index), built[index.id], locale, shop)
    shop.keep(built)


def _check_unique(key: UniqueKey, trace: Trace, locale: Locale, shop: Workshop) -> None:
    for rows in whole_keys(batches_of(trace)):
        shop.pace.spend(len(rows))
        if len(rows.keys()) < len(rows):
            batch = key.layout.decode(rows)
            places, _, groups = key.groups(batch)
            if len(repeated := places[1:][np.diff(groups) == 0]):
                message = f'could not create unique index "{key.index.name}"'
                raise key.violation(message, batch, int(repeated[0]), "is duplicated", locale)


def drop_index(draft: Draft, relation: Relation, index: Index) -> None:
    """It only loses its name while a view's join still reads it."""
    hidden = replace(index, name=None, unique=False, constraint=None)
    draft.put(
        replace(relation, indexes=tuple(hidden if each is index else each for each in relation.indexes))
    )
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
