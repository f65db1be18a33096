"""The web application: its routes, the checks that every request passes, and its sockets."""

from __future__ import annotations

import asyncio
import logging
import socket

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from server.console import routes as console
from server.http import feeds, logins, metrics, origins, sql
from server.http.requests import CONNECTIONS, MAX_BODY_BYTES, error_response
from server.network.connection import Connections
from server.network.reports import as_sql_error

logger = logging.getLogger(__name__)
# What aiohttp says of a malformed request quotes it, credentials and all.
logger.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

_SHUTDOWN_SECONDS = 1.0


def _add_routes(app: web.Application) -> None:
    console.add_routes(app)
    app.router.add_get("/login", logins.who_am_i)
    app.router.add_post("/login", logins.log_in)
    app.router.add_post("/logout", logins.log_out)
    app.router.add_post("/sql", sql.run_script)
    app.router.add_get("/subscribe/{name:.+}", feeds.subscribe, allow_head=False)
    app.router.add_options("/subscribe/{name:.+}", feeds.preflight)
    app.router.add_get("/metrics", metrics.metrics)
    app.router.add_get("/healthz", metrics.healthz)
    app.router.add_get("/readyz", metrics.readyz)


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        origins.check_site(request)
        return await handler(request)
    except web.HTTPException:
        raise
    except ConnectionError:  # The client has gone.
        raise asyncio.CancelledError from None
    except Exception as error:
        if request.writer.output_size:
            raise
        return error_response(as_sql_error(error))


class Service:
    def __init__(self, connections: Connections, invited: frozenset[str]) -> None:
        self._admission = connections.admission
        self._spare: dict[
            web.RequestHandler, None
        ] = {}  # Sockets that have proved nothing, the oldest first.
        app = web.Application(middlewares=[self._keep_socket, _guard], client_max_size=MAX_BODY_BYTES)
        app[CONNECTIONS], app[origins.ORIGINS], app[logins.LOGINS] = connections, invited, logins.Logins()
        app[feeds.FOLLOWERS] = set()
        app.on_response_prepare.append(origins.add_headers)
        _add_routes(app)
        self._runner = web.AppRunner(
            app,
            access_log=None,  # An address may hold a token.
            auto_decompress=False,
            handler_cancellation=True,
            keepalive_timeout=self._admission.startup_timeout,
            logger=logger,
            shutdown_timeout=_SHUTDOWN_SECONDS,
        )

    async def start(self, listening: socket.socket) -> None:
        await self._runner.setup()
        tls = self._admission.tls
        self._server = await asyncio.get_running_loop().create_server(
            self._accept, sock=listening, backlog=socket.SOMAXCONN, ssl=tls.context if tls else None
        )

    def _accept(self) -> asyncio.Protocol:
        assert self._runner.server is not None
        return self._set_aside(self._runner.server())

    def _set_aside(self, protocol: web.RequestHandler) -> web.RequestHandler:
        """Turning the newest away instead would let silent sockets keep everyone out."""
        if len(self._spare) >= self._admission.max_starting:
            oldest = next(iter(self._spare))
            del self._spare[oldest]
            oldest.force_close()
        self._spare[protocol] = None
        return protocol

    @web.middleware
    async def _keep_socket(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == "/login":  # No other waits for the body of a client that has not logged in.
            return await handler(request)
        self._spare.pop(request.protocol, None)
        try:
            return await handler(request)
        finally:
            self._set_aside(request.protocol)

    async def close(self) -> None:
        self._server.close()
        await self._runner.cleanup()
