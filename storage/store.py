"""Traces on disk, in LMDB.

`listings` has a record for each segment of each committed trace, which holds the bytes of a tiny one. A
larger one has its bytes in `pages` and their number in `extents`, and any number of traces may list it. Pages
that none lists were written ahead of a commit, or are still in a snapshot. They are freed when the last
reference to their segment goes, after a restart, or when a write needs their room. A small commit goes to the
journal instead, and is listed by the next commit that does not.

The kernel keeps a page's address while its segment lives, with no read transaction open. That is safe:
- each page is padded to fill one of LMDB's overflow pages, so it never sits in a leaf, which would be copied;
- it is written once, and LMDB neither moves nor reuses an overflow page until its key is deleted;
- addresses come from read transactions after the commit, so they are in the map and never in a dirty page;
- the map is never resized, and outlasts the reads that are under way when the store closes.
"""

from __future__ import annotations

import gc
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count, filterfalse
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import lmdb
import msgspec

from storage.directory import Use, claim, sync
from storage.environment import DATA_FILE, PAGE_HEADER, Environment
from storage.errors import Damaged, DiskFull, Expired, StoreError
from storage.journal import NO_MARK, Entry, Journal, journaled, new_mark
from storage.kernel.checksum import sealed_pages, sealed_record
from storage.kernel.segment import Pages, Segment
from storage.listings import COUNTERS_KEY, KEY, MARK_KEY, Extent, Garbage, Listing, load
from storage.space import INLINE_BYTES, JOURNAL_BYTES, LISTING_COST, Purpose, Space
from storage.trace import EMPTY, Trace

__all__ = ["DiskFull", "Store", "StoreError"]

_RESIDENT_BYTES = 32 << 10  # Smaller segments will soon be merged, so they also stay in memory.
_MOST_PROMISED = 8 << 20  # Enough to list a journal that is full of one-row writes.
_FREED_PER_WRITE = 32  # Pages, beyond as many as the write takes.
_FREED_AT_ONCE = 1024
_KEY_COST = 64  # About the most bytes of a leaf that a page's key takes.
_LEAST_ROOM = 128 << 10  # With less than this, a store that was full still is.
_PUBLISHING_SECONDS = 1.0  # What the last commit replaced may be the newest snapshot for this long.
_SWEEP_SECONDS = 1.0
_CORRUPTION = lmdb.CorruptedError, lmdb.PageNotFoundError, lmdb.BadTxnError
_PAGE_KEY = struct.Struct(">QI")


class Usage(NamedTuple):
    """In bytes."""

    allocated: int
    used: int
    reclaimable: int  # The part of that which is garbage, or only in old snapshots.
    limit: int | None


class _Write(msgspec.Struct):
    """One LMDB transaction, and what must be noted in memory if it commits."""

    traces: dict[int, Trace] | None = None  # To be listed, with those of the journal. None leaves it be.
    txn: Any = None
    pages: int = 0
    extents: dict[Segment, Extent] = {}
    listed: list[tuple[int, Segment, bytes]] = []
    unlisted: list[tuple[int, Segment]] = []


