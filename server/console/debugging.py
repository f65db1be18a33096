"""POST /console/debug and /console/template: `tidewell debug` and `tidewell template`, in a child process."""

from __future__ import annotations

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
from aiohttp import web

from ivm.errors import SqlError, SqlState
from server.console.trial import END, Trial
from server.http.logins import authenticate
from server.http.requests import Refusal, Report, read_json

MAX_RUNS = 2
MAX_REQUEST_BYTES = 48 << 20  # 32 MB of files in base64, and the script.
RUNS = web.AppKey("debug_runs", asyncio.Semaphore)

_COMMAND = (sys.executable, "-P", "-m", "tidewell.commands.trial")
_SPARE_SECONDS = 60  # For what the trial's own limit does not cover: starting, deploying and reporting.
_STOP_SECONDS = 5
_CHUNK_BYTES = 1 << 16


def _environment(work: str) -> dict[str, str]:
    """The throwaway server takes none of this one's flags, and lets no other user of the machine in."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("TIDEWELL_") or name.startswith("TIDEWELL_SECRET_")
    }
    password = secrets.token_urlsafe()
    return kept | {"TMPDIR": work, "TIDEWELL_PASSWORD": password, "PGPASSWORD": password}


def _clean_up(child: subprocess.Popen[bytes], work: tempfile.TemporaryDirectory[str]) -> None:
    """A closed socket interrupts the child. If it has to be killed, its server still ends when it does."""
    with suppress(subprocess.TimeoutExpired):
        child.wait(_STOP_SECONDS)
    child.kill()
    child.wait()
    work.cleanup()


@asynccontextmanager
async def _child(action: str) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    """Leaving ends it and its server, and removes their files."""
    work = tempfile.TemporaryDirectory(prefix="tidewell-console-", ignore_cleanup_errors=True)
    ours, theirs = socket.socketpair()
    with theirs:  # The loop's own way to start a process would fork this one, with all its memory.
        child = subprocess.Popen(
            [*_COMMAND, action, work.name],
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            env=_environment(work.name),
            start_new_session=True,
        )
    try:
        reader, writer = await asyncio.open_connection(sock=ours)
        try:
            yield reader, writer
        finally:
            writer.transport.abort()
    finally:
        await asyncio.shield(asyncio.to_thread(_clean_up, child, work))


async def _relay(action: str, trial: Trial, response: web.StreamResponse) -> None:
    try:
        async with _child(action) as (reader, writer), asyncio.timeout(trial.seconds + _SPARE_SECONDS):
            writer.write(msgspec.json.encode(trial) + b"\n")
            tail = b""
            while chunk := await reader.read(_CHUNK_BYTES):
                await response.write(chunk)
                tail = (tail + chunk)[-len(END) :]
    except TimeoutError:
        raise SqlError(SqlState.QUERY_CANCELED, "the debug run went on past its time limit") from None
    if tail != END:
        hint = "The server's standard error may say why."
        raise SqlError(SqlState.INTERNAL_ERROR, "the debug run ended unexpectedly", hint=hint)


@asynccontextmanager
async def _turn(runs: asyncio.Semaphore) -> AsyncIterator[None]:
    try:
        await asyncio.wait_for(runs.acquire(), _STOP_SECONDS)  # One that was cancelled may still be stopping.
    except TimeoutError:
        raise Refusal(429, SqlState.TOO_MANY_CONNECTIONS, f"{MAX_RUNS} debug runs are under way") from None
    try:
        yield
    finally:
        runs.release()


async def run_trial(request: web.Request) -> web.StreamResponse:
    if not (await authenticate(request)).role.superuser:
        raise SqlError(SqlState.INSUFFICIENT_PRIVILEGE, "must be superuser to debug a script")
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"})
    async with _turn(request.app[RUNS]):
        trial = await read_json(request, Trial, MAX_REQUEST_BYTES)
        await response.prepare(request)
        try:
            await _relay(request.match_info["action"], trial, response)
        except SqlError as error:
            await response.write(b"\n" + msgspec.json.encode(Report.of(error)) + b"\n")
    await response.write_eof()
    return response
