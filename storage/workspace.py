"""A private, changeable set of traces: a transaction's writes, a query's state, a tick in the making."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from msgspec import Struct

from storage.errors import Damaged, DiskFull
from storage.kernel.rows import Rows
from storage.kernel.segment import Segment
from storage.memory import Budget
from storage.trace import EMPTY, Sizes, Trace, fineness, merged, size_when_merged

Spill = Callable[[Iterable[Segment]], None]


@contextmanager
def giving_way() -> Iterator[None]:
    """For long work beside the commits. One may have to wait for a spill, so each is of one small segment."""
    token = fineness.set(4)
    try:
        yield
    finally:
        fineness.reset(token)


class Workspace(Struct, eq=False):
    """Reads through to `base`, and never changes it.

    With `spill`, it writes rows out to pages as they mount up, and does the large merges of any trace that
    has more than `max_runs` runs. Without, it never touches the disk.
    """

    base: Mapping[int, Trace]
    spill: Spill | None = None
    passing: Container[int] = ()  # Traces that will not be kept, and so are slow to spill.
    unspilled: int = 0
    max_runs: int = 8
    changed: dict[int, Trace] = {}

    def __getitem__(self, trace_id: int) -> Trace:
        return self.changed.get(trace_id) or self.base.get(trace_id, EMPTY)

    def add(self, trace_id: int, rows: Rows) -> None:
        if rows:
            changed = self.changed
            changed[trace_id] = (changed.get(trace_id) or self.base.get(trace_id, EMPTY)).add(rows)
            self.unspilled += rows.size
            if self.spill is not None:
                self._tend(trace_id, self.spill)

    def add_trace(self, trace_id: int, other: Trace) -> None:
        """Whoever made the other has spilled it, if it is large."""
        self.changed[trace_id] = self[trace_id].plus(other)
        if self.spill is not None:
            self._tend(trace_id, self.spill)

    def _tend(self, trace_id: int, spill: Spill) -> None:
        if len(self.changed[trace_id].runs) > self.max_runs:
            self._merge(trace_id, spill)
        if self.unspilled * Budget.haste > Sizes.spill_bytes:
            self.flush()

    def flush(self) -> None:
        if self.spill is not None:
            self.unspilled = 0
            kept = (
                trace
                for id, trace in self.changed.items()
                if id not in self.passing or trace.size > Sizes.passing_bytes
            )
            held = [segment for trace in kept for segment in trace.segments() if segment.data is not None]
            for together in [held] if fineness.get() == 1 else ([each] for each in held):
                self.spill(together)

    def shed(self, room: int) -> None:
        """Merges at once where cancelled rows would soon leave a merge no room, and so could never go."""
        for trace_id, trace in list(self.changed.items()):
            if self.spill and 4 * trace.size > room and (inputs := trace.large_runs_to_merge()):
                live = size_when_merged(inputs)
                if 0 < room - live < 3 * (sum(run.size for run in inputs) - live):
                    with suppress(DiskFull):
                        self._merge(trace_id, self.spill)

    def _merge(self, trace_id: int, spill: Spill) -> None:
        while inputs := self[trace_id].large_runs_to_merge():
            fits = sum(run.size for run in inputs) <= Sizes.spill_bytes
            output = []
            try:
                for segment in merged(inputs):
                    output.append(segment)
                    if not fits:
                        spill([segment])
            except Damaged:  # That run is left out of the next try.
                continue
            self.changed[trace_id] = self[trace_id].replace(inputs, output)
