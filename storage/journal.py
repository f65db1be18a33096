"""The rows of the last few small commits, which LMDB does not list yet.

A commit to LMDB syncs twice, and rewrites several pages. One to the journal is a single synced write. Each
commit to LMDB takes in all that the journal holds and gives it a new mark, which disowns its old records.
"""

from __future__ import annotations

import fcntl
import os
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from storage.errors import Damaged
from storage.kernel.checksum import opened_record, sealed_record
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace

JOURNAL_FILE = "journal"
JOURNAL_BYTES = 256 << 10
NO_MARK = b""
_PLACE = struct.Struct(">8sI")  # A mark, and where in the file a record is.
_HEAD_BYTES = 8 + 24  # The mark, and the head of a sealed record.
_BLOCK = 4096

Row = tuple[bytes, int, int]  # With its key's size, and its weight.
Record = dict[int, list[Row]]  # What each trace gains and loses.


class Journal:
    def __init__(self, directory: Path) -> None:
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

    def restart(self, mark: bytes) -> None:
        """Once LMDB has the mark. With none, it takes no records."""
        self.mark, self._end = mark, 0

    def append(self, changes: Record) -> bool:
        """Returns whether they are durable. If not, it takes no more until it is restarted."""
        body = self._encode(changes)
        mark, self.mark, place = self.mark, NO_MARK, self._end
        record = mark + sealed_record(_PLACE.pack(mark, place), len(body), body)
        if place + len(record) > self._size:
            return False
        try:
            if os.pwrite(self._file, record, place) < len(record):
                return False
            if sys.platform == "darwin":
                fcntl.fcntl(self._file, fcntl.F_FULLFSYNC)
        except OSError:
            with suppress(OSError):  # It may be whole all the same, and LMDB may refuse the commit too.
                os.pwrite(self._file, bytes(len(mark)), place)
            return False
        self.mark, self._end = mark, place + len(record)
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
