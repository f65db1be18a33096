"""What a value's text form, or a function's result, may depend on besides its arguments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from ivm.batches.zset import Mask, Vector
    from ivm.catalog import SequenceGenerator
    from ivm.catalog.namespace import Namespace
    from ivm.operators.step import Pace
    from storage.trace import Trace
    from storage.workspace import Spill


class Locale(Struct, frozen=True):
    """The settings that change results. A view keeps those it was made under."""

    time_zone: str = "UTC"
    date_order: str = "MDY"
    extra_float_digits: int = 1


class SequenceFacts(Protocol):
    def draw(self, id: int, most: int, *, privileged: bool = False) -> range:
        """At least one value."""

    def current(self, id: int | None) -> int:
        """None is the sequence that was last drawn from."""

    def set(self, id: int, value: int, called: bool) -> None: ...
    def state(self, sequence: SequenceGenerator) -> tuple[int, bool]: ...


class RowLock(IntEnum):
    """What the holder of a lock may go on to do."""

    SHARE = 0
    UPDATE = 1
    REMOVE = 2


class RowLocks(Protocol):
    """`keys` are the key columns of a table's first index."""

    def are_free(self, table: int, lock: RowLock, keys: Sequence[Vector]) -> Mask: ...
    def take(self, table: int, lock: RowLock, keys: Sequence[Vector], *, waits: bool) -> Mask: ...


class SessionFacts(Protocol):
    """The connection that runs a statement. Times are timestamptz values."""

    database: str
    backend_pid: int
    statement_time: int
    server_start_time: int

    @property
    def namespace(self) -> Namespace: ...
    @property
    def sequences(self) -> SequenceFacts: ...
    @property
    def role(self) -> int: ...
    @property
    def superuser_name(self) -> str | None:
        """The name under which the session logged in as the superuser, if it did."""

    @property
    def user(self) -> str: ...
    @property
    def session_user(self) -> str: ...
    @property
    def transaction_time(self) -> int: ...
    def clock(self) -> int: ...
    def sleep(self, seconds: float) -> None: ...
    def get_setting(self, name: str) -> str: ...
    def set_setting(self, name: str, value: str | None, local: bool) -> str: ...
    def send_notification(self, channel: str, payload: str) -> None: ...
    def signal(self, backend_pid: int, terminate: bool) -> bool: ...
    def feed_token(self, name: str, filter: str, expires: int) -> str: ...
    def live_rows(self, relation: str) -> Iterable[Mapping[str, Any]]: ...
    def preview(self, table: int, most: int | None, pace: Pace, spill: Spill | None) -> dict[int, Trace]: ...
    def stored_bytes(self, traces: Iterable[int]) -> int: ...


@dataclass(frozen=True, slots=True)
class Environment:
    locale: Locale
    session: SessionFacts | None = None  # None in a materialized view.
    rows: RowLocks | None = None  # In a statement that has FOR UPDATE.
