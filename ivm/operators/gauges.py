"""Counts the rows that each operator gives and the time that it takes, for a step that has a tally.

A tally is a plain list, since a one-row write pays for it. It is kept only if the step's work is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct

from ivm.batches.zset import ZSet
from ivm.operators.loops import counted
from ivm.operators.step import Operator, Step

Key = tuple[int, int]  # A view's id, and a hash of its plan.
Tally = list[int]
# Its first places. Each gauge then has two: its rows, and its time. Times are in nanoseconds.
STEPS, TIME, _ACCOUNTED, FIRST_GAUGE = range(4)


class Meter(Struct, eq=False):
    """The tallies of one piece of work, such as a tick."""

    clock: Callable[[], int] | None  # Without one, only rows are counted.
    tallies: dict[Key, Tally] = {}

    def attach(self, step: Step, key: Key, size: int) -> Tally:
        if (tally := self.tallies.get(key)) is None:
            tally = self.tallies[key] = [0] * size
        step.tally, step.stopwatch = tally, self.clock
        return tally


class Gauge(Operator):
    def __init__(self, operator: Operator, place: int) -> None:
        self.operator = operator
        self._place = place

    def changes(self, step: Step) -> Iterator[ZSet]:
        if (tally := step.tally) is None:
            return self.operator.changes(step)
        if step.stopwatch is None:
            return map(partial(counted, tally, self._place), self.operator.changes(step))
        return self._timed(step, tally, step.stopwatch)

    def _timed(self, step: Step, tally: Tally, clock: Callable[[], int]) -> Iterator[ZSet]:
        """Its inputs run inside it. What their gauges account for meanwhile is not its own time."""
        place = self._place
        started = clock() - tally[_ACCOUNTED]
        for batch in self.operator.changes(step):
            counted(tally, place, batch)
            accounted = clock() - started
            tally[place + 1] += accounted - tally[_ACCOUNTED]
            tally[_ACCOUNTED] = accounted
            yield batch
            started = clock() - tally[_ACCOUNTED]
        accounted = clock() - started
        tally[place + 1] += accounted - tally[_ACCOUNTED]
        tally[_ACCOUNTED] = accounted
