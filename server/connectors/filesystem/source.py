"""Reads each file once, in the order of their names, or else always on in the one that is furthest behind.

Files may overlap in event time, as when rows were dealt out to them. Each holds the watermark back to its
front, so reading them side by side is what lets windows close and state go.

The position marks each file that was read and is still there, and has the last record of those in hand.
"""

from __future__ import annotations

import base64
import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import fs

from ivm.batches.parts import total_bytes
from ivm.batches.zset import Sizes, ZSet, repeat
from ivm.types import INT8, TEXT, TIMESTAMPTZ, definition
from ivm.types.calendar import INFINITY, MINUS_INFINITY, UNIX_EPOCH
from server.connectors.base import Delivery, Fatal, Part, Position, Rejected, Rows, Source, Table
from server.connectors.filesystem.location import Location
from server.connectors.formats.files import BadFile, Chunk, File, file_format
from storage.memory import Budget

METADATA = {"file.path": TEXT, "file.name": TEXT, "file.size": INT8, "file.modification-time": TIMESTAMPTZ}

_LEAST_INTERVAL = 0.01
_GATHERING_SECONDS = 0.25  # Small files share a delivery, and so one write of the position.
_FILES_AHEAD, _ROWS_AHEAD = 1000, 8  # Those of them that hold the watermark back.
_MEMORY_PER_FILE = 128 << 20  # Of --memory, for each that is open. A reader takes a small part of that.
_CHANGED = "the file has changed since it was read, and is not read again: give new rows a new file"


def _mark(file: fs.FileInfo) -> str:
    return base64.b64encode(hashlib.blake2b(file.path.encode(), digest_size=9).digest()).decode()


def _begun_in(position: Position) -> dict[str, tuple[int, int]]:
    begun = position.get("begun") or []  # Stored positions may have one entry in place of the list.
    entries = [begun] if begun and isinstance(begun[0], str) else begun
    return {path: (size, record) for path, size, record in entries}


