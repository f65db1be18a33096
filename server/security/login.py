"""The exchange in which a client proves who it is."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable

from scramp import ScramException, ScramMechanism

from ivm.catalog.access import DATABASE, SUPERUSER, Access, ObjectKind, Privilege, Role
from ivm.errors import SqlError, SqlState
from server.network.channel import Channel
from server.security.admission import BINDING_MECHANISM, MECHANISM, Admission
from server.security.passwords import Verifier
from wire import backend, frontend
from wire.text import decode_text

logger = logging.getLogger(__name__)

_CLIENT_FIRST = re.compile(r"([^,]*,[^,]*,)(n=[^,]*(,.*))", re.DOTALL)


async def log_in(
    channel: Channel, admission: Admission, user: str, access: Callable[[], Access], now: int
) -> Role:
    """With no password set on the server, any name stands for the superuser."""
    role = access().role_named(user)
    if admission.superuser_verifier is None:
        role = access().role(SUPERUSER)
    else:
        verifier = verifier_of(role, admission, now)
        binding = admission.tls.channel_binding if admission.tls and channel.encrypted else None
        proved = await _scram(channel, verifier or Verifier.decoy(user), binding)
        role = access().role(role.id) if role and proved else None  # It may have changed meanwhile.
    if role is None:
        raise wrong_password(user, channel.peer[0])
    channel.send(backend.AUTHENTICATION_OK)
    check_may_log_in(role, user)
    return role


def verifier_of(role: Role | None, admission: Admission, now: int) -> Verifier | None:
    """None if no password will do."""
    if role is not None and role.id == SUPERUSER:
        return admission.superuser_verifier
    if role is not None and role.password and (role.valid_until is None or role.valid_until >= now):
        return Verifier.parse(role.password)
    return None


def wrong_password(user: str, address: str) -> SqlError:
    logger.warning("a login failed", extra={"user": user, "client": address})
    return SqlError(SqlState.INVALID_PASSWORD, f'password authentication failed for user "{user}"')


def check_may_log_in(role: Role, user: str) -> None:
    if not role.login:
        message = f'role "{user}" is not permitted to log in'
        raise SqlError(SqlState.INVALID_AUTHORIZATION_SPECIFICATION, message)


def check_connect(access: Access, role: Role, database_name: str) -> None:
    if not access.allows(role.id, Privilege.CONNECT, access.acl(ObjectKind.DATABASE, DATABASE)):
        raise SqlError(
            SqlState.INSUFFICIENT_PRIVILEGE,
            f'permission denied for database "{database_name}"',
            detail="User does not have CONNECT privilege.",
        )


async def _scram(channel: Channel, verifier: Verifier, binding: tuple[str, str] | None) -> bool:
    offered = (MECHANISM,) if binding is None else (BINDING_MECHANISM, MECHANISM)
    mechanism, data = frontend.decode_sasl_start(await _ask(channel, backend.sasl_request(offered)))
    if mechanism not in offered:
        message = "client selected an invalid SASL authentication mechanism"
        raise SqlError(SqlState.PROTOCOL_VIOLATION, message)
    if (first := _CLIENT_FIRST.fullmatch(decode_text(data))) is None:
        raise SqlError(SqlState.PROTOCOL_VIOLATION, "malformed SCRAM message")
    exchange = ScramMechanism(mechanism).make_server(lambda _: verifier, binding)
    try:
        # The start-up packet named the user, so clients leave this name empty, which scramp refuses.
        exchange.set_client_first(f"{first[1]}n=user{first[3]}")
        exchange.client_first_bare = first[2]
        challenge = exchange.get_server_first()
    except ScramException as error:
        raise SqlError(SqlState.PROTOCOL_VIOLATION, "malformed SCRAM message", detail=str(error)) from None
    try:
        exchange.set_client_final(decode_text(await _ask(channel, backend.sasl_continue(challenge))))
    except ScramException:
        return False
    channel.send(backend.sasl_final(exchange.get_server_final()))
    return True


async def _ask(channel: Channel, request: bytes) -> bytes:
    channel.send(request)
    channel.flush()
    return await channel.receive_early(channel.reader.credentials)
