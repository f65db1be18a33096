"""Traces on disk, in LMDB.

`pages` holds segments' bytes. `segments` has a record for each segment, which names its trace, and holds the
bytes of a tiny one. A record that names no trace is *loose*: written ahead of a commit, or replaced but still in
a snapshot. Loose pages are freed when the last reference to their segment goes, or after a restart.

Each page exactly fills one of LMDB's overflow pages, which LMDB never moves or reuses until its key is deleted.
So the kernel keeps a page's address for as long as its segment lives, and no read transaction stays open.
"""

from __future__ import annotations

import errno
import struct
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import lmdb
import msgspec

from storage.directory import StoreError, claim, sync
from storage.kernel.segment import Segment
from storage.trace import EMPTY, Trace

__all__ = ["DiskFull", "Store", "StoreError"]

_MAP_SIZES = (1 << 40, 1 << 36, 1 << 32)  # Address space only. It cannot be changed under readers.
_LMDB_PAGE_HEADER = 16
_INLINE_BYTES = 1600  # With the rest of its record, still shares a B-tree leaf.
_RESIDENT_BYTES = 32 << 10  # Smaller segments will soon be merged, so they also stay in memory.
_LOOSE = 0
_SEGMENT_KEY = struct.Struct(">Q")
_PAGE_KEY = struct.Struct(">QI")


class DiskFull(StoreError):
    pass


class _Record(msgspec.Struct, array_like=True):
    trace: int
    run: int  # Segments listed with the same number can be chained again.
    description: tuple[int, int, bytes, bytes, int, int, int]
    data: bytes | None


class _Home:
    """Where a segment is stored. It dies with the segment, which is what frees loose pages."""

    __slots__ = ("garbage", "id", "listed", "pages")

    def __init__(self, id: int, pages: int, garbage: deque[tuple[int, int]]) -> None:
        self.id = id
        self.pages = pages
        self.listed = False
        self.garbage = garbage

    def __del__(self) -> None:
        if self.pages and not self.listed:
            self.garbage.append((self.id, self.pages))


