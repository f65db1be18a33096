"""The connector `python`: a user's own class, in a child process. Rows cross over as JSON."""

from __future__ import annotations

import re
import subprocess
import sys
import time as clock
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from ivm.types import definition
from ivm.zset import ZSet
from server.connectors.base import Connector, Delivery, Mode, Position, Rejected, Rows, Sink, Source, Table
from server.connectors.formats import format_named
from server.connectors.options import Options

_HOST = str(Path(__file__).with_name("python_host.py"))
_CALL_SECONDS = 60.0
_CLOSE_SECONDS = 1.0
_POLL_SECONDS = 0.1
_JSON = Options({"json.timestamp-format.standard": "ISO-8601"})


class _Child:
    def __init__(self, table: Table) -> None:
        options = table.options
        given = {name: options.text(name) for name in options.names()}
        self._patience = options.seconds("timeout") or _CALL_SECONDS
        self._pipe, theirs = Pipe()
        self.busy = False
        with theirs:
            command = [
                sys.executable,
                "-P",
                "-u",
                _HOST,
                str(theirs.fileno()),
            ]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        try:
            self.call(
                "open",
                given["class"],
                given,
                {each.name: definition(each.type).name for each in table.fields},
            )
        except BaseException:
            self.close()
            raise

    def ask(self, method: str, *arguments: Any) -> None:
        self.busy = True
        self._pipe.send((method, arguments))

    def has_answer(self, timeout: float) -> bool:
        return self._pipe.poll(timeout)

    def answer(self) -> Any:
        try:
            result, problem = self._pipe.recv()
        except (EOFError, OSError):
            raise ChildProcessError(f"its process ended with status {self._process.wait()}") from None
        self.busy = False
        if problem is not None:
            raise ChildProcessError(problem)
        return result

    def call(self, method: str, *arguments: Any) -> Any:
        self.ask(method, *arguments)
        began = clock.monotonic()
        while not self.has_answer(_POLL_SECONDS):
            if clock.monotonic() - began > self._patience:
                raise TimeoutError(
                    f"the class gave no answer within its timeout of {self._patience:g} seconds"
                )
        return self.answer()

    def hurry(self) -> None:
        self._patience = _CLOSE_SECONDS

    def close(self) -> None:
        self.hurry()
        with suppress(OSError):
            if not self.busy:
                self.call("optional", "close")
        self._pipe.close()
        self._process.kill()
        self._process.wait()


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
            child.call("start", self._start.pop())
        if not child.busy:
            if self._stored:
                child.call("optional", "stored", self._stored.pop())
            if self._idle == self._asked > 0:
                child.has_answer(timeout)  # A rest, since it has just said that it has nothing.
            self._asked += 1
            child.ask("read")
        if not child.has_answer(timeout):
            return None
        if isinstance(step := child.answer(), bool):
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
        self._encoder = format_named("json").encoder(table.fields, _JSON, table.locale, table.name)
        self._child = _Child(table)

    def delivered(self) -> int | None:
        return None if (time := self._child.call("optional", "delivered")) is None else int(time)

    def write(self, batch: ZSet, time: int) -> None:
        self._child.call("write", self._encoder.encode(batch), batch.weights.tolist(), time)

    def commit(self, time: int) -> None:
        self._child.call("optional", "commit", time)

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
