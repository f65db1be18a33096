"""The server's log: one line for each event, on standard error, as key=value pairs or as JSON.

Modules log a constant message through `logging`, and pass what varies as `extra` fields.
"""

from __future__ import annotations

import json
import logging
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from queue import Full, Queue
from typing import Any

MAX_FIELD_CHARACTERS = 8000
MAX_WAITING_LINES = 1000

_FLUSH_SECONDS = 2.0
_OWN_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message"}
_BARE = re.compile(r"[\w.:/+@-]+", re.ASCII)

Fields = dict[str, Any]


def _pairs(fields: Fields) -> str:
    texts = ((key, str(value)) for key, value in fields.items())
    return " ".join(f"{key}={text if _BARE.fullmatch(text) else json.dumps(text)}" for key, text in texts)


# Both escape all but printable ASCII, so no text can start a line of its own or steer a terminal.
FORMATS: dict[str, Callable[[Fields], str]] = {"text": _pairs, "json": json.dumps}


def _shortened(value: object) -> object:
    if isinstance(value, int | float):
        return value
    text, half = str(value), MAX_FIELD_CHARACTERS // 2
    return text if len(text) <= MAX_FIELD_CHARACTERS else f"{text[:half]}...{text[-half:]}"


def _fields(record: logging.LogRecord) -> Fields:
    fields = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "message": record.getMessage(),
        **{key: value for key, value in vars(record).items() if key not in _OWN_ATTRIBUTES},
        "traceback": logging.Formatter().formatException(record.exc_info) if record.exc_info else None,
    }
    return {key: _shortened(value) for key, value in fields.items() if value is not None}


class _Handler(logging.Handler):
    """A thread writes the lines, so the server goes on when nobody reads them. It then drops some."""

    def __init__(self, render: Callable[[Fields], str]) -> None:
        super().__init__()
        self._render = render
        self._lines: Queue[bytes | None] = Queue(MAX_WAITING_LINES)
        self._dropped = 0
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        fields = _fields(record) | ({"lines_dropped": self._dropped} if self._dropped else {})
        try:
            self._lines.put_nowait(f"{self._render(fields)}\n".encode())
            self._dropped = 0
        except Full:
            self._dropped += 1

    def _write(self) -> None:
        while (line := self._lines.get()) is not None:
            with suppress(OSError):
                while line:
                    line = line[os.write(2, line) :]

    def finish(self) -> None:
        with suppress(Full):
            self._lines.put(None, timeout=_FLUSH_SECONDS)
            self._writer.join(_FLUSH_SECONDS)


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    name = failure.thread and failure.thread.name
    logging.getLogger(__name__).error("a thread has failed", exc_info=failure.exc_value, extra={"task": name})


@contextmanager
def logging_to_stderr(level: str = "warning", format: str = "text") -> Iterator[None]:
    """Libraries log only their warnings and errors: at lower levels they may quote passwords."""
    handler, root = _Handler(FORMATS[format]), logging.getLogger()
    number = logging.getLevelNamesMapping()[level.upper()]
    root.addHandler(handler)
    root.setLevel(max(number, logging.WARNING))
    logging.getLogger("server").setLevel(number)
    logging.captureWarnings(True)
    threading.excepthook = _thread_failed
    try:
        yield
    finally:
        root.removeHandler(handler)
        handler.finish()
