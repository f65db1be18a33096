"""The definitions of tables, views and indexes. A catalog is an immutable value, part of each snapshot."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ivm.access import PUBLIC_SCHEMA, Access
from ivm.environment import Locale
from ivm.expr.nodes import Column, Expr
from ivm.plan.nodes import Query
from ivm.plan.time.frontiers import Progress
from ivm.types import SqlType, describe

FIRST_ID = 16384  # Ids double as OIDs, and PostgreSQL keeps the lower ones.
PRIVILEGES_ID = 1
CATALOG_SCHEMA = 11
INFORMATION_SCHEMA = 13000
TIDEWELL_SCHEMA = 13001
PRIMARY_KEY, UNIQUE = "PRIMARY KEY", "UNIQUE"


class RelationKind(StrEnum):
    TABLE = "table"
    VIEW = "view"
    MATERIALIZED_VIEW = "materialized view"


class Identity(StrEnum):
    ALWAYS = "a"
    BY_DEFAULT = "d"


class Attribute(Struct, frozen=True, omit_defaults=True):
    name: str
    type: SqlType
    not_null: bool = False
    default: Expr | None = None  # Already cast to the column's type. An identity's calls nextval().
    generated: bool = False  # The default is over `Relation.row`, and is the only value that it may have.
    identity: Identity | None = None
    type_needs: tuple[int, ...] = ()  # The entries that its type names,
    default_needs: tuple[int, ...] = ()  # and those that its default does.
    comment: str | None = None
    # In a connector table:
    spelling: str | None = None  # Its name outside.
    metadata: str | None = None  # The key of what it holds in place of a field.
    virtual: bool = False  # That is only read.


def row_of(attributes: Iterable[Attribute]) -> tuple[Column, ...]:
    """What a table's own expressions call its attributes. A column's id is its position."""
    return tuple(Column(each.type, position, each.name) for position, each in enumerate(attributes))


class Check(Struct, frozen=True, omit_defaults=True):
    id: int
    name: str
    condition: Expr  # Over `Relation.row`.
    needs: tuple[int, ...] = ()
    validated: bool = True
    comment: str | None = None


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
    constraint: str | None = None  # PRIMARY_KEY or UNIQUE, if a constraint owns it.
    nulls_equal: bool = False  # NULLS NOT DISTINCT
    included: tuple[int, ...] = ()  # As declared. Every index holds every column.
    # Both are over `Relation.row`. Outside `Relation.computed_indexes`, an index still has all rows.
    exprs: tuple[
        Expr, ...
    ] = ()  # A key whose position is -1 is the first of these, -2 the second, and so on.
    predicate: Expr | None = None
    needs: tuple[int, ...] = ()
    comment: str | None = None
    constraint_comment: str | None = None


class Watermark(Struct, frozen=True, omit_defaults=True):
    column: int  # A position.
    expr: Expr | None  # Over `Relation.row`; it rises to the greatest so far. None follows the clock.
    trace: int
    supplied: bool = False  # Whoever writes the rows also raises it, and they do not.


class Maintenance(Struct, frozen=True, omit_defaults=True):
    """What keeps a materialized view current."""

    query: Query  # Optimised. The state only makes sense to this plan.
    locale: Locale
    state: tuple[int, ...]  # The operators' traces, in the order in which they are built.
    errors: int  # The trace of rows that failed.
    failure: int  # A trace that is empty, unless it says why the view is no longer maintained.
    skip_errors: bool = False
    progress: tuple[Progress | None, ...] = ()  # For each column, if any has a watermark.
    late: int | None = None  # The trace of the last rows that came too late.


class Link(Struct, frozen=True, omit_defaults=True):
    """What ties a table to another system."""

    options: tuple[tuple[str, str], ...]  # Show them only through `ivm.secrets`.
    locale: Locale
    read_only: bool = False
    stopped: bool = False
    # Both traces exist from when it starts to ingest.
    position: int | None = None
    rejected: int | None = None  # The last messages that could not be decoded.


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

    def part_of(self) -> int | None:
        """The entry that takes it along when dropped, even without CASCADE."""
        return None

    def traces(self) -> Iterable[int]:
        return ()


class Commented(BaseEntry, frozen=True, kw_only=True):
    comment: str | None = None


class Schema(Commented, frozen=True):
    temporary: bool = False  # It is one session's, and is dropped when that ends.

    def describe(self) -> str:
        return f"schema {self.name}"

    def names(self) -> Iterator[Hashable]:
        yield "schema", self.name


class Member(Commented, frozen=True, kw_only=True):
    """An entry within a schema, where it has a relation's kind of name unless it says otherwise."""

    schema: int = PUBLIC_SCHEMA

    def names(self) -> Iterator[Hashable]:
        yield "relation", self.schema, self.name

    def needs(self) -> Iterable[int]:
        return (self.schema,)


class OnCommit(StrEnum):
    DELETE_ROWS = "delete rows"
    DROP = "drop"


