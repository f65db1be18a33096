"""Rows that leave an append-only table with age. No view hears of it."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterable

from ivm.batches.layout import index_layout
from ivm.batches.pile import batches_of
from ivm.batches.zset import Sizes
from ivm.catalog import Relation
from ivm.expr.evaluate import UNBOUND
from ivm.watermarks import first_place
from ivm.writes.indexes import Placement
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace

_TIME = struct.Struct(">Q")
_BATCHES_WHEN_CRAMPED = 16


def filling_from(table: int) -> Hashable:
    """The lock that keeps a table's rows in it until a new view has caught up with them."""
    return "filling from", table


def note_arrivals(state: Workspace, table: Relation, delta: Iterable[Rows], now: int, *, keep: bool) -> None:
    assert table.arrivals is not None
    if table.retention == 0 and not keep:
        traces = (*(index.id for index in table.all_indexes), *filter(None, [table.stragglers]))
        state.changed.update((trace_id, EMPTY) for trace_id in traces if state[trace_id].runs)
        return
    for rows in delta:
        state.add(table.arrivals, rows.keys().under(_TIME.pack(now)))


def expired(arrivals: Trace, table: Relation, now: int, most: int) -> Rows | None:
    assert table.retention is not None
    cutoff = _TIME.pack(max(now - table.retention, 0))
    return next(arrivals.scan(stop=cutoff, max_rows=most, max_bytes=Sizes.batch_bytes), None)


def expire(state: Workspace, table: Relation, now: int, *, cramped: bool) -> None:
    """One batch at most, so that it never holds writers up for long. A full disk has none, and gets more."""
    for _ in range(_BATCHES_WHEN_CRAMPED if cramped else 1):
        _expire_batch(state, table, now, cramped)


def _expire_batch(state: Workspace, table: Relation, now: int, cramped: bool) -> None:
    assert table.arrivals is not None
    if (due := expired(state[table.arrivals], table, now, Sizes.batch_rows)) is None:
        return
    first, *others = table.all_indexes
    gone = state[first.id].lookup(due.after_key().consolidate())[0].negated()
    _remove(state, first.id, gone, cramped)
    for index in others:
        state.add(index.id, Placement(table, index).encode(UNBOUND, index_layout(table, first).decode(gone)))
    _remove(state, table.arrivals, due.negated(), cramped)
    if table.stragglers and table.retention is not None:
        state.changed[table.stragglers] = state[table.stragglers].drop_before(
            first_place(max(now - table.retention, 0))
        )


def _remove(state: Workspace, trace_id: int, retractions: Rows, cramped: bool) -> None:
    """Retractions take room until a merge. Cutting off a trace's first rows takes more time, and no room."""
    if cramped and retractions:
        end, count = retractions[len(retractions) - 1][0] + b"\0", 0
        for rows in batches_of(state[trace_id], stop=end):
            if (count := count + len(rows)) > len(retractions):
                break
        else:
            state.changed[trace_id] = state[trace_id].drop_before(end, exactly=True)
            return
    state.add(trace_id, retractions)
