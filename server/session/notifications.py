"""LISTEN and NOTIFY. A channel named `tidewell.relation` carries that relation's changes."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple, TypeAlias

from ivm.batches.zset import ZSet, as_list
from ivm.errors import SqlError, SqlState
from ivm.sql.bound.control import FEED_PREFIX
from server.network.channel import Channel
from server.network.reports import as_sql_error, report
from server.network.results import FEED_ROWS_AT_ONCE, RowReader
from server.statements.execution import Interrupt, RowStream
from wire import backend

MAX_CHANNEL_BYTES = 63
MAX_PAYLOAD_BYTES = 7999
MAX_UNDELIVERED_BYTES = 16 << 20  # A listener that is further behind is disconnected.


class Sent(NamedTuple):
    channel: str
    payload: str


class Joined(NamedTuple):
    channel: str
    feed: RowStream | None  # Its rows are a time, a difference, and the JSON of a row.


class Left(NamedTuple):
    channel: str | None  # None is all.


Action: TypeAlias = Sent | Joined | Left  # Each takes effect when its transaction commits.


def checked_notification(channel: str, payload: str) -> Sent:
    if not channel:
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, "channel name cannot be empty")
    if len(channel.encode()) > MAX_CHANNEL_BYTES:
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, "channel name too long")
    if len(payload.encode()) > MAX_PAYLOAD_BYTES:
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, "payload string too long")
    if channel.startswith(FEED_PREFIX):
        detail = f'Channels that start with "{FEED_PREFIX}" carry the changes of relations.'
        raise SqlError(SqlState.RESERVED_NAME, f'channel name "{channel}" is reserved', detail=detail)
    return Sent(channel, payload)


def discard(actions: Sequence[Action]) -> None:
    for action in actions:
        if type(action) is Joined and action.feed is not None:
            action.feed.close()


class Mailbox:
    """One session's channels. It passes messages on only between transactions, as clients expect."""

    def __init__(self, listeners: dict[str, set[Mailbox]], socket: Channel, process_id: int) -> None:
        self.idle = False
        self.undelivered = bytearray()
        self._listeners = listeners  # Of the whole server, by channel.
        self._socket = socket
        self._process_id = process_id
        self._joined: dict[str, Interrupt] = {}
        self._pumps: set[asyncio.Task[None]] = set()
        self._moved = asyncio.Event()
        socket.on_drain = self.deliver

    def commit(self, actions: Sequence[Action]) -> None:
        for action in actions:
            if type(action) is Joined:
                self._join(action)
            elif type(action) is Left:
                self.leave(action.channel)
        for sent in dict.fromkeys(action for action in actions if type(action) is Sent):
            message = backend.notification(self._process_id, *sent)
            for listener in self._listeners.get(sent.channel, ()):
                listener._post(message)

    def deliver(self) -> None:
        if self.undelivered and self.idle and not self._socket.congested:
            self._socket.send(bytes(self.undelivered))
            self.undelivered.clear()
            self._socket.flush()
        self._moved.set()

    def leave(self, channel: str | None) -> None:
        for name in [each for each in self._joined if channel in (None, each)]:
            self._joined.pop(name).fire(SqlError(SqlState.QUERY_CANCELED, "no longer listening"))
            self._listeners[name].remove(self)
            if not self._listeners[name]:
                del self._listeners[name]
        self._moved.set()

    def _join(self, action: Joined) -> None:
        if action.channel in self._joined:
            discard([action])
            return
        interrupt = self._joined[action.channel] = Interrupt()
        self._listeners.setdefault(action.channel, set()).add(self)
        if action.feed is not None:
            pump = asyncio.ensure_future(self._pump(action.channel, action.feed, interrupt))
            self._pumps.add(pump)
            pump.add_done_callback(self._pumps.remove)

    def _post(self, message: bytes) -> None:
        if len(self.undelivered) > MAX_UNDELIVERED_BYTES:
            reason = "terminating connection because too many notifications are unread"
            self._socket.hang_up(SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, reason))
        else:
            self.undelivered += message
            self.deliver()

    async def _pump(self, channel: str, feed: RowStream, interrupt: Interrupt) -> None:
        """Reads on only when all has been passed on, so a client that lags leaves the changes on disk."""
        try:
            with closing(RowReader(feed)) as rows:
                while (batch := await rows.read(interrupt, FEED_ROWS_AT_ONCE)) is not None:
                    interrupt.check()
                    self.undelivered += _changes(channel, batch)
                    self.deliver()
                    await asyncio.sleep(0)
                    while self.undelivered or self._socket.congested:
                        interrupt.check()
                        self._moved.clear()
                        await self._moved.wait()
        except Exception as error:
            if interrupt.error is None:
                self._lose_feed(channel, as_sql_error(error))

    def _lose_feed(self, channel: str, error: SqlError) -> None:
        """If the relation is still there, its changes would be missed, which no client should overlook."""
        error.context = f'LISTEN "{channel}"'
        self.leave(channel)
        if error.state is SqlState.UNDEFINED_TABLE:
            self._post(report("WARNING", error))
        else:
            self._socket.hang_up(error)


def _changes(channel: str, batch: ZSet) -> bytes:
    return b"".join(
        backend.notification(0, channel, f'{{"time": {time}, "diff": {diff}, "row": {row}}}')
        for time, diff, row in zip(*map(as_list, batch.columns, batch.kinds), strict=True)
    )
