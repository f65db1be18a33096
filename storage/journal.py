"""The rows of the last few small commits, which LMDB does not list yet.

A commit to LMDB syncs twice, and rewrites several pages. One to the journal is a single synced write. Each
commit to LMDB takes in all that the journal holds and gives it a new mark, which disowns its old records.
"""

from __future__ import annotations

import fcntl
import os
import struct
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from storage.errors import Damaged, Expired
from storage.kernel.checksum import opened_record, sealed_record
from storage.kernel.merge import small_difference
from storage.kernel.rows import Rows
from storage.space import INLINE_BYTES, JOURNAL_BYTES, LISTING_COST
from storage.trace import EMPTY, Trace

JOURNAL_FILE = "journal"
NO_MARK = b""
_PLACE = struct.Struct(">8sI")  # A mark, and where in the file a record is.
_HEAD_BYTES = 8 + 24  # The mark, and the head of a sealed record.
_BLOCK = 4096
_COMPARED_BYTES, _MOST_ROWS = 160 << 10, 256  # Of each trace in a commit.

Row = tuple[bytes, int, int]  # With its key's size, and its weight.
Record = dict[int, list[Row]]  # What each trace gains and loses.


class Entry(msgspec.Struct):
    """A commit that is ready to be written, if no other comes first."""

    traces: Mapping[int, Trace]
    mark: bytes
    place: int
    record: bytes
    room: int  # What it leaves of the promise.


class Journal:
    def __init__(self, directory: Path, page_cost: int) -> None:
        self._page_cost = page_cost
        path = directory / JOURNAL_FILE
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_DSYNC, 0o600)
        # Written out ahead, so that a sync has no size or block list to store. A full disk leaves it short.
        with suppress(OSError), path.open("ab", buffering=0) as file:
            for _ in range(file.tell(), JOURNAL_BYTES, _BLOCK):
                file.write(bytes(_BLOCK))  # Larger writes are cached, and so later synced, in larger units.
            os.fsync(file)
        self._size = os.fstat(self._file).st_size
        self._encode = msgspec.msgpack.Encoder().encode
        self.restart(NO_MARK)

    def close(self) -> None:
        os.close(self._file)

    def restart(self, mark: bytes, room: int = 0) -> None:
        """Once LMDB has the mark, and has promised this many bytes to list what follows.

        With no mark, it takes no records.
        """
        self._end, self._room = 0, room
        self._mark = mark  # Last, because `entry` reads it first, and takes no lock.

    def entry(self, traces: Mapping[int, Trace], committed: Callable[[int], Trace]) -> Entry | None:
        """None unless they are small changes, and the room to list them later is certain."""
        mark, place, room = self._mark, self._end, self._room
        if mark == NO_MARK:
            return None
        changes: Record = {}
        for trace_id, trace in traces.items():
            try:
                found = small_difference(trace.runs, committed(trace_id).runs, _COMPARED_BYTES, _MOST_ROWS)
            except (Damaged, Expired):  # Such a segment can still be dropped, unread.
                return None
            if found is None:
                return None
            changes[trace_id], segments, size = found
            room -= segments * LISTING_COST + size // INLINE_BYTES * self._page_cost
        body = self._encode(changes)
        record = mark + sealed_record(_PLACE.pack(mark, place), len(body), body)
        fits = room >= 0 and place + len(record) <= self._size
        return Entry(traces, mark, place, record, room) if fits else None

    def append(self, entry: Entry, committed: dict[int, Trace]) -> bool:
        """Returns whether it is durable, and so in `committed`.

        After a failed write it takes no more until it is restarted.
        """
        mark, place, record = entry.mark, entry.place, entry.record
        if mark != self._mark or place != self._end:  # Another commit has come between.
            return False
        self._mark = NO_MARK
        try:
            if os.pwrite(self._file, record, place) < len(record):
                raise OSError("the write was cut short")
            if sys.platform == "darwin":
                fcntl.fcntl(self._file, fcntl.F_FULLFSYNC)
        except OSError:
            with suppress(OSError):  # It may be whole all the same, and LMDB may refuse the commit too.
                os.pwrite(self._file, bytes(len(mark)), place)
            return False
        committed.update(entry.traces)
        self._room = entry.room
        self._end = place + len(record)  # After those, so that an entry for this place is made from them.
        self._mark = mark
        return True


def new_mark() -> bytes:
    """Random, so that neither an old record nor a user's bytes can pass for a new one."""
    return os.urandom(8)


def journaled(directory: Path, mark: bytes, listed: Mapping[int, Trace]) -> dict[int, Trace]:
    """The traces that the records under this mark have changed."""
    if mark == NO_MARK:
        return {}
    if not (directory / JOURNAL_FILE).exists():
        raise Damaged(f'its last commits are in the file "{JOURNAL_FILE}", which is missing')
    added: Record = {}
    for body in _bodies((directory / JOURNAL_FILE).read_bytes(), mark):
        for trace_id, rows in msgspec.msgpack.decode(body, type=Record).items():
            added.setdefault(trace_id, []).extend(rows)
    return {id: listed.get(id, EMPTY).add(Rows.of(rows)) for id, rows in added.items()}


def _bodies(data: bytes, mark: bytes) -> Iterator[bytes]:
    """A crash can only have cut the last record short, and nobody was told that it had committed."""
    place = 0
    while data.startswith(mark, place):
        key, start = _PLACE.pack(mark, place), place + len(mark)
        size = opened_record(key, data[start : place + _HEAD_BYTES])[0] or 0
        if (body := opened_record(key, data[start : place + _HEAD_BYTES + size])[1]) is None:
            break
        yield body
        place += _HEAD_BYTES + size
    if data.find(mark, place + 1) >= 0:
        raise Damaged(f'its last commits are in the file "{JOURNAL_FILE}", which is damaged')
