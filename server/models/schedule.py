"""Which rows go into which call, and when: batching, the limit on calls, retries, and finding a bad row.

It has no thread or clock of its own. `server.models.caller` tells it the time and what has happened.
"""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from ivm.errors import SqlError
from server.models.services import Limits
from server.python.child.awaiting import Failure

_LONGEST_DELAY = 30.0
_LONGEST_PAUSE = 3600.0
_GRACE_SECONDS = 1.0  # For a child to stop a call that has timed out, before it is stopped itself.


@dataclass(eq=False)
class Order:
    """The rows that one view or statement wants. Its thread and the caller's share only these fields."""

    wake: Callable[[], None]
    wanted: set[Hashable] = field(default_factory=set)  # A row that is taken out of it is not called for.
    finished: deque[tuple[Any, Any]] = field(default_factory=deque)  # Each with its value, or a SqlError.
    broken: SqlError | None = None  # Why nothing can be called.


class Item(NamedTuple):
    order: Order
    token: Hashable
    arguments: tuple[Any, ...]  # Physical values.

    @property
    def is_wanted(self) -> bool:
        return self.token in self.order.wanted


@dataclass(eq=False, slots=True)
class _Call:
    items: list[Item]
    failures: int = 0
    time: float = 0.0  # When it may start, or has.
    alone: bool = False  # It was under way when a child died, and may be why.
    successes: int = -1  # The schedule's, when it last met a rate limit.


@dataclass(slots=True)
class Totals:
    calls: int = 0
    failed_calls: int = 0
    rows: int = 0
    failed_rows: int = 0
    last_error: str | None = None


class Schedule:
    def __init__(self, limits: Limits, shown: Callable[[SqlError], SqlError]) -> None:
        self.new: deque[Item] = deque()  # Any thread may add to it.
        self.running: dict[int, _Call] = {}  # The oldest first.
        self.totals = Totals()
        self._limits = limits
        self._shown = shown
        self._again: list[_Call] = []
        self._numbers = count()
        self._paused_until = 0.0
        self._successes = 0

    @property
    def is_idle(self) -> bool:
        return not (self.new or self.running or self._again)

    def start(self, now: float) -> list[tuple[int, list[tuple[Any, ...]]]]:
        """The calls to make now, each by its number."""
        started = []
        while (call := self._next(now)) is not None:
            if items := [each for each in call.items if each.is_wanted]:
                call.items, call.time = items, now
                self.running[number := next(self._numbers)] = call
                started.append((number, [each.arguments for each in items]))
        self.totals.calls += len(started)
        return started

    def _has_room(self) -> bool:
        first = next(iter(self.running.values()), None)
        return first is None or (not first.alone and len(self.running) < self._limits.concurrency)

    def _next(self, now: float) -> _Call | None:
        if now < self._paused_until or not self._has_room():
            return None
        if (due := next((each for each in self._again if each.time <= now), None)) is not None:
            if due.alone and self.running:
                return None
            self._again.remove(due)
            return due
        size = min(len(self.new), self._limits.batch_size)
        return _Call([self.new.popleft() for _ in range(size)]) if size else None

    @property
    def deadline(self) -> float | None:
        """When the child has to have answered."""
        first = next(iter(self.running.values()), None)
        return None if first is None else first.time + self._limits.timeout + _GRACE_SECONDS

    def next_time(self, now: float) -> float | None:
        """When the passing of time alone may next give it something to do."""
        times = (self.deadline, self._paused_until, *(each.time for each in self._again))
        return min((each for each in times if each is not None and each > now), default=None)

    def ended(self, number: int, outcome: Failure | Sequence[Any], now: float) -> None:
        call = self.running.pop(number)
        if isinstance(outcome, Failure):
            self._failed(call, outcome, now)
        else:
            self._successes += 1
            self._deliver(call.items, outcome)

    def lost(self, error: SqlError | None, now: float) -> None:
        """The child has gone, perhaps for an error. A call is only blamed for that if it ran alone."""
        calls, self.running = list(self.running.values()), {}
        for call in calls:
            call.alone |= error is not None
        if error is not None and len(calls) == 1:
            self._failed(calls[0], Failure(error, by_row=True), now)
        else:
            self._again += calls

    def give_up(self, error: SqlError) -> None:
        """Nothing can be called, through no fault of any row."""
        items = [item for call in self._again for item in call.items]
        self._again, error = [], self._shown(error)
        self.totals.last_error = error.message
        for order in {each.order for each in (*items, *(self.new.popleft() for _ in range(len(self.new))))}:
            order.broken = error
            order.wake()

    def _failed(self, call: _Call, failure: Failure, now: float) -> None:
        limits, items = self._limits, call.items
        self.totals.failed_calls += 1
        self.totals.last_error = self._shown(failure.error).message
        # A rate limit is not held against a call while others get through.
        is_limited = failure.retry_after is not None
        call.failures += not (is_limited and 0 <= call.successes < self._successes)
        delay = min(
            limits.retry_delay * 2 ** min(call.failures - 1, 30), max(_LONGEST_DELAY, limits.retry_delay)
        )
        call.time = now + delay * random.uniform(0.5, 1)
        if is_limited:
            call.successes = self._successes
            call.time = now + min(failure.retry_after, _LONGEST_PAUSE) if failure.retry_after else call.time
            self._paused_until = max(self._paused_until, call.time)
        if failure.passing and call.failures <= limits.retries:
            self._again.append(call)
        elif failure.by_row and len(items) > 1:
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                used = max(limits.retries - (len(half) == 1), 0) if failure.passing else 0
                self._again.append(_Call(half, used, alone=call.alone))
        else:
            self._deliver(items, [failure.error] * len(items))

    def _deliver(self, items: Sequence[Item], results: Sequence[Any]) -> None:
        self.totals.rows += len(items)
        for item, result in zip(items, results, strict=True):
            if isinstance(result, SqlError):
                result = self._shown(result)
                self.totals.failed_rows += 1
                self.totals.last_error = result.message
            item.order.finished.append((item.token, result))
        for order in {each.order for each in items}:
            order.wake()
