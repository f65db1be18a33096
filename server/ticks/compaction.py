"""The thread that merges large runs and frees dead pages, a little at a time, beside the ticks."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping

from storage.errors import Damaged, Expired, StoreError
from storage.kernel.memory import mapped, release_freed_memory
from storage.kernel.segment import Run, Segment
from storage.memory import Budget, used
from storage.space import Purpose
from storage.store import Store
from storage.trace import EMPTY, Trace, merged, size_when_merged

logger = logging.getLogger(__name__)

_REST_SECONDS = 0.1
_RETRY_SECONDS = 1.0
_ROUND_SECONDS = 5.0  # Lookups trust a page for this long after its check.
_GARBAGE_ROUNDS = 10  # Freeing pages takes a commit, so it is only done every so often.
_IDLE_ROUNDS = 20
_RELEASE_REST = 50  # Times as long as releasing pages took. Mapping them again takes a few times that too.


class Merge:
    def __init__(self, trace_id: int, inputs: tuple[Run, ...]) -> None:
        self.trace_id = trace_id
        self.inputs = inputs
        self.output: list[Segment] = []
        self.remaining = sum(run.size for run in inputs)
        self.segments = merged(inputs)
        self.finished = False
        self.applied = False  # Set by the tick that took it, whatever came of that.


class Compactor:
    def __init__(
        self, store: Store, published: Callable[[], Mapping[int, Trace]], deliver: Callable[[Merge], None]
    ) -> None:
        self._store = store
        self._published = published
        self._deliver = deliver
        self._suspects: set[int] = set(published())
        self._merges: list[Merge] = []
        self._cramped: set[int] = set()  # Traces whose merge the disk has no room for.
        self._round_began = time.monotonic()
        self._next_release, self._mapped = 0.0, mapped()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="compaction", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def consider(self, trace_ids: Iterable[int]) -> None:
        self._suspects.update(trace_ids)

    def _run(self) -> None:
        rest, rounds, idle = 0.0, 0, 0
        while not self._stop.wait(rest):
            if time.monotonic() > self._round_began + _ROUND_SECONDS:
                self._round_began = time.monotonic()
                self._store.distrust()
            self._release_pages()
            try:
                idle = 0 if self._suspects or self._merges else idle + 1
                if idle % _IDLE_ROUNDS == _IDLE_ROUNDS - 1:
                    release_freed_memory()
                self._plan()
                rest = 0.0 if self._merge_some() else _REST_SECONDS
                rounds += 1
                if rounds >= _GARBAGE_ROUNDS and self._store.has_garbage:
                    self._store.collect_garbage()
                    rounds, rest = (rounds, 0.0) if self._store.has_garbage else (0, rest)
            except StoreError as error:
                logger.warning("compaction is put off", extra={"error": error})
                self.consider(merge.trace_id for merge in self._merges)
                self._merges = [merge for merge in self._merges if merge.finished]
                rest = _RETRY_SECONDS

    def _release_pages(self) -> None:
        """A page that was read once, as by a merge, would otherwise stay resident for good."""
        if time.monotonic() < self._next_release:
            return
        if (size := mapped()) > self._mapped + Budget.limit // 32 and size + used() > Budget.limit // 2:
            began = time.thread_time()
            self._store.release_pages()
            self._next_release = time.monotonic() + _RELEASE_REST * (time.thread_time() - began)
            self._mapped = mapped()

    def _plan(self) -> None:
        self.consider(merge.trace_id for merge in self._merges if merge.applied)
        self._merges = [merge for merge in self._merges if not merge.applied]
        self.consider(self._cramped)
        self._cramped.clear()
        while self._suspects:
            trace_id = self._suspects.pop()
            trace = self._published().get(trace_id, EMPTY)
            while len(trace.runs) > 1 and (inputs := trace.large_runs_to_merge(self._busy(trace_id))):
                if size_when_merged(inputs) > self._store.room(Purpose.UPKEEP):
                    self._cramped.add(trace_id)  # It would only take the room that writes still have.
                    break
                self._merges.append(Merge(trace_id, inputs))

    def _busy(self, trace_id: int) -> frozenset[Segment]:
        runs = (run for merge in self._merges if merge.trace_id == trace_id for run in merge.inputs)
        return frozenset(segment for run in runs for segment in run.segments)

    def _merge_some(self) -> bool:
        """The merge that is nearest its end goes first, so a huge one never lets small runs pile up."""
        merge = min((each for each in self._merges if not each.finished), key=_remaining, default=None)
        if merge is None:
            return False
        if merge.trace_id not in self._published():
            self._merges.remove(merge)
            return True
        try:
            segment = next(merge.segments, None)
        except (Damaged, Expired) as error:  # The next plan leaves that run out.
            logger.warning("a merge is given up", extra={"error": error})
            merge.finished = merge.applied = True
            return True
        if segment is None:
            merge.finished = True
            self._deliver(merge)
        else:
            self._store.spill([segment], Purpose.UPKEEP)
            merge.output.append(segment)
            merge.remaining -= segment.size
        return True


def _remaining(merge: Merge) -> int:
    return merge.remaining
