"""What may go on reading a materialized view when its query is replaced.

With the same columns, or more at the end, the old rows and the new can be read alike, so all its readers
go on from the difference. After any other change of columns, the views over it are filled again.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from ivm.catalog import Catalog, Relation
from ivm.errors import SqlError, SqlState
from ivm.types import describe
from ivm.views.dataflow import dataflow_of
from ivm.views.view import scanned
from server.definitions.draft import Draft, Workshop
from server.definitions.indexes import makes_unique
from server.definitions.mentions import index_mentions, move_columns, views_reading, with_positions
from server.feeds.feed import keeps_keys
from storage.trace import EMPTY


def require_force(old: Relation, new: Relation, catalog: Catalog) -> None:
    assert old.maintenance is not None and new.maintenance is not None
    for id in sorted(scanned(old.maintenance.query) | scanned(new.maintenance.query)):
        if (table := catalog.relations[id]).retention is not None:
            raise SqlError(
                SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE,
                f'cannot replace {old.describe()} because table "{table.name}" has a retention',
                detail="Rows that have already left the table would not be in the new view.",
                hint="To replace it all the same, add WITH (force = true).",
            )


def take_over(draft: Draft, old: Relation, new: Relation) -> None:
    """Puts the new view, with the old one's indexes, and sees to what depends on it."""
    by_name = {(each.name, each.type): at for at, each in enumerate(new.attributes)}
    places = {
        at: by_name[each.name, each.type]
        for at, each in enumerate(old.attributes)
        if (each.name, each.type) in by_name
    }
    is_extended = all(places.get(at) == at for at in range(len(old.attributes)))
    if not is_extended:
        _refuse_if_used(draft, old, new, places)
    attributes = list(new.attributes)
    for was, now in places.items():
        attributes[now] = replace(attributes[now], comment=old.attributes[was].comment)
    indexes = tuple(with_positions(index, places.__getitem__) for index in old.indexes)
    changelog = old.changelog if is_extended else new.changelog
    draft.put(new := replace(new, attributes=tuple(attributes), indexes=indexes, changelog=changelog))
    if not is_extended:
        move_columns(draft, old, places)
        draft.outdated.update(_readers(draft.catalog, old))
        draft.jobs.append(partial(_forget_rows, new))
    outdate_timed_readers(draft, old)
    _refuse_if_keys_are_lost(draft, new)


def outdate_timed_readers(draft: Draft, old: Relation) -> None:
    """Of a view that is filled again: they may have closed, or never kept, what the difference touches."""
    draft.outdated.update(dataflow_of(draft.original).unable_to_retract(old.id))
    if old.maintenance is not None and (old.maintenance.progress or old.append_only):
        for id in _readers(draft.original, old):
            reader = dataflow_of(draft.original).views[id]
            if old.append_only or reader.waits_for or not reader.relation.owner:
                draft.outdated.add(id)


def _readers(catalog: Catalog, view: Relation) -> list[int]:
    maintained = ((id, each.maintenance) for id, each in catalog.relations.items())
    return [id for id, each in maintained if each and view.id in scanned(each.query)]


def _forget_rows(view: Relation, shop: Workshop) -> None:
    """No reader hears of it, since none could read them any more."""
    bases = {**shop.changes.bases, **{index.id: EMPTY for index in view.indexes}}
    shop.changes = replace(shop.changes, bases=bases)


def _refuse_if_used(draft: Draft, old: Relation, new: Relation, places: Mapping[int, int]) -> None:
    for at in range(len(old.attributes)):
        if places.get(at) != at and (users := list(_users(draft, old, at, is_lost=at not in places))):
            raise SqlError(
                SqlState.DEPENDENT_OBJECTS_STILL_EXIST,
                f"cannot {_change_of(old, new, at)} because {' and '.join(users[:3])} "
                f"{'depends' if len(users) == 1 else 'depend'} on it",
                detail="\n".join(f'{user} depends on column "{old.attributes[at].name}"' for user in users),
                hint="Keep the column's name, type and place, and add new columns at the end.",
            )


def _users(draft: Draft, view: Relation, position: int, *, is_lost: bool) -> Iterator[str]:
    """Views and indexes follow a column that only moves. Jobs and subscriptions cannot start again."""
    catalog, named = draft.catalog, draft.namespace.describe
    if is_lost:
        yield from (named(each) for each in views_reading(catalog, view.id, position) if not each.owner)
        yield from (f"index {x.name}" for x in view.indexes if x.name and index_mentions(x, position))
    yield from (
        catalog.relations[id].describe() for id in _readers(catalog, view) if catalog.relations[id].owner
    )
    yield from (each.describe() for each in catalog.subscriptions.values() if each.relation == view.id)


def _change_of(old: Relation, new: Relation, position: int) -> str:
    was = old.attributes[position]
    column = f'column "{was.name}" of {old.describe()}'
    now = next((each for each in new.attributes if each.name == was.name), None)
    if now is None:
        return f"drop {column}"
    if now.type == was.type:
        return f"move {column}"
    return f"change the type of {column} from {describe(was.type)} to {describe(now.type)}"


def _refuse_if_keys_are_lost(draft: Draft, view: Relation) -> None:
    unique = (index for index in view.indexes if index.unique)
    users = [
        f"index {x.name}"
        for x in unique
        if not makes_unique(draft.catalog, view, [k.position for k in x.keys])
    ]
    for job in draft.catalog.jobs.values():
        sent, target = draft.catalog.relations[job.relation].maintenance, draft.catalog.relations[job.target]
        if sent and not target.numbered and not keeps_keys(sent.query, draft.original, draft.catalog):
            users.append(job.describe())
    if users:
        raise SqlError(
            SqlState.DEPENDENT_OBJECTS_STILL_EXIST,
            f"cannot replace {view.describe()} because {users[0]} depends on a unique key that it would lose",
            hint="Make those columns unique in the new query, as GROUP BY does.",
        )
