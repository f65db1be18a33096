"""`debug` and `template` for the console. The server runs this module, and sends a trial as one line.

The answer is lines of JSON, as from /sql.
"""

from __future__ import annotations

import os
import re
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import click
import msgspec

from server.console.trial import END, Trial
from tidewell.child import ChildError, follow_parent
from tidewell.commands.debug import debug, source_headers
from tidewell.commands.report import Report, Row

_ROWS_IN_A_LINE = 1000
_LONGEST_NAME = 60
_FLAGS_IN_THE_PAGE = {"with --option NAME=VALUE": 'under "How to read the files"', "a --mock": "a file"}


def _write(data: bytes) -> None:
    """Without a buffer, which Python would try again, and complain of, after the server has hung up."""
    with suppress(ConnectionError):  # The end of our input stops the run, and must be alone in doing so.
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]


def _send(type: str, **fields: object) -> None:
    _write(msgspec.json.encode({"type": type, **fields}) + b"\n")


class JsonReport(Report):
    def line(self, text: str) -> None:
        _send("log", text=text.strip("\n"))

    def warning(self, text: str) -> None:
        _send("notice", severity="WARNING", message=text)

    def script(self, statements: Iterable[str]) -> None:
        """The console shows it already."""

    def output(self, name: str, columns: Mapping[str, int], rows: Counter[Row]) -> None:
        _send("columns", name=name, columns=[{"name": each, "oid": oid} for each, oid in columns.items()])
        remaining = rows.elements()
        while some := list(islice(remaining, _ROWS_IN_A_LINE)):
            _send("rows", rows=some)
        _send("complete")


def _saved(work: Path, number: int, name: str, data: bytes) -> Path:
    (directory := work / str(number)).mkdir()
    path = directory / (re.sub(r"[^\w .-]", "_", name)[-_LONGEST_NAME:].lstrip(".") or "mock")
    path.write_bytes(data)
    return path


def _run(action: str, trial: Trial, work: Path) -> None:
    script = _saved(work, 0, "script", trial.sql.encode())
    if action == "template":
        for name, header in source_headers(script, trial.parameters).items():
            _send("source", name=name, header=header.decode())
        return
    uploads = enumerate(trial.mocks.items(), 1)
    files = {table: str(_saved(work, number, each.name, each.data)) for number, (table, each) in uploads}
    debug(script, trial.parameters, files, trial.options, f"{trial.seconds} s", trial.step, JsonReport())


def _answer(action: str, trial: Trial, work: Path) -> None:
    try:
        _run(action, trial, work)
    except (click.ClickException, ChildError) as error:
        message = re.sub(rf"{re.escape(str(work))}/\d+/", "", str(error))
        for flag, place in _FLAGS_IN_THE_PAGE.items():
            message = message.replace(flag, place)
        line = re.match(r"(?:script, )?line (\d+)", message)
        _send("error", message=message.removeprefix("script, "), line=line and int(line[1]))
    _write(END)


def main(action: str, parent: str) -> None:
    with suppress(SystemExit, ConnectionError):  # The server has hung up.
        if (line := sys.stdin.buffer.readline()).endswith(b"\n"):
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            follow_parent()
            with tempfile.TemporaryDirectory(dir=parent) as work:
                _answer(action, msgspec.json.decode(line, type=Trial), Path(work))
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(OSError):
        os.rmdir(parent)  # A server that was killed cannot.


if __name__ == "__main__":
    main(*sys.argv[1:])
