"""POST /sql: runs a script in a session of its own, and streams what happens as lines of JSON."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import msgspec
from aiohttp import web

from ivm.errors import SqlError, unsupported
from ivm.system.directories import Types
from server.http.client import Client
from server.http.logins import authenticate
from server.http.requests import Report, read_json
from server.workers import INLINE_ROWS
from wire import replies
from wire.frontend import Message

_ENCODER = msgspec.json.Encoder()
_LEFT_OPEN = "the script left a transaction open, and it was rolled back"


class Script(msgspec.Struct, forbid_unknown_fields=True):
    sql: str


def _column(types: Types, name: str, oid: int, binary: bool) -> dict[str, object]:
    if binary:
        raise unsupported("a binary cursor over HTTP")
    return {"name": name, "type": types.name(oid), "oid": oid}


def _copied(body: bytes) -> str:
    if 0 in body:
        raise unsupported("binary COPY over HTTP")
    return body.decode()


def _notice(severity: str, message: str, detail: str | None = None, hint: str | None = None) -> object:
    return {"type": "notice", "severity": severity, "message": message, "detail": detail, "hint": hint}


def _events(messages: list[Message], types: Types) -> Iterator[object]:
    for kind, group in groupby(messages, itemgetter(0)):
        bodies = map(itemgetter(1), group)
        if kind == replies.DATA_ROW:
            yield {"type": "rows", "rows": list(map(replies.decode_text_row, bodies))}
        for body in bodies:
            if kind == replies.ROW_DESCRIPTION:
                columns = [_column(types, *each) for each in replies.decode_row_description(body)]
                yield {"type": "columns", "columns": columns}
            elif kind == replies.COPY_DATA:
                yield {"type": "copy", "data": _copied(body)}
            elif kind == replies.COMMAND_COMPLETE:
                yield {"type": "complete", "tag": body[:-1].decode()}
            elif kind == replies.NOTICE:
                fields = replies.decode_report(body)
                yield _notice(fields["S"], fields["M"], fields.get("D"), fields.get("H"))
            elif kind == replies.READY and body != b"I":
                yield _notice("WARNING", _LEFT_OPEN)


def _lines(messages: list[Message], types: Types) -> bytes:
    return _ENCODER.encode_lines(_events(messages, types))


async def run_script(request: web.Request) -> web.StreamResponse:
    identity = await authenticate(request)
    script = await read_json(request, Script)
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"})
    async with Client(request, identity, "tidewell http") as client:
        batches = client.run(script.sql)
        await response.prepare(request)
        last: object = {"type": "end"}
        try:
            async for messages in batches:
                types = Types(client.session.namespace)
                is_small = len(messages) <= INLINE_ROWS // 4
                await response.write(
                    _lines(messages, types) if is_small else await asyncio.to_thread(_lines, messages, types)
                )
        except SqlError as error:
            last = Report.of(error)
    await response.write_eof(_ENCODER.encode_lines([last]))
    return response
