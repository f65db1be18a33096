"""A connection's life: admission, the start-up exchange, cancel requests, and the end."""

from __future__ import annotations

import asyncio
import itertools
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import NamedTuple

from ivm.catalog.access import Role
from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.names import DATABASES
from server.database import Database
from server.network.channel import Channel, Disconnected, Outbox
from server.network.reports import as_sql_error, report
from server.security.admission import Admission
from server.security.login import check_connect, log_in
from server.session.conversation import Conversation
from server.session.session import Login, Session, Shared, clock
from server.settings.values import Settings
from wire import backend
from wire.errors import FramingError
from wire.frontend import CancelRequest, EncryptionRequest, Startup

logger = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 10.0
RESERVED_CONNECTIONS = 3  # The last ones are kept for superusers.
PROTOCOL_VERSION = 3 << 16
_PROTOCOL_OPTION = "_pq_."


class Identity(NamedTuple):
    """Who a client has proved to be."""

    user: str
    role: Role


class Connections:
    """All of a server's clients."""

    def __init__(self, database: Database, admission: Admission) -> None:
        self.shared = Shared(database)
        self.admission = admission
        self._open: dict[Channel, asyncio.Future[None]] = {}  # Each future is done when its client is.
        self._starting: dict[Channel, asyncio.TimerHandle] = {}  # Not logged in yet, the oldest first.
        self._outbox = Outbox()
        self._process_ids = itertools.count(1)
        self.closing = False

    def accept(self) -> Channel:
        return Channel(partial(self._serve, self._greet), self._outbox)

    def attach(self, identity: Identity, settings: dict[str, str]) -> Channel:
        """For a client that has logged in by other means. Its session starts once it is connected."""
        if self.closing:
            raise SqlError(SqlState.ADMIN_SHUTDOWN, "the server is stopping")
        return Channel(
            partial(
                self._serve, lambda channel: self._run_session(channel, identity, DATABASES[0], settings)
            ),
            self._outbox,
        )

    async def close(self) -> None:
        """Interrupts every statement. A commit that is under way finishes, and is answered."""
        self.closing = True
        for channel in list(self._open):
            channel.terminate()
        if self._open:
            await asyncio.wait(self._open.values(), timeout=SHUTDOWN_SECONDS)

    async def _serve(self, talk: Callable[[Channel], Awaitable[None]], channel: Channel) -> None:
        self._open[channel] = channel.loop.create_future()
        farewell = None
        try:
            await talk(channel)
        except Disconnected:
            farewell = channel.farewell
        except Exception as error:
            farewell = as_sql_error(error)
        finally:
            self._end_startup(channel)
            self._open.pop(channel).set_result(None)
        channel.close(b"" if farewell is None else report("FATAL", farewell))

    async def _greet(self, channel: Channel) -> None:
        if len(self._starting) >= self.admission.max_starting:
            # Turning the newest away instead would let silent sockets keep everyone out.
            oldest = next(iter(self._starting))
            self._end_startup(oldest)
            oldest.hang_up(_too_many_clients())
        self._starting[channel] = channel.loop.call_later(self.admission.startup_timeout, channel.hang_up)
        opening = await self._await_opening(channel)
        if isinstance(opening, CancelRequest):
            self._cancel(opening)
        else:
            await self._run_session(channel, *await self._log_in(channel, opening))

    def _end_startup(self, channel: Channel) -> None:
        if (timer := self._starting.pop(channel, None)) is not None:
            timer.cancel()

    async def _await_opening(self, channel: Channel) -> Startup | CancelRequest:
        asked, tls = set(), self.admission.tls
        while isinstance(opening := await channel.receive_early(channel.reader.opening), EncryptionRequest):
            if opening.method in asked or channel.encrypted:
                raise FramingError(f"{opening.method} encryption was already negotiated")
            asked.add(opening.method)
            if tls is None or opening.method != "SSL":
                channel.send(backend.NO_ENCRYPTION)
                channel.flush()
            elif channel.reader.backlog:
                raise FramingError("received unencrypted data after SSL request")
            else:
                channel.send(backend.START_TLS)
                await channel.start_tls(tls.context)
        return opening

    def _cancel(self, request: CancelRequest) -> None:
        session = self.shared.sessions.get(request.process_id)
        if session is not None and secrets.compare_digest(session.login.secret, request.secret):
            session.cancel()

    async def _log_in(self, channel: Channel, startup: Startup) -> tuple[Identity, str, dict[str, str]]:
        """Also returns the database that it asks for, and its settings."""
        options = [name for name in startup.parameters if name.startswith(_PROTOCOL_OPTION)]
        if startup.minor_version or options:
            channel.send(backend.negotiate_protocol_version(PROTOCOL_VERSION, options))
        parameters = {name: value for name, value in startup.parameters.items() if name not in options}
        user, database_name = _take_identity(parameters)
        database = self.shared.database
        role = await log_in(channel, self.admission, user, lambda: database.catalog.access, clock())
        self._end_startup(channel)
        return Identity(user, role), database_name, parameters

    async def _run_session(
        self, channel: Channel, identity: Identity, database_name: str, parameters: dict[str, str]
    ) -> None:
        (user, role), database, sessions = identity, self.shared.database, self.shared.sessions
        self._check_room(role)
        if database_name not in (*DATABASES, user):
            raise SqlError(SqlState.INVALID_CATALOG_NAME, f'database "{database_name}" does not exist')
        check_connect(database.catalog.access, role, database_name)
        given = [*role.settings, *_command_line_settings(parameters.pop("options", "")), *parameters.items()]
        fixed = {
            "max_connections": str(self.admission.max_connections),
            "ssl": "on" if self.admission.tls else "off",
        }
        login = Login(user, role.id, database_name, next(self._process_ids) % 2**31, secrets.token_bytes(4))
        session = Session(self.shared, channel, login, Settings(role.id, fixed))
        channel.on_end = partial(session.cancel, "loss of the connection")
        sessions[login.process_id] = session
        database.statistics.sessions += 1
        fields = {"pid": login.process_id, "user": user, "client": channel.peer[0]}
        logger.debug("a session began", extra=fields)
        conversation = Conversation(channel, session)
        try:
            session.start_with(given)
            await conversation.run()
        finally:
            conversation.end_rest()
            del sessions[login.process_id]
            logger.debug("a session ended", extra=fields)
            await session.close()

    def _check_room(self, role: Role) -> None:
        sessions, most = self.shared.sessions.values(), self.admission.max_connections
        if len(sessions) >= most:
            raise _too_many_clients()
        if role.superuser:
            return
        if len(sessions) >= most - min(RESERVED_CONNECTIONS, most // 4):
            message = "remaining connection slots are reserved for superuser connections"
            raise SqlError(SqlState.TOO_MANY_CONNECTIONS, message)
        if 0 <= role.connection_limit <= sum(each.login.role == role.id for each in sessions):
            raise SqlError(SqlState.TOO_MANY_CONNECTIONS, f'too many connections for role "{role.name}"')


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
