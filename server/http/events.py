"""A subscription's rows as server-sent events, one for each tick.

The rows come as COPY's CSV, with a delimiter and a quote that JSON never holds, so that they can be reworded
many at a time. An event is passed on as it grows, however large its tick.
"""

from __future__ import annotations

import re

COPY_OPTIONS = r"FORMAT csv, DELIMITER E'\x01', QUOTE E'\x02'"

# tw_time, tw_progress, tw_diff and the row. The row is quoted if a json column has line breaks.
_PROGRESS = re.compile(rb"\x01t\x01\x01\n")
_START = re.compile(rb"(?:^|\n)\d+\x01f\x01")
_BREAKS = bytes.maketrans(b"\r\n", b"  ")
_QUIET_SECONDS = 15  # Proxies close what is silent for long.


def _changes(lines: bytes) -> bytes:
    """Each one follows a comma."""
    opened = _START.sub(b'},{"diff":', lines[:-1])
    return opened[1:].replace(b"\x01", b',"row":').translate(_BREAKS, b"\x02") + b"}"


class Events:
    def __init__(self, snapshot: bool) -> None:
        self._snapshot = snapshot  # It has yet to end.
        self._told = 0  # The time of the last id.
        self.is_open = False  # An event is partly written.

    def reword(self, lines: bytes) -> bytes:
        output: list[bytes] = []
        start = 0
        for mark in _PROGRESS.finditer(lines):
            line = lines.rfind(b"\n", 0, mark.start()) + 1
            output += self._rows(lines[start:line]), self._progress(int(lines[line : mark.start()]))
            start = mark.end()
        return b"".join((*output, self._rows(lines[start:])))

    def _opening(self, time: int) -> bytes:
        self.is_open = True
        snapshot = b"true" if self._snapshot else b"false"
        return b'id: %d\ndata: {"time":%d,"snapshot":%s,"changes":[' % (time, time, snapshot)

    def _rows(self, lines: bytes) -> bytes:
        if not lines:
            return b""
        changes = _changes(lines)
        return changes if self.is_open else self._opening(int(lines[: lines.index(1)])) + changes[1:]

    def _progress(self, time: int) -> bytes:
        if self.is_open or self._snapshot:
            opening = b"" if self.is_open else self._opening(time)
            self.is_open, self._snapshot, self._told = False, False, time
            return opening + b"]}\n\n"
        if time < self._told + _QUIET_SECONDS * 1_000_000 or not self._told:
            self._told = self._told or time
            return b""
        self._told = time
        return b"id: %d\n\n" % time  # It is no event, but moves the place from which a browser resumes.
