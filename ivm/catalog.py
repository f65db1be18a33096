"""The definitions of tables, views and indexes. A catalog is an immutable value, part of each snapshot."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property

from msgspec import Struct

from ivm.access import Access
from ivm.environment import Locale
from ivm.expr.nodes import Expr
from ivm.plan.nodes import Query
from ivm.types import SqlType

FIRST_ID = 16384  # Ids double as OIDs, and PostgreSQL keeps the lower ones.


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
    name: str | None  # None for the one that only stores the rows: a table's by row number, or a view's.
    keys: tuple[IndexKey, ...]
    unique: bool = False
    constraint: str | None = None  # "PRIMARY KEY" or "UNIQUE", if a constraint owns it.


class Maintenance(Struct, frozen=True, omit_defaults=True):
    """What keeps a materialized view current."""

    query: Query  # Optimised. The state only makes sense to this plan.
    locale: Locale
    state: tuple[int, ...]  # The operators' traces, in the order in which they are built.
    errors: int  # The trace of rows that failed.
    skip_errors: bool = False
    failure: str | None = None  # Why it is no longer maintained.


class Relation(Struct, frozen=True, omit_defaults=True):
    id: int
    name: str
    kind: RelationKind
    attributes: tuple[Attribute, ...]
    # The first holds the rows: by primary key, else by row number; a materialized view's by all columns.
    indexes: tuple[Index, ...] = ()
    numbered: bool = False  # A table with no primary key stores a bigint row number after its attributes.
    append_only: bool = False
    retention: int | None = None  # Microseconds.
    arrivals: int | None = None  # With retention: the trace of each row's commit time and key.
    sql: str | None = None  # A view's query as the user wrote it.
    query: Query | None = None  # A view's query, bound but not optimised.
    depends_on: tuple[int, ...] = ()  # The relations that a view's query names.
    maintenance: Maintenance | None = None


class Catalog:
    """Relations by rising id, so each comes after those that it depends on."""

    def __init__(self, relations: Iterable[Relation] = (), access: Access | None = None) -> None:
        self.access = access or Access()
        self.relations = {relation.id: relation for relation in sorted(relations, key=lambda each: each.id)}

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

    def with_relation(self, relation: Relation) -> Catalog:
        return Catalog({**self.relations, relation.id: relation}.values(), self.access)

    def without(self, ids: set[int]) -> Catalog:
        return Catalog((each for each in self.relations.values() if each.id not in ids), self.access)

    def with_access(self, access: Access) -> Catalog:
        return Catalog(self.relations.values(), access)
