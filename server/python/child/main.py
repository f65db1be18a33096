"""A child's life: it answers requests until the server ends."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path
from typing import Any

from server.python.channel import Channel, encoded
from server.python.child.loading import handler_named
from server.python.child.tracebacks import explained

_WATCH_SECONDS = 0.05


class Reply(Enum):
    RESULT = 0
    ERROR = 1
    PROGRESS = 2


class _Progress:
    measure: Callable[[], object] | None = None
    sending = threading.Lock()


class _Server:
    channel: Channel


def reply(value: Any) -> None:
    """For a handler that never returns, and answers again and again."""
    message = encoded((Reply.RESULT, value))
    with _Progress.sending:
        _Server.channel.send(message)


def request() -> Any:
    """What `Child.send` next sends to such a handler, or None once the server has gone."""
    try:
        return _Server.channel.receive()
    except (EOFError, OSError):
        return None


@contextmanager
def progress(measure: Callable[[], object]) -> Iterator[None]:
    """For a handler that makes many calls: whenever the measure changes, the deadline starts again.

    Another thread looks at it now and then, so a row costs nothing.
    """
    _Progress.measure = measure
    try:
        yield
    finally:
        with _Progress.sending:
            _Progress.measure = None


def _watch(channel: Channel, lifeline: int) -> None:
    seen: object = None
    poll = select.poll()
    poll.register(lifeline, select.POLLIN)
    while not poll.poll(_WATCH_SECONDS * 1000):
        with _Progress.sending:
            now = (_Progress.measure, _Progress.measure()) if _Progress.measure else None
            if now is not None and now != seen:
                channel.send(encoded((Reply.PROGRESS, None)))
            seen = now
    os.killpg(0, signal.SIGKILL)


def serve(connection: int, lifeline: int) -> None:
    for each in (connection, lifeline):
        os.set_inheritable(each, False)
    # Code that never lets go of the GIL would keep the thread from noticing. On Linux, SIGIO kills.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    with suppress(OSError):  # When memory runs out, Linux should kill this and not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    channel = _Server.channel = Channel(socket.socket(fileno=connection))
    threading.Thread(target=_watch, args=(channel, lifeline), daemon=True).start()
    while True:
        try:
            handler, arguments = channel.receive()
        except (EOFError, OSError):
            return
        try:
            reply = encoded((Reply.RESULT, handler_named(handler)(*arguments)))
        except BaseException as error:
            reply = encoded((Reply.ERROR, explained(error)))
        with _Progress.sending:
            channel.send(reply)
        del arguments, reply
