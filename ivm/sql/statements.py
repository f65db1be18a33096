"""Bound statements: names resolved, types checked, plans not yet optimised."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from ivm.catalog import Index, Model, Relation, Routine
from ivm.errors import SqlError
from ivm.expr.nodes import Expr
from ivm.plan.nodes import Columns, Query
from ivm.sql.access_statements import AccessChange, RoleName
from ivm.sql.parser import Parsed
from ivm.sql.table_statements import (
    AlterSequence,
    AlterTable,
    CreateSequence,
    CreateTable,
    Options,
    Origin,
    Place,
)
from ivm.types import SqlType

DEFAULT_MAX_LAG = 7 * 86_400_000_000  # Microseconds.

# Reading and writing rows


@dataclass(frozen=True, slots=True)
class Select:
    query: Query


@dataclass(frozen=True, slots=True)
class Returning:
    row: Columns  # Stands for the table's attributes, as written (for DELETE: as they were).
    columns: Columns
    exprs: tuple[Expr, ...]
    # If it reads other tables, the statement's source computes it: `row` is then the source's last columns.
    in_source: bool = False


@dataclass(frozen=True, slots=True)
class OnConflict:
    arbiters: tuple[int, ...]  # Unique indexes; all of the table's if no target was named.
    existing: Columns = ()  # Stand for the attributes of the stored row,
    excluded: Columns = ()  # and of the proposed one.
    update: tuple[Expr, ...] | None = None  # Every attribute's new value. None is DO NOTHING.
    condition: Expr | None = None


@dataclass(frozen=True, slots=True)
class Insert:
    table: int
    source: Query  # One column for each attribute, with defaults filled in and cast to its type.
    on_conflict: OnConflict | None = None
    returning: Returning | None = None
    origin: Origin | None = None  # If it reads tables or writes to a connector, and so may need a job.


@dataclass(frozen=True, slots=True)
class Update:
    table: int
    # The old row's stored columns (row number included), then every attribute's new value.
    # With FROM, an old row comes at most once.
    source: Query
    returning: Returning | None = None


@dataclass(frozen=True, slots=True)
class Delete:
    table: int
    source: Query  # The stored columns (row number included) of each row to delete, once.
    returning: Returning | None = None


@dataclass(frozen=True, slots=True)
class AdvanceWatermark:
    table: int
    time: Expr  # Refers to no column, and has the type of the table's time column.


@dataclass(frozen=True, slots=True)
class Backup:
    directory: Expr  # Text, which refers to no column.


Write: TypeAlias = Insert | Update | Delete


class WithWrite(NamedTuple):
    statement: Write
    result: Relation | None  # A table in no catalog, through which the rest reads what it returns.


@dataclass(frozen=True, slots=True)
class WritingWith:
    """A statement whose WITH holds writes. All its parts read the same snapshot."""

    writes: tuple[WithWrite, ...]
    main: Select | Write


@dataclass(frozen=True, slots=True)
class Truncate:
    tables: tuple[int, ...]
    named: int  # How many of them. CASCADE has added the rest.
    restart_identity: bool


@dataclass(frozen=True, slots=True)
class CopyOptions:
    """Checked, with the format's defaults filled in."""

    format: Literal["text", "csv", "binary"]
    delimiter: str
    null: str
    header: Literal["none", "present", "match"]
    quote: str
    escape: str
    # Places among the copied columns.
    force_quote: frozenset[int] = frozenset()
    force_not_null: frozenset[int] = frozenset()
    force_null: frozenset[int] = frozenset()
    codec: str | None = None  # Python's name for the input's one-byte encoding. None is UTF-8.


@dataclass(frozen=True, slots=True)
class CopyFrom:
    table: int
    columns: Columns  # The fields of the input, under their attributes' names and types, without typmods.
    row: tuple[Expr, ...]  # Every attribute's value from those columns: typmods applied, defaults filled in.
    options: CopyOptions
    restores: bool = False  # The rows are a dump's, and are stored even in a connector table.


@dataclass(frozen=True, slots=True)
class Subscribe:
    query: Query  # A named relation is `SELECT *` from it.
    snapshot: bool = True
    progress: bool = False
    upsert: bool = False
    key: tuple[int, ...] | None = None  # Places among the query's columns, if ENVELOPE UPSERT names them.
    after: Expr | None = None  # Times are bigints that refer to no column.
    up_to: Expr | None = None
    max_lag: int = DEFAULT_MAX_LAG
    subscription: int | None = None  # A named one, whose relation the query reads.
    depends_on: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Acknowledge:
    subscription: int
    time: Expr


