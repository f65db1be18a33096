"""The trace: a sorted multiset of byte rows, and the only structure that holds state.

A trace is an immutable value, the sum of a few sorted runs. Adding rows gives a new trace that shares the old
one's runs, so a snapshot or a savepoint is just a reference. The order of the runs never affects a result.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from storage.errors import Damaged
from storage.kernel import merge
from storage.kernel.rows import Rows
from storage.kernel.segment import Run, Segment
from storage.memory import Budget, OutOfMemory

_ALL = 1 << 62
_FAN_IN = 4  # Runs of one size tier that merge into one of the next.
_BYTES_PER_SKIP = 8  # Rewriting this many takes about as long as stepping over one cancelled row.


class Sizes:
    """Read at each use: --memory sets them, and tests shrink them to reach every path with little data."""

    segment_bytes = 2 << 20
    tiny_bytes = 1024  # A last run below this takes new rows in, rather than gain a neighbour.
    inline_merge_bytes = 512 << 10  # About the most that `Trace.add` merges by itself.
    passing_bytes = 64 << 20  # Rows that no table will keep stay in memory up to this.
    trim_bytes = 16 << 10  # A segment below this is rewritten to drop any of its rows.
    spill_bytes = 8 << 20  # Private rows beyond this leave memory for pages.


fineness = ContextVar("fineness", default=1)  # This thread's segments are so many times smaller.


class Trace(Struct, eq=False):
    runs: tuple[Run, ...] = ()  # Oldest first.

    @staticmethod
    def of_segments(segments: Iterable[Segment]) -> Trace:
        """Chains each segment to the one before it, where it can."""
        chains: list[list[Segment]] = []
        for segment in segments:
            if chains and _precedes(chains[-1][-1].last, segment.first):
                chains[-1].append(segment)
            else:
                chains.append([segment])
        return Trace(tuple(sorted(map(Run, chains), key=lambda run: -run.size)))

    @property
    def size(self) -> int:
        return sum(run.size for run in self.runs)

    @property
    def stored_rows(self) -> int:
        """Rows that will cancel at a later merge count too."""
        return sum(run.rows for run in self.runs)

    @property
    def weight(self) -> int:
        """How many rows it holds, with every copy counted."""
        return sum(run.weight for run in self.runs)

    @property
    def is_tiny(self) -> bool:
        return len(self.runs) == 1 and self.runs[0].size < Sizes.tiny_bytes

    def rows(self) -> Rows:
        """All at once, so only for a trace that is known to be small."""
        return (
            self.runs[0].in_place() if self.is_tiny else merge.scan(self.runs, (), b"", None, _ALL, _ALL)[0]
        )

    def segments(self) -> Iterator[Segment]:
        for run in self.runs:
            yield from run.segments

    def add(self, rows: Rows) -> Trace:
        if not rows:
            return self
        runs = Run.after(self.runs, rows, Sizes.tiny_bytes, Sizes.segment_bytes // fineness.get())
        if not runs or runs[-1].size < Sizes.tiny_bytes or runs[-1] in self.runs:
            return Trace(runs)
        return Trace(_placed(runs[:-1], runs[-1], len(runs)))._merge_small_runs()

    def plus(self, other: Trace) -> Trace:
        """Shares the other's runs, except tiny ones."""
        total = self
        if not self.runs:
            return other
        for run in other.runs:
            if run.size < Sizes.tiny_bytes:
                total = total.add(run.in_place())
                continue
            if not set(run.segments).isdisjoint(total.segments()):  # A trace holds a segment only once.
                run = Run(merged((run,)))
            total = Trace(_placed(total.runs, run, len(total.runs)))._merge_small_runs()
        return total

    def lookup(
        self, keys: Rows, *, limit: int | None = None, whole_keys: bool = True, max_rows: int = _ALL
    ) -> tuple[Rows, NDArray[np.int64]]:
        """See `merge.lookup`."""
        try:
            return merge.lookup(self.runs, keys, whole_keys, limit, max_rows, Budget.lookup_bytes)
        except MemoryError:
            raise OutOfMemory("the stored rows that one step has to read together") from None

    def find(
        self, keys: Rows, *, whole_keys: bool, max_rows: int, max_bytes: int
    ) -> Iterator[tuple[Rows, int, NDArray[np.int64]]]:
        """A lookup in bounded parts, which may cut a key's rows: each with its first key, and the starts."""
        done, rest = 0, keys
        while rest:
            rows, starts = merge.lookup(self.runs, rest, whole_keys, None, max_rows, max_bytes, True)
            if rows:
                yield rows, done, starts
            if len(rows) < max_rows and rows.size < max_bytes:
                return
            done += len(starts) - 1
            start, stop = rows[len(rows) - 1][0] + b"\0", after_prefix(keys[done - 1][0])
            for rows in _scan(self.runs, (), start, stop, max_rows, max_bytes):
                yield rows, done - 1, np.array([0, len(rows)])
            rest = keys.slice(done, len(keys))

    def weights_of(self, rows: Rows) -> NDArray[np.int64]:
        return merge.weights_of(self.runs, rows)

    def around(
        self, points: Rows, before: NDArray[np.int64], after: NDArray[np.int64], max_rows: int
    ) -> tuple[Rows, NDArray[np.int64]]:
        """See `merge.around`."""
        return merge.around(self.runs, points, before, after, max_rows)

    def scan(
        self, start: bytes = b"", stop: bytes | None = None, *, max_rows: int, max_bytes: int
    ) -> Iterator[Rows]:
        return _scan(self.runs, (), start, stop, max_rows, max_bytes)

    def since(self, earlier: Trace, *, max_rows: int, max_bytes: int) -> Iterator[Rows]:
        """This trace minus an earlier version of it. Segments that both have are not read."""
        if not earlier.runs:
            return self.scan(max_rows=max_rows, max_bytes=max_bytes)
        return _scan(*self.unshared(earlier), b"", None, max_rows, max_bytes)

    def unshared(self, other: Trace) -> tuple[tuple[Run, ...], tuple[Run, ...]]:
        """Its runs and the other's, without the segments that both have."""
        shared = set(self.segments()) & set(other.segments())
        return _without(self.runs, shared), _without(other.runs, shared)

    def forget_before(self, key: bytes) -> Trace:
        """Drops the segments that lie wholly before the key. For logs, whose readers start at or after it."""
        gone = {segment for segment in self.segments() if _precedes(segment.last, key)}
        return Trace(_without(self.runs, gone)) if gone else self

    def drop_before(self, key: bytes, *, exactly: bool = False) -> Trace:
        """As `forget_before`. A segment that the key cuts is rewritten if it is small, or mostly goes."""
        if all(run.first >= key for run in self.runs):
            return self
        runs = []
        for run in self.forget_before(key).runs:
            head, rest = run.segments[0], run.segments[1:]
            if head.first < key and (exactly or head.size < Sizes.trim_bytes or _mostly_before(head, key)):
                kept = merge.scan((Run((head,)),), (), key, None, _ALL, _ALL)[0]
                rest = (Segment.build(kept, _ALL), *rest) if kept else rest
                runs += [Run(rest)] if rest else []
            else:
                runs.append(run)
        return Trace(tuple(runs))

    def large_runs_to_merge(self, busy: frozenset[Segment] = frozenset()) -> tuple[Run, ...]:
        """The merge that `add` leaves to its caller, apart from runs that hold a busy or damaged segment."""
        large = [run for run in self.runs if not _is_small(run)]
        free = [run for run in large if not run.damaged and (not busy or busy.isdisjoint(run.segments))]
        return _worth_merging(free, whole=len(free) == len(large)) or _clogged(self.runs, busy)

    def replace(self, inputs: Sequence[Run], output: Sequence[Segment]) -> Trace:
        """Swaps runs for their merge, unless the trace has lost much of them in the meantime."""
        merged = {segment for run in inputs for segment in run.segments}
        lost = Trace(_without(tuple(inputs), set(self.segments())))
        places = [at for at, run in enumerate(self.runs) if not merged.isdisjoint(run.segments)]
        if not places or not all(map(_is_small, lost.runs)):
            return self
        runs = _without(self.runs, merged)
        if output:
            runs = _placed(runs, Run(output), places[0])
        if not lost.runs:
            return Trace(runs)
        # `add` has merged these into other small runs, so their rows would now count twice.
        small = tuple(filter(_is_small, runs))
        rest = merge.scan(small, lost.runs, b"", None, _ALL, _ALL)[0]
        return Trace(tuple(run for run in runs if run not in small)).add(rest)

    def _merge_small_runs(self) -> Trace:
        trace = self
        while len(trace.runs) > 1:
            small = [run for run in trace.runs if _is_small(run) and not run.damaged]
            inputs = _worth_merging(small, whole=len(small) == len(trace.runs))
            if not inputs:
                break
            try:
                output = list(merged(inputs))
            except Damaged:  # That run stays as it is, for its readers to fail on.
                continue
            rest = tuple(run for run in trace.runs if run not in inputs)
            trace = Trace(_placed(rest, Run(output), trace.runs.index(inputs[0])) if output else rest)
        return trace


