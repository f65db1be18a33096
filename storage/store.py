"""Traces on disk, in LMDB.

`listings` has a record for each segment of each committed trace, which holds the bytes of a tiny one. A
larger one has its bytes in `pages` and their number in `extents`, and any number of traces may list it. Pages
that none lists were written ahead of a commit, or are still in a snapshot. They are freed when the last
reference to their segment goes, or after a restart.

The kernel keeps a page's address while its segment lives, with no read transaction open. That is safe:
- each page is padded to fill one of LMDB's overflow pages, so it never sits in a leaf, which would be copied;
- it is written once, and LMDB neither moves nor reuses an overflow page until its key is deleted;
- addresses come from read transactions after the commit, so they are in the map and never in a dirty page;
- the map is never resized, and outlasts the reads that are under way when the store closes.
"""

from __future__ import annotations

import errno
import os
import resource
import shutil
import struct
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import IO, Any

import lmdb
import msgspec

from storage.directory import StoreError, claim, sync
from storage.kernel.segment import Pages, Segment
from storage.trace import EMPTY, Trace

__all__ = ["DiskFull", "Store", "StoreError"]

_MAP_SIZES = (1 << 40, 1 << 36, 1 << 32)  # Address space only. It cannot be changed under readers.
_LMDB_PAGE_HEADER = 16
_INLINE_BYTES = 1600  # With the rest of its record, still shares a B-tree leaf.
_RESIDENT_BYTES = 32 << 10  # Smaller segments will soon be merged, so they also stay in memory.
_FREED_PER_WRITE = 32  # Pages, beyond as many as the write takes.
_KEY = struct.Struct(">Q")
_PAGE_KEY = struct.Struct(">QI")
_COUNTERS_KEY = b"\xff"  # After the newest listings, so that a small commit rewrites few leaves.


class DiskFull(StoreError):
    pass


class _Listing(msgspec.Struct, array_like=True):
    trace: int
    run: int  # Segments listed with the same number can be chained again.
    description: tuple[int, int, bytes, bytes, int, int, int]
    content: bytes | int  # The segment's bytes, or the id of its extent.


class _Extent:
    """A segment's pages. It dies with the segment, which is what frees them if no trace lists it."""

    __slots__ = ("garbage", "id", "listings", "pages")

    def __init__(self, id: int, pages: int, garbage: deque[tuple[int, int]]) -> None:
        self.id = id
        self.pages = pages
        self.listings = 0
        self.garbage = garbage

    def __del__(self) -> None:
        if not self.listings:
            self.garbage.append((self.id, self.pages))


@dataclass(slots=True)
class _Write:
    """One LMDB transaction, and what must be noted in memory if it commits."""

    txn: Any
    extents: dict[Segment, _Extent] = field(default_factory=dict)
    listed: list[tuple[int, Segment, bytes]] = field(default_factory=list)
    unlisted: list[tuple[int, Segment]] = field(default_factory=list)


class _Map:
    """The open environment and the directory's lock, which are given up when the last reference goes."""

    def __init__(self, env: lmdb.Environment, lock: IO[str]) -> None:
        self._env = env
        self._lock = lock

    def __del__(self) -> None:
        self._env.close()
        self._lock.close()