@dataclass(frozen=True, slots=True)
class CopyTo:
    source: Select | Subscribe | Insert | Update | Delete
    options: CopyOptions


# Definitions. Name clashes and dependencies are checked when they run.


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


@dataclass(frozen=True, slots=True)
class Explain:
    subject: Select | Insert | Update | Delete | CreateView | Subscribe | int  # Or a materialized view's id.
    analyze: bool = False
    timing: bool = False
    summary: bool = False


# The session


@dataclass(frozen=True, slots=True)
class TransactionMode:
    isolation: str | None = None  # In lower case: "read committed".
    read_only: bool | None = None


@dataclass(frozen=True, slots=True)
class Begin:
    mode: TransactionMode
    tag: str = "BEGIN"


@dataclass(frozen=True, slots=True)
class End:
    commit: bool
    chain: bool = False


@dataclass(frozen=True, slots=True)
class Savepoint:
    action: Literal["define", "release", "rollback"]
    name: str


@dataclass(frozen=True, slots=True)
class SetTransaction:
    mode: TransactionMode
    session: bool  # SET SESSION CHARACTERISTICS


@dataclass(frozen=True, slots=True)
class Set:
    name: str | None  # In lower case. None is RESET ALL.
    value: str | None  # A list is joined by ", ". None is the default.
    local: bool = False
    tag: str = "SET"


@dataclass(frozen=True, slots=True)
class Show:
    name: str | None  # None is SHOW ALL.


@dataclass(frozen=True, slots=True)
class Declare:
    name: str
    source: Select | Subscribe
    hold: bool = False
    binary: bool = False


@dataclass(frozen=True, slots=True)
class Fetch:
    """Forward only."""

    name: str
    count: int | None  # None is ALL.
    move: bool = False
    timeout: float | None = None  # Seconds.


@dataclass(frozen=True, slots=True)
class Release:
    """CLOSE, DEALLOCATE, UNLISTEN or DISCARD. No name means all."""

    what: Literal["cursor", "statement", "listener", "session", "temp", "sequences", "plans"]
    name: str | None = None


@dataclass(frozen=True, slots=True)
class LockTables:
    tables: tuple[int, ...]
    exclusive: bool  # It keeps writers out.
    nowait: bool


@dataclass(frozen=True, slots=True)
class SetConstraints:
    keys: tuple[int, ...] | None  # None is ALL.
    deferred: bool


@dataclass(frozen=True, slots=True)
class Vacuum:
    """Or ANALYZE. Merges free space as they go, and plans use no statistics, so neither has any work."""

    tag: str


@dataclass(frozen=True, slots=True)
class Flush:
    """Waits for sources and jobs."""


FEED_PREFIX = "tidewell."  # A channel so named carries a relation's changes.


@dataclass(frozen=True, slots=True)
class Listen:
    channel: str
    source: Subscribe | None = None


@dataclass(frozen=True, slots=True)
class Notify:
    channel: str
    payload: str


@dataclass(frozen=True, slots=True)
class Prepare:
    name: str
    statement: Parsed  # Not yet bound.
    param_types: tuple[SqlType, ...]  # Those declared. Any further ones are inferred.


@dataclass(frozen=True, slots=True)
class Execute:
    name: str
    # From the prepared statement's parameter types to a constant expression of each type.
    arguments: Callable[[Sequence[SqlType]], tuple[Expr, ...]]


@dataclass(frozen=True, slots=True)
class LateCall:
    """A CALL whose table is named by a value, such as a parameter."""

    name: Expr
    bind: Callable[[str | None], AdvanceWatermark]


Control: TypeAlias = (
    Begin
    | End
    | Savepoint
    | SetTransaction
    | Set
    | Show
    | Declare
    | Fetch
    | Release
    | Prepare
    | Execute
    | LateCall
    | Listen
    | Notify
    | LockTables
    | SetConstraints
    | Vacuum
    | Flush
    | AccessChange
)
Statement: TypeAlias = (
    Select
    | Insert
    | Update
    | Delete
    | WritingWith
    | CopyFrom
    | CopyTo
    | Subscribe
    | Acknowledge
    | AdvanceWatermark
    | Backup
    | Explain
    | Definition
    | Control
)
