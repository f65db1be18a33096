"""Makes many calls at once, and reports each as it ends. The server decides which to make, and when.

An opener gives the predictor, which takes a list for each argument and returns a result for each row.
"""

from __future__ import annotations

import asyncio
import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

from ivm.batches.zset import as_list
from ivm.errors import SqlError, SqlState
from ivm.python.code import Code, Shape
from ivm.python.columns import Failures, from_python, to_python
from ivm.types import SqlType, definition
from server.python.child import functions, main
from server.python.child.loading import handler_named, imported, load
from server.python.child.tracebacks import explained

Predictor: TypeAlias = Callable[..., Any]


class Failure(NamedTuple):
    """Of a whole call."""

    error: SqlError
    passing: bool = True  # Another try may succeed.
    by_row: bool = False  # One of its rows may be to blame.
    retry_after: float | None = None  # If the service is limiting its callers: the seconds that it asks for.


class CallFailed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Task(NamedTuple):
    """All that a child needs to know."""

    opener: str  # `package.module:function`, which takes the settings.
    settings: tuple[Any, ...]
    name: str
    types: tuple[SqlType, ...]
    result: SqlType
    concurrency: int
    timeout: float


class Stored(NamedTuple):
    """A result that is a physical value already."""

    value: Any


def timed_out(seconds: float) -> SqlError:
    return SqlError(SqlState.EXTERNAL_ROUTINE_EXCEPTION, f"the call timed out after {seconds:g} s")


def serve(task: Task) -> None:
    """Its first reply says that the predictor is ready. From then on it has the connection to itself."""
    predictor = handler_named(task.opener)(*task.settings)
    main.reply(None)
    try:
        asyncio.run(_Calls(task, predictor).run())
    finally:
        os._exit(1)


class _Calls:
    def __init__(self, task: Task, predictor: Predictor) -> None:
        self._task = task
        self._predictor = predictor
        self._threads = ThreadPoolExecutor(task.concurrency)
        self._running: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        await asyncio.to_thread(self._listen, asyncio.get_running_loop())

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        """It never waits to send, so the server can always be heard."""
        while (calls := main.request()) is not None:
            loop.call_soon_threadsafe(self._start, calls)
        os._exit(0)

    def _start(self, calls: Iterable[tuple[int, list[tuple[Any, ...]]]]) -> None:
        for number, rows in calls:
            self._running.add(started := asyncio.create_task(self._call(number, rows)))
            started.add_done_callback(self._running.discard)

    async def _call(self, number: int, rows: list[tuple[Any, ...]]) -> None:
        outcome: Failure | list[Any]
        try:
            outcome = await self._results(rows)
        except CallFailed as failed:
            outcome = failed.failure
        except BaseException as error:
            wait = getattr(error, "retry_after", None)
            wait = float(wait) if isinstance(wait, int | float) and 0 <= wait < math.inf else None
            outcome = Failure(explained(error, self._task.name), by_row=wait is None, retry_after=wait)
        main.reply((number, outcome))

    async def _results(self, rows: list[tuple[Any, ...]]) -> list[Any]:
        """For each row, a physical value or a SqlError."""
        task, failures = self._task, Failures()
        given = zip(zip(*rows, strict=True), task.types, strict=True)
        columns = [to_python(list(column), type, failures) for column, type in given]
        if failures:
            raise CallFailed(Failure(next(iter(failures.values())), passing=False, by_row=True))
        results = _as_list(await self._predict(columns), len(rows))
        special = {at: each for at, each in enumerate(results) if isinstance(each, SqlError | Stored)}
        plain = [None if at in special else each for at, each in enumerate(results)]
        values = as_list(from_python(plain, task.result, failures), definition(task.result).kind)
        for at, each in (special | failures).items():
            values[at] = each.value if isinstance(each, Stored) else each
        return values

    async def _predict(self, columns: list[list[Any]]) -> Any:
        if not inspect.iscoroutinefunction(self._predictor):  # Only the end of the process stops a thread.
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._in_thread, columns)
        try:
            async with asyncio.timeout(self._task.timeout) as limit:
                return await self._predictor(*columns)
        except TimeoutError:
            if limit.expired():
                raise CallFailed(Failure(timed_out(self._task.timeout))) from None
            raise

    def _in_thread(self, columns: list[list[Any]]) -> list[Any]:
        return _as_list(self._predictor(*columns), len(columns[0]))


def _as_list(results: Any, count: int) -> list[Any]:
    if isinstance(results, Iterable) and not isinstance(results, str | bytes | Mapping):
        if len(listed := list(results)) == count:
            return listed
        found = f"one of length {len(listed)}"
    else:
        found = f"a Python {type(results).__name__}"
    message = f"predict has to return a list of length {count}, not {found}"
    raise CallFailed(Failure(SqlError(SqlState.EXTERNAL_ROUTINE_EXCEPTION, message), passing=False))


def open_function(code: Code, result: SqlType) -> Predictor:
    function = load(code)

    async def call(*columns: Sequence[Any]) -> list[Any]:
        given = function(*(column[0] for column in columns))
        value = [row async for row in given] if inspect.isasyncgen(given) else await given
        if code.shape is not Shape.ASYNC_TABLE:
            return [value]
        rows, failures = functions.table(lambda: value, code.name, (), result, (), 1)
        return [failures.get(0) or Stored(as_list(rows, definition(result).kind)[0])]

    return call


def open_class(options: dict[str, str]) -> Predictor:
    found = getattr(imported(options["class"], options.get("path"))(options), "predict", None)
    if not callable(found):
        raise SqlError(SqlState.INVALID_OBJECT_DEFINITION, f'{options["class"]} has no method "predict"')
    predictor: Predictor = found
    return predictor