class FileSource(Source):
    def __init__(self, table: Table, position: Position) -> None:
        self._table = table
        self._format = file_format(table.options.text("format"))
        self._location = Location(table.options.text("path"))
        self._interval = table.options.flink_seconds("source.monitor-interval")
        position = position or {}
        self.finished = position.get("finished", False)
        self._done: dict[str, int] = dict(position.get("done", {}))  # Each file's size, by mark.
        self._begun = _begun_in(position)  # By path, as are the next three: a size, and a record.
        self._waiting: OrderedDict[str, fs.FileInfo] = OrderedDict()  # With those in hand.
        self._readers: dict[str, Iterator[Chunk]] = {}
        self._fronts: dict[str, int] = {}  # The watermark where a waiting file goes on.
        self._mark_of: Callable[[Rows], int] | None = None
        self._in_any_order = False
        self._listed: dict[str, tuple[int, int | None]] = {}
        self._has_news = False
        if not self.finished:
            self._look(at_once=True)

    def _look(self, *, at_once: bool) -> None:
        """Unless `at_once`, a file waits until it is seen twice alike, as it may still be being written."""
        self._next_look = time.monotonic() + max(self._interval or 0, _LEAST_INTERVAL)
        try:
            files = {_mark(file): file for file in self._location.files()}
        except FileNotFoundError as error:
            if self._interval is None:
                raise Fatal(str(error)) from None
            if self._done or self._begun:  # Perhaps it is only unmounted, so forget nothing.
                return
            files = {}
        before, self._listed = (
            self._listed,
            {mark: (each.size, each.mtime_ns) for mark, each in files.items()},
        )
        self._has_news |= not self._done.keys() <= files.keys()
        self._done = {mark: size for mark, size in self._done.items() if mark in files}
        found = [
            file
            for mark, file in files.items()
            if self._done.get(mark, 0) != file.size
            and file.path not in self._waiting
            and (at_once or before.get(mark) == self._listed[mark])
        ]
        found.sort(key=lambda file: file.path not in self._begun)
        self._waiting.update((file.path, file) for file in found)
        there = {file.path for file in files.values()} | self._readers.keys() if self._begun else ()
        self._begun = {path: place for path, place in self._begun.items() if path in there}

    def follow_time(self, mark_of: Callable[[Rows], int], *, in_any_order: bool) -> None:
        self._mark_of, self._in_any_order = mark_of, in_any_order

    def read(self, timeout: float) -> Delivery | None:
        if not self._waiting and self._interval is not None:
            time.sleep(max(0, min(timeout, self._next_look - time.monotonic())))
            if time.monotonic() >= self._next_look:
                self._look(at_once=False)
        parts: list[Part] = []
        rows, size, until = 0, 0, time.monotonic() + _GATHERING_SECONDS
        while self._waiting and 2 * rows <= Sizes.batch_rows and 2 * size <= Sizes.batch_bytes:
            parts += (more := self._advance(self._next_file()))
            rows += sum(len(part.batch) if isinstance(part, Rows) else 1 for part in more)
            size += sum(total_bytes(part.batch) for part in more if isinstance(part, Rows))
            if time.monotonic() > until:
                break
        if not self._waiting and self._interval is None and not self.finished:
            self.finished = self._has_news = True
        if not parts and not self._has_news:
            return None
        self._has_news = False
        begun = [[path, *place] for path, place in self._begun.items()]
        return Delivery(parts, {"done": dict(self._done), "begun": begun, "finished": self.finished})

    def _next_file(self) -> fs.FileInfo:
        """An open file stays open to its end, because going on in it would mean parsing it all again."""
        if not self._in_any_order or not self._fronts:
            return next(iter(self._waiting.values()))
        has_room = len(self._readers) < max(Budget.limit // _MEMORY_PER_FILE, 2)
        return self._waiting[min(self._fronts if has_room else self._readers, key=self._turn)]

    def _turn(self, path: str) -> tuple[int, bool]:
        """One that has shown no time yet goes first, and of equals one that is open."""
        front = self._fronts.get(path, INFINITY)
        return MINUS_INFINITY if front == INFINITY else front, path not in self._readers

    def _advance(self, file: fs.FileInfo) -> list[Part]:
        size, delivered = self._begun.get(file.path, (file.size, 0))
        try:
            if _mark(file) in self._done or size != file.size:
                raise BadFile(_CHANGED)
            if file.path not in self._readers:
                self._readers[file.path] = self._open(file)
            chunk = next(self._readers[file.path], None)
        except (BadFile, pa.ArrowInvalid, OSError) as error:
            if self._may_pass(error):
                raise
            if self._interval is None:
                raise Fatal(f"{file.path}: {error}") from None
            self._end_file(file)
            return [Rejected(str(error), file.path, b"")]
        if chunk is None:
            self._end_file(file)
            return []
        if (front := self._front(chunk, slice(-_ROWS_AHEAD, None), file)) != INFINITY:
            self._fronts[file.path] = front
        if chunk.end <= delivered:
            return []
        self._begun[file.path], self._has_news = (file.size, chunk.end), True
        return self._parts(chunk, delivered, file)

    def _parts(self, chunk: Chunk, delivered: int, file: fs.FileInfo) -> list[Part]:
        parts: list[Part] = [
            Rejected(each.problem, f"{file.path}, {self._format.record} {each.number}", each.data)
            for each in chunk.failures
            if each.number > delivered
        ]
        if len(batch := chunk.batch.filter(chunk.numbers > delivered)):
            parts.append(self._rows(batch, file))
        return parts

    def _rows(self, batch: ZSet, file: fs.FileInfo) -> Rows:
        modified = None if file.mtime_ns is None else file.mtime_ns // 1000 + UNIX_EPOCH
        facts = dict(zip(METADATA, (file.path, file.base_name, file.size, modified), strict=True))
        for field in self._table.metadata:
            kind = definition(field.type).kind
            batch = batch.extend([repeat(facts[field.name], len(batch), kind)], [kind])
        return Rows(batch)

    def _open(self, file: fs.FileInfo) -> Iterator[Chunk]:
        table, opened = self._table, File(self._location.system, file.path)
        return self._format.read(opened, table.fields, table.options, table.locale)

    def _may_pass(self, error: Exception) -> bool:
        """An OSError without a number is a damaged archive, if no network is involved."""
        return isinstance(error, OSError) and bool(error.errno or not self._location.is_local)

    def _end_file(self, file: fs.FileInfo) -> None:
        self._done[_mark(file)], self._has_news = file.size, True
        for each in (self._waiting, self._begun, self._readers, self._fronts):
            each.pop(file.path, None)

    def ceiling(self) -> int:
        until = time.monotonic() + _GATHERING_SECONDS
        for path, file in islice(self._waiting.items(), _FILES_AHEAD):
            if path not in self._fronts:
                if time.monotonic() > until:
                    return MINUS_INFINITY
                self._fronts[path] = self._first_front(file)
        return min(self._fronts.values(), default=INFINITY)

    def _first_front(self, file: fs.FileInfo) -> int:
        try:
            chunk = next(self._open(file), None)
        except (BadFile, pa.ArrowInvalid, OSError) as error:
            if self._may_pass(error):
                raise
            return INFINITY  # It is reported in its turn.
        return INFINITY if chunk is None else self._front(chunk, slice(_ROWS_AHEAD), file)

    def _front(self, chunk: Chunk, rows: slice, file: fs.FileInfo) -> int:
        if self._mark_of is None or not chunk.batch:
            return INFINITY
        return self._mark_of(self._rows(chunk.batch.take(np.arange(len(chunk.batch))[rows]), file))

    def catch_up(self) -> Callable[[], bool]:
        if self._interval is None:
            return lambda: self.finished
        self._look(at_once=True)
        wanted = set(self._waiting)
        return lambda: wanted.isdisjoint(self._waiting)

    def lag(self) -> int | None:
        return len(self._waiting)

    def describe(self, position: Position) -> str:
        done, record = len(position["done"]), self._format.record
        in_hand = "".join(
            f", and {path} up to {record} {at}" for path, (_, at) in _begun_in(position).items()
        )
        return f"{done} {'file' if done == 1 else 'files'} read{in_hand}"
