"""DROP, and what depends on the dropped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ivm.catalog import Catalog, Entry, Relation, RelationKind, Routine, UserType
from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.statements import Drop, DropObjects
from server.definitions.draft import Draft
from server.definitions.indexes import drop_index, drop_unused_indexes


def drop(statement: Drop, draft: Draft) -> str:
    names = [name for name in dict.fromkeys(statement.names) if _exists(statement, name, draft)]
    if statement.kind == "index":
        for name in names:
            _drop_index(draft, name)
    else:
        drop_entries(draft, [draft.catalog.by_name[name] for name in names], statement.cascade)
    return f"DROP {statement.kind.upper()}"


def drop_objects(statement: DropObjects, draft: Draft) -> str:
    for reason in statement.missing:
        draft.notice(f"{reason}, skipping")
    drop_entries(draft, [draft.catalog.entries[id] for id in dict.fromkeys(statement.ids)], statement.cascade)
    return f"DROP {statement.kind.upper()}"


def _exists(statement: Drop, name: str, draft: Draft) -> bool:
    relation = draft.catalog.by_name.get(name)
    found = relation.kind if relation else "index" if name in draft.catalog.indexes_by_name else None
    if found is None:
        message = f'{statement.kind} "{name}" does not exist'
        if not statement.if_exists:
            state = SqlState.UNDEFINED_OBJECT if statement.kind == "index" else SqlState.UNDEFINED_TABLE
            raise SqlError(state, message)
        draft.notice(f"{message}, skipping")
    elif found != statement.kind:
        hint = f"Use DROP {found.upper()} to remove {_one(found)}."
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{name}" is not {_one(statement.kind)}', hint=hint)
    return found is not None


def _one(kind: str) -> str:
    return f"an {kind}" if kind == "index" else f"a {kind}"


def _drop_index(draft: Draft, name: str) -> None:
    relation, index = draft.catalog.indexes_by_name[name]
    if index.constraint is not None:
        constraint = f"constraint {name} on {relation.describe()}"
        raise SqlError(
            SqlState.DEPENDENT_OBJECTS_STILL_EXIST,
            f"cannot drop index {name} because {constraint} requires it",
            hint=f"You can drop {constraint} instead.",
        )
    drop_index(draft, relation, index)


def drop_entries(draft: Draft, entries: Sequence[Entry], cascade: bool) -> None:
    seen = {entry.id for entry in entries}
    others = [pair for entry in entries for pair in _dependants(draft.catalog, entry, seen)]
    if others and not cascade:
        if len(entries) == 1:
            message = f"cannot drop {entries[0].describe()} because other objects depend on it"
        else:
            message = "cannot drop desired object(s) because other objects depend on them"
        raise SqlError(
            SqlState.DEPENDENT_OBJECTS_STILL_EXIST,
            message,
            detail="\n".join(
                f"{other.describe()} depends on {needed.describe()}" for other, needed in others
            ),
            hint="Use DROP ... CASCADE to drop the dependent objects too.",
        )
    for other, needed in others:
        # PostgreSQL drops just the column or default that depends. Dropping the table would lose its rows.
        is_table = isinstance(other, Relation) and other.kind is RelationKind.TABLE
        if is_table and isinstance(needed, Relation | Routine | UserType):
            hint = "Drop or change the table first."
            raise unsupported(f"CASCADE from {needed.describe()} to a part of {other.describe()}", hint=hint)
    lines = [f"drop cascades to {other.describe()}" for other, _ in others]
    if len(lines) > 1:
        draft.notice(f"drop cascades to {len(lines)} other objects", detail="\n".join(lines))
    elif lines:
        draft.notice(lines[0])
    for id in sorted(seen):
        draft.remove(id)
    drop_unused_indexes(draft)


def _dependants(catalog: Catalog, entry: Entry, seen: set[int]) -> Iterator[tuple[Entry, Entry]]:
    """Each with the entry that it needs."""
    for other in catalog.dependants(entry.id):
        if other.id not in seen:
            seen.add(other.id)
            yield other, entry
            yield from _dependants(catalog, other, seen)
