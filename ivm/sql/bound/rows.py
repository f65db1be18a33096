"""Bound statements that read, write or follow rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from ivm.catalog import Relation
from ivm.expr.nodes import Expr
from ivm.plan.nodes import Columns, Query
from ivm.sql.bound.tables import Origin

DEFAULT_MAX_LAG = 7 * 86_400_000_000  # Microseconds.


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
