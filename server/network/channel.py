"""One client's socket, and the coroutine that talks over it.

The coroutine is resumed straight from the socket's callback and runs until it has to wait. A Task would
put a turn of the event loop between each request and its answer. It may await futures, but nothing that
needs a current task, such as `asyncio.timeout`.
"""

from __future__ import annotations

import asyncio
import ssl
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar, cast

from ivm.errors import SqlError, SqlState
from server.operations.memory import out_of_memory
from server.statements.execution import Interrupt
from storage.memory import OutOfMemory, require_room
from wire.frontend import MessageReader

MAX_BACKLOG_BYTES = 8 << 20  # Of input; beyond it the socket is not read.
MAX_UNSENT_BYTES = 64 << 10  # Of output, besides the kernel's; beyond it the coroutine waits for the client.
STEPS_PER_TURN = 256  # Messages, statements or batches that one client gets before the others have a turn.

_MOST_HELD = 16
_LARGE_MESSAGE_BYTES = 4 << 20
_SOCKET_EVENT = object()
_Packet = TypeVar("_Packet")


class Disconnected(Exception):
    """The client has gone, or the server is hanging up."""


class Outbox:
    """Answers that leave together, at the end of a turn of the loop.

    A write between every two requests would wake a client, and push the interpreter out of the caches.
    """

    def __init__(self) -> None:
        self.last_answered = 0  # A channel's identity.
        self._held: list[Channel] = []

    def hold(self, channel: Channel) -> None:
        if not self._held:
            channel.loop.call_soon(self._empty)
        self._held.append(channel)
        if len(self._held) == _MOST_HELD:
            self._empty()

    def _empty(self) -> None:
        held, self._held = self._held, []
        for channel in held:
            channel.flush()


