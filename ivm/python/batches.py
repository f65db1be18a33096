"""What the operator of a process table function and a child process send each other. Values are physical."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ivm.batches.zset import Vector
from ivm.errors import SqlError
from ivm.python.context import Times
from ivm.types import SqlType

HANDLER = "server.python.child.process:serve"


class Fields(NamedTuple):
    names: tuple[str, ...]
    types: tuple[SqlType, ...]


class Signature(NamedTuple):
    name: str
    keys: tuple[SqlType, ...]
    tables: tuple[Fields, ...]
    scalars: tuple[SqlType | None, ...]  # For each parameter. None stands for the next table.
    result: Fields


class Arrivals(NamedTuple):
    """Rows in order. All but `columns` have an entry for each."""

    keys: list[int]  # Places among the request's.
    tables: list[int]
    weights: list[int]  # +1 or -1.
    times: Vector | None
    columns: Sequence[Sequence[Vector]]  # For each table, just its own rows.


class Request(NamedTuple):
    signature: Signature
    scalars: Sequence[Any]
    times: Times
    keys: Sequence[Vector]
    states: Vector
    timers: Vector
    arrivals: Arrivals | None  # With none, the keys' timers fire if they are due.


class Reply(NamedTuple):
    # For each key of the request. A time is infinite if there is no such timer.
    states: Vector
    timers: Vector
    next_by_watermark: Vector
    next_by_clock: Vector
    # For each row that was emitted. A timer that goes by the clock gives its rows no time.
    keys: list[int]
    times: Vector
    columns: Sequence[Vector]
    failed_rows: dict[int, SqlError]
    failed_timers: list[tuple[int, str, SqlError]]  # With the key's place, and the timer's name.
