"""A table's watermarks, and its *stragglers*: the rows that arrive behind one.

Only a straggler can be late for an operator. Each is kept a second time under a *stamp*, which orders the
commits and holds every table's watermark from just before its own. A view takes a commit's stragglers in a
step of their own under those watermarks, so it gets the same result whichever commits shared a tick, and
whenever it was made. A view that passes a watermark on keeps stragglers of its own in the same way.
"""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ivm.batches.fresh import Fresh
from ivm.batches.layout import index_layout
from ivm.batches.pile import batches_of
from ivm.batches.zset import Mask, Sizes, ZSet
from ivm.catalog import Relation, Watermark
from ivm.changes import Changes
from ivm.environment import Environment
from ivm.expr.evaluate import Evaluator, Given
from ivm.expr.nodes import Column, columns_in
from ivm.operators.step import Inputs, Pace
from ivm.operators.time.timeline import times_of
from ivm.plan.time.frontiers import Watermarks
from ivm.types.calendar import MINUS_INFINITY
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace

_VALUE = struct.Struct(">q")
_PLACE = struct.Struct(">QI")  # The tick's time, and the commit's place in it.
_ENTRY = struct.Struct(">Iq")  # A watermark's trace, and its value.
_HEADER, _ROWS, _END = b"\0", b"\1", b"\2"


def watermark_in(trace: Trace) -> int:
    """Until the tick, the trace may hold several proposals."""
    if not trace.runs:
        return MINUS_INFINITY
    rows = trace.rows()
    return max(int(_VALUE.unpack(rows[at][0])[0]) for at in range(len(rows)))


def holding(time: int) -> Trace:
    return EMPTY.add(Rows.of([(_VALUE.pack(time), 0, 1)]))


def raise_watermark(added: Workspace, watermark: Watermark, time: int) -> None:
    """Among a transaction's writes. Its own rows are still judged by the watermark from before it."""
    added.changed[watermark.trace] = holding(max(time, watermark_in(added[watermark.trace])))


@lru_cache(maxsize=256)
def _evaluator(watermark: Watermark) -> tuple[Evaluator, list[int]]:
    """Also the positions that it reads."""
    assert watermark.expr is not None
    columns: list[Column] = list(columns_in(watermark.expr))
    return Evaluator([watermark.expr], columns), [column.id for column in columns]


def _greatest(watermark: Watermark, read: ZSet) -> int:
    """A row for which the expression fails, or gives no real time, says nothing."""
    (values,) = _evaluator(watermark)[0](read, Given((), Environment(watermark.locale)), lambda *_: None)
    times, real = times_of(values)
    return int((times if real is None else times[real]).max(initial=MINUS_INFINITY))


def behind(batch: ZSet, limits: Sequence[int]) -> Mask:
    """The rows in which some column is not past its limit. One that is on it may touch a closed session."""
    found = np.zeros(len(batch), np.bool_)
    for vector, limit in zip(batch.columns, limits, strict=True):
        times, real = times_of(vector)
        found |= times <= limit if real is None else real & (times <= limit)
    return found


class Stamp(NamedTuple):
    place: bytes
    watermarks: Watermarks

    def record(self, state: Workspace, trace_id: int, rows: Rows) -> None:
        values = b"".join(_ENTRY.pack(*entry) for entry in sorted(self.watermarks.items()))
        header = Rows.of([(self.place + _HEADER + values, _PLACE.size + 1, 1)])
        state.add(trace_id, Rows.concat([header, rows.under(self.place + _ROWS)]))


def first_place(time: int) -> bytes:
    return _PLACE.pack(time, 0)


def _inserted(table: Relation, added: Trace, positions: Sequence[int], pace: Pace) -> Iterator[ZSet]:
    layout = index_layout(table, table.indexes[0])
    insertions = (layout.decode(rows.signed(+1), positions) for rows in batches_of(added))
    for batch in filter(None, added.columns(positions) if isinstance(added, Fresh) else insertions):
        pace.spend(len(batch))
        yield batch


def _survey(
    table: Relation, added: Trace, limits: Sequence[int], proposed: dict[int, int], pace: Pace
) -> bool:
    """Raises the proposed watermarks to what the rows say. Returns whether any row is behind a limit."""
    computed = [each for each in table.watermarks if each.expr is not None and not each.supplied]
    times = [each.column for each in table.watermarks]
    positions, any_behind = list({*times, *(at for each in computed for at in _evaluator(each)[1])}), False
    for batch in _inserted(table, added, positions, pace):
        for each in computed:
            read = batch.select(list(map(positions.index, _evaluator(each)[1])))
            proposed[each.trace] = max(proposed[each.trace], _greatest(each, read))
        any_behind |= bool(behind(batch.select(list(map(positions.index, times))), limits).any())
    return any_behind


def _stragglers(table: Relation, added: Trace, limits: Sequence[int]) -> Iterator[Rows]:
    positions, layout = [each.column for each in table.watermarks], index_layout(table, table.indexes[0])
    for rows in (each.signed(+1) for each in batches_of(added)):
        if len(late := behind(layout.decode(rows, positions), limits).nonzero()[0]):
            yield rows.take(late)


