"""A user's exception as a client sees it.

A failure has to read the same in every process, or retracting its row would not cancel it. So it shows no
address and no directory that the code is installed in.
"""

from __future__ import annotations

import os
import pkgutil
import re
import traceback
from pathlib import Path

from ivm.errors import SqlError, SqlState

_OURS = (
    *(f"{Path(__file__).parents[3] / name}{os.sep}" for name in ("server", "ivm")),
    "<frozen ",
    pkgutil.__file__,
)
_ADDRESS = re.compile(r" at 0x[0-9a-f]+>")
_DIRECTORY = re.compile(r'(?<=  File ")/[^"\n]*/(?=[^/"\n]+/[^/"\n]+", line )')
_LONGEST_MESSAGE = 2000
_LONGEST_TRACEBACK = 8000
_MOST_FRAMES = 20
_MOST_REMEMBERED = 1000
_STACKS: dict[tuple[object, ...], str] = {}  # Many rows fail in one place, and quoting its source is slow.


def explained(error: BaseException, name: str | None = None) -> SqlError:
    """The traceback is the error's context. `name` is the function's."""
    where = f'Python function "{name}"' if name else ""
    if isinstance(error, SqlError):
        error.context = error.context or where or None
        return error.with_traceback(None)
    report = traceback.TracebackException(type(error), error, None, limit=-_MOST_FRAMES, compact=True)
    message = f"{type(error).__name__}: {report}" if str(report) else type(error).__name__
    lines = list(report.format())
    last = len(lines) - len(list(report.format_exception_only()))
    lines.insert(max(last, 0), _stack(error))
    context = _DIRECTORY.sub("", "".join(lines))[-_LONGEST_TRACEBACK:] + where
    return SqlError(
        SqlState.EXTERNAL_ROUTINE_EXCEPTION, _as_text(message[:_LONGEST_MESSAGE]), context=_as_text(context)
    )


def _stack(error: BaseException) -> str:
    places, link = [], error.__traceback__
    while link is not None:
        if not (code := link.tb_frame.f_code).co_filename.startswith(_OURS):
            places.append((code, code.co_filename, link.tb_lasti))
        link = link.tb_next
    if (key := tuple(places[-_MOST_FRAMES:])) not in _STACKS:
        if len(_STACKS) >= _MOST_REMEMBERED:
            _STACKS.clear()
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(_OURS)
        ]
        listed = "".join(traceback.format_list(frames[-_MOST_FRAMES:]))
        _STACKS[key] = listed and f"Traceback (most recent call last):\n{listed}"
    return _STACKS[key]


def _as_text(text: str) -> str:
    return _ADDRESS.sub(">", text).replace("\0", "\\0").encode(errors="backslashreplace").decode()
