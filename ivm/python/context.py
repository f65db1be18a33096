"""The `ctx` that a process table function is called with."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

MAX_TIMERS = 10_000  # Of one key.

# Inside, a time is a number of microseconds since 2000, as it is in the server.
_ORIGINS = {False: datetime(2000, 1, 1), True: datetime(2000, 1, 1, tzinfo=UTC)}
_MICROSECOND = timedelta(microseconds=1)


def as_number(moment: datetime) -> int:
    return (moment - _ORIGINS[moment.utcoffset() is not None]) // _MICROSECOND


def as_datetime(number: int, zoned: bool) -> datetime:
    """A time beyond Python's range, as an infinite watermark is, becomes the nearest within it."""
    try:
        return _ORIGINS[zoned] + number * _MICROSECOND
    except OverflowError:
        return (datetime.max if number > 0 else datetime.min).replace(tzinfo=UTC if zoned else None)


class Timer(NamedTuple):
    time: int
    by_clock: bool  # Otherwise by the watermark.

    def moment(self, times: Times) -> datetime:
        return as_datetime(self.time, self.by_clock or bool(times.zoned))

    def is_due(self, times: Times) -> bool:
        reached = times.now if self.by_clock else times.watermark
        return reached is not None and self.time <= reached


class Times(NamedTuple):
    """What the calls of one batch have in common."""

    now: int
    watermark: int | None
    zoned: bool | None  # Whether event times have a time zone. None without `on_time`.


class Context:
    """One call's view of one key. What the call changes is kept only if it returns."""

    __slots__ = ("_names_set", "_timers", "_times", "key", "state", "time")

    def __init__(
        self,
        key: Any,
        time: datetime,
        state: dict[Any, Any],
        timers: dict[str, Timer],
        names_set: list[str],
        times: Times,
    ) -> None:
        self.key = key  # The value of the PARTITION BY column, or a tuple unless there is exactly one.
        self.time = time  # The row's or the timer's. Without `on_time`, a row's is `now`.
        self.state = state
        self._timers = timers
        self._names_set = names_set
        self._times = times

    @property
    def now(self) -> datetime:
        """The time of processing, in UTC."""
        return as_datetime(self._times.now, True)

    @property
    def watermark(self) -> datetime | None:
        """The least of the tables', once all have one."""
        _, watermark, zoned = self._times
        return None if watermark is None else as_datetime(watermark, bool(zoned))

    @property
    def timers(self) -> dict[str, datetime]:
        """A copy of those that are set."""
        return {name: timer.moment(self._times) for name, timer in self._timers.items()}

    def set_timer(self, name: str, time: datetime, *, processing_time: bool = False) -> None:
        """In place of any with this name. It goes by the watermark if the call has `on_time`."""
        if not isinstance(name, str) or not name.isprintable():
            raise TypeError(f"a timer's name must be a printable str, not {name!r}")
        if not isinstance(time, datetime):
            raise TypeError(f"a timer's time must be a datetime, not {type(time).__qualname__}")
        zoned = self._times.zoned
        if by_clock := bool(processing_time) or zoned is None:
            time = time if time.tzinfo else time.astimezone(UTC)
        elif zoned != (time.utcoffset() is not None):
            raise TypeError(f"the timer's time must have {'a' if zoned else 'no'} time zone, like ctx.time")
        if len(self._timers) >= MAX_TIMERS and name not in self._timers:
            raise OverflowError(f"one key may have at most {MAX_TIMERS} timers")
        self._timers[str(name)] = Timer(as_number(time), by_clock)
        self._names_set.append(name)

    def clear_timer(self, name: str) -> None:
        """It need not be set."""
        self._timers.pop(name, None)

    def clear(self) -> None:
        """Forgets this key: its state and its timers."""
        self.state.clear()
        self._timers.clear()
