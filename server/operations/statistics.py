"""What the server has done since it started. Nothing here is stored."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from operator import add
from time import perf_counter, perf_counter_ns
from typing import TYPE_CHECKING

from ivm.catalog import Catalog
from ivm.operators.gauges import Key, Meter, Tally
from ivm.views.dataflow import dataflow_of
from ivm.views.view import View

if TYPE_CHECKING:
    from server.ticks.tick import Tick

TICK_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
_STREAK = 64  # Small ticks that follow closely on one another, after which only a sample is timed.
_CLOSELY_MICROSECONDS = 10_000
_ONE_IN = 7  # A prime, so that a round of a few different statements has each one sampled.


def _magnified_clock() -> int:
    return _ONE_IN * perf_counter_ns()


class Statistics:
    """Any thread may read it."""

    def __init__(self) -> None:
        self.ticks = [0] * (len(TICK_BUCKETS) + 1)  # Those that wrote rows, by the seconds that they took.
        self.tick_seconds = 0.0
        self.failed_ticks = 0
        self.sessions = 0
        self.errors: Counter[str] = Counter()  # Those that clients were sent, by SQLSTATE.
        self.rows_written: dict[int, int] = {}  # By a table's first index.
        self._tallies: dict[Key, Tally] = {}
        self._streak = 0

    def meter_for_small(self, tick: Tick) -> Meter:
        """Rows are always counted. Timing costs a twentieth of such a tick, so a flood is only sampled."""
        self._streak = self._streak + 1 if tick.time - tick.before.time < _CLOSELY_MICROSECONDS else 0
        if self._streak < _STREAK:
            return Meter(perf_counter_ns)
        return Meter(None if self._streak % _ONE_IN else _magnified_clock)

    def tally_of(self, view: View) -> Tally:
        return self._tallies.get(view.tally_key) or [0] * view.circuit.tally_size

    def add(self, meter: Meter) -> None:
        totals = self._tallies
        for key, tally in meter.tallies.items():
            totals[key] = list(map(add, totals[key], tally)) if key in totals else tally

    def note(self, tick: Tick) -> None:
        """Once it is published."""
        if not tick.written:
            return
        seconds = perf_counter() - tick.started
        self.tick_seconds += seconds
        self.ticks[bisect_left(TICK_BUCKETS, seconds)] += 1
        if tick.meter.tallies:
            self.add(tick.meter)
        added, written = tick.changes.added, self.rows_written
        for trace_id in tick.deltas:
            for run in added[trace_id].runs if trace_id in added else ():
                written[trace_id] = written.get(trace_id, 0) + run.rows

    def forget_dropped(self, catalog: Catalog, filling: Collection[int]) -> None:
        """The counts of a fill come before its view does."""
        dataflow = dataflow_of(catalog)
        kept = {view.tally_key for view in dataflow.views.values()}
        for key in list(self._tallies):
            if key not in kept and key[0] not in filling:
                del self._tallies[key]
        self.rows_written = {id: count for id, count in self.rows_written.items() if id in dataflow.by_trace}
