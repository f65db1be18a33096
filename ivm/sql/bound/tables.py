"""Bound CREATE TABLE, ALTER TABLE and statements on sequences.

Each alteration meets the table that the earlier ones have left, so it goes by names, and its expressions are
bound only then.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypedDict

from ivm.catalog import Action, Attribute, Catalog, Check, Identity, Index, OnCommit, Relation
from ivm.expr.nodes import Expr
from ivm.plan.nodes import Query
from ivm.types import SqlType

Options: TypeAlias = dict[str, str]  # A bare option has the value "true".
Names: TypeAlias = tuple[str, ...]


class Place(NamedTuple):
    """Where a new object goes."""

    schema: int  # May be UNMADE_SCHEMA.
    name: str


class Formula(NamedTuple):
    expr: Expr  # Over the table's row.
    needs: tuple[int, ...] = ()


Late: TypeAlias = Callable[[Catalog, Relation], Formula]


class SequenceOptions(TypedDict, total=False):
    """None asks for the default."""

    type: SqlType
    start: int
    increment: int
    minimum: int | None
    maximum: int | None
    cycle: bool
    cache: int
    restart: int | None
    owner: tuple[int, int] | None  # A table, and a position.


@dataclass(frozen=True, slots=True)
class CreateSequence:
    place: Place
    options: SequenceOptions
    if_not_exists: bool


@dataclass(frozen=True, slots=True)
class AlterSequence:
    sequence: int
    options: SequenceOptions


@dataclass(frozen=True, slots=True)
class AddColumn:
    attribute: Attribute
    default: Late | None = None
    sequence: SequenceOptions | None = None  # For a serial or identity column.
    sequence_name: str | None = None
    constraints: tuple[Alteration, ...] = ()  # In ALTER TABLE, those that are written with the column.
    if_not_exists: bool = False


@dataclass(frozen=True, slots=True)
class DropColumn:
    column: str
    if_exists: bool = False
    cascade: bool = False


@dataclass(frozen=True, slots=True)
class SetDefault:
    column: str
    default: Late | None


@dataclass(frozen=True, slots=True)
class SetNotNull:
    column: str
    not_null: bool


@dataclass(frozen=True, slots=True)
class SetType:
    column: str
    type: SqlType
    type_needs: tuple[int, ...]
    value: Late


@dataclass(frozen=True, slots=True)
class SetIdentity:
    column: str
    identity: Identity | None  # None leaves it as it is.
    options: SequenceOptions
    sequence_name: str | None = None
    adds: bool = False


@dataclass(frozen=True, slots=True)
class DropGeneration:
    """DROP IDENTITY or DROP EXPRESSION."""

    column: str
    identity: bool
    if_exists: bool


@dataclass(frozen=True, slots=True)
class AddKey:
    name: str | None
    columns: Names
    primary: bool
    nulls_equal: bool = False
    included: Names = ()
    index: str | None = None  # USING INDEX, in place of the columns.
    replaces: bool = False


@dataclass(frozen=True, slots=True)
class AddCheck:
    name: str | None
    condition: Late
    validated: bool = True


@dataclass(frozen=True, slots=True)
class AddForeignKey:
    name: str | None
    columns: Names
    parent: int | None  # None for the table that is being created.
    parent_columns: Names
    on_delete: Action
    on_update: Action
    cleared: Names
    match_full: bool
    deferrable: bool
    deferred: bool
    validated: bool


@dataclass(frozen=True, slots=True)
class CopyParts:
    """What LIKE takes from a table besides its columns."""

    source: Relation
    checks: tuple[Check, ...]
    indexes: tuple[Index, ...]


@dataclass(frozen=True, slots=True)
class DropConstraint:
    name: str
    if_exists: bool = False
    cascade: bool = False


@dataclass(frozen=True, slots=True)
class ValidateConstraint:
    name: str


@dataclass(frozen=True, slots=True)
class SetDeferral:
    name: str
    deferrable: bool
    deferred: bool


@dataclass(frozen=True, slots=True)
class SetOptions:
    options: Options
    reset: bool = False


Alteration: TypeAlias = (
    AddColumn
    | DropColumn
    | SetDefault
    | SetNotNull
    | SetType
    | SetIdentity
    | DropGeneration
    | AddKey
    | AddCheck
    | AddForeignKey
    | CopyParts
    | DropConstraint
    | ValidateConstraint
    | SetDeferral
    | SetOptions
)


class Origin(NamedTuple):
    """What a job would need to know of the statement that makes it."""

    text: str
    types: tuple[int, ...]  # The enums and functions that it names.
    has_params: bool
    on_close: bool
    named: tuple[int, ...]  # All the entries that it names.


@dataclass(frozen=True, slots=True)
class CreateTable:
    place: Place
    columns: tuple[AddColumn, ...]
    constraints: tuple[Alteration, ...] = ()
    options: Options = field(default_factory=dict)
    if_not_exists: bool = False
    on_commit: OnCommit | None = None
    source: Query | None = None  # CREATE TABLE AS, unless WITH NO DATA.
    tag: str = "CREATE TABLE"
    watermarks: dict[int, Expr | None] = field(default_factory=dict)  # By position. See `Watermark.expr`.
    comment: str | None = None
    origin: Origin | None = None  # With a `source`.
    read_only: bool = False  # CREATE SOURCE


@dataclass(frozen=True, slots=True)
class AlterTable:
    """Also of a materialized view, for its options."""

    tag: str
    table: int
    alterations: tuple[Alteration, ...]