class Channel(asyncio.Protocol):
    def __init__(self, converse: Callable[[Channel], Coroutine[Any, Any, None]], outbox: Outbox) -> None:
        self.reader = MessageReader()
        self.ended = False
        self.farewell: SqlError | None = None  # Why the server hung up.
        self.on_end: Callable[[], None] | None = None
        self.on_drain: Callable[[], None] | None = None
        self.congested = False  # The client is behind with its reading.
        self.encrypted = False
        self._output: list[bytes] = []
        self.send = self._output.append
        self._converse = converse
        self._outbox = outbox
        self._just_asked = False  # The coroutine has waited for nothing since its input came.
        self.loop = asyncio.get_running_loop()
        self._awaits_socket = False
        self._steps = 0
        self._reading_paused = False
        self._afforded = False  # The large message that is arriving.
        self._handshake: asyncio.Future[Any] | None = None

    # Called by the event loop

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.peer: tuple[str, int] = transport.get_extra_info("peername") or ("", 0)
        self._transport.set_write_buffer_limits(MAX_UNSENT_BYTES)
        self._coroutine = self._converse(self)
        self._resume()

    def data_received(self, data: bytes) -> None:
        self.reader.feed(data)
        if self._awaits_socket:
            self._just_asked = True
            self._resume()
            self._just_asked = False
        elif self.reader.backlog > MAX_BACKLOG_BYTES:
            self._pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.hang_up()

    def pause_writing(self) -> None:
        self.congested = True

    def resume_writing(self) -> None:
        self.congested = False
        self._wake_soon()
        if self.on_drain is not None:
            self.loop.call_soon(self.on_drain)

    def _pause_reading(self) -> None:
        if not self._reading_paused and not self._transport.is_closing():
            self._reading_paused = True
            self._transport.pause_reading()

    def _resume(self, _: object = None) -> None:
        self._awaits_socket = False
        self._steps = 0
        try:
            awaited = self._coroutine.send(None)
        except StopIteration:
            return
        if awaited is _SOCKET_EVENT:
            self._awaits_socket = True
        elif awaited is None:
            self.loop.call_soon(self._resume)
        else:
            awaited._asyncio_future_blocking = False  # The handshake that a future expects of its waiter.
            awaited.add_done_callback(self._resume)

    def _wake_soon(self) -> None:
        if self._awaits_socket:
            self._awaits_socket = False
            self.loop.call_soon(self._resume)

    def hang_up(self, farewell: SqlError | None = None) -> None:
        """Makes the coroutine end at its next chance."""
        if not self.ended:
            self.ended, self.farewell = True, farewell
            self.reader.ready.clear()
            if self.on_end is not None:
                self.on_end()
            if self._handshake is not None:
                self._handshake.cancel()
            self._wake_soon()

    def terminate(self) -> None:
        self.hang_up(SqlError(SqlState.ADMIN_SHUTDOWN, "terminating connection due to administrator command"))

    # Called by the coroutine

    @types.coroutine
    def _socket_event(self, interrupt: Interrupt | None) -> Generator[object, None, None]:
        if interrupt is None:
            yield _SOCKET_EVENT
            return
        interrupt.check()
        interrupt.wake = self._wake_soon
        yield _SOCKET_EVENT
        interrupt.wake = None

    async def start_tls(self, context: ssl.SSLContext) -> None:
        self._transport.pause_reading()  # The client's greeting must not be read as plain data.
        self.flush()
        upgrade = self.loop.start_tls(self._transport, self, context, server_side=True)
        self._handshake = self.loop.create_task(upgrade)
        try:
            self._transport = await self._handshake
        except (OSError, asyncio.CancelledError):
            self._transport.abort()
            raise Disconnected from None
        self._transport.set_write_buffer_limits(MAX_UNSENT_BYTES)
        self.encrypted = True

    async def receive_early(self, take: Callable[[], _Packet | None]) -> _Packet:
        """Waits for a packet of the start-up exchange. `take` is the reader's method for it."""
        while not self.ended:
            if (packet := take()) is not None:
                return packet
            await self._socket_event(None)
        raise Disconnected

    @types.coroutine
    def receive(self, interrupt: Interrupt | None = None) -> Generator[object, None, None]:
        """Waits until the reader has a message ready."""
        reader = self.reader
        while not self.ended:
            found = reader.backlog and reader.fill()
            if self._reading_paused and reader.backlog < MAX_BACKLOG_BYTES // 2:
                self._reading_paused = False
                if not self._transport.is_closing():
                    self._transport.resume_reading()
            if found:
                self._afforded = False
                return
            if reader.awaited > _LARGE_MESSAGE_BYTES and not self._afforded:
                self._afford_message()
            if interrupt is None:
                yield _SOCKET_EVENT
            else:
                yield from self._socket_event(interrupt)
        raise Disconnected

    def _afford_message(self) -> None:
        """It is copied on its way to a value. To refuse it unread is to lose the place in the stream."""
        try:
            require_room(4 * self.reader.awaited, f"a message of {self.reader.awaited >> 20} MB")
        except OutOfMemory as error:
            self.hang_up(out_of_memory(error))
            raise Disconnected from None
        self._afforded = True

    def flush(self) -> None:
        if self._output:
            if not self._transport.is_closing():
                self._transport.write(b"".join(self._output))
            self._output.clear()

    def flush_answer(self) -> None:
        """At once, unless several clients are asking and this one has not had to wait so far."""
        outbox, reader = self._outbox, self.reader
        earlier, outbox.last_answered = outbox.last_answered, id(self)
        if self._just_asked and earlier != outbox.last_answered and not reader.ready and not reader.backlog:
            outbox.hold(self)
        else:
            self.flush()

    def step(self) -> bool:
        """Counts a piece of work, and tells whether to `give_way` before the next."""
        self._steps += 1
        return self._steps > STEPS_PER_TURN or self.congested

    async def give_way(self, interrupt: Interrupt | None = None) -> None:
        """Flushes, lets other clients run, and waits until this one has caught up with its output."""
        self.flush()
        await asyncio.sleep(0)
        while self.congested and not self.ended:
            if self.reader.backlog > MAX_BACKLOG_BYTES:
                self._pause_reading()
            await self._socket_event(interrupt)
        if self.ended:
            raise Disconnected

    def close(self, last_words: bytes = b"") -> None:
        self.send(last_words)
        self.flush()
        if self.congested:
            self._transport.abort()  # A client that does not read must not keep its socket for ever.
        else:
            self._transport.close()