class Store:
    """Any thread may call any method; writers take turns."""

    def __init__(self, directory: Path, limit: int | None = None, use: Use = Use.SERVE) -> None:
        self.directory = directory
        self.describe: Callable[[int], str] = "trace {}".format  # For errors.
        self.refusal: str | None = None  # Why a write found no room, until `is_full` finds some.
        self._space = Space(directory / DATA_FILE, limit)
        self._credit = 0  # Bytes that writes may take before the room has to be measured again.
        self._cooling = 0  # Pages that the last write freed. LMDB will not let the next one have them.
        self._wanted = self._lacking = 0  # Bytes, for the write that was refused last.
        self._next_sweep = 0.0
        self._keys: dict[tuple[int, Segment], bytes] = {}  # Of each listing.
        self._committing = threading.Lock()  # Taken first. The journal needs no other, so no spill delays it.
        self._writing = threading.Lock()  # For LMDB.
        self._garbage: Garbage = deque()
        self._replaced: WeakValueDictionary[tuple[int, float], Segment] = WeakValueDictionary()
        self._encode = msgspec.msgpack.Encoder().encode
        lock = claim(directory, use)
        try:
            environment = Environment(directory, lock, read_only=use is Use.READ)
            self._page_size, self._page_cost = environment.page_size, environment.page_size + _KEY_COST
            self._pages = Pages(self._find_pages, self._fault, self._page_size - PAGE_HEADER)
            self._env, self._listings = environment.lmdb, environment.listings
            self._extents, self._page_db = environment.extents, environment.pages
            self._lost = environment.survey.lost
            loaded = load(environment, self._pages, self._garbage)
            self._journaled = journaled(directory, loaded.mark, loaded.traces)  # Where LMDB is behind.
            self._promised = 2 * JOURNAL_BYTES if self._journaled else 0  # Bytes.
            self._journal = Journal(directory, self._page_cost) if use is Use.SERVE else None
        except (lmdb.Error, Damaged, ValueError, OSError) as error:
            lock.close()
            raise StoreError(f'cannot open data directory "{directory}": {error}') from error
        # Why no write is allowed, if none is.
        self.flaw = None if environment.survey.is_sound else f"the structure of {DATA_FILE} is damaged"
        self._environment: Environment | None = environment
        self._listed, self.counters = loaded.traces, loaded.counters
        self._ids = count(loaded.greatest_id + 1)
        for listed in loaded.listed:
            self._note_listing(*listed)
        if use is not Use.READ:
            sync(directory)

    def close(self) -> None:
        """Reading a trace's pages is an error after this."""
        with self._committing, self._writing:
            journal, self._journal = self._journal, None
            if journal is not None:
                journal.close()
                with suppress(StoreError):  # The journal then stays valid.
                    self._write(self._list_journal, Purpose.RELIEF, 0)
            self._pages.close(self._environment)
            self._environment = None

    def prepare(self, traces: Mapping[int, Trace]) -> Entry | None:
        """All the work of a small commit but its writing. It waits for no other thread."""
        return journal.entry(traces, self._committed) if (journal := self._journal) else None

    def _committed(self, trace_id: int) -> Trace:
        return self._journaled.get(trace_id) or self._listed.get(trace_id, EMPTY)

    def commit_prepared(self, entry: Entry) -> bool:
        """If it returns False, nothing is committed, and `commit` may still succeed."""
        with self._committing:
            return self._journal is not None and self._journal.append(entry, self._journaled)

    def commit(
        self,
        traces: Mapping[int, Trace],
        counters: dict[str, int] | None = None,
        purpose: Purpose = Purpose.GROWTH,
    ) -> None:
        """Makes these the durable versions of their traces, all or none."""

        def change(write: _Write) -> None:
            write.traces = {**self._journaled, **traces}
            if counters is not None:
                write.txn.put(COUNTERS_KEY, sealed_record(COUNTERS_KEY, 0, self._encode(counters)))

        if counters is None and (entry := self.prepare(traces)) and self.commit_prepared(entry):
            return
        with self._committing, self._writing:
            self._write_with_room(change, purpose, 0.0)
            if counters is not None:
                self.counters = counters

    def _list_journal(self, write: _Write) -> None:
        """It always stores a new mark, so LMDB counts the commit even if there is nothing else in it."""
        write.traces = self._journaled

    @property
    def traces(self) -> dict[int, Trace]:
        """As last committed."""
        return {id: trace for id, trace in {**self._listed, **self._journaled}.items() if trace.runs}

    def committed(self) -> tuple[dict[int, Trace], dict[str, int]]:
        """The traces and counters of one commit."""
        with self._committing:
            return self.traces, self.counters

    def spill(self, segments: Iterable[Segment], purpose: Purpose = Purpose.GROWTH) -> None:
        """Moves the large ones out of memory, to pages that no trace lists yet."""
        wanted = [each for each in segments if each.data is not None and each.size > _RESIDENT_BYTES]

        def change(write: _Write) -> None:
            for segment in wanted:
                self._extent_of(write, segment)

        def change_without_promises(write: _Write) -> None:
            self._list_journal(write)
            change(write)

        if not wanted:
            return
        try:
            with self._writing:
                self._write(change, purpose, _FREED_PER_WRITE)
        except DiskFull:
            with self._committing, self._writing:
                self._write_with_room(change_without_promises, purpose, _PUBLISHING_SECONDS)

    def distrust(self) -> None:
        """The system may have dropped a page and read it again, so each is checked anew at its next use."""
        self._pages.distrust()

    def release_pages(self) -> None:
        """They stay in the system's cache, and at their addresses, but no longer count as this process's."""
        self._pages.release()

    @property
    def has_garbage(self) -> bool:
        return bool(self._garbage) and not self.flaw

    def collect_garbage(self, max_pages: int = _FREED_AT_ONCE) -> None:
        """Every write also frees more pages than it takes, so this is for idle times."""
        with self._writing:
            self._write(lambda _: None, Purpose.RELIEF, max_pages)

    def usage(self) -> Usage:
        with self._env.begin() as txn:
            used = self._open().used(txn)
        homes = (segment.home for _, segment in self._held())
        pages = sum(pages for _, pages in self._garbage.copy()) + sum(home.pages for home in homes if home)
        return Usage(self._space.allocated, used, min(pages * self._page_size, used), self._space.limit)

    def is_full(self) -> bool:
        """Whether a write was refused, and there is still no room for its like."""
        if self.refusal is not None:
            self._sweep()
            usage = self.usage()
            wanted = max(min(self._wanted, usage.allocated // 8), _LEAST_ROOM)
            if self._space.spare(usage.used - usage.reclaimable + wanted, Purpose.GROWTH) >= 0:
                self.refusal = None
        return self.refusal is not None

    def room(self, purpose: Purpose) -> int:
        """About how many more bytes it could take."""
        usage = self.usage()
        return self._space.room(usage.used - usage.reclaimable, purpose)

    def _open(self) -> Environment:
        if self._environment is None:
            raise StoreError("the store is closed")
        return self._environment

    def _write_with_room(self, change: Callable[[_Write], None], purpose: Purpose, grace: float) -> None:
        while True:
            try:
                return self._write(change, purpose, _FREED_PER_WRITE)
            except DiskFull as error:
                with suppress(DiskFull):
                    if self._reclaim() or self._expire(time.monotonic() - grace):
                        continue
                self.refusal, self._next_sweep = str(error), 0.0
                raise

    def _reclaim(self) -> bool:
        """Makes all garbage fit for reuse. Returns whether there was any."""
        if not self._garbage and not self._cooling:
            self._sweep()
        found = bool(self._garbage or self._cooling)
        while self._garbage or self._cooling:
            self._write(self._list_journal, Purpose.RELIEF, _FREED_AT_ONCE)
        return found

    def _sweep(self) -> None:
        """A failed statement's segments hang on in the cycle between its error and its frames."""
        if time.monotonic() > self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            gc.collect()

    def _held(self) -> list[tuple[float, Segment]]:
        """What only old snapshots have, and when each was replaced. The oldest come first."""
        found = ((each.key[1], each()) for each in self._replaced.valuerefs())
        return [(at, each) for at, each in found if each and (home := each.home) and not home.listings]

    def _expire(self, before: float) -> bool:
        """Takes pages back from the oldest snapshots, if that can make up what the refused write lacked."""
        held = [segment for at, segment in self._held() if at <= before]
        lacking = self._lacking // self._page_size + 1
        if sum(segment.home.pages for segment in held) < lacking:
            return False
        for segment in held:
            if lacking > 0 and segment.home:
                lacking -= segment.home.pages
                segment.revoke()
        time.sleep(0.001)  # They become garbage when the reads that are under way have ended.
        return True

    def _write(self, change: Callable[[_Write], None], purpose: Purpose, free: int) -> None:
        environment = self._environment or self._open()
        if self.flaw:
            raise Damaged(f"{self.flaw}, so it can only be read")
        freed: list[tuple[int, int]] = []
        write = _Write()
        try:
            with self._env.begin(self._listings, write=True) as txn:
                write.txn = txn
                change(write)
                mark = NO_MARK if write.traces is None else self._list(write, write.traces)
                self._credit -= write.pages * self._page_cost + len(write.listed) * LISTING_COST
                if self._credit <= 0 or write.traces is not None:
                    self._measure(environment, write, purpose)
                cooling = self._free(txn, free + write.pages, freed) if self._garbage else 0
        except BaseException as error:
            for extent in write.extents.values():
                extent.pages = 0  # There is nothing to free.
            if freed and isinstance(error, _CORRUPTION):  # A damaged extent is left where it is.
                self._garbage.extend(freed[:-1])
                self._write(change, purpose, free)
                return
            self._garbage.extend(freed)
            if not isinstance(error, lmdb.Error):
                raise
            self._wanted = self._lacking = _LEAST_ROOM
            kind = DiskFull if environment.is_full(error) else StoreError
            raise kind(f"could not write to the data directory: {error}") from error
        self._cooling = cooling
        if write.traces is not None:
            self._note_listed(write.traces, mark)
        self._note_written(write)

    def _list(self, write: _Write, traces: Mapping[int, Trace]) -> bytes:
        """Returns the journal's next mark."""
        mark = NO_MARK
        if self._journal is not None:
            mark = new_mark()
            self._journal.restart(NO_MARK)  # After a failure, the disk may hold either mark.
        for trace_id, trace in traces.items():
            self._write_trace(write, trace_id, trace)
        write.txn.put(MARK_KEY, sealed_record(MARK_KEY, 0, mark))
        return mark

    def _note_listed(self, traces: Mapping[int, Trace], mark: bytes) -> None:
        for trace_id, trace in traces.items():
            if trace.runs:
                self._listed[trace_id] = trace
            else:
                self._listed.pop(trace_id, None)
        self._journaled, self._promised = {}, 0
        if self._journal is not None:
            self._promised = max(min(self._credit, _MOST_PROMISED), 0)
            self._credit -= self._promised
            self._journal.restart(mark, self._promised)

    def _note_written(self, write: _Write) -> None:
        for segment, extent in write.extents.items():
            segment.home = extent
            if segment.size > _RESIDENT_BYTES:
                segment.move_to(self._pages, extent.id)
        for trace_id, segment, key in write.listed:
            self._note_listing(trace_id, segment, key)
        for trace_id, segment in write.unlisted:
            del self._keys[trace_id, segment]
            if home := segment.home:
                home.listings -= 1
                if not home.listings and segment.data is None:
                    self._replaced[home.id, time.monotonic()] = segment

    def _measure(self, environment: Environment, write: _Write, purpose: Purpose) -> None:
        used = environment.used(write.txn) + self._cooling * self._page_size
        used += self._promised if write.traces is None else 0
        self._credit = self._space.spare(used, Purpose.GROWTH)
        if self._credit < 0 and (write.pages or (write.listed and purpose is not Purpose.RELIEF)):
            self._wanted, self._lacking = write.pages * self._page_size, -self._space.spare(used, purpose)
            if self._lacking > 0:
                raise DiskFull(f"could not write to the data directory: {self._space.obstacle(used)}")

    def _note_listing(self, trace_id: int, segment: Segment, key: bytes) -> None:
        self._keys[trace_id, segment] = key
        if home := segment.home:
            home.listings += 1
            home.trace = trace_id

    def _free(self, txn: Any, budget: int, freed: list[tuple[int, int]]) -> int:
        """Returns how many pages it has freed."""
        total = 0
        while self._garbage and total < budget:
            extent_id, pages = self._garbage.popleft()
            freed.append((extent_id, pages))
            if txn.delete(KEY.pack(extent_id), db=self._extents):
                for page in range(pages):
                    if not txn.delete(_PAGE_KEY.pack(extent_id, page), db=self._page_db):
                        break
                    total += 1
        return total

    def _write_trace(self, write: _Write, trace_id: int, trace: Trace) -> None:
        old_runs = set(self._listed.get(trace_id, EMPTY).runs)
        added = list(filterfalse(old_runs.__contains__, trace.runs))
        dropped: set[Segment] = set()
        for run in old_runs.difference(trace.runs):
            dropped.update(run.segments)
        for run in added:
            dropped.difference_update(run.segments)
        # Each call to LMDB hands the GIL over, and writing over a listing saves the call that deletes it.
        spare_keys = []
        for segment in dropped:
            spare_keys.append(self._keys[trace_id, segment])
            write.unlisted.append((trace_id, segment))
        spare_keys.sort()
        for run in added:
            run_id = 0
            for segment in run.segments:
                extent_id = self._extent_of(write, segment).id if segment.size > INLINE_BYTES else 0
                run_id = run_id or extent_id
                if (trace_id, segment) not in self._keys:
                    key = spare_keys.pop() if spare_keys else KEY.pack(next(self._ids))
                    listing = Listing(run_id, segment.description, extent_id or bytes(segment.data))
                    write.txn.put(key, sealed_record(key, trace_id, self._encode(listing)))
                    write.listed.append((trace_id, segment, key))
        for key in spare_keys:
            write.txn.delete(key)

    def _extent_of(self, write: _Write, segment: Segment) -> Extent:
        """Writes the segment's pages, unless it has them."""
        extent: Extent | None = segment.home or write.extents.get(segment)
        if extent is not None:
            return extent
        if segment.data is None:
            raise self._fault(segment, True)
        pages = sealed_pages(segment.data, self._page_size - PAGE_HEADER, id := next(self._ids))
        extent = write.extents[segment] = Extent(id, len(pages), self._garbage)
        write.pages += len(pages)
        items = [(_PAGE_KEY.pack(id, number), page) for number, page in enumerate(pages)]
        if write.txn.cursor(self._page_db).putmulti(items, append=True) != (len(pages), len(pages)):
            raise StoreError(f"the pages of extent {id} are out of order")
        write.txn.put(KEY.pack(id), KEY.pack(extent.pages), db=self._extents)
        return extent

    def _find_pages(self, extent_id: int, numbers: list[int]) -> list[Any]:
        keys = [_PAGE_KEY.pack(extent_id, number) for number in numbers]
        if self._lost and any(low <= key < high for key in keys for low, high in self._lost):
            return [None] * len(numbers)
        try:
            with self._env.begin(self._page_db, buffers=True) as txn:
                return [txn.get(key) for key in keys]
        except _CORRUPTION:
            return [None] * len(numbers)

    def _fault(self, segment: Segment, revoked: bool) -> StoreError:
        if revoked:
            return Expired("snapshot too old: the disk ran short, and rows that only it held were freed")
        trace_id = segment.home.trace if segment.home else None
        subject = "temporary data" if trace_id is None else self.describe(trace_id)
        return Damaged(f"{subject} is damaged: its stored bytes do not match their checksum")
