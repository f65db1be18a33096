"""Waiting on the event loop for something that a cancel or a timeout may cut short."""

from __future__ import annotations

import asyncio

from msgspec import Struct

from server.statements.execution import Interrupt


class Signal(Struct, eq=False):
    """Wakes the one statement that waits on it. Being woken proves nothing: look again."""

    _future: asyncio.Future[bool] | None = None

    def wake(self, in_time: bool = True) -> None:
        if self._future is not None and not self._future.done():
            self._future.set_result(in_time)

    async def wait(self, interrupt: Interrupt, timeout: float | None = None) -> bool:
        """False if the time ran out."""
        interrupt.check()
        loop = asyncio.get_running_loop()
        future = self._future = loop.create_future()
        timer = None if timeout is None else loop.call_later(timeout, self.wake, False)
        interrupt.wake = self.wake
        try:
            in_time: bool = await future
        finally:
            self._future = interrupt.wake = None
            if timer is not None:
                timer.cancel()
        interrupt.check()
        return in_time
