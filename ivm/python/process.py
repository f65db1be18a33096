"""Calls a process table function for one key. The server's children and `tidewell.testing` both use it."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from types import GeneratorType
from typing import Any, TypeAlias

from ivm.errors import SqlError, SqlState
from ivm.python.context import Context, Timer, Times
from ivm.python.state import pack, unpack

MAX_STATE_BYTES = 16 << 20  # Of one key.
MAX_ROWS = 1_000_000  # From one call.
MAX_FIRINGS = 100_000  # Of one key's timers, at one move of the watermark or the clock.
_ROW_SOURCES = (GeneratorType, list, Iterator)  # A tuple would be taken for rows when it is one.

Call: TypeAlias = tuple[str, datetime, Sequence[Any]]  # The method, `ctx.time`, and the other arguments.


def _past_limit(message: str, hint: str | None = None) -> SqlError:
    return SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message, hint=hint)


@dataclass(slots=True)
class Memory:
    """All that is kept for one key."""

    key: Any
    state: bytes | None = None
    timers: dict[str, Timer] = field(default_factory=dict)
    names_set: Sequence[str] = ()  # The timers that the last calls have set.

    def due_timers(self, times: Times) -> Iterator[tuple[str, Timer]]:
        """Takes each away as it gives it, earliest first, and sees those that are set meanwhile."""
        queue = sorted((timer, name) for name, timer in self.timers.items() if timer.is_due(times))
        fired = 0
        while queue:
            timer, name = heapq.heappop(queue)
            if self.timers.get(name) != timer:
                continue
            if (fired := fired + 1) > MAX_FIRINGS:
                raise _past_limit(
                    f"the timers of key {self.key!r} have fired {MAX_FIRINGS} times, and are still due",
                    "A timer that sets itself again should count from ctx.watermark, or stop at some point.",
                )
            del self.timers[name]
            self.names_set = list[str]()
            yield name, timer
            for each in self.names_set:
                if each in self.timers and self.timers[each].is_due(times):
                    heapq.heappush(queue, (self.timers[each], each))


class Processor:
    def __init__(self, instance: Any, keep: Callable[[Any], Any]) -> None:
        """`keep` is given each row as it is yielded. It raises, or returns a copy in any form."""
        self._instance = instance
        self._keep = keep
        self._takes_timers = hasattr(instance, "on_timer")

    def run(self, memory: Memory, times: Times, calls: Sequence[Call]) -> list[list[Any]]:
        """The rows of each call. If it raises, the key's state and timers are as they were."""
        state = {} if memory.state is None else unpack(memory.state)
        timers, names_set, emitted = memory.timers.copy(), list[str](), []
        for method, time, arguments in calls:
            context = Context(memory.key, time, state, timers, names_set, times)
            result = getattr(self._instance, method)(context, *arguments)
            emitted.append([] if result is None else self._rows(method, result))
            if type(state := context.state) is not dict:
                raise TypeError(f"ctx.state must be a dict, not {type(state).__qualname__}")
        if timers and not self._takes_timers:
            raise TypeError("a timer was set, but the class has no method on_timer")
        packed = pack(state) if state else None
        if packed and len(packed) > MAX_STATE_BYTES:
            raise _past_limit(f"ctx.state takes {len(packed)} bytes, and one key may have {MAX_STATE_BYTES}")
        memory.state, memory.timers, memory.names_set = packed, timers, names_set
        return emitted

    def fire(self, memory: Memory, times: Times, name: str, timer: Timer) -> list[Any]:
        return self.run(memory, times, [("on_timer", timer.moment(times), (name,))])[0]

    def _rows(self, method: str, result: Any) -> list[Any]:
        if not isinstance(result, _ROW_SOURCES):
            raise TypeError(
                f"{method} must yield rows or return a list of them, not a {type(result).__name__}"
            )
        rows = list(map(self._keep, islice(result, MAX_ROWS + 1)))
        if len(rows) > MAX_ROWS:
            raise _past_limit(f"one call of {method} may give at most {MAX_ROWS} rows")
        return rows
