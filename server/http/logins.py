"""Who sent a request: by a password that comes with it, or by a ticket that a password was traded for."""

from __future__ import annotations

import asyncio
import secrets
import time
from base64 import b64decode
from hashlib import sha256
from typing import NamedTuple

import msgspec
from aiohttp import web

from ivm.catalog.access import SUPERUSER, Role
from ivm.errors import SqlError, SqlState
from ivm.sql.names import DATABASES
from server.http.requests import CONNECTIONS, Refusal, json_response, read_json
from server.network.connection import Identity
from server.security.login import check_connect, check_may_log_in, verifier_of, wrong_password
from server.security.passwords import Verifier
from server.session.session import clock

TICKET_SECONDS = 12 * 3600
MAX_TICKETS = 100  # For each role. One more ends its oldest.
MAX_FAILURES = 20  # Wrong passwords from one address at once. After that it may try one a second.
_MOST_ADDRESSES = 10_000
_CHECKS_AT_ONCE = 4
_MOST_CREDENTIAL_BYTES = 8192


class Credentials(msgspec.Struct, forbid_unknown_fields=True):
    user: str
    password: str


class _Ticket(NamedTuple):
    role: int
    verifier: Verifier  # A new password ends it.
    expires: float


class Logins:
    def __init__(self) -> None:
        self.tickets: dict[bytes, _Ticket] = {}  # By the hash of each one's text, the oldest first.
        self._forgiven_at: dict[str, float] = {}  # By address. Each failure puts it a second later.
        self._hashing = asyncio.Semaphore(_CHECKS_AT_ONCE)

    async def check(self, verifier: Verifier, password: str, address: str) -> bool:
        async with self._hashing:  # Otherwise guesses that are sent together would all be tried.
            if self._forgiven_at.get(address, 0) > time.monotonic() + MAX_FAILURES - 1:
                raise Refusal(429, SqlState.TOO_MANY_CONNECTIONS, "too many failed logins from this address")
            if await asyncio.to_thread(verifier.accepts, password):
                return True
        self._forgiven_at[address] = max(self._forgiven_at.pop(address, 0), time.monotonic()) + 1
        if len(self._forgiven_at) > _MOST_ADDRESSES:
            del self._forgiven_at[next(iter(self._forgiven_at))]
        return False

    def issue(self, role: int, verifier: Verifier) -> str:
        now, text = time.monotonic(), secrets.token_urlsafe()
        own = [key for key, each in self.tickets.items() if each.role == role]
        for key in own[: 1 - MAX_TICKETS]:
            del self.tickets[key]
        self.tickets[_key(text)] = _Ticket(role, verifier, now + TICKET_SECONDS)
        return text


LOGINS = web.AppKey("logins", Logins)


def _key(ticket: str) -> bytes:
    return sha256(ticket.encode(errors="replace")).digest()


def _authorization(request: web.Request) -> tuple[str, str]:
    scheme, _, rest = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower(), rest.strip()


def bearer(request: web.Request) -> str:
    scheme, proof = _authorization(request)
    return proof if scheme == "bearer" else ""


def _not_logged_in(message: str) -> SqlError:
    hint = "Send a user and password by Basic authentication, or a token from /login as a Bearer."
    return SqlError(SqlState.INVALID_AUTHORIZATION_SPECIFICATION, message, hint=hint)


async def _by_password(request: web.Request, user: str, password: str) -> tuple[Role, Verifier]:
    connections, logins, address = request.app[CONNECTIONS], request.app[LOGINS], request.remote or ""
    database = connections.shared.database
    role = database.catalog.access.role_named(user)
    verifier = verifier_of(role, connections.admission, clock()) or Verifier.decoy(user)
    matches = await logins.check(verifier, password, address)
    if not matches or role is None or (role := database.catalog.access.role(role.id)) is None:
        raise wrong_password(user, address)
    return role, verifier


def _by_ticket(request: web.Request, text: str) -> Role:
    connections, ticket = request.app[CONNECTIONS], request.app[LOGINS].tickets.get(_key(text))
    if ticket is not None and ticket.expires > time.monotonic():
        role = connections.shared.database.catalog.access.role(ticket.role)
        if role is not None and verifier_of(role, connections.admission, clock()) == ticket.verifier:
            return role
    raise _not_logged_in("the login has ended")


def admitted(request: web.Request, role: Role) -> Identity:
    check_may_log_in(role, role.name)
    check_connect(request.app[CONNECTIONS].shared.database.catalog.access, role, DATABASES[0])
    return Identity(role.name, role)


async def authenticate(request: web.Request) -> Identity:
    """With no password set on the server, everyone is the superuser."""
    connections = request.app[CONNECTIONS]
    scheme, proof = _authorization(request)
    if connections.admission.superuser_verifier is None:
        role = connections.shared.database.catalog.access.role(SUPERUSER)
        assert role is not None
    elif scheme == "bearer":
        role = _by_ticket(request, proof)
    elif scheme == "basic":
        try:
            user, password = b64decode(proof, validate=True).decode().split(":", 1)
        except ValueError:
            raise _not_logged_in("the Basic credentials are malformed") from None
        role, _ = await _by_password(request, user, password)
    else:
        raise _not_logged_in("a login is required")
    return admitted(request, role)


def _described(request: web.Request, identity: Identity) -> dict[str, object]:
    needs_password = request.app[CONNECTIONS].admission.superuser_verifier is not None
    return {"user": identity.user, "superuser": identity.role.superuser, "password": needs_password}


async def who_am_i(request: web.Request) -> web.Response:
    return json_response(_described(request, await authenticate(request)))


async def log_in(request: web.Request) -> web.Response:
    given = await read_json(request, Credentials, _MOST_CREDENTIAL_BYTES)
    if request.app[CONNECTIONS].admission.superuser_verifier is None:
        return await who_am_i(request)
    role, verifier = await _by_password(request, given.user, given.password)
    described = _described(request, admitted(request, role))
    return json_response({**described, "token": request.app[LOGINS].issue(role.id, verifier)})


async def log_out(request: web.Request) -> web.Response:
    request.app[LOGINS].tickets.pop(_key(bearer(request)), None)
    return web.Response(status=204)
