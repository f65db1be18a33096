"""Making sure that a signal ends a command through its `with` blocks."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_AGAIN_SECONDS = 0.02


@contextmanager
def interruptible() -> Iterator[None]:
    """Python drops what is raised in a callback from C or a finalizer, so such a signal is sent again."""
    usual, thread = sys.unraisablehook, threading.get_ident()

    def dropped(event: sys.UnraisableHookArgs) -> None:
        if issubclass(event.exc_type, KeyboardInterrupt | SystemExit):
            threading.Timer(_AGAIN_SECONDS, signal.pthread_kill, (thread, signal.SIGTERM)).start()
        else:
            usual(event)

    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = dropped
    try:
        yield
    finally:
        sys.unraisablehook = usual