EMPTY = Trace()


def merged(runs: tuple[Run, ...]) -> Iterator[Segment]:
    """One segment's worth of work at a time."""
    for rows in _scan(runs, (), b"", None, _ALL, Sizes.segment_bytes // fineness.get()):
        yield Segment.build(rows, _ALL)


def after_prefix(prefix: bytes) -> bytes | None:
    """The first bytes past all that start with the prefix."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else None


def size_when_merged(runs: tuple[Run, ...]) -> int:
    """A guess: each retraction cancels a row of the runs before it."""
    rows, retractions = sum(run.rows for run in runs), sum(run.retractions for run in runs[1:])
    return sum(run.size for run in runs) * max(rows - 2 * retractions, 0) // rows


def _scan(
    runs: tuple[Run, ...], negated: tuple[Run, ...], start: bytes, stop: bytes | None, rows: int, size: int
) -> Iterator[Rows]:
    more = True
    while more:
        found, more = merge.scan(runs, negated, start, stop, rows, size)
        if more:
            start = found[len(found) - 1][0] + b"\0"
        if found:
            yield found


def _precedes(last: bytes, first: bytes) -> bool:
    """A segment's bounds may be cut short, so only a byte that differs settles it."""
    shared = min(len(last), len(first))
    return last[:shared] < first[:shared]


def _mostly_before(segment: Segment, key: bytes) -> bool:
    """A guess, from where the key lies between the segment's bounds."""
    first, cut, last = (
        int.from_bytes(each[: len(key)].ljust(len(key), b"\0")) for each in (segment.first, key, segment.last)
    )
    return 2 * cut >= first + last


def _is_small(run: Run) -> bool:
    return run.size * _FAN_IN < Sizes.inline_merge_bytes


def _placed(runs: tuple[Run, ...], new: Run, place: int) -> tuple[Run, ...]:
    """Chains a large run to one that it follows, which spares appends any rewriting."""
    if not _is_small(new):
        for at, run in enumerate(runs):
            if not _is_small(run) and _precedes(run.last, new.first):
                return (*runs[:at], Run(run.segments + new.segments), *runs[at + 1 :])
    return (*runs[:place], new, *runs[place:])


def _without(runs: tuple[Run, ...], gone: set[Segment]) -> tuple[Run, ...]:
    rests = ((run, [segment for segment in run.segments if segment not in gone]) for run in runs)
    return tuple(run if len(rest) == len(run.segments) else Run(rest) for run, rest in rests if rest)


def _clogged(runs: tuple[Run, ...], busy: frozenset[Segment]) -> tuple[Run, ...]:
    """The segments in which reads step over cancelled rows, once that has cost as much as a merge would.

    The head of a queue gets like this, long before the whole trace is worth merging.
    """
    sound = (run for run in runs if not run.damaged)
    parts = ([each for each in run.segments if each.skipped and each not in busy] for run in sound)
    inputs = tuple(Run(part) for part in parts if part)
    skipped = sum(segment.skipped for run in inputs for segment in run.segments)
    return inputs if len(inputs) > 1 and skipped * _BYTES_PER_SKIP > sum(run.size for run in inputs) else ()


def _worth_merging(runs: list[Run], *, whole: bool) -> tuple[Run, ...]:
    """A full size tier; or all, once enough rows have been retracted since the oldest run was made."""
    if whole and _FAN_IN * sum(run.retractions for run in runs[1:]) > sum(run.rows for run in runs):
        return tuple(runs)
    tiers: dict[int, list[Run]] = {}
    for run in runs:
        tiers.setdefault(max(run.size, Sizes.tiny_bytes).bit_length() // 2, []).append(run)
    return next((tuple(tier) for _, tier in sorted(tiers.items()) if len(tier) >= _FAN_IN), ())