def stamp_commits(
    tables: Mapping[int, Relation],
    commits: Sequence[Changes],
    state: Workspace,
    time: int,
    pace: Pace,
    *,
    unfinished: bool,
) -> list[int]:
    """Raises the watermarks, commit by commit. `tables` is by the traces that concern them.

    An `unfinished` last commit raises none, since rows that it has yet to write must not be behind them.
    Returns the traces of those that have moved.
    """
    raised: dict[int, int] = {}

    def current(trace_id: int) -> int:
        return raised[trace_id] if trace_id in raised else watermark_in(state.base.get(trace_id, EMPTY))

    for place, commit in enumerate(commits):
        proposed: dict[int, int] = {}
        stamp = None
        for table in {id(tables[each]): tables[each] for each in commit.added if each in tables}.values():
            added = commit.added.get(table.indexes[0].id, EMPTY)
            limits = [current(each.trace) for each in table.watermarks]
            for each in table.watermarks:
                proposed[each.trace] = watermark_in(commit.added.get(each.trace, EMPTY))
            if not _survey(table, added, limits, proposed, pace) or not table.stragglers:
                continue
            for rows in _stragglers(table, added, limits):
                traces = (each.trace for table in tables.values() for each in table.watermarks)
                stamp = stamp or Stamp(_PLACE.pack(time, place), {each: current(each) for each in traces})
                stamp.record(state, table.stragglers, rows)
        for trace_id, value in proposed.items():
            state.changed.pop(trace_id, None)
            if value > current(trace_id) and not (unfinished and place == len(commits) - 1):
                raised[trace_id] = value
    state.changed.update((trace_id, holding(value)) for trace_id, value in raised.items())
    return list(raised)


class _Part(Inputs, kw_only=True):
    """Some of a change. Only the first part has that of the other relations."""

    whole: Inputs
    parts: Mapping[int, Iterable[Rows]]
    is_first: bool

    @staticmethod
    def of(whole: Inputs, parts: Mapping[int, Iterable[Rows]], *, is_first: bool) -> _Part:
        before = whole.before if is_first else {}
        return _Part(whole.after, before, whole=whole, parts=parts, is_first=is_first)

    def earlier(self, trace_id: int) -> Trace:
        return self.whole.earlier(trace_id) if self.is_first else self.after[trace_id]

    def delta(self, trace_id: int, max_rows: int) -> Iterable[Rows]:
        if trace_id in self.parts or not self.is_first:
            return self.parts.get(trace_id, ())
        return self.whole.delta(trace_id, max_rows)


@dataclass(slots=True)
class _Stretch:
    """A trace's rows, or those of one stamp. They can be read many times."""

    trace: Trace
    place: bytes | None = None

    def __iter__(self) -> Iterator[Rows]:
        if self.place is None:
            return batches_of(self.trace)
        return (rows.after_key() for rows in batches_of(self.trace, self.place + _ROWS, self.place + _END))


def stragglers_in(trace: Trace) -> Iterator[tuple[Stamp, Iterable[Rows]]]:
    start = b""
    while rows := next(trace.scan(start, max_rows=1, max_bytes=1), None):
        data, _, weight = rows[0]
        place, values = data[: _PLACE.size], data[_PLACE.size + 1 :]
        if weight > 0 and data.startswith(place + _HEADER):
            yield Stamp(place, dict(_ENTRY.iter_unpack(values))), _Stretch(trace, place)
        start = place + _END


def in_order_of_arrival(inputs: Inputs, relations: Collection[Relation]) -> list[tuple[Inputs, Stamp | None]]:
    """Cuts a change up: first all that is not a straggler, and then each stamp's rows."""
    stamped = [
        each
        for each in relations
        if each.stragglers and inputs.after[each.stragglers] is not inputs.earlier(each.stragglers)
    ]
    if not stamped:
        return [(inputs, None)]
    stamps: dict[bytes, tuple[Stamp, dict[int, Iterable[Rows]]]] = {}
    rests: dict[int, Iterable[Rows]] = {}
    for relation in stamped:
        first, (rest, new, taken) = relation.indexes[0].id, range(3)
        work = Workspace({rest: inputs.after[first]} if inputs.before is None else {}, inputs.after.spill)
        for rows in () if inputs.before is None else inputs.delta(first, Sizes.batch_rows):
            work.add(rest, rows)
        assert relation.stragglers is not None
        later, earlier = inputs.after[relation.stragglers], inputs.earlier(relation.stragglers)
        for rows in later.since(earlier, max_rows=Sizes.batch_rows, max_bytes=Sizes.batch_bytes):
            work.add(new, rows)
        layout = index_layout(relation, relation.indexes[0])
        found = list(stragglers_in(work[new]))
        for stamp, batches in found:
            for rows in batches:
                # One that is not in the change has left by retention, or the view has been filled with it.
                rows = layout.encode(layout.decode(rows)).consolidate()  # This restores the keys.
                there, weights = work[rest].weights_of(rows), rows.weights
                rows = rows.with_weights(there.clip(np.minimum(weights, 0), np.maximum(weights, 0)))
                work.add(rest, rows.negated())
                work.add(taken, rows.under(stamp.place + _ROWS))
        for stamp, _ in found:
            stamps.setdefault(stamp.place, (stamp, {}))[1][first] = _Stretch(work[taken], stamp.place)
        rests[first] = _Stretch(work[rest])
    later_parts = [
        (_Part.of(inputs, parts, is_first=False), stamp) for _, (stamp, parts) in sorted(stamps.items())
    ]
    return [(_Part.of(inputs, rests, is_first=True), None), *later_parts]