class Store:
    """Any thread may call any method; writers take turns."""

    def __init__(self, directory: Path) -> None:
        self._lock_file = claim(directory)
        self._writing = threading.Lock()
        self._garbage: deque[tuple[int, int]] = deque()
        self._encode = msgspec.msgpack.Encoder().encode
        try:
            self._env = _open(directory)
            self._pages = self._env.open_db(b"pages")
            self._segments = self._env.open_db(b"segments")
            self._meta = self._env.open_db(b"meta")
            self._page_size = self._env.stat()["psize"] - _LMDB_PAGE_HEADER
            self.counters: dict[str, int] = {}
            self.traces: dict[int, Trace] = {}  # As last committed.
            self._ids = count(self._load() + 1)
        except (lmdb.Error, msgspec.DecodeError) as error:
            self._lock_file.close()
            raise StoreError(f'cannot open data directory "{directory}": {error}') from error
        sync(directory)

    def close(self) -> None:
        """No trace may be read after this."""
        with self._writing:
            self._env.close()
        self._lock_file.close()

    def commit(self, traces: Mapping[int, Trace], counters: dict[str, int] | None = None) -> None:
        """Makes these the durable versions of their traces, all or none."""
        listed: list[tuple[Segment, _Home]] = []
        unlisted: list[Segment] = []
        with self._writing:
            with self._transaction() as txn:
                for trace_id, trace in traces.items():
                    self._write_trace(txn, trace_id, trace, listed, unlisted)
                if counters is not None:
                    txn.put(b"counters", self._encode(counters), db=self._meta)
            for segment in unlisted:
                segment.home.listed = False
            for segment, home in listed:
                home.listed = True
                self._settle(segment, home)
            for trace_id, trace in traces.items():
                self.traces[trace_id] = trace
                if not trace.runs:
                    del self.traces[trace_id]
            self.counters = counters or self.counters

    def spill(self, segments: Iterable[Segment]) -> None:
        """Moves the large ones out of memory, as loose pages."""
        wanted = [each for each in segments if each.home is None and each.size > _RESIDENT_BYTES]
        if not wanted:
            return
        with self._writing:
            with self._transaction() as txn:
                written = [(each, self._write_pages(txn, each)) for each in wanted if each.home is None]
                for segment, home in written:
                    self._write_record(txn, segment, home, _LOOSE, 0)
            for segment, home in written:
                self._settle(segment, home)

    @property
    def has_garbage(self) -> bool:
        return bool(self._garbage)

    def collect_garbage(self, max_pages: int = 1024) -> None:
        with self._writing, self._transaction() as txn:
            while self._garbage and max_pages > 0:
                segment_id, pages = self._garbage.popleft()
                txn.delete(_SEGMENT_KEY.pack(segment_id), db=self._segments)
                for page in range(pages):
                    txn.delete(_PAGE_KEY.pack(segment_id, page), db=self._pages)
                max_pages -= pages

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        try:
            with self._env.begin(write=True) as txn:
                yield txn
        except lmdb.Error as error:
            full = isinstance(error, lmdb.MapFullError | lmdb.DiskError) or errno.ENOSPC in error.args
            raise (DiskFull if full else StoreError)(
                f"could not write to the data directory: {error}"
            ) from error

    def _write_trace(
        self,
        txn: Any,
        trace_id: int,
        trace: Trace,
        listed: list[tuple[Segment, _Home]],
        unlisted: list[Segment],
    ) -> None:
        old_runs = self.traces.get(trace_id, EMPTY).runs
        dropped = {segment for run in old_runs if run not in trace.runs for segment in run.segments}
        for run in trace.runs:
            if run in old_runs:
                continue
            run_id = 0
            for segment in run.segments:
                home = segment.home or self._write_pages(txn, segment)
                run_id = run_id or home.id
                if segment in dropped:
                    dropped.remove(segment)
                else:
                    self._write_record(txn, segment, home, trace_id, run_id)
                    listed.append((segment, home))
        for segment in dropped:
            if segment.home.pages:
                self._write_record(txn, segment, segment.home, _LOOSE, 0)
            else:
                txn.delete(_SEGMENT_KEY.pack(segment.home.id), db=self._segments)
        unlisted += dropped

    def _write_record(self, txn: Any, segment: Segment, home: _Home, trace_id: int, run_id: int) -> None:
        record = _Record(trace_id, run_id, segment.description, None if home.pages else bytes(segment.data))
        txn.put(_SEGMENT_KEY.pack(home.id), self._encode(record), db=self._segments)

    def _write_pages(self, txn: Any, segment: Segment) -> _Home:
        home = _Home(next(self._ids), self._page_count(segment), self._garbage)
        if home.pages:
            data, size = memoryview(segment.data), self._page_size
            pages: list[Any] = [data[start : start + size] for start in range(0, len(data), size)]
            pages[-1] = bytes(pages[-1]).ljust(size, b"\0")
            items = [(_PAGE_KEY.pack(home.id, number), page) for number, page in enumerate(pages)]
            if txn.cursor(self._pages).putmulti(items, append=True) != (home.pages, home.pages):
                raise StoreError(f"pages of segment {home.id} are out of order")
        return home

    def _page_count(self, segment: Segment) -> int:
        return 0 if segment.size <= _INLINE_BYTES else -(-segment.size // self._page_size)

    def _settle(self, segment: Segment, home: _Home) -> None:
        if segment.home is None:
            segment.home = home
            if segment.data is None or segment.size > _RESIDENT_BYTES:
                segment.move_to(partial(self._read_pages, home.id), self._page_size)

    def _read_pages(self, segment_id: int, start: int, stop: int) -> Iterator[memoryview]:
        with self._env.begin(self._pages, buffers=True) as txn:
            for number in range(start, stop):
                page = txn.get(_PAGE_KEY.pack(segment_id, number))
                if page is None:
                    raise StoreError(f"page {number} of segment {segment_id} is missing")
                yield page

    def _load(self) -> int:
        """Returns the greatest segment id."""
        found: dict[int, list[tuple[int, bytes, Segment]]] = defaultdict(list)
        decode = msgspec.msgpack.Decoder(_Record).decode
        segment_id = 0
        with self._env.begin() as txn:
            if counters := txn.get(b"counters", db=self._meta):
                self.counters = msgspec.msgpack.decode(counters, type=dict[str, int])
            for key, value in txn.cursor(self._segments):
                (segment_id,), record = _SEGMENT_KEY.unpack(key), decode(value)
                segment = Segment(record.description, record.data)
                self._settle(segment, _Home(segment_id, self._page_count(segment), self._garbage))
                if record.trace != _LOOSE:
                    segment.home.listed = True
                    found[record.trace].append((record.run, segment.first, segment))
        for trace_id, entries in found.items():
            entries.sort(key=lambda entry: entry[:2])
            self.traces[trace_id] = Trace.of_segments(segment for _, _, segment in entries)
        return segment_id


def _open(directory: Path) -> lmdb.Environment:
    options: dict[str, Any] = {"max_dbs": 3, "max_readers": 512, "mode": 0o600, "meminit": False}
    options["lib_version"] = 0  # LMDB 1.0 has another page header.
    for size in _MAP_SIZES[:-1]:
        try:
            return lmdb.Environment(str(directory), size, **options)
        except lmdb.MemoryError:
            continue
    return lmdb.Environment(str(directory), _MAP_SIZES[-1], **options)
