"""The child process that runs a user's source or sink. It is run by its path, and imports nothing of ours."""

from __future__ import annotations

import base64
import datetime
import decimal
import importlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import msgspec

_READERS: dict[str, Callable[[Any], Any]] = {
    "timestamp": datetime.datetime.fromisoformat,
    "timestamptz": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "numeric": decimal.Decimal,
    "float4": float,
    "float8": float,
    "bytea": base64.b64decode,
}


class Host:
    def __init__(self) -> None:
        self._steps: Iterator[Any] = iter(())
        self._decode = msgspec.json.Decoder(float_hook=decimal.Decimal).decode

    def open(self, name: str, options: dict[str, str], types: dict[str, str]) -> None:
        sys.path[:0] = filter(None, [options.get("path")])
        module, _, attribute = name.replace(":", ".").rpartition(".")
        self._user = getattr(importlib.import_module(module), attribute)(options)
        self._readers = {column: _READERS[type] for column, type in types.items() if type in _READERS}

    def start(self, position: Any) -> None:
        self._steps = iter(self._user.read(position))

    def read(self) -> tuple[list[bytes], Any] | bool:
        """True if there is nothing now, and False if there will never be."""
        step: Any = next(self._steps, False)
        if not step:
            return step is not False
        rows, position = step
        return list(map(msgspec.json.encode, rows)), msgspec.json.decode(msgspec.json.encode(position))

    def write(self, messages: list[bytes], diffs: list[int], tick: int) -> None:
        rows = list(map(self._decode, messages))
        for row in rows:
            row.update(
                (name, read(row[name])) for name, read in self._readers.items() if row[name] is not None
            )
        self._user.write(list(zip(rows, diffs, strict=True)), tick)

    def optional(self, method: str, *arguments: Any) -> Any:
        return getattr(self._user, method)(*arguments) if hasattr(self._user, method) else None


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server closes it in order.
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    server, host = Connection(int(sys.argv[1])), Host()
    while True:
        try:
            method, arguments = server.recv()
        except (EOFError, OSError):
            return
        try:
            server.send((getattr(host, method)(*arguments), None))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{os.path.basename(place.filename)}, line {place.lineno}"
            server.send((None, f"{type(error).__name__}: {error} ({where})"))


if __name__ == "__main__":
    main()
