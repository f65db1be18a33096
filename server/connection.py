"""A connection's life: admission, the start-up exchange, cancel requests, and the end."""

from __future__ import annotations

import asyncio
import itertools
import re
import secrets
from collections.abc import Iterator
from functools import partial

from ivm.errors import SqlError, SqlState, unsupported
from server.channel import Channel, Disconnected
from server.database import Database
from server.reports import as_sql_error, report
from server.session.conversation import Conversation
from server.session.prepared import StatementCache
from server.session.session import Session
from server.settings.definitions import MAX_CONNECTIONS
from server.settings.values import Settings
from wire import backend
from wire.errors import FramingError
from wire.frontend import CancelRequest, EncryptionRequest, Startup

STARTUP_SECONDS = 60.0
SHUTDOWN_SECONDS = 10.0
MAX_SOCKETS = MAX_CONNECTIONS + 400  # The rest are for clients that are starting up, or only cancelling.
DATABASE_NAMES = ("tidewell", "postgres")
PROTOCOL_VERSION = 3 << 16
_PROTOCOL_OPTION = "_pq_."


class Connections:
    """All of a server's clients."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._statements = StatementCache()
        self._open: dict[Channel, asyncio.Future[None]] = {}  # Each future is done when its client is.
        self._sessions: dict[
            int, tuple[bytes, Session]
        ] = {}  # By process id, with the secret for cancelling.
        self._process_ids = itertools.count(1)

    def accept(self) -> Channel:
        return Channel(self._serve)

    async def close(self) -> None:
        """Interrupts every statement. A commit that is under way finishes, and is answered."""
        for channel in list(self._open):
            message = "terminating connection due to administrator command"
            channel.hang_up(SqlError(SqlState.ADMIN_SHUTDOWN, message))
        if self._open:
            await asyncio.wait(self._open.values(), timeout=SHUTDOWN_SECONDS)

    async def _serve(self, channel: Channel) -> None:
        self._open[channel] = asyncio.get_running_loop().create_future()
        farewell = None
        try:
            if len(self._open) > MAX_SOCKETS:
                raise _too_many_clients()
            opening = await _await_opening(channel)
            if isinstance(opening, CancelRequest):
                self._cancel(opening)
            else:
                await self._run_session(channel, opening)
        except Disconnected:
            farewell = channel.farewell
        except Exception as error:
            farewell = as_sql_error(error)
        finally:
            self._open.pop(channel).set_result(None)
        channel.close(b"" if farewell is None else report("FATAL", farewell))

    def _cancel(self, request: CancelRequest) -> None:
        if request.process_id in self._sessions:
            secret, session = self._sessions[request.process_id]
            if secrets.compare_digest(secret, request.secret):
                session.cancel("user request")

    async def _run_session(self, channel: Channel, startup: Startup) -> None:
        options = [name for name in startup.parameters if name.startswith(_PROTOCOL_OPTION)]
        if startup.minor_version or options:
            channel.send(backend.negotiate_protocol_version(PROTOCOL_VERSION, options))
        parameters = {name: value for name, value in startup.parameters.items() if name not in options}
        user, database_name = _take_identity(parameters)
        if len(self._sessions) >= MAX_CONNECTIONS:
            raise _too_many_clients()
        channel.send(backend.AUTHENTICATION_OK)
        if database_name not in (*DATABASE_NAMES, user):
            raise SqlError(SqlState.INVALID_CATALOG_NAME, f'database "{database_name}" does not exist')
        settings = Settings(
            user, [*_command_line_settings(parameters.pop("options", "")), *parameters.items()]
        )
        process_id, secret = next(self._process_ids) % 2**31, secrets.token_bytes(4)
        session = Session(self._database, settings, user, database_name, process_id, channel.send)
        channel.on_end = partial(session.cancel, "loss of the connection")
        self._sessions[process_id] = secret, session
        try:
            conversation = Conversation(channel, session, self._statements)
            await conversation.run(backend.backend_key_data(process_id, secret))
        finally:
            del self._sessions[process_id]
            session.close()


async def _await_opening(channel: Channel) -> Startup | CancelRequest:
    timer = asyncio.get_running_loop().call_later(STARTUP_SECONDS, channel.hang_up)
    refused = set()
    try:
        while isinstance(opening := await channel.receive_opening(), EncryptionRequest):
            if opening.method in refused:
                raise FramingError(f"{opening.method} encryption was already refused")
            refused.add(opening.method)
            channel.send(backend.NO_ENCRYPTION)
            channel.flush()
    finally:
        timer.cancel()
    return opening


def _take_identity(parameters: dict[str, str]) -> tuple[str, str]:
    """Removes the parameters that are not settings, and returns the user and the database."""
    if parameters.pop("replication", "off").lower() not in ("off", "false", "no", "0"):
        raise unsupported("replication")
    user = parameters.pop("user", "")
    if not user:
        message = "no PostgreSQL user name specified in startup packet"
        raise SqlError(SqlState.INVALID_AUTHORIZATION_SPECIFICATION, message)
    return user, parameters.pop("database", "") or user


def _command_line_settings(options: str) -> Iterator[tuple[str, str]]:
    """From `-c name=value --name=value`, in which a backslash protects a space."""
    words = (re.sub(r"\\(.)", r"\1", word) for word in re.findall(r"(?:\\.|\S)+", options))
    for word in words:
        name, equals, value = (next(words, "") if word == "-c" else word[2:]).partition("=")
        if not word.startswith(("-c", "--")) or not equals:
            raise SqlError(SqlState.SYNTAX_ERROR, f"invalid command-line argument for server process: {word}")
        yield name.replace("-", "_"), value


def _too_many_clients() -> SqlError:
    return SqlError(SqlState.TOO_MANY_CONNECTIONS, "sorry, too many clients already")
