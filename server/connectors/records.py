"""What sources and jobs keep in traces, so that it commits with their rows."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ivm.batches.pile import batches_of
from ivm.writes.edit import Edit
from server.connectors.base import Rejected
from storage.kernel.rows import Rows
from storage.trace import Trace

MAX_REJECTED = 1000  # For each table.
MAX_REJECTED_BYTES = 4096  # Of each message.
_NUMBER = struct.Struct(">Q")


class Bookmark(msgspec.Struct, frozen=True, omit_defaults=True):
    position: Any = None
    finished: bool = False
    watermarks: dict[int, int] = {}  # By partition.
    rows: int = 0
    rejected: int = 0


def _contents(trace: Trace) -> Iterator[bytes]:
    return (rows[at][0][rows[at][1] :] for rows in batches_of(trace) for at in range(len(rows)))


def load_bookmark(trace: Trace) -> Bookmark:
    return msgspec.json.decode(next(_contents(trace), b"{}"), type=Bookmark)


def store_bookmark(edit: Edit, trace_id: int, bookmark: Bookmark) -> None:
    for rows in list(batches_of(edit.current(trace_id))):
        edit.added.add(trace_id, rows.negated())
    edit.added.add(trace_id, bookmark_row(bookmark))


def bookmark_row(bookmark: Bookmark) -> Rows:
    return Rows.of([(b"\0" + msgspec.json.encode(bookmark), 1, 1)])


def load_rejected(trace: Trace) -> Iterator[tuple[str, str, bytes]]:
    """The problem, the place and the message's first bytes."""
    return (msgspec.msgpack.decode(each, type=tuple[str, str, bytes]) for each in _contents(trace))


def store_rejected(edit: Edit, trace_id: int, new: Sequence[Rejected], total: int) -> None:
    """`total` counts all that the table has had, these included."""
    oldest = _NUMBER.pack(max(total - MAX_REJECTED, 0))
    for rows in list(batches_of(edit.current(trace_id), stop=oldest)):
        edit.added.add(trace_id, rows.negated())
    kept = new[-MAX_REJECTED:]
    encoded = (
        msgspec.msgpack.encode((_printable(each.problem), each.place, each.data[:MAX_REJECTED_BYTES]))
        for each in kept
    )
    numbered = enumerate(encoded, total - len(kept))
    edit.added.add(trace_id, Rows.of((_NUMBER.pack(at) + data, _NUMBER.size, 1) for at, data in numbered))


def _printable(text: str) -> str:
    return text[:MAX_REJECTED_BYTES].encode(errors="replace").decode().replace("\0", "\\0")
