"""Runs a process table function over a batch of rows, or over the timers that are due."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

import msgspec

from ivm.batches.zset import Sizes, Vector, as_array, as_list
from ivm.errors import SqlError, SqlState
from ivm.python.batches import Arrivals, Fields, Reply, Request
from ivm.python.columns import Failures, to_python
from ivm.python.context import Timer, as_datetime
from ivm.python.process import Call, Memory, Processor
from ivm.python.rows import row_class
from ivm.python.values import fields_of, reader, writer
from ivm.types import TIMESTAMP, TIMESTAMPTZ, SqlType, definition
from ivm.types.calendar import INFINITY
from server.python.child.main import progress
from server.python.child.tracebacks import explained
from storage.kinds import Kind

# A small state is read and written for each call. A larger one serves a call for each so many of its bytes,
# so that a state which grows with its key's rows does not take quadratic time.
_SMALL_STATE_BYTES, _BYTES_PER_CALL = 2048, 128

_encode_timers = msgspec.msgpack.Encoder().encode
_decode_timers = msgspec.msgpack.Decoder(dict[str, Timer]).decode


def check_class(user: Any, count: int, methods: Sequence[str]) -> None:
    """For CREATE FUNCTION, which has `count` parameters."""
    if not inspect.isclass(user):
        raise _invalid("a function with a TABLE parameter must be a class")
    instance = user()
    for name in (*methods, *["on_timer"] * hasattr(instance, "on_timer")):
        if not callable(method := getattr(instance, name, None)):
            raise _invalid(f'class {user.__name__} has no method "{name}"')
        if inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method):
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, f"async def {name} is not supported")
        taken = 1 if name == "on_timer" else count
        try:
            inspect.signature(method).bind(*[None] * (1 + taken))
        except TypeError:
            wanted = "the timer's name" if name == "on_timer" else f"{count} argument{'s' * (count != 1)}"
            raise _invalid(f"{user.__name__}.{name} must take ctx and {wanted}") from None


def _invalid(message: str) -> SqlError:
    return SqlError(SqlState.INVALID_FUNCTION_DEFINITION, message)


@cache
def _instance(user: Any) -> Any:
    return user()


@lru_cache(maxsize=256)
def _row_writer(result: Fields) -> Callable[[Any], list[Any]]:
    names, writers = result.names, list(map(writer, result.types))

    def write(row: Any) -> list[Any]:
        is_whole = isinstance(row, tuple) or (isinstance(row, dict) and row.keys() == set(names))
        values = fields_of(row, names) if is_whole or len(names) > 1 else (row,)
        return [None if each is None else put(each) for put, each in zip(writers, values, strict=True)]

    return write


def _vector(values: list[Any], kind: Kind) -> Vector:
    return values if len(values) <= Sizes.small else as_array(values, kind)


def _rows(
    columns: Sequence[Vector], types: Sequence[SqlType], count: int, failures: Failures
) -> Iterator[Any]:
    values = [to_python(vector, type, failures) for vector, type in zip(columns, types, strict=True)]
    return zip(*values, strict=True) if values else iter([()] * count)


class _Batch:
    def __init__(self, user: type, request: Request) -> None:
        self._request = request
        self._processor = Processor(_instance(user), _row_writer(request.signature.result))
        self._bad_keys: Failures = {}
        keys = _rows(request.keys, request.signature.keys, len(request.states), self._bad_keys)
        self._memories = [
            Memory(key[0] if len(key) == 1 else key, state, _decode_timers(timers) if timers else {})
            for key, state, timers in zip(
                keys, as_list(request.states, Kind.BYTES), as_list(request.timers, Kind.BYTES), strict=True
            )
        ]
        self._emitted: list[tuple[int, int, int | None, list[Any]]] = []  # A call's place, key, time, rows.
        self._failed_rows: Failures = {}
        self._failed_timers: list[tuple[int, str, SqlError]] = []
        self.runs = 0

    def _calls(self, arrivals: Arrivals) -> Iterator[Call]:
        """A row that Python cannot hold is a failure by the time that its call is given."""
        signature, (now, _, zoned) = self._request.signature, self._request.times
        places = [at for at, type in enumerate(signature.scalars) if type is None]
        readers = [None if type is None else reader(type) for type in signature.scalars]
        rows = []
        for table, (fields, columns) in enumerate(zip(signature.tables, arrivals.columns, strict=True)):
            failures: Failures = {}
            values = _rows(columns, fields.types, arrivals.tables.count(table), failures)
            rows.append(map(row_class(fields.names), values))
            own = [at for at, each in enumerate(arrivals.tables) if each == table] if failures else []
            self._failed_rows.update((own[at], error) for at, error in failures.items())
        times = [as_datetime(now, True)] * len(arrivals.keys)
        if arrivals.times is not None:
            times = to_python(arrivals.times, TIMESTAMPTZ if zoned else TIMESTAMP, self._failed_rows)
        for table, weight, time in zip(arrivals.tables, arrivals.weights, times, strict=True):
            # Each call gets its own copy of an array or a document, since it may change it.
            arguments = [
                read(value) if read and value is not None else value
                for read, value in zip(readers, self._request.scalars, strict=True)
            ]
            arguments[places[table]] = next(rows[table])
            yield "eval" if weight > 0 else "retract", time, arguments

    def deliver(self, arrivals: Arrivals) -> None:
        times = None if arrivals.times is None else as_list(arrivals.times, Kind.INT64)
        waiting: dict[int, list[tuple[int, Call]]] = {}
        for place, (key, call) in enumerate(zip(arrivals.keys, self._calls(arrivals), strict=True)):
            if key in self._bad_keys:
                self._failed_rows[place] = self._bad_keys[key]
            if place in self._failed_rows:
                continue
            calls = waiting.pop(key, [])
            calls.append((place, call))
            size = len(self._memories[key].state or b"")
            if size > _SMALL_STATE_BYTES and len(calls) * _BYTES_PER_CALL < size:
                waiting[key] = calls
            else:
                self._run(key, calls, times)
        for key, calls in waiting.items():
            self._run(key, calls, times)
        self._emitted.sort(key=itemgetter(0))

    def _run(self, key: int, calls: list[tuple[int, Call]], times: list[int] | None) -> None:
        """Several calls that fail together are made again one by one, to find which is at fault."""
        self.runs += 1
        try:
            emitted = self._processor.run(
                self._memories[key], self._request.times, [each[1] for each in calls]
            )
        except BaseException as error:
            if len(calls) == 1:
                self._failed_rows[calls[0][0]] = explained(error, self._request.signature.name)
                return
        else:
            for (place, _), rows in zip(calls, emitted, strict=True):
                if rows:
                    self._emitted.append((place, key, times[place] if times else None, rows))
            return
        for call in calls:
            self._run(key, [call], times)

    def fire(self) -> None:
        times = self._request.times
        for key, memory in enumerate(self._memories):
            for name, timer in memory.due_timers(times):
                self.runs += 1
                try:
                    rows = self._processor.fire(memory, times, name, timer)
                except BaseException as error:
                    self._failed_timers.append((key, name, explained(error, self._request.signature.name)))
                else:
                    self._emitted.append((self.runs, key, None if timer.by_clock else timer.time, rows))

    def reply(self) -> Reply:
        def earliest(by_clock: bool) -> Vector:
            times = [
                min([time for time, kind in each.timers.values() if kind is by_clock], default=INFINITY)
                if each.timers
                else INFINITY
                for each in self._memories
            ]
            return _vector(times, Kind.INT64)

        rows = [row for *_, rows in self._emitted for row in rows]
        return Reply(
            _vector([each.state for each in self._memories], Kind.BYTES),
            _vector(
                [_encode_timers(each.timers) if each.timers else None for each in self._memories], Kind.BYTES
            ),
            earliest(by_clock=False),
            earliest(by_clock=True),
            [key for _, key, _, rows in self._emitted for _ in rows],
            _vector([time for _, _, time, rows in self._emitted for _ in rows], Kind.INT64),
            [
                _vector([row[at] for row in rows], definition(type).kind)
                for at, type in enumerate(self._request.signature.result.types)
            ],
            dict(sorted(self._failed_rows.items())),
            self._failed_timers,
        )


def serve(user: type, request: Request) -> Reply:
    batch = _Batch(user, request)
    with progress(lambda: batch.runs):
        if request.arrivals is None:
            batch.fire()
        else:
            batch.deliver(request.arrivals)
    return batch.reply()
