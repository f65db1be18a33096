"""The records that say which segments each trace has, and reading them back at a start."""

from __future__ import annotations

import struct
from collections import defaultdict, deque
from typing import Any, NamedTuple

import msgspec

from storage.environment import Environment
from storage.errors import Damaged
from storage.kernel.checksum import opened_record
from storage.kernel.segment import Pages, Segment
from storage.trace import Trace

KEY = struct.Struct(">Q")
COUNTERS_KEY = b"\xff"  # After the newest listings, so that a small commit rewrites few leaves.
MARK_KEY = b"\xfe"  # Which of the journal's records follow on from these listings.
_ANY_ROWS = (1, 0, b"", b"\xff" * 96, 4096, 1, 1, 0)  # A description within whose bounds every key lies.

Garbage = deque[tuple[int, int]]  # Extents, and how many pages each has.


class Listing(msgspec.Struct, array_like=True):
    run: int  # Segments listed with the same number can be chained again.
    description: tuple[int, int, bytes, bytes, int, int, int, int]
    content: bytes | int  # The segment's bytes, or the id of its extent.


class Extent:
    """A segment's pages. It dies with the segment, which is what frees them if no trace lists it."""

    __slots__ = ("garbage", "id", "listings", "pages", "trace")

    def __init__(self, id: int, pages: int, garbage: Garbage) -> None:
        self.id = id
        self.pages = pages
        self.listings = 0
        self.trace: int | None = None  # The last that listed it.
        self.garbage = garbage

    def __del__(self) -> None:
        if self.pages and not self.listings:
            self.garbage.append((self.id, self.pages))


class Loaded(NamedTuple):
    traces: dict[int, Trace]
    listed: list[tuple[int, Segment, bytes]]  # Each with its trace and its key.
    counters: dict[str, int]
    mark: bytes
    greatest_id: int


def load(environment: Environment, pages: Pages, garbage: Garbage) -> Loaded:
    """A damaged listing becomes a segment that fails every read of its trace, and no other."""
    with environment.lmdb.begin() as txn:
        sizes = {
            int.from_bytes(key): int.from_bytes(count)
            for key, count in _records(txn, environment.extents).items()
        }
        records = _records(txn, environment.listings)
    counters, mark = (_take_body(records, key) for key in (COUNTERS_KEY, MARK_KEY))
    found: dict[int, list[tuple[int, bytes, Segment]]] = defaultdict(list)
    paged: dict[int, Segment] = {}
    listed = []
    decode = msgspec.msgpack.Decoder(Listing).decode
    for key, record in records.items():
        trace_id, body = opened_record(key, record)
        if trace_id is None or len(key) != KEY.size:
            raise Damaged("the list of what it holds is damaged")
        listing = Listing(0, _ANY_ROWS, 0) if body is None else decode(body)
        if isinstance(listing.content, bytes):
            segment = Segment(listing.description, listing.content)
        elif listing.content and listing.content in paged:
            segment = paged[listing.content]
        else:
            segment = paged[listing.content] = Segment(listing.description, None)
            segment.home = Extent(listing.content, -(-segment.size // pages.size), garbage)
            segment.move_to(pages, listing.content)
        listed.append((trace_id, segment, key))
        found[trace_id].append((listing.run, segment.first, segment))
    if 0 not in paged:  # Or one of these may be a damaged listing's, which is worth keeping for a rescue.
        garbage.extend((id, count) for id, count in sizes.items() if id not in paged)
    traces = {
        trace_id: Trace.of_segments(entry[2] for entry in sorted(entries, key=lambda entry: entry[:2]))
        for trace_id, entries in found.items()
    }
    numbers = msgspec.msgpack.decode(counters, type=dict[str, int]) if counters else {}
    return Loaded(traces, listed, numbers, mark, max([0, *sizes, *paged, *map(int.from_bytes, records)]))


def _records(txn: Any, database: Any) -> dict[bytes, bytes]:
    records = dict(txn.cursor(database).iternext())
    if len(records) != txn.stat(database)["entries"]:
        raise Damaged("the list of what it holds is damaged")
    return records


def _take_body(records: dict[bytes, bytes], key: bytes) -> bytes:
    if key not in records:
        return b""
    if (body := opened_record(key, records.pop(key))[1]) is None:
        raise Damaged("its counters are damaged")
    return body
