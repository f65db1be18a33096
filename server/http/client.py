"""How a handler runs SQL: as an ordinary client, whose socket is a pipe in memory.

So its statements have the privileges, limits and timeouts of any other's, and show in pg_stat_activity.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Any

from aiohttp import web

from ivm.errors import SqlError, SqlState
from server.http.requests import CONNECTIONS
from server.network.channel import MAX_UNSENT_BYTES, Channel
from server.network.connection import Identity
from wire import frontend, replies
from wire.frontend import Message
from wire.kernel.frames import split_messages


class _Pipe(asyncio.Transport):
    """The session's end. The session writes only whole messages, and waits while they go unread."""

    def __init__(self, channel: Channel, peer: object) -> None:
        super().__init__({"peername": peer})
        self._channel = channel
        self._unread = bytearray()
        self._changed = asyncio.Event()
        self._closed = False

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        assert high == MAX_UNSENT_BYTES

    def write(self, data: bytes | bytearray | memoryview[Any]) -> None:
        self._unread += data
        self._changed.set()
        if len(self._unread) > MAX_UNSENT_BYTES:
            self._channel.pause_writing()

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    abort = close

    async def read(self) -> bytes:
        """Nothing, once the session has ended."""
        if self._channel.congested and not self._unread:  # The reader has dealt with what it took last.
            self._channel.resume_writing()
        while not self._unread and not self._closed:
            self._changed.clear()
            await self._changed.wait()
        data, self._unread = bytes(self._unread), bytearray()
        return data


def error_in(body: bytes) -> SqlError:
    fields = replies.decode_report(body)
    return SqlError(
        SqlState(fields["C"]),
        fields["M"],
        detail=fields.get("D"),
        hint=fields.get("H"),
        position=int(fields["P"]) if "P" in fields else None,
        context=fields.get("W"),
    )


class Client:
    """An async context manager. Leaving it cancels what is running, and rolls back what is open."""

    def __init__(self, request: web.Request, identity: Identity, application: str) -> None:
        connections = request.app[CONNECTIONS]
        self._sessions = connections.shared.sessions
        self._channel = connections.attach(identity, {"application_name": application})
        self._pipe = _Pipe(self._channel, request.protocol.peername)

    async def __aenter__(self) -> Client:
        self._channel.connection_made(self._pipe)
        try:
            greeting = {kind: body async for messages in self._batches() for kind, body in messages}
            self.session = self._sessions[int.from_bytes(greeting[replies.KEY_DATA][:4])]
        except BaseException:
            self._channel.hang_up()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pipe.close()
        self._channel.hang_up()

    def hang_up(self, reason: SqlError) -> None:
        self._channel.hang_up(reason)

    async def _batches(self) -> AsyncIterator[list[Message]]:
        failure = None
        while data := await self._pipe.read():
            messages, _ = split_messages(data)
            kinds = bytes(kind for kind, _ in messages)
            if replies.COPY_IN in kinds:
                self._channel.data_received(frontend.encode_string(frontend.COPY_FAIL, "HTTP sends no rows"))
            if failure is None:
                end = kinds.find(replies.ERROR)
                failure = None if end < 0 else error_in(messages[end][1])
                yield messages if end < 0 else messages[:end]
            if replies.READY in kinds:
                break
        if failure is not None or not data:
            raise failure or SqlError(SqlState.ADMIN_SHUTDOWN, "the session has ended")

    def run(self, script: str) -> AsyncIterator[list[Message]]:
        """The replies to a simple query, as they come. An error is raised after those that precede it."""
        if "\0" in script:
            raise SqlError(SqlState.CHARACTER_NOT_IN_REPERTOIRE, "SQL cannot contain a NUL character")
        self._channel.data_received(frontend.encode_string(frontend.QUERY, script))
        return self._batches()

    def execute(self, statement: str, params: Sequence[str]) -> AsyncIterator[list[Message]]:
        """As `run`, for one statement with parameters. All who send the same text share its plan."""
        self._channel.data_received(frontend.encode_execution(statement, params))
        return self._batches()
