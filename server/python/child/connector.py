"""Runs a user's source or sink, which has the process to itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ivm.batches.zset import Vector
from ivm.python.columns import Failures, to_python
from ivm.types import SqlType
from server.python.child.loading import imported


class _Open:
    user: Any
    steps: Iterator[Any]


def open(name: str, options: dict[str, str]) -> None:
    _Open.user = imported(name, options.get("path"))(options)


def start(position: Any) -> None:
    _Open.steps = iter(_Open.user.read(position))


def read() -> tuple[list[bytes], Any] | bool:
    """True if there is nothing now, and False if there will never be.

    Rows go as JSON, so that they are matched to columns, and rejected, as any other source's messages are.
    """
    step: Any = next(_Open.steps, False)
    if not step:
        return step is not False
    rows, position = step
    return list(map(msgspec.json.encode, rows)), msgspec.json.decode(msgspec.json.encode(position))


def write(
    fields: Sequence[tuple[str, SqlType]], columns: Sequence[Vector], diffs: list[int], tick: int
) -> None:
    failures: Failures = {}
    values = [to_python(vector, type, failures) for vector, (_, type) in zip(columns, fields, strict=True)]
    if failures:
        raise failures[min(failures)]
    names = [name for name, _ in fields]
    rows = (dict(zip(names, row, strict=True)) for row in zip(*values, strict=True))
    _Open.user.write(list(zip(rows, diffs, strict=True)), tick)


def optional(method: str, *arguments: Any) -> Any:
    return getattr(_Open.user, method)(*arguments) if hasattr(_Open.user, method) else None
