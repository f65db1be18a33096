"""The definitions of tables, views and indexes. A catalog is an immutable value, part of each snapshot."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from enum import StrEnum
from functools import cached_property
from typing import TypeAlias, TypeVar

from msgspec import Struct

from ivm.access import Access
from ivm.environment import Locale
from ivm.expr.nodes import Expr
from ivm.plan.nodes import Query
from ivm.types import SqlType, describe

FIRST_ID = 16384  # Ids double as OIDs, and PostgreSQL keeps the lower ones.
PRIVILEGES_ID = 1


class RelationKind(StrEnum):
    TABLE = "table"
    VIEW = "view"
    MATERIALIZED_VIEW = "materialized view"


class Attribute(Struct, frozen=True, omit_defaults=True):
    name: str
    type: SqlType
    not_null: bool = False
    default: Expr | None = None  # Already cast to the column's type.


class IndexKey(Struct, frozen=True, omit_defaults=True):
    position: int
    descending: bool = False
    nulls_first: bool = False


class Index(Struct, frozen=True, omit_defaults=True):
    """All of a relation's rows, in key order. Its id is also its trace's."""

    id: int
    # None for one that only stores the rows, and for one that was dropped while a view's join reads it.
    name: str | None
    keys: tuple[IndexKey, ...]
    unique: bool = False
    constraint: str | None = None  # "PRIMARY KEY" or "UNIQUE", if a constraint owns it.


class Maintenance(Struct, frozen=True, omit_defaults=True):
    """What keeps a materialized view current."""

    query: Query  # Optimised. The state only makes sense to this plan.
    locale: Locale
    state: tuple[int, ...]  # The operators' traces, in the order in which they are built.
    errors: int  # The trace of rows that failed.
    failure: int  # A trace that is empty, unless it says why the view is no longer maintained.
    skip_errors: bool = False


class BaseEntry(Struct, frozen=True, omit_defaults=True, tag=True, tag_field="entry"):
    """Entries are stored, locked and dropped one by one, by what these methods say of them."""

    id: int
    name: str

    def describe(self) -> str:
        """As messages do: "table orders"."""
        raise NotImplementedError

    def names(self) -> Iterable[Hashable]:
        """What no other entry may be called."""
        return ()

    def needs(self) -> Iterable[int]:
        """The entries that cannot be dropped without it."""
        return ()

    def traces(self) -> Iterable[int]:
        return ()


class Relation(BaseEntry, frozen=True):
    kind: RelationKind
    attributes: tuple[Attribute, ...]
    # The first holds the rows: by primary key, else by row number; a materialized view's by all columns.
    indexes: tuple[Index, ...] = ()
    numbered: bool = False  # A table with no primary key stores a bigint row number after its attributes.
    append_only: bool = False
    retention: int | None = None  # Microseconds.
    arrivals: int | None = None  # With retention: the trace of each row's commit time and key.
    changelog: int | None = None  # The trace of its recent changes, in the first index's layout.
    history: int | None = None  # Microseconds.
    sql: str | None = None  # A view's query as the user wrote it.
    query: Query | None = None  # A view's query, bound but not optimised.
    depends_on: tuple[int, ...] = ()  # The entries that its definition names.
    maintenance: Maintenance | None = None

    def describe(self) -> str:
        return f"{self.kind} {self.name}"

    def names(self) -> Iterator[Hashable]:
        yield "relation", self.name
        yield from (("relation", index.name) for index in self.indexes if index.name is not None)

    def needs(self) -> Iterable[int]:
        return self.depends_on

    def traces(self) -> Iterator[int]:
        yield from (index.id for index in self.indexes)
        yield from (trace for trace in (self.arrivals, self.changelog) if trace is not None)
        if self.maintenance is not None:
            yield from (*self.maintenance.state, self.maintenance.errors, self.maintenance.failure)


class Privileges(BaseEntry, frozen=True):
    access: Access

    def describe(self) -> str:
        return "roles and privileges"


class RoutineParameter(Struct, frozen=True, omit_defaults=True):
    name: str | None
    type: SqlType
    default: Expr | None = None


class Routine(BaseEntry, frozen=True):
    """A LANGUAGE sql function. Each call binds its body anew, and is replaced by it."""

    parameters: tuple[RoutineParameter, ...]
    result: SqlType  # With several outputs, the record of them.
    body: str
    standard_body: bool = False  # It begins with RETURN or BEGIN ATOMIC, and was not given as a string.
    outputs: tuple[RoutineParameter, ...] = ()  # OUT parameters, or the columns of RETURNS TABLE.
    returns_set: bool = False
    variadic: bool = False
    strict: bool = False
    volatility: str = "volatile"  # As declared.
    depends_on: tuple[int, ...] = ()

    def describe(self) -> str:
        return f"function {self.name}({','.join(describe(each.type) for each in self.parameters)})"

    def names(self) -> Iterator[Hashable]:
        yield "function", self.name, tuple(each.type.oid for each in self.parameters)

    def needs(self) -> Iterable[int]:
        return self.depends_on


class UserType(BaseEntry, frozen=True):
    """An enum. Its id is its OID."""

    type: SqlType

    def describe(self) -> str:
        return f"type {self.name}"

    def names(self) -> Iterator[Hashable]:
        yield "type", self.name


class Subscription(BaseEntry, frozen=True):
    """A named place in a relation's changelog. The place itself moves too often to be kept here."""

    relation: int
    max_lag: int  # Microseconds.

    def describe(self) -> str:
        return f"subscription {self.name}"

    def names(self) -> Iterator[Hashable]:
        yield "subscription", self.name

    def needs(self) -> Iterable[int]:
        return (self.relation,)


Entry: TypeAlias = Relation | Subscription | Privileges | Routine | UserType
Edits: TypeAlias = Mapping[int, Entry | None]  # None drops the entry.
E = TypeVar("E", bound=BaseEntry)


class Catalog:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = {entry.id: entry for entry in sorted(entries, key=lambda each: each.id)}

    def edited(self, edits: Edits) -> Catalog:
        return Catalog(filter(None, {**self.entries, **edits}.values())) if edits else self

    def of_type(self, kind: type[E]) -> dict[int, E]:
        return {id: entry for id, entry in self.entries.items() if isinstance(entry, kind)}

    @cached_property
    def relations(self) -> dict[int, Relation]:
        return self.of_type(Relation)

    @cached_property
    def subscriptions(self) -> dict[int, Subscription]:
        return self.of_type(Subscription)

    @cached_property
    def access(self) -> Access:
        entry = self.entries.get(PRIVILEGES_ID)
        return entry.access if isinstance(entry, Privileges) else Access()

    @cached_property
    def by_name(self) -> dict[str, Relation]:
        return {relation.name: relation for relation in self.relations.values()}

    @cached_property
    def indexes_by_name(self) -> dict[str, tuple[Relation, Index]]:
        """Indexes share one namespace with relations."""
        return {
            index.name: (relation, index)
            for relation in self.relations.values()
            for index in relation.indexes
            if index.name is not None
        }

    @cached_property
    def routines_by_name(self) -> dict[str, list[Routine]]:
        found: dict[str, list[Routine]] = {}
        for routine in self.of_type(Routine).values():
            found.setdefault(routine.name, []).append(routine)
        return found

    @cached_property
    def types(self) -> dict[str, SqlType]:
        return {entry.name: entry.type for entry in self.of_type(UserType).values()}

    def dependants(self, id: int) -> list[Entry]:
        return [entry for entry in self.entries.values() if id in entry.needs()]
