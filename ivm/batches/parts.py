"""Cuts batches by their bytes, wherever an operator can make them wider or copy one row many times."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from ivm.batches.zset import Ints, Sizes, ZSet
from storage.kinds import Kind

_WHOLE = (slice(None),)
_MOST_GATHERED = 8
_WORKING_BYTES = 48  # What grouping takes for each row.
_VARYING = (Kind.TEXT, Kind.BYTES, Kind.NUMERIC)


def row_bytes(batch: ZSet) -> Ints:
    sizes = np.full(len(batch), 8 * len(batch.columns), np.int64)
    for vector, kind in zip(batch.columns, batch.kinds, strict=True):
        if kind not in _VARYING or not len(vector):
            continue
        if isinstance(vector, list):
            sizes += [len(value or "") for value in vector]
        elif not pa.types.is_decimal(vector.type):
            offsets: Ints = np.frombuffer(vector.buffers()[1], np.int64, len(vector) + 1, 8 * vector.offset)
            sizes += offsets[1:] - offsets[:-1]
    return sizes


def total_bytes(batch: ZSet) -> int:
    """The sum of `row_bytes`."""
    total = 8 * len(batch.columns) * len(batch)
    for vector, kind in zip(batch.columns, batch.kinds, strict=True):
        if kind not in _VARYING or not len(vector):
            continue
        if isinstance(vector, list):
            total += sum(map(len, filter(None, vector)))
        elif not pa.types.is_decimal(vector.type):
            offsets = np.frombuffer(vector.buffers()[1], np.int64, len(vector) + 1, 8 * vector.offset)
            total += offsets.item(-1) - offsets.item(0)
    return total


def _stretches(sizes: Ints) -> Iterator[slice]:
    """Each has a batch's bytes at most, or one row."""
    ends, start = sizes.cumsum(), 0
    while start < len(sizes):
        reach = ends[start] - sizes[start] + Sizes.batch_bytes
        stop = max(int(ends.searchsorted(reach, side="right")), start + 1)
        yield slice(start, stop)
        start = stop


def in_parts(batch: ZSet) -> Sequence[ZSet]:
    if total_bytes(batch) <= Sizes.batch_bytes:
        return (batch,) if batch else ()
    return [batch.slice(each.start, each.stop) for each in _stretches(row_bytes(batch))]


def gathered(batches: Iterable[ZSet]) -> Iterator[ZSet]:
    """Joins narrow batches up, for an operator that touches its state once for each key in a batch."""
    held: list[ZSet] = []
    size = 0
    for batch in batches:
        if len(batch.weights) <= Sizes.small and not held:
            yield batch
            continue
        held.append(batch)
        size += total_bytes(batch) + _WORKING_BYTES * len(batch)
        if size > Sizes.batch_bytes or len(held) == _MOST_GATHERED:
            yield ZSet.concat(held)
            held, size = [], 0
    if held:
        yield ZSet.concat(held)


def taken_in_parts(*sides: tuple[ZSet, Ints]) -> Sequence[slice]:
    """How to cut equally long lists of places, so that the rows at them fit a batch side by side."""
    if (count := len(sides[0][1])) <= Sizes.small:
        return _WHOLE
    if count * sum(total_bytes(batch) for batch, _ in sides) <= Sizes.batch_bytes:
        return _WHOLE
    widths = [row_bytes(batch) for batch, _ in sides]
    if count * sum(int(each.max(initial=0)) for each in widths) <= Sizes.batch_bytes:
        return _WHOLE
    taken = [each[places] for each, (_, places) in zip(widths, sides, strict=True)]
    return list(_stretches(np.sum(taken, axis=0)))


def copies_of(batch: ZSet) -> Iterator[ZSet]:
    """Each row as often as its weight says, in bounded batches."""
    ends = batch.weights.cumsum()
    for start in range(0, int(ends[-1]), Sizes.batch_rows):
        stop = min(start + Sizes.batch_rows, int(ends[-1]))
        places = ends.searchsorted(np.arange(start, stop), side="right")
        for part in taken_in_parts((batch, places)):
            rows = batch.take(places[part])
            yield ZSet.of(rows.columns, rows.kinds, len(rows))
