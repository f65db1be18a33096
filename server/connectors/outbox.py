"""From a job's changelog to the batches that its sink is given."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ivm.batches.layout import index_layout, keys_at, layout, stored_types
from ivm.batches.pile import Pile, whole_keys
from ivm.batches.zset import Sizes, ZSet
from ivm.catalog import Relation
from ivm.operators.step import Pace
from server.feeds import entries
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
        held, in_error, time = None, False, after
        has_retractions = any(run.retractions for run in log.runs)
        while (time := entries.first_time(log, time) or up_to + 1) <= up_to:
            in_error = entries.error_state(log, time, in_error)
            change: Iterable[Rows] = entries.Change(log, time, pace)
            if in_error or held or self._upserts:
                held = held or Pile(spill)
                for rows in change:
                    held.add(self._layout.encode(self._logged.decode(rows)) if self._upserts else rows)
                change = held
            if not in_error:
                retracts = held is not None or has_retractions
                yield time, self._by_key(change) if self._upserts else self._by_sign(change, retracts)
                held = None

    def _by_sign(self, change: Iterable[Rows], retracts: bool) -> Iterator[ZSet]:
        for sign in (-1, +1) if retracts else (+1,):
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
