"""Unit tests of a process table function, with no server."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from typing import Any

from ivm.python.context import Times, as_datetime, as_number
from ivm.python.process import Memory, Processor
from ivm.python.rows import row_class
from ivm.python.state import unpack

Output = list[tuple[Any, ...]]


class ProcessHarness:
    """Calls a class as a view does, except that only the test moves the watermark and the clock.

    Each method that calls it returns the rows that it emitted: the key's columns, then the function's.
    If a call raises, so does the method, and the key's state and other timers stay as they were.
    """

    def __init__(
        self,
        function: type,
        partition_by: Mapping[str, str | Sequence[str]],
        *,
        on_time: str | Sequence[str] = (),
        arguments: Mapping[str, Any] | None = None,
        now: datetime = datetime(2000, 1, 1, tzinfo=UTC),
    ) -> None:
        """`partition_by` has each table argument's key columns, and `arguments` the other arguments.

        Both go by the names of `eval`'s parameters.
        """
        instance = function()
        self._processor = Processor(instance, _as_tuple)
        self._keys = {table: _names(columns) for table, columns in partition_by.items()}
        self._on_time = _names(on_time)
        self._parameters = list(inspect.signature(instance.eval).parameters)[1:]
        self._arguments = {**dict.fromkeys(self._keys), **(arguments or {})}
        if set(self._parameters) != set(self._arguments):
            raise TypeError(f"eval takes {self._parameters} after ctx, but was given {list(self._arguments)}")
        self._times = Times(as_number(now.astimezone(UTC)), None, False if self._on_time else None)
        self._memories: dict[tuple[Any, ...], Memory] = {}

    def insert(self, table: str, /, **row: Any) -> Output:
        return self._deliver("eval", table, row)

    def retract(self, table: str, /, **row: Any) -> Output:
        return self._deliver("retract", table, row)

    def advance_watermark(self, time: datetime) -> Output:
        if not self._on_time:
            raise ValueError("there is no watermark without on_time")
        _, watermark, _ = self._times
        watermark = as_number(time) if watermark is None else max(watermark, as_number(time))
        self._times = self._times._replace(watermark=watermark, zoned=time.utcoffset() is not None)
        return self._fire(list(self._memories))

    def advance_clock(self, by: timedelta) -> Output:
        if by < timedelta(0):
            raise ValueError("the clock cannot go back")
        self._times = self._times._replace(now=as_number(as_datetime(self._times.now, True) + by))
        return self._fire(list(self._memories))

    @property
    def state(self) -> dict[Any, dict[Any, Any]]:
        """A copy, for each key that has any."""
        return {each.key: unpack(each.state) for each in self._memories.values() if each.state}

    @property
    def timers(self) -> dict[Any, dict[str, datetime]]:
        """By name, for each key that has any."""
        return {
            each.key: {name: timer.moment(self._times) for name, timer in each.timers.items()}
            for each in self._memories.values()
            if each.timers
        }

    def _deliver(self, method: str, table: str, row: Mapping[str, Any]) -> Output:
        if table not in self._keys:
            raise ValueError(f"{table!r} is not one of the table arguments, {list(self._keys)}")
        if missing := [name for name in self._keys[table] if name not in row]:
            raise ValueError(f"the row lacks its key column {missing[0]!r}")
        key, time = tuple(row[name] for name in self._keys[table]), as_datetime(self._times.now, True)
        if self._on_time:
            times = [row[name] for name in self._on_time if isinstance(row.get(name), datetime)]
            if len(times) != 1:
                raise ValueError(f"the row needs one datetime, in {' or '.join(self._on_time)}")
            (time,) = times
            self._times = self._times._replace(zoned=time.utcoffset() is not None)
        given = {**self._arguments, table: row_class(tuple(row))(row.values())}
        memory = self._memories.setdefault(key, Memory(key[0] if len(key) == 1 else key))
        (rows,) = self._processor.run(
            memory, self._times, [(method, time, [given[at] for at in self._parameters])]
        )
        return [key + each for each in rows] + self._fire([key])

    def _fire(self, keys: Sequence[tuple[Any, ...]]) -> Output:
        return [
            key + row
            for key in keys
            for name, timer in self._memories[key].due_timers(self._times)
            for row in self._processor.fire(self._memories[key], self._times, name, timer)
        ]


def _names(columns: str | Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def _as_tuple(row: Any) -> tuple[Any, ...]:
    """The harness does not know the declared columns, so it takes a dict's values in their order."""
    values = row.values() if isinstance(row, dict) else row if isinstance(row, tuple | list) else [row]
    return deepcopy(tuple(values))