class Store:
    """Any thread may call any method; writers take turns."""

    def __init__(self, directory: Path) -> None:
        self.counters: dict[str, int] = {}
        self.traces: dict[int, Trace] = {}  # As last committed.
        self._directory = directory
        self._keys: dict[tuple[int, Segment], bytes] = {}  # Of each listing.
        self._writing = threading.Lock()
        self._garbage: deque[tuple[int, int]] = deque()
        self._encode = msgspec.msgpack.Encoder().encode
        self._map: _Map | None = None
        lock = claim(directory)
        try:
            self._env = _open(directory)
            self._map = _Map(self._env, lock)
            self._listings = self._env.open_db(b"listings")
            self._extents = self._env.open_db(b"extents")
            self._page_db = self._env.open_db(b"pages")
            self._pages = Pages(self._find_pages, self._env.stat()["psize"] - _LMDB_PAGE_HEADER)
            self._ids = count(self._load() + 1)
        except (lmdb.Error, msgspec.DecodeError, KeyError, ValueError) as error:
            self._map = None
            lock.close()
            raise StoreError(f'cannot open data directory "{directory}": {error}') from error
        sync(directory)

    def close(self) -> None:
        """Reading a trace's pages is an error after this."""
        with self._writing:
            self._pages.close(self._map)
            self._map = None

    def commit(self, traces: Mapping[int, Trace], counters: dict[str, int] | None = None) -> None:
        """Makes these the durable versions of their traces, all or none."""

        def change(write: _Write) -> None:
            for trace_id, trace in traces.items():
                self._write_trace(write, trace_id, trace)
            if counters is not None:
                write.txn.put(_COUNTERS_KEY, self._encode(counters))

        with self._writing:
            self._write(change)
            for trace_id, trace in traces.items():
                if trace.runs:
                    self.traces[trace_id] = trace
                else:
                    self.traces.pop(trace_id, None)
            if counters is not None:
                self.counters = counters

    def spill(self, segments: Iterable[Segment]) -> None:
        """Moves the large ones out of memory, to pages that no trace lists yet."""
        wanted = [each for each in segments if each.home is None and each.size > _RESIDENT_BYTES]

        def change(write: _Write) -> None:
            for segment in wanted:
                self._extent_of(write, segment)

        if wanted:
            with self._writing:
                self._write(change)

    @property
    def has_garbage(self) -> bool:
        return bool(self._garbage)

    def collect_garbage(self, max_pages: int = 1024) -> None:
        """Every write also frees more pages than it takes, so this is for idle times."""
        with self._writing:
            self._write(lambda _: None, max_pages)

    def _write(self, change: Callable[[_Write], None], free: int = _FREED_PER_WRITE) -> None:
        if self._map is None:
            raise StoreError("the store is closed")
        freed: list[tuple[int, int]] = []
        try:
            with self._env.begin(self._listings, write=True) as txn:
                change(write := _Write(txn))
                if self._garbage:
                    self._free(txn, free + sum(extent.pages for extent in write.extents.values()), freed)
        except BaseException as error:
            self._garbage.extend(freed)
            if not isinstance(error, lmdb.Error):
                raise
            kind = DiskFull if _is_full(error, self._directory) else StoreError
            raise kind(f"could not write to the data directory: {error}") from error
        for segment, extent in write.extents.items():
            segment.home = extent
            if segment.size > _RESIDENT_BYTES:
                segment.move_to(self._pages, extent.id)
        for trace_id, segment, key in write.listed:
            self._note_listing(trace_id, segment, key)
        for trace_id, segment in write.unlisted:
            del self._keys[trace_id, segment]
            if segment.home:
                segment.home.listings -= 1

    def _note_listing(self, trace_id: int, segment: Segment, key: bytes) -> None:
        self._keys[trace_id, segment] = key
        if segment.home:
            segment.home.listings += 1

    def _free(self, txn: Any, budget: int, freed: list[tuple[int, int]]) -> None:
        while self._garbage and budget > 0:
            extent_id, pages = self._garbage.popleft()
            freed.append((extent_id, pages))
            if txn.delete(_KEY.pack(extent_id), db=self._extents):
                for page in range(pages):
                    txn.delete(_PAGE_KEY.pack(extent_id, page), db=self._page_db)
                budget -= pages

    def _write_trace(self, write: _Write, trace_id: int, trace: Trace) -> None:
        old_runs, runs = self.traces.get(trace_id, EMPTY).runs, trace.runs
        added = [run for run in runs if run not in old_runs]
        dropped = {segment for run in old_runs if run not in runs for segment in run.segments}
        for run in added:
            dropped.difference_update(run.segments)
        # Each call to LMDB hands the GIL over, and writing over a listing saves the call that deletes it.
        spare_keys = sorted(self._keys[trace_id, segment] for segment in dropped)
        write.unlisted += [(trace_id, segment) for segment in dropped]
        for run in added:
            run_id = 0
            for segment in run.segments:
                extent_id = self._extent_of(write, segment).id if segment.size > _INLINE_BYTES else 0
                run_id = run_id or extent_id
                if (trace_id, segment) not in self._keys:
                    key = spare_keys.pop() if spare_keys else _KEY.pack(next(self._ids))
                    listing = _Listing(
                        trace_id, run_id, segment.description, extent_id or bytes(segment.data)
                    )
                    write.txn.put(key, self._encode(listing))
                    write.listed.append((trace_id, segment, key))
        for key in spare_keys:
            write.txn.delete(key)

    def _extent_of(self, write: _Write, segment: Segment) -> _Extent:
        """Writes the segment's pages, unless it has them."""
        extent: _Extent | None = segment.home or write.extents.get(segment)
        if extent is not None:
            return extent
        data, size = memoryview(segment.data), self._pages.size
        pages: list[Any] = [data[start : start + size] for start in range(0, len(data), size)]
        pages[-1] = bytes(pages[-1]).ljust(size, b"\0")
        extent = write.extents[segment] = _Extent(next(self._ids), len(pages), self._garbage)
        items = [(_PAGE_KEY.pack(extent.id, number), page) for number, page in enumerate(pages)]
        if write.txn.cursor(self._page_db).putmulti(items, append=True) != (len(pages), len(pages)):
            raise StoreError(f"the pages of extent {extent.id} are out of order")
        write.txn.put(_KEY.pack(extent.id), _KEY.pack(extent.pages), db=self._extents)
        return extent

    def _find_pages(self, extent_id: int, numbers: list[int]) -> list[Any]:
        with self._env.begin(self._page_db, buffers=True) as txn:
            return [txn.get(_PAGE_KEY.pack(extent_id, number)) for number in numbers]

    def _load(self) -> int:
        """Returns the greatest id in use."""
        found: dict[int, list[tuple[int, bytes, Segment]]] = defaultdict(list)
        paged: dict[int, Segment] = {}
        decode = msgspec.msgpack.Decoder(_Listing).decode
        with self._env.begin() as txn:
            extents = {
                int.from_bytes(key): _Extent(int.from_bytes(key), int.from_bytes(pages), self._garbage)
                for key, pages in txn.cursor(self._extents)
            }
            records = dict(txn.cursor(self._listings).iternext())
        if counters := records.pop(_COUNTERS_KEY, None):
            self.counters = msgspec.msgpack.decode(counters, type=dict[str, int])
        for key, record in records.items():
            listing = decode(record)
            if isinstance(listing.content, bytes):
                segment = Segment(listing.description, listing.content)
            elif listing.content in paged:
                segment = paged[listing.content]
            else:
                segment = paged[listing.content] = Segment(listing.description, None)
                segment.home = extents[listing.content]
                segment.move_to(self._pages, listing.content)
            self._note_listing(listing.trace, segment, key)
            found[listing.trace].append((listing.run, segment.first, segment))
        for trace_id, entries in found.items():
            entries.sort(key=lambda entry: entry[:2])
            self.traces[trace_id] = Trace.of_segments(segment for _, _, segment in entries)
        return max([0, *extents, *map(int.from_bytes, records)])


def _is_full(error: Exception, directory: Path) -> bool:
    if isinstance(error, lmdb.MapFullError | lmdb.DiskError):
        return True
    if any(os.strerror(code) in str(error) for code in (errno.EFBIG, errno.EDQUOT)):
        return True
    # LMDB reports a write that only partly fitted as an I/O error.
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return (
        shutil.disk_usage(directory).free < 1 << 20 or 0 <= limit <= (directory / "data.mdb").stat().st_size
    )


def _open(directory: Path) -> lmdb.Environment:
    options: dict[str, Any] = {"max_dbs": 3, "max_readers": 512, "mode": 0o600, "meminit": False}
    options["lib_version"] = 0  # LMDB 1.0 has another page header.
    for size in _MAP_SIZES[:-1]:
        try:
            return lmdb.Environment(str(directory), size, **options)
        except lmdb.MemoryError:
            continue
    return lmdb.Environment(str(directory), _MAP_SIZES[-1], **options)
