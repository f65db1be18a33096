"""A changelog is a trace: each change is a relation's row, under the tick's time and a tag."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from ivm.batches.zset import Sizes
from ivm.operators.step import Pace
from storage.kernel.rows import Rows
from storage.trace import Trace

_KEY = struct.Struct(">QB")
# A subscriber that stops reading holds a batch or two in memory, so batches are small.
BATCH_BYTES = 256 << 10
_TIME = struct.Struct(">Q")


class Tag(IntEnum):
    ROWS = 0
    ERROR_BEGINS = 1  # From this tick on, reading the view raises an error,
    ERROR_ENDS = 2  # until this one.


def logged(rows: Rows, time: int) -> Rows:
    return rows.under(_KEY.pack(time, Tag.ROWS))


def marker(tag: Tag, time: int) -> Rows:
    return Rows.of([(_KEY.pack(time, tag), _KEY.size, 1)])


def after(time: int) -> bytes:
    """Where the entries later than this time start."""
    return _TIME.pack(max(time + 1, 0))


def time_of(entry: bytes) -> int:
    time: int = _TIME.unpack_from(entry)[0]
    return time


def first_time(log: Trace, later_than: int) -> int | None:
    rows = next(log.scan(after(later_than), max_rows=1, max_bytes=BATCH_BYTES), None)
    return None if rows is None else time_of(rows[0][0])


def read(log: Trace, later_than: int, up_to: int, pace: Pace) -> Iterator[tuple[int, int, Rows]]:
    """Time, tag and rows, in order of time. A large tick comes in several parts."""
    batches = log.scan(after(later_than), after(up_to), max_rows=pace.rows_allowed(), max_bytes=BATCH_BYTES)
    for rows in batches:
        pace.spend(len(rows))
        for first, end in pairwise([*rows.group()[2].tolist(), len(rows)]):
            time, tag = _KEY.unpack_from(rows[first][0])
            yield time, tag, rows.slice(first, end).after_key()


def error_state(log: Trace, time: int, earlier: bool) -> bool:
    """Whether the view was in error after this tick, given whether it was before."""
    markers = log.scan(_KEY.pack(time, Tag.ERROR_BEGINS), after(time), max_rows=1, max_bytes=BATCH_BYTES)
    found = next(markers, None)
    return earlier if found is None else _KEY.unpack_from(found[0][0])[1] == Tag.ERROR_BEGINS


@dataclass(frozen=True, slots=True)
class Change:
    """One tick's rows, in large batches. They can be read many times."""

    log: Trace
    time: int
    pace: Pace

    def __iter__(self) -> Iterator[Rows]:
        bounds = (_KEY.pack(self.time, tag) for tag in (Tag.ROWS, Tag.ERROR_BEGINS))
        for rows in self.log.scan(*bounds, max_rows=Sizes.batch_rows, max_bytes=Sizes.batch_bytes // 4):
            self.pace.spend(len(rows))
            yield rows.after_key()
