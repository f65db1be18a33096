"""The definitions of everything in the database. A catalog is an immutable value, part of each snapshot."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TypeAlias, TypeVar

from msgspec.structs import replace

from ivm.catalog.access import PUBLIC_SCHEMA, Access
from ivm.catalog.base import (
    CATALOG_SCHEMA,
    FIRST_ID,
    INFORMATION_SCHEMA,
    PRIVILEGES_ID,
    TIDEWELL_SCHEMA,
    BaseEntry,
    Commented,
    Member,
    Schema,
)
from ivm.catalog.objects import (
    Action,
    FirstAcl,
    ForeignKey,
    Job,
    Leftover,
    Model,
    Privileges,
    Routine,
    RoutineParameter,
    SequenceGenerator,
    Subscription,
    UserType,
)
from ivm.catalog.relations import (
    PRIMARY_KEY,
    UNIQUE,
    Attribute,
    Check,
    Identity,
    Index,
    IndexKey,
    Link,
    Maintenance,
    OnCommit,
    Relation,
    RelationKind,
    Watermark,
)

__all__ = [
    "CATALOG_SCHEMA",
    "FIRST_ENTRIES",
    "FIRST_ID",
    "INFORMATION_SCHEMA",
    "PRIMARY_KEY",
    "PRIVILEGES_ID",
    "SYSTEM_SCHEMAS",
    "TIDEWELL_SCHEMA",
    "UNIQUE",
    "Action",
    "Attribute",
    "Catalog",
    "Check",
    "Commented",
    "Edits",
    "Entry",
    "FirstAcl",
    "ForeignKey",
    "Identity",
    "Index",
    "IndexKey",
    "Job",
    "Leftover",
    "Link",
    "Maintenance",
    "Member",
    "Model",
    "OnCommit",
    "Privileges",
    "Relation",
    "RelationKind",
    "Routine",
    "RoutineParameter",
    "Schema",
    "SequenceGenerator",
    "Subscription",
    "UserType",
    "Watermark",
]

Entry: TypeAlias = (
    Relation
    | Job
    | Leftover
    | Subscription
    | Privileges
    | FirstAcl
    | Routine
    | Model
    | UserType
    | Schema
    | ForeignKey
    | SequenceGenerator
)
Edits: TypeAlias = Mapping[int, Entry | None]  # None drops the entry.
E = TypeVar("E", bound=BaseEntry)


SYSTEM_SCHEMAS = {
    CATALOG_SCHEMA: Schema(CATALOG_SCHEMA, "pg_catalog", comment="system catalog schema"),
    INFORMATION_SCHEMA: Schema(INFORMATION_SCHEMA, "information_schema"),
    TIDEWELL_SCHEMA: Schema(TIDEWELL_SCHEMA, "tidewell"),
}
FIRST_ENTRIES: tuple[Entry, ...] = (
    Privileges(PRIVILEGES_ID, "", Access()),
    Schema(PUBLIC_SCHEMA, "public", comment="standard public schema"),
)


class Catalog:
    def __init__(self, entries: Iterable[Entry] = FIRST_ENTRIES) -> None:
        self.entries = {entry.id: entry for entry in sorted(entries, key=lambda each: each.id)}

    def edited(self, edits: Edits) -> Catalog:
        if not edits:
            return self
        catalog = Catalog(())
        catalog.entries = _edited(self.entries, edits)
        # Finding these again would make each definition take time for all the others.
        catalog.relations = _edited(
            self.relations, {id: each if isinstance(each, Relation) else None for id, each in edits.items()}
        )
        catalog.named = named = self.named.copy()
        for entry in filter(None, map(self.entries.get, edits)):
            for name in entry.names():
                if named.get(name) is entry:
                    del named[name]
        named.update((name, entry) for entry in edits.values() if entry for name in entry.names())
        return catalog

    def of_type(self, kind: type[E]) -> dict[int, E]:
        return {id: entry for id, entry in self.entries.items() if isinstance(entry, kind)}

    @cached_property
    def relations(self) -> dict[int, Relation]:
        return self.of_type(Relation)

    @cached_property
    def listed(self) -> dict[int, Relation]:
        """The relations that users can name."""
        return {id: relation for id, relation in self.relations.items() if not relation.owner}

    @cached_property
    def linked(self) -> dict[int, Link]:
        return {id: relation.link for id, relation in self.relations.items() if relation.link}

    @cached_property
    def jobs(self) -> dict[int, Job]:
        return self.of_type(Job)

    @cached_property
    def leftovers(self) -> dict[int, Leftover]:
        return self.of_type(Leftover)

    @cached_property
    def models(self) -> dict[int, Model]:
        return self.of_type(Model)

    @cached_property
    def passing(self) -> dict[int, int]:
        """From the indexes of the tables that keep no rows, to those tables."""
        unkept = (table for table in self.relations.values() if table.retention == 0)
        return {index.id: table.id for table in unkept for index in table.all_indexes}

    @cached_property
    def subscriptions(self) -> dict[int, Subscription]:
        """Jobs among them."""
        return self.of_type(Subscription)

    @cached_property
    def schemas(self) -> dict[int, Schema]:
        """With the system's, which are not entries."""
        return SYSTEM_SCHEMAS | self.of_type(Schema)

    @cached_property
    def schemas_by_name(self) -> dict[str, Schema]:
        return {schema.name: schema for schema in self.schemas.values()}

    @cached_property
    def sequences(self) -> dict[int, SequenceGenerator]:
        return self.of_type(SequenceGenerator)

    @cached_property
    def foreign_keys(self) -> dict[int, ForeignKey]:
        return self.of_type(ForeignKey)

    @cached_property
    def named(self) -> dict[Hashable, Entry]:
        """By each of its `names`. That of an index leads to its relation."""
        return {name: entry for entry in self.entries.values() for name in entry.names()}

    def is_temporary(self, member: Member) -> bool:
        return self.schemas[member.schema].temporary

    @cached_property
    def access(self) -> Access:
        entry = self.entries.get(PRIVILEGES_ID)
        access = entry.access if isinstance(entry, Privileges) else Access()
        first = {
            each.subject: each.acl for each in self.of_type(FirstAcl).values() if each.subject in self.entries
        }
        return replace(access, acls=first | access.acls) if first else access

    @cached_property
    def transient(self) -> list[Relation]:
        """The temporary tables that a commit empties or drops."""
        return [relation for relation in self.relations.values() if relation.on_commit]

    def owned_sequences(self, table: int, position: int) -> list[SequenceGenerator]:
        return [each for each in self.sequences.values() if (each.table, each.column) == (table, position)]

    def constraint(self, table: Relation, name: str) -> Index | Check | ForeignKey | None:
        keys = (key for key in self.foreign_keys.values() if key.table == table.id)
        parts: tuple[Index | Check | ForeignKey, ...] = (
            *(index for index in table.indexes if index.constraint),
            *table.checks,
            *keys,
        )
        return next((part for part in parts if part.name == name), None)

    @cached_property
    def routines_by_name(self) -> dict[str, list[Routine]]:
        found: dict[str, list[Routine]] = {}
        for routine in self.of_type(Routine).values():
            found.setdefault(routine.name, []).append(routine)
        return found

    @cached_property
    def dependants(self) -> dict[int | None, list[Entry]]:
        """By the entry that they need, or are part of."""
        found: dict[int | None, list[Entry]] = {}
        for entry in self.entries.values():
            for id in {*entry.needs(), entry.part_of()}:
                found.setdefault(id, []).append(entry)
        return found


def _edited(entries: dict[int, E], edits: Mapping[int, E | None]) -> dict[int, E]:
    """In order of id."""
    edited, in_order = entries.copy(), True
    for id, entry in edits.items():
        if entry is None:
            edited.pop(id, None)
        else:
            in_order &= id in edited or id > next(reversed(edited), 0)
            edited[id] = entry
    return edited if in_order else dict(sorted(edited.items()))
