"""GET /subscribe/NAME?column=value: a filtered SUBSCRIBE, as server-sent events."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import msgspec
from aiohttp import web

from ivm.catalog import Catalog, Relation
from ivm.errors import SqlError, SqlState
from ivm.identifiers import always_quoted
from server.http.client import Client
from server.http.events import COPY_OPTIONS, Events
from server.http.logins import authenticate, bearer
from server.http.requests import CONNECTIONS, Report
from server.network.connection import Identity
from server.security.privileges import denied
from server.security.tokens import Filter, Grant, expired, filter_of, relation_named
from server.session.session import clock
from wire import replies
from wire.frontend import Message

STALLED_SECONDS = 60  # A client that reads nothing for so long is dropped. It can resume.
FOLLOWERS = web.AppKey("followers", set[Client])

_APPLICATION = "tidewell feed"
_TOKEN = "token"
_TIME = re.compile(r"[0-9]{1,18}")
_LONGEST_TIMER_SECONDS = 86400 * 365
_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"}
_NOT_ABOUT_ROWS = ("0A", "28", "42", "53", "55", "57")  # Classes of SQLSTATE.


def _grant(request: web.Request) -> Grant | None:
    """Unlike a login's ticket, a token has a dot in it."""
    token = request.query.get(_TOKEN, bearer(request) if "." in bearer(request) else None)
    signer = request.app[CONNECTIONS].shared.database.signer
    return None if token is None else signer.grant_in(token, clock())


def _lender(request: web.Request, grant: Grant) -> Identity:
    role = request.app[CONNECTIONS].shared.database.catalog.access.role(grant.role)
    if role is None:
        raise SqlError(SqlState.INVALID_AUTHORIZATION_SPECIFICATION, "the token is no longer valid")
    return Identity(role.name, role)


def _relation(client: Client, name: str, grant: Grant | None) -> Relation:
    """A token's holder does not learn which other relations there are."""
    try:
        relation = relation_named(client.session.namespace, name)
        if grant is None or grant.relation == relation.id:
            return relation
    except SqlError:
        if grant is None:
            raise
    raise denied("the token is for another relation")


def _filter(request: web.Request, relation: Relation, grant: Grant | None) -> Filter:
    """A request may narrow its token's filter. A column that is called token is written in double quotes."""
    pairs = (
        (_TOKEN if key == f'"{_TOKEN}"' else key, value)
        for key, value in request.query.items()
        if key != _TOKEN
    )
    filter = filter_of(pairs, relation)
    for column, value in grant.filter.items() if grant else ():
        if filter.setdefault(column, value) != value:
            raise denied(f'the token is for another value of "{column}"')
    return filter


def _resumes_after(request: web.Request) -> int | None:
    if not (text := request.headers.get("Last-Event-ID")):
        return None
    if not _TIME.fullmatch(text):
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, "Last-Event-ID is not the id of an event")
    return int(text)


def _statement(
    catalog: Catalog, relation: Relation, filter: Filter, after: int | None
) -> tuple[str, list[str]]:
    name = f"{always_quoted(catalog.schemas[relation.schema].name)}.{always_quoted(relation.name)}"
    tests = " AND ".join(
        f"fed.{always_quoted(column)} = ${number}" for number, column in enumerate(filter, 1)
    )
    rows = f"SELECT pg_catalog.row_to_json(fed.*)::pg_catalog.text FROM {name} fed"
    feed = f"SUBSCRIBE ({rows}{tests and ' WHERE '}{tests}) WITH (PROGRESS = true)"
    params = list(filter.values())
    if after is not None:
        params.append(str(after))
        feed += f" AFTER ${len(params)}"
    return f"COPY ({feed}) TO STDOUT WITH ({COPY_OPTIONS})", params


async def _lines(batches: AsyncIterator[list[Message]], by_token: bool) -> AsyncIterator[bytes]:
    has_started = False
    try:
        async for messages in batches:
            has_started = has_started or any(kind == replies.BIND_COMPLETE for kind, _ in messages)
            if lines := b"".join(body for kind, body in messages if kind == replies.COPY_DATA):
                yield lines
    except SqlError as error:
        if not has_started:  # It is about the filter, and its position means nothing to the client.
            raise SqlError(error.state, error.message) from None
        # A view's error may quote any of its rows, also one that the token's filter hides.
        if by_token and (error.detail is not None or not error.state.startswith(_NOT_ABOUT_ROWS)):
            message = "the relation cannot be followed at present"
            raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message) from None
        raise


@contextmanager
def _following(request: web.Request, client: Client, grant: Grant | None) -> Iterator[None]:
    """Browsers are many, and must leave room for the clients that write."""
    followers = request.app[FOLLOWERS]
    if len(followers) >= max(request.app[CONNECTIONS].admission.max_connections * 3 // 4, 1):
        raise SqlError(SqlState.TOO_MANY_CONNECTIONS, "too many HTTP feeds already")
    timer = None
    if grant is not None:
        seconds = min((grant.expires - clock()) / 1e6, _LONGEST_TIMER_SECONDS)
        timer = asyncio.get_running_loop().call_later(seconds, client.hang_up, expired())
    followers.add(client)
    try:
        yield
    finally:
        followers.remove(client)
        if timer is not None:
            timer.cancel()


async def _write(response: web.StreamResponse, data: bytes) -> None:
    if data:
        async with asyncio.timeout(STALLED_SECONDS):
            await response.write(data)


async def _stream(request: web.Request, lines: AsyncIterator[bytes], events: Events) -> web.StreamResponse:
    first = await anext(lines)  # Until it comes, an error can still have its own status.
    response = web.StreamResponse(headers=_HEADERS)
    await response.prepare(request)
    try:
        try:
            await _write(response, events.reword(first))
            del first
            async for each in lines:
                await _write(response, events.reword(each))
        except SqlError as error:
            if not events.is_open:  # Otherwise that event stays unfinished, and so is dropped.
                report = msgspec.json.encode(Report.of(error))
                await _write(response, b"event: failure\ndata: %s\n\n" % report)
    except TimeoutError:
        if request.transport is not None:
            request.transport.abort()
    return response


async def subscribe(request: web.Request) -> web.StreamResponse:
    grant = _grant(request)
    identity = await authenticate(request) if grant is None else _lender(request, grant)
    after = _resumes_after(request)
    async with Client(request, identity, _APPLICATION) as client:
        relation = _relation(client, request.match_info["name"], grant)
        statement = _statement(client.session.catalog, relation, _filter(request, relation, grant), after)
        with _following(request, client, grant):
            lines = _lines(client.execute(*statement), by_token=grant is not None)
            return await _stream(request, lines, Events(snapshot=after is None))


async def preflight(request: web.Request) -> web.Response:
    """The headers that answer it are those of every response to an invited origin."""
    return web.Response(status=204)