class Relation(Member, frozen=True):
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
    depends_on: tuple[int, ...] = ()  # The entries that a view's query names.
    maintenance: Maintenance | None = None
    checks: tuple[Check, ...] = ()
    computed_indexes: tuple[Index, ...] = ()  # Those on expressions, and the partial ones that are unique.
    on_commit: OnCommit | None = None
    watermarks: tuple[Watermark, ...] = ()  # A table's.
    stragglers: int | None = None  # The trace of the changes that came behind a watermark.
    versions: int | None = None  # Within a tick: the trace of rows that their own commit overwrote.
    link: Link | None = None
    owner: int | None = None  # The job that it is a hidden part of.

    @property
    def row(self) -> tuple[Column, ...]:
        return row_of(self.attributes)

    @property
    def all_indexes(self) -> tuple[Index, ...]:
        return self.indexes + self.computed_indexes

    def with_attribute(self, position: int, **changes: Any) -> Relation:
        attributes = list(self.attributes)
        attributes[position] = replace(attributes[position], **changes)
        return replace(self, attributes=tuple(attributes))

    def with_check(self, check: Check) -> Relation:
        """In place of the one with its id."""
        return replace(self, checks=tuple(check if each.id == check.id else each for each in self.checks))

    def index_named(self, name: str) -> Index | None:
        return next((index for index in self.all_indexes if index.name == name), None)

    def describe(self) -> str:
        return f"job {self.name}" if self.owner and self.maintenance else f"{self.kind} {self.name}"

    def part_of(self) -> int | None:
        return self.owner

    def names(self) -> Iterator[Hashable]:
        if self.owner:
            return
        yield "relation", self.schema, self.name
        yield "type", self.schema, self.name
        yield from (("relation", self.schema, index.name) for index in self.all_indexes if index.name)

    def needs(self) -> Iterator[int]:
        if self.owner:
            return  # Its job needs them instead.
        yield from (self.schema, *self.depends_on)
        for attribute in self.attributes:
            yield from attribute.type_needs + attribute.default_needs
        yield from (id for check in self.checks for id in check.needs)
        yield from (id for index in self.all_indexes for id in index.needs)

    def traces(self) -> Iterator[int]:
        yield from (index.id for index in self.all_indexes)
        yield from filter(None, (self.arrivals, self.changelog, self.stragglers, self.versions))
        yield from (watermark.trace for watermark in self.watermarks)
        if self.link is not None:
            yield from filter(None, (self.link.position, self.link.rejected))
        if self.maintenance is not None:
            yield from (*self.maintenance.state, self.maintenance.errors, self.maintenance.failure)
            yield from filter(None, [self.maintenance.late])


class Action(StrEnum):
    """What a foreign key does when its parent's key goes. The letters are pg_constraint's."""

    NO_ACTION = "a"
    RESTRICT = "r"
    CASCADE = "c"
    SET_NULL = "n"
    SET_DEFAULT = "d"


class ForeignKey(Commented, frozen=True):
    table: int
    columns: tuple[int, ...]  # Positions.
    parent: int
    parent_columns: tuple[int, ...]
    parent_index: int  # A unique one on just those columns, in any order.
    on_delete: Action = Action.NO_ACTION
    on_update: Action = Action.NO_ACTION
    cleared: tuple[int, ...] = ()  # The columns that ON DELETE SET lists, if it does.
    match_full: bool = False
    deferrable: bool = False
    deferred: bool = False  # Initially.
    validated: bool = True

    def describe(self) -> str:
        return f"constraint {self.name}"

    def needs(self) -> Iterable[int]:
        return self.table, self.parent

    def part_of(self) -> int:
        return self.table

    def mentions(self, table: int, position: int) -> bool:
        sides = (self.table, self.columns), (self.parent, self.parent_columns)
        return any(id == table and position in columns for id, columns in sides)


class SequenceGenerator(Member, frozen=True):
    """Where it has got to is not transactional, and so is kept outside the catalog."""

    type: SqlType
    start: int
    increment: int
    minimum: int
    maximum: int
    counter: int  # Names that place. A restart takes a new one, so that a rollback finds the old,
    first: int  # and this is the first value that it gives.
    cycle: bool = False
    cache: int = 1
    table: int | None = None  # OWNED BY,
    column: int | None = None  # as a position.
    identity: bool = False

    def describe(self) -> str:
        return f"sequence {self.name}"

    def part_of(self) -> int | None:
        return self.table


class Privileges(BaseEntry, frozen=True):
    access: Access

    def describe(self) -> str:
        return "roles and privileges"


class RoutineParameter(Struct, frozen=True, omit_defaults=True):
    name: str | None
    type: SqlType
    default: Expr | None = None


class Routine(Member, frozen=True):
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
        yield "function", self.schema, self.name, tuple(each.type.oid for each in self.parameters)

    def needs(self) -> Iterable[int]:
        return self.schema, *self.depends_on


class UserType(Member, frozen=True):
    """An enum. Its id is its OID."""

    type: SqlType

    def describe(self) -> str:
        return f"type {self.name}"

    def names(self) -> Iterator[Hashable]:
        yield "type", self.schema, self.name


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


class Job(Subscription, frozen=True):
    """It carries the changes of its hidden view, `relation`, into a table. The view stores no rows."""

    target: int
    depends_on: tuple[int, ...]
    sql: str
    delivered: int  # The trace that says how far it has got, if the target has no connector.
    ordered: bool = False  # The view's first column only puts a tick's rows in their order of arrival.
    named: bool = False  # Otherwise it has its target's name, and goes with it.
    once: bool = False  # It carries one statement's rows, and is then dropped.
    stopped: bool = False

    def describe(self) -> str:
        return f"job {self.name}"

    def names(self) -> Iterator[Hashable]:
        if not self.once:
            yield "job", self.name

    def needs(self) -> Iterable[int]:
        return self.depends_on

    def part_of(self) -> int | None:
        return None if self.named else self.target


Entry: TypeAlias = (
    Relation | Job | Subscription | Privileges | Routine | UserType | Schema | ForeignKey | SequenceGenerator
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
        return Catalog(filter(None, {**self.entries, **edits}.values())) if edits else self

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
        return entry.access if isinstance(entry, Privileges) else Access()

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

    def dependants(self, id: int) -> list[Entry]:
        return [entry for entry in self.entries.values() if id in entry.needs() or id == entry.part_of()]
