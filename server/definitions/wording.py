"""Recording what a query's text names, and following that. `ivm.sql.parsing.respelling` makes use of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from ivm.catalog import Member, Relation, RelationKind, Routine
from ivm.catalog.wording import Named, Wording
from server.definitions.draft import Draft


def wording_of(ids: Iterable[int], draft: Draft, *, copies_views: bool = False) -> Wording:
    catalog, named = draft.catalog, []
    for member in map(catalog.entries.get, dict.fromkeys(ids)):
        if isinstance(member, Member) and isinstance(key := next(iter(member.names())), tuple):
            schema, visible = catalog.schemas[member.schema].name, draft.namespace.is_visible(member)
            each = Named(member.id, key[0], schema, member.name, visible)
            named.append(_of_relation(each, member, copies_views) if isinstance(member, Relation) else each)
    return Wording(tuple(named), draft.locale)


def _of_relation(named: Named, relation: Relation, copies_views: bool) -> Named:
    columns = tuple(each.name for each in relation.attributes)
    is_copied = copies_views and relation.kind is RelationKind.VIEW
    query = (relation.sql or "", relation.wording) if is_copied else None
    return replace(named, columns=columns, places=tuple(range(len(columns))), query=query)


def changed(wording: Wording, change: Callable[[Named], Named]) -> Wording:
    named = (
        replace(each, query=(each.query[0], changed(each.query[1], change))) if each.query else each
        for each in wording.named
    )
    return replace(wording, named=tuple(map(change, named)))


def follow_columns(draft: Draft, relation: int, moved: Callable[[int], int]) -> None:
    """`moved` gives each position's new one, or -1."""

    def change(named: Named) -> Named:
        places = (at if at < 0 or named.id != relation else moved(at) for at in named.places)
        return replace(named, places=tuple(places))

    for view in draft.catalog.relations.values():
        if (wording := changed(view.wording, change)) != view.wording:
            draft.put(replace(view, wording=wording))
    for routine in draft.catalog.of_type(Routine).values():
        if (wording := changed(routine.wording, change)) != routine.wording:
            draft.put(replace(routine, wording=wording))
