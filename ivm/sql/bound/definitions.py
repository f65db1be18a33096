"""Bound definitions. Name clashes and dependencies are checked when they run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ivm.catalog import Index, Model, Routine
from ivm.errors import SqlError
from ivm.plan.nodes import Query
from ivm.sql.bound.access import RoleName
from ivm.sql.bound.rows import Insert, Truncate
from ivm.sql.bound.tables import AlterSequence, AlterTable, CreateSequence, CreateTable, Options, Place
from ivm.types import SqlType


class Target(NamedTuple):
    """An entry, or a relation's index, column, constraint or default by its name."""

    entry: int
    part: str | None = None
    name: str = ""


@dataclass(frozen=True, slots=True)
class CreateView:
    place: Place
    materialized: bool
    query: Query  # Its columns have the view's column names, each once. It reads plain views by Scans.
    sql: str
    depends_on: tuple[int, ...]
    options: Options = field(default_factory=dict)
    if_not_exists: bool = False
    replace: bool = False
    became_temporary: bool = False  # Because of what it reads.


@dataclass(frozen=True, slots=True)
class CreateIndex:
    relation: int
    index: Index  # It has no id yet, and perhaps no name.
    labels: tuple[str, ...]  # Of its columns, to make a name from.
    if_not_exists: bool = False


@dataclass(frozen=True, slots=True)
class PutModel:
    """CREATE MODEL, or ALTER MODEL with all that the model is to be."""

    tag: str
    model: Model
    replace: bool
    if_not_exists: bool = False


@dataclass(frozen=True, slots=True)
class CreateSchema:
    name: str | None  # None is the current user's.
    owner: RoleName | None
    if_not_exists: bool


@dataclass(frozen=True, slots=True)
class Drop:
    kind: str
    targets: tuple[Target, ...]
    missing: tuple[str, ...] = ()  # Under IF EXISTS, why each of the others was not found.
    cascade: bool = False


@dataclass(frozen=True, slots=True)
class Rename:
    tag: str
    target: Target
    name: str


@dataclass(frozen=True, slots=True)
class SetSchema:
    tag: str
    entry: int
    schema: int


@dataclass(frozen=True, slots=True)
class Comment:
    target: Target
    text: str | None


@dataclass(frozen=True, slots=True)
class Skip:
    """ALTER ... IF EXISTS, of what does not."""

    tag: str
    reason: str


@dataclass(frozen=True, slots=True)
class Refresh:
    view: int


@dataclass(frozen=True, slots=True)
class CreateSubscription:
    name: str
    relation: int
    max_lag: int
    if_not_exists: bool


@dataclass(frozen=True, slots=True)
class CreateFunction:
    routine: Routine  # Its id is that of the function with the same signature, or else 0.
    replace: bool
    fault: SqlError | None = None  # In its body. Whether that is raised is up to check_function_bodies.


@dataclass(frozen=True, slots=True)
class CreateEnum:
    place: Place
    labels: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class AddEnumLabel:
    type: SqlType
    label: str
    before: str | None
    after: str | None
    if_not_exists: bool


@dataclass(frozen=True, slots=True)
class CreateJob:
    name: str
    insert: Insert
    options: Options
    if_not_exists: bool


@dataclass(frozen=True, slots=True)
class AlterJob:
    job: int
    options: Options


@dataclass(frozen=True, slots=True)
class SwitchJobs:
    entries: tuple[int, ...]  # Jobs, and tables that ingest.
    stopped: bool


@dataclass(frozen=True, slots=True)
class CreateMirror:
    """CREATE SOURCE without columns."""

    name: str
    options: Options
    if_not_exists: bool


@dataclass(frozen=True, slots=True)
class Restore:
    kind: str
    name: str
    state: str  # JSON.


Definition: TypeAlias = (
    CreateJob
    | AlterJob
    | SwitchJobs
    | CreateMirror
    | CreateFunction
    | PutModel
    | CreateSubscription
    | CreateEnum
    | AddEnumLabel
    | CreateTable
    | CreateView
    | CreateIndex
    | Drop
    | Refresh
    | AlterTable
    | CreateSequence
    | AlterSequence
    | CreateSchema
    | Rename
    | SetSchema
    | Comment
    | Skip
    | Truncate
    | Restore
)
