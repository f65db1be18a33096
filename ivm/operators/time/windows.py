"""TUMBLE, HOP and CUMULATE.

Delta: each row beside each of its windows that was still open before this step.
State: none.
"""

from collections.abc import Iterator

import numpy as np

from ivm.batches.parts import taken_in_parts
from ivm.batches.zset import Ints, Mask, ZSet, from_numbers
from ivm.operators.step import Operator, Step, positions_of
from ivm.operators.time.timeline import NO_TIME, times_of
from ivm.plan import nodes
from ivm.plan.time.frontiers import value_of
from ivm.plan.time.shapes import Shape, WindowKind
from ivm.types.calendar import INFINITY, MINUS_INFINITY
from storage.kinds import Kind

CLOSED = "the row arrived after its window had closed"
_SOME_CLOSED = "the row arrived after some of its windows had closed"


def reject(step: Step, node: nodes.Windows, batch: ZSet, reason: str) -> None:
    """Partial totals would mean nothing to a reader."""
    totals = {each.output for each in node.merge or ()} - {node.time}
    shown = [column for column in node.input.columns if column not in totals]
    step.reject(batch.select(positions_of(shown, node.columns)), shown, reason)


def timely(step: Step, node: nodes.Windows, batch: ZSet, position: int) -> tuple[ZSet, Ints]:
    """The rows that have a time, and those times."""
    times, real = times_of(batch.columns[position])
    if real is None:
        return batch, times
    reject(step, node, batch.filter(~real), NO_TIME)
    return batch.filter(real), times[real]


class Windows(Operator):
    def __init__(self, node: nodes.Windows, input: Operator) -> None:
        self._node = node
        self._input = input
        (self._time,) = positions_of([node.time], node.input.columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        node, shape = self._node, self._node.shape
        watermark = MINUS_INFINITY if node.frontier is None else value_of(node.frontier, step.clock.before)
        for given in self._input.changes(step):
            batch, times = timely(step, node, given, self._time)
            if not batch:
                continue
            local = shape.local(times)
            ends = shape.first_end(local)
            if watermark > MINUS_INFINITY and times.min() < watermark:
                kept, first_open = self._in_time(step, batch, local, node.lateness or shape, watermark)
                batch, local, ends = batch.filter(kept), local[kept], ends[kept]
                if node.lateness is None:
                    ends = np.maximum(ends, first_open)
            if shape.kind is not WindowKind.TUMBLE:
                yield from self._copies(step, batch, ends, shape.last_start(local) + shape.size)
            elif batch:
                yield self._with_bounds(batch, ends)

    def _in_time(
        self, step: Step, batch: ZSet, local: Ints, shape: Shape, watermark: int
    ) -> tuple[Mask, int]:
        """The rows that have an open window, and the end of the first window that is open."""
        first_open = (
            INFINITY if watermark == INFINITY else min(shape.first_end(shape.local(watermark)), INFINITY)
        )
        first, last = shape.first_end(local), shape.last_start(local) + shape.size
        kept: Mask = last >= first_open
        if not self._node.quiet:
            missed = (first < first_open) & (first <= last)
            reject(step, self._node, batch.filter(missed & ~kept), CLOSED)
            reject(step, self._node, batch.filter(missed & kept), _SOME_CLOSED)
        return kept, first_open

    def _copies(self, step: Step, batch: ZSet, first: Ints, last: Ints) -> Iterator[ZSet]:
        stride = self._node.shape.step
        totals = np.maximum((last - first) // stride + 1, 0).cumsum()
        done, total = 0, int(totals[-1]) if batch else 0
        while done < total:
            places = np.arange(done, min(done + step.pace.rows_allowed(), total))
            step.pace.spend(len(places))
            rows = totals.searchsorted(places, side="right")
            ends = last[rows] - (totals[rows] - 1 - places) * stride
            for part in taken_in_parts((batch, rows)):
                yield self._with_bounds(batch.take(rows[part]), ends[part])
            done += len(places)

    def _with_bounds(self, batch: ZSet, ends: Ints) -> ZSet:
        shape = self._node.shape
        bounds = [from_numbers(shape.absolute(each)) for each in (shape.start_of(ends), ends)]
        return batch.extend(bounds, [Kind.INT64, Kind.INT64])
