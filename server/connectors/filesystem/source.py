"""Reads each file once, in the order of their names.

The position marks each file that was read and is still there, and has the last record of the one in hand.
"""

from __future__ import annotations

import base64
import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import fs

from ivm.batches.zset import Sizes, ZSet, repeat
from ivm.types import INT8, TEXT, TIMESTAMPTZ, definition
from ivm.types.calendar import UNIX_EPOCH
from server.connectors.base import Delivery, Fatal, Part, Position, Rejected, Rows, Source, Table
from server.connectors.filesystem.location import Location
from server.connectors.formats.files import BadFile, Chunk, File, file_format

METADATA = {"file.path": TEXT, "file.name": TEXT, "file.size": INT8, "file.modification-time": TIMESTAMPTZ}

_LEAST_INTERVAL = 0.01
_GATHERING_SECONDS = 0.25  # Small files share a delivery, and so one write of the position.
_FILES_AHEAD, _ROWS_AHEAD = 1000, 8  # Those of them that hold the watermark back.
_CHANGED = "the file has changed since it was read, and is not read again: give new rows a new file"


def _mark(file: fs.FileInfo) -> str:
    return base64.b64encode(hashlib.blake2b(file.path.encode(), digest_size=9).digest()).decode()


class FileSource(Source):
    def __init__(self, table: Table, position: Position) -> None:
        self._table = table
        self._format = file_format(table.options.text("format"))
        self._location = Location(table.options.text("path"))
        self._interval = table.options.seconds("source.monitor-interval")
        position = position or {}
        self.finished = position.get("finished", False)
        self._done: dict[str, int] = dict(position.get("done", {}))  # Each file's size, by mark.
        self._begun: list[str | int] | None = position.get("begun")  # A path, its size, and a record.
        self._waiting: deque[fs.FileInfo] = deque()  # The first is in hand.
        self._chunks: Iterator[Chunk] | None = None
        self._fronts: dict[str, Rows | None] = {}  # By path: rows from where a waiting file goes on.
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
            if self._done:  # Perhaps it is only unmounted, so forget nothing.
                return
            files = {}
        before, self._listed = (
            self._listed,
            {mark: (each.size, each.mtime_ns) for mark, each in files.items()},
        )
        self._has_news |= not self._done.keys() <= files.keys()
        self._done = {mark: size for mark, size in self._done.items() if mark in files}
        waiting = {file.path for file in self._waiting}
        found = [
            file
            for mark, file in files.items()
            if self._done.get(mark, 0) != file.size
            and file.path not in waiting
            and (at_once or before.get(mark) == self._listed[mark])
        ]
        self._waiting += sorted(found, key=lambda file: not self._begun or file.path != self._begun[0])

    def read(self, timeout: float) -> Delivery | None:
        if not self._waiting and self._interval is not None:
            time.sleep(max(0, min(timeout, self._next_look - time.monotonic())))
            if time.monotonic() >= self._next_look:
                self._look(at_once=False)
        parts: list[Part] = []
        rows, until = 0, time.monotonic() + _GATHERING_SECONDS
        while self._waiting and rows <= Sizes.batch_rows // 2 and time.monotonic() < until:
            parts += (more := self._advance())
            rows += sum(len(part.batch) if isinstance(part, Rows) else 1 for part in more)
        if not self._waiting and self._interval is None and not self.finished:
            self.finished = self._has_news = True
        if not parts and not self._has_news:
            return None
        self._has_news = False
        return Delivery(parts, {"done": dict(self._done), "begun": self._begun, "finished": self.finished})

    def _advance(self) -> list[Part]:
        file = self._waiting[0]
        begun = self._begun if self._begun and self._begun[0] == file.path else [file.path, file.size, 0]
        try:
            if _mark(file) in self._done or begun[1] != file.size:
                raise BadFile(_CHANGED)
            if self._chunks is None:
                self._chunks = self._open(file)
            chunk = next(self._chunks, None)
        except (BadFile, pa.ArrowInvalid, OSError) as error:
            if self._may_pass(error):
                raise
            if self._interval is None:
                raise Fatal(f"{file.path}: {error}") from None
            self._end_file()
            return [Rejected(str(error), file.path, b"")]
        if chunk is None:
            self._end_file()
            return []
        if chunk.end <= (delivered := int(begun[2])):
            return []
        self._begun, self._has_news = [file.path, file.size, chunk.end], True
        return self._parts(chunk, delivered, file)

    def _parts(self, chunk: Chunk, delivered: int, file: fs.FileInfo) -> list[Part]:
        parts: list[Part] = [
            Rejected(each.problem, f"{file.path}, {self._format.record} {each.number}", each.data)
            for each in chunk.failures
            if each.number > delivered
        ]
        if len(batch := chunk.batch.filter(chunk.numbers > delivered)):
            parts.append(self._rows(batch, file))
            self._fronts[file.path] = self._rows(batch.take(np.arange(len(batch))[-_ROWS_AHEAD:]), file)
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

    def _end_file(self) -> None:
        file = self._waiting.popleft()
        self._done[_mark(file)] = file.size
        self._fronts.pop(file.path, None)
        self._begun, self._chunks, self._has_news = None, None, True

    def ahead(self) -> Iterator[Rows | None]:
        """Files may overlap in time, as when rows were dealt out to them."""
        until = time.monotonic() + _GATHERING_SECONDS
        for file in islice(self._waiting, _FILES_AHEAD):
            if file.path not in self._fronts:
                if time.monotonic() > until:
                    yield None
                    return
                self._fronts[file.path] = self._first_rows(file)
            if (rows := self._fronts[file.path]) is not None:
                yield rows

    def _first_rows(self, file: fs.FileInfo) -> Rows | None:
        try:
            chunk = next(self._open(file), None)
        except (BadFile, pa.ArrowInvalid, OSError) as error:
            if self._may_pass(error):
                raise
            return None  # It is reported in its turn.
        if chunk is None or not chunk.batch:
            return None
        return self._rows(chunk.batch.take(np.arange(min(len(chunk.batch), _ROWS_AHEAD))), file)

    def catch_up(self) -> Callable[[], bool]:
        if self._interval is None:
            return lambda: self.finished
        self._look(at_once=True)
        last = self._waiting[-1] if self._waiting else None
        return lambda: not any(file is last for file in self._waiting)

    def lag(self) -> int | None:
        return len(self._waiting)

    def describe(self, position: Position) -> str:
        done, begun = len(position["done"]), position["begun"]
        in_hand = f", and {begun[0]} up to {self._format.record} {begun[2]}" if begun else ""
        return f"{done} {'file' if done == 1 else 'files'} read{in_hand}"
