"""DROP, and what depends on the dropped. A dependant may be only a part of a table, such as a column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ivm.catalog import Catalog, ForeignKey, Relation, RelationKind, SequenceGenerator
from ivm.errors import SqlError, SqlState
from ivm.sql.bound.definitions import Drop, Target
from ivm.sql.dml.assignments import attribute_position
from server.definitions.columns import remove_column
from server.definitions.draft import Draft
from server.definitions.indexes import drop_index, drop_unused_indexes
from server.definitions.mentions import index_mentions, mentions, views_reading

_PARTS = ("default", "constraint", "index", "column")  # In the order in which they can go.


def drop(statement: Drop, draft: Draft) -> str:
    for reason in statement.missing:
        draft.notice(f"{reason}, skipping")
    for target in statement.targets:
        _refuse_if_required(draft, target)
    drop_targets(draft, list(dict.fromkeys(statement.targets)), statement.cascade)
    return f"DROP {statement.kind.upper()}"


def _refuse_if_required(draft: Draft, target: Target) -> None:
    entry, owner = draft.catalog.entries[target.entry], None
    if isinstance(entry, Relation):
        if (index := entry.index_named(target.name)) and index.constraint:
            owner = Target(entry.id, "constraint", target.name)
        elif target.part is None:
            draft.refuse_if_in_doubt(entry, "DROP TABLE")
    elif isinstance(entry, SequenceGenerator) and entry.identity and entry.table and entry.column is not None:
        owner = Target(
            entry.table, "column", draft.catalog.relations[entry.table].attributes[entry.column].name
        )
    if owner is not None:
        raise SqlError(
            SqlState.DEPENDENT_OBJECTS_STILL_EXIST,
            f"cannot drop {_describe(draft, target)} because {_describe(draft, owner)} requires it",
            hint=f"You can drop {_describe(draft, owner)} instead.",
        )


def _describe(draft: Draft, target: Target) -> str:
    entry, namespace = draft.catalog.entries[target.entry], draft.namespace
    if target.part is None or not isinstance(entry, Relation):
        return namespace.describe(entry)
    if target.part == "index":
        return f"index {namespace.qualified(entry, target.name)}"
    part = "default value for column" if target.part == "default" else target.part
    return f"{part} {target.name} {'on' if part == 'constraint' else 'of'} {namespace.describe(entry)}"


def drop_targets(draft: Draft, targets: Sequence[Target], cascade: bool) -> None:
    causes: dict[Target, Target | None] = dict.fromkeys(targets)  # None where it goes without saying.
    pending = [(target, _dependants(draft.catalog, target)) for target in targets]
    while pending:
        needed, dependants = pending[-1]
        other, automatic = next(dependants, (None, False))
        if other is None:
            pending.pop()
            continue
        if other not in causes:
            causes[other] = needed
            pending.append((other, _dependants(draft.catalog, other)))
        if automatic:
            causes[other] = None
    doomed = [each for each in causes if each.part is None or Target(each.entry) not in causes]
    _report(draft, targets, [(each, cause) for each in doomed if (cause := causes[each])], cascade)
    keys = [key for each in doomed if (key := draft.catalog.foreign_keys.get(each.entry))]
    draft.remove(*sorted(each.entry for each in doomed if each.part is None))
    draft.touch(id for key in keys for id in key.needs() if id in draft.catalog.entries)
    drop_unused_indexes(draft)
    for part in _PARTS:
        for each in (each for each in doomed if each.part == part):
            _drop_part(draft, draft.catalog.relations[each.entry], part, each.name)


def _report(
    draft: Draft, targets: Sequence[Target], others: Sequence[tuple[Target, Target]], cascade: bool
) -> None:
    if others and not cascade:
        if len(targets) == 1:
            message = f"cannot drop {_describe(draft, targets[0])} because other objects depend on it"
        else:
            message = "cannot drop desired object(s) because other objects depend on them"
        reasons = (
            f"{_describe(draft, other)} depends on {_describe(draft, needed)}" for other, needed in others
        )
        hint = "Use DROP ... CASCADE to drop the dependent objects too."
        raise SqlError(SqlState.DEPENDENT_OBJECTS_STILL_EXIST, message, detail="\n".join(reasons), hint=hint)
    lines = [f"drop cascades to {_describe(draft, other)}" for other, _ in others]
    if len(lines) > 1:
        draft.notice(f"drop cascades to {len(lines)} other objects", detail="\n".join(lines))
    elif lines:
        draft.notice(lines[0])


def _drop_part(draft: Draft, table: Relation, part: str, name: str) -> None:
    if part == "default":
        draft.put(table.with_attribute(attribute_position(table, name), default=None, default_needs=()))
    elif part == "column":
        remove_column(draft, table, attribute_position(table, name))
    elif part == "constraint":
        draft.put(replace(table, checks=tuple(check for check in table.checks if check.name != name)))
    elif index := table.index_named(name):
        drop_index(draft, table, index)


def _dependants(catalog: Catalog, target: Target) -> Iterator[tuple[Target, bool]]:
    """Each with whether it goes along even without CASCADE."""
    entry = catalog.entries[target.entry]
    if target.part is None:
        for other in catalog.dependants.get(entry.id, ()):
            if (
                isinstance(other, Relation)
                and other.kind is RelationKind.TABLE
                and entry.id not in (other.schema, other.owner)
            ):
                yield from _parts_needing(other, entry.id)
            else:
                yield Target(other.id), other.part_of() == entry.id
        return
    assert isinstance(entry, Relation)
    index = entry.index_named(target.name)
    if target.part == "column":
        yield from _users_of_column(catalog, entry, attribute_position(entry, target.name))
    elif target.part == "constraint" and index and index.constraint:
        yield Target(entry.id, "index", target.name), True
    elif target.part == "index" and index:
        yield from (
            (Target(key.id), False) for key in catalog.foreign_keys.values() if key.parent_index == index.id
        )


def _parts_needing(table: Relation, id: int) -> Iterator[tuple[Target, bool]]:
    for attribute in table.attributes:
        if id in attribute.type_needs or (attribute.generated and id in attribute.default_needs):
            yield Target(table.id, "column", attribute.name), False
        elif id in attribute.default_needs:
            yield Target(table.id, "default", attribute.name), False
    yield from (
        (Target(table.id, "constraint", each.name), False) for each in table.checks if id in each.needs
    )
    for index in table.all_indexes:
        if index.name and id in index.needs:
            yield Target(table.id, "index", index.name), False


def _users_of_column(catalog: Catalog, table: Relation, position: int) -> Iterator[tuple[Target, bool]]:
    yield Target(table.id, "default", table.attributes[position].name), True
    for other in table.attributes:
        if other.generated and mentions(other.default, position):
            yield Target(table.id, "column", other.name), False
    for key in catalog.foreign_keys.values():
        if key.mentions(table.id, position):
            yield Target(key.id), _is_own(key, table.id, position)
    for index in table.all_indexes:
        if index.name and index_mentions(index, position):
            yield Target(table.id, "index", index.name), True
    for check in table.checks:
        if mentions(check.condition, position):
            yield Target(table.id, "constraint", check.name), True
    yield from ((Target(each.id), True) for each in catalog.owned_sequences(table.id, position))
    yield from ((Target(view.owner or view.id), False) for view in views_reading(catalog, table.id, position))


def _is_own(key: ForeignKey, table: int, position: int) -> bool:
    return key.table == table and position in key.columns
