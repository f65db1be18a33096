"""What every handler needs: the server behind a request, its body, and errors as answers."""

from __future__ import annotations

import asyncio
from typing import TypeVar

import msgspec
from aiohttp import web

from ivm.errors import SqlError, SqlState
from server.network.connection import Connections

MAX_BODY_BYTES = 4 << 20
CONNECTIONS = web.AppKey("connections", Connections)

T = TypeVar("T")

# By SQLSTATE, or else by its class. Any other is the request's fault.
_STATUSES = {
    "28": 401,
    "42501": 403,
    "42P01": 404,
    "3F000": 404,
    "55": 409,
    "XX": 500,
    "58": 500,
    "53": 503,
    "57": 503,
}


class Refusal(SqlError):
    """An error for which HTTP has a more exact status than its SQLSTATE would give."""

    def __init__(self, status: int, state: SqlState, message: str, *, hint: str | None = None) -> None:
        super().__init__(state, message, hint=hint)
        self.status = status


class Report(msgspec.Struct, omit_defaults=True, tag_field="type", tag="error"):
    sqlstate: str
    message: str
    detail: str | None = None
    hint: str | None = None
    position: int | None = None
    context: str | None = None

    @staticmethod
    def of(error: SqlError) -> Report:
        return Report(
            error.state.value, error.message, error.detail, error.hint, error.position, error.context
        )


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


def error_response(error: SqlError) -> web.Response:
    code = error.state.value
    status = error.status if isinstance(error, Refusal) else _STATUSES.get(code, _STATUSES.get(code[:2], 400))
    report = Report.of(error)
    report.message = report.message.encode(errors="replace").decode()  # It may quote a malformed header.
    response = json_response(report, status)
    if status == 401:  # Were it Basic, a browser would keep the password, and send it for any site's page.
        response.headers["WWW-Authenticate"] = 'Bearer realm="tidewell"'
    elif status in (429, 503):
        response.headers["Retry-After"] = "1"
    return response


async def read_json(request: web.Request, shape: type[T], most_bytes: int = MAX_BODY_BYTES) -> T:
    """A form cannot send this content type, and another site's script would first have to ask."""
    if request.content_type != "application/json":
        raise Refusal(415, SqlState.PROTOCOL_VIOLATION, "the request's Content-Type must be application/json")
    too_large = Refusal(413, SqlState.PROGRAM_LIMIT_EXCEEDED, f"the request is over {most_bytes} bytes")
    if (request.content_length or 0) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(request.app[CONNECTIONS].admission.startup_timeout):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > most_bytes:
                    raise too_large
        return msgspec.json.decode(body, type=shape)
    except TimeoutError:
        raise Refusal(408, SqlState.PROTOCOL_VIOLATION, "the request's body came too slowly") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError, web.RequestPayloadError) as error:
        raise SqlError(SqlState.PROTOCOL_VIOLATION, f"the request's body is not valid: {error}") from None
