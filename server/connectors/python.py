"""The connector `python`: a user's own class, in a child process."""

from __future__ import annotations

import math
import re
import time as clock
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ivm.batches.zset import ZSet
from ivm.errors import SqlError
from server.connectors.base import Connector, Delivery, Mode, Position, Rejected, Rows, Sink, Source, Table
from server.connectors.formats import format_named
from server.connectors.options import Options
from server.python.process import Child, Overdue

_HANDLERS = "server.python.child.connector"
_FRAME = re.compile(r'^ *File "(?:.*/)?(.*)", line (\d+)', re.MULTILINE)
_CALL_SECONDS = 60.0
_CLOSE_SECONDS = 1.0
_JSON = Options({"json.timestamp-format.standard": "ISO-8601"})


class _Child(Child):
    def __init__(self, table: Table) -> None:
        options = table.options
        given = {name: options.text(name) for name in options.names()}
        self._patience = options.seconds("timeout") or _CALL_SECONDS
        self._hurried_at = math.inf
        super().__init__()
        try:
            self.run("open", given["class"], given)
        except BaseException:
            self.close()
            raise

    def begin(self, method: str, *arguments: Any) -> None:
        self.ask(f"{_HANDLERS}:{method}", *arguments, timeout=self._patience, check=self._check)

    def finish(self) -> Any:
        try:
            return self.answer(self._patience, self._check)
        except Overdue:
            raise TimeoutError(
                f"the class gave no answer within its timeout of {self._patience:g} seconds"
            ) from None
        except SqlError as error:
            places = [f" ({file}, line {line})" for file, line in _FRAME.findall(error.context or "")]
            raise ChildProcessError(error.message + "".join(places[-1:])) from None

    def run(self, method: str, *arguments: Any) -> Any:
        self.begin(method, *arguments)
        return self.finish()

    def hurry(self) -> None:
        self._hurried_at = clock.monotonic()

    def _check(self) -> None:
        if clock.monotonic() - self._hurried_at > _CLOSE_SECONDS:
            raise TimeoutError(f"the class gave no answer within {_CLOSE_SECONDS:g} s of being told to stop")

    def close(self) -> None:
        self.hurry()
        with suppress(OSError):
            if not self.busy:
                self.run("optional", "close")
        super().close()


class _UserSource(Source):
    def __init__(self, table: Table, position: Position) -> None:
        self._decoder = format_named("json").decoder(table.fields, _JSON, table.locale)
        self._child = _Child(table)
        self._start: list[Position] = [position]
        self._asked = self._idle = 0  # How many reads have begun, and the last that found nothing.
        self._stored: list[Position] = []

    def read(self, timeout: float) -> Delivery | None:
        child = self._child
        if self._start:
            child.run("start", self._start.pop())
        if not child.busy:
            if self._stored:
                child.run("optional", "stored", self._stored.pop())
            if self._idle == self._asked > 0:
                child.has_answer(timeout)  # A rest, since it has just said that it has nothing.
            self._asked += 1
            child.begin("read")
        if not child.has_answer(timeout):
            return None
        if isinstance(step := child.finish(), bool):
            self._idle, self.finished = self._asked, not step
            return None
        messages, position = step
        batch, _, failures = self._decoder.decode(messages)
        rejected = (
            Rejected(problem, f"position {position}", messages[at]) for at, problem in failures.items()
        )
        return Delivery([Rows(batch), *rejected], position)

    def catch_up(self) -> Callable[[], bool]:
        asked = self._asked
        return lambda: self._idle > asked

    def stored(self, position: Position) -> None:
        self._stored = [position]

    def close(self) -> None:
        self._child.close()


class _UserSink(Sink):
    def __init__(self, table: Table) -> None:
        self._fields = [(each.name, each.type) for each in table.fields]
        self._child = _Child(table)

    def delivered(self) -> int | None:
        return None if (time := self._child.run("optional", "delivered")) is None else int(time)

    def write(self, batch: ZSet, time: int) -> None:
        self._child.run("write", self._fields, list(batch.columns), batch.weights.tolist(), time)

    def commit(self, time: int) -> None:
        self._child.run("optional", "commit", time)

    def hurry(self) -> None:
        self._child.hurry()

    def close(self) -> None:
        self._child.close()


class Python(Connector):
    options = ("*",)  # The class gets them all.
    reads = True
    writes = tuple(Mode)

    def check(self, table: Table) -> None:
        table.options.seconds("timeout")
        if not re.fullmatch(r"\w+(\.\w+)*[.:]\w+", table.options.text("class")):
            raise table.options.invalid("class", "a module and a class, as in 'package.module.Name'")

    def open_source(self, tables: Sequence[Table], positions: Sequence[Position], preview: bool) -> Source:
        return _UserSource(tables[0], positions[0])

    def open_sink(self, table: Table) -> Sink:
        return _UserSink(table)


CONNECTOR = Python()
