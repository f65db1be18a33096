"""From a job's changelog to the batches that its sink is given."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np

from ivm.catalog import Relation
from ivm.layout import index_layout, keys_at, layout, stored_types
from ivm.operators.step import Pace
from ivm.pile import Pile, whole_keys
from ivm.zset import Sizes, ZSet
from server.feeds import entries
from server.feeds.entries import Tag
from storage.kernel.rows import Rows
from storage.trace import Trace
from storage.workspace import Spill


class Outbox:
    def __init__(self, view: Relation, ordered: bool, upsert_key: Sequence[int]) -> None:
        """The key is among the columns that are sent."""
        self._logged = index_layout(view, view.indexes[0])
        self._sent = range(ordered, len(view.attributes))
        self._upserts = bool(upsert_key)
        key = keys_at([self._sent[at] for at in upsert_key])
        self._layout = layout(stored_types(view), key) if key else self._logged

    def ticks(
        self, log: Trace, after: int, up_to: int, pace: Pace, spill: Spill
    ) -> Iterator[tuple[int, Iterator[ZSet]]]:
        """Each one's time and batches. Those at which the view was in error are netted into the next."""
        change, in_error = Pile(spill), False
        for time, parts in groupby(entries.read(log, after, up_to, pace), itemgetter(0)):
            for _, tag, rows in parts:
                if tag != Tag.ROWS:
                    in_error = tag == Tag.ERROR_BEGINS
                else:
                    change.add(self._layout.encode(self._logged.decode(rows)) if self._upserts else rows)
            if not in_error:
                yield time, self._by_key(change) if self._upserts else self._by_sign(change)
                change = Pile(spill)

    def _by_sign(self, change: Iterable[Rows]) -> Iterator[ZSet]:
        for sign in (-1, +1):
            for rows in change:
                for copies in _one_by_one(rows.signed(sign)):
                    yield self._layout.decode(copies, self._sent)

    def _by_key(self, change: Iterable[Rows]) -> Iterator[ZSet]:
        for sign in (-1, +1):
            for rows in whole_keys(iter(change)):
                keys, groups, firsts = rows.group()
                newest = np.full(len(keys), -1)
                inserted = np.flatnonzero(rows.weights > 0)
                np.maximum.at(newest, groups[inserted], inserted)
                if len(chosen := firsts[newest < 0] if sign < 0 else newest[newest >= 0]):
                    batch = self._layout.decode(rows.take(chosen), self._sent)
                    yield batch.with_weights(np.full(len(batch), sign))


def _one_by_one(rows: Rows) -> Iterator[Rows]:
    ends = np.cumsum(np.abs(rows.weights))
    if not rows or ends[-1] == len(rows):
        yield from filter(None, [rows])
        return
    for start in range(0, ends[-1], Sizes.batch_rows):
        copies = rows.take(
            ends.searchsorted(np.arange(start, min(start + Sizes.batch_rows, ends[-1])), "right")
        )
        yield copies.with_weights(np.sign(copies.weights))
