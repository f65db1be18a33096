"""Bound statements about the session."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ivm.expr.nodes import Expr
from ivm.sql.bound.access import AccessChange
from ivm.sql.bound.rows import AdvanceWatermark, Select, Subscribe
from ivm.sql.parsing.parser import Parsed
from ivm.types import SqlType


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
