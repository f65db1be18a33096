"""Rows gathered in any order and read back consolidated, in order. They spill to pages if there are many."""

from collections.abc import Iterator

from msgspec import Struct

from ivm.batches.zset import Sizes
from storage.kernel.rows import Rows
from storage.memory import afford
from storage.trace import EMPTY, Trace
from storage.workspace import Spill, Workspace

_ROW_BYTES = 24  # What a row takes in memory, besides its own bytes.


def batches_of(trace: Trace, start: bytes = b"", stop: bytes | None = None) -> Iterator[Rows]:
    return trace.scan(start, stop, max_rows=Sizes.batch_rows, max_bytes=Sizes.batch_bytes)


def afford_rows(size: int, count: int) -> None:
    """Before rows that must be worked on together are copied, decoded, and given results."""
    afford(3 * size + 4 * _ROW_BYTES * count, "the rows of one group or window partition")


def whole_keys(batches: Iterator[Rows]) -> Iterator[Rows]:
    """Cuts ordered batches again, so that no key's rows are in two of them."""
    held: list[Rows] = []
    for rows in batches:
        if held and _key(rows, 0) != _key(held[-1], len(held[-1]) - 1):
            yield Rows.concat(held)
            held = []
        last_key_start = int(rows.group()[2][-1])
        if last_key_start:
            yield Rows.concat([*held, rows.slice(0, last_key_start)])
            held = []
        held.append(rows.slice(last_key_start, len(rows)))
        if len(held) > 2:
            afford_rows(sum(each.size for each in held), sum(map(len, held)))
    if held:
        yield Rows.concat(held)


def _key(rows: Rows, index: int) -> bytes:
    data, key_size, _ = rows[index]
    return data[:key_size]


class Pile(Struct, eq=False):
    _spill: Spill | None
    _loose: list[Rows] = []
    _loose_bytes: int = 0
    _sorted: Workspace | None = None

    def add(self, rows: Rows) -> None:
        if not rows:
            return
        if self._loose_bytes > Sizes.batch_bytes:
            self._sort()
        self._loose.append(rows.detached())
        self._loose_bytes += rows.size + _ROW_BYTES * len(rows)

    def add_trace(self, trace: Trace) -> None:
        if trace.is_tiny:
            self.add(trace.rows())
        else:
            workspace = self._sort()
            workspace.changed[0] = workspace[0].plus(trace)

    def __iter__(self) -> Iterator[Rows]:
        """May be read any number of times."""
        if self._sorted is not None:
            return batches_of(self._sort()[0])
        if not self._loose:
            return iter(())
        rows, size = Rows.concat(self._loose).consolidate(), Sizes.batch_rows
        self._loose = [rows] if rows else []
        if len(rows) <= size:
            return iter(self._loose[:])
        return (rows.slice(start, start + size) for start in range(0, len(rows), size))

    def _sort(self) -> Workspace:
        if self._sorted is None:
            self._sorted = Workspace({0: EMPTY}, self._spill, max_runs=64)
        if self._loose:
            self._sorted.add(0, Rows.concat(self._loose))
            self._loose, self._loose_bytes = [], 0
        return self._sorted
