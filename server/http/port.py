"""The HTTP socket. It costs nothing until its first client comes, who waits while the rest is imported."""

from __future__ import annotations

import asyncio
import importlib
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from server.network.connection import Connections
from server.security.admission import StartError

if TYPE_CHECKING:
    from server.http.service import Service

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class HttpSettings:
    port: int  # 0 picks a free one.
    origins: frozenset[str] = frozenset()  # The other sites whose pages may follow feeds.

    @staticmethod
    def of(sql_port: int, port: int | None, origins: Sequence[str]) -> HttpSettings | None:
        """From the flags, in which 0 means no HTTP."""
        if port == 0:
            if origins:
                raise StartError("--http-origin has no use with --http-port 0")
            return None
        if port is None and sql_port == 65535:
            raise StartError("there is no port after 65535: choose one with --http-port, or 0 for none")
        return HttpSettings(port or (sql_port and sql_port + 1), frozenset(map(_origin, origins)))


def _origin(url: str) -> str:
    """As a browser spells it."""
    try:
        parts = urlsplit(url)
        host, port, usual = parts.hostname or "", parts.port, _DEFAULT_PORTS[parts.scheme]
        if not host or "*" in host or parts.path.strip("/") or parts.query or parts.username:
            raise ValueError
        host = f"[{host}]" if ":" in host else host.encode("idna").decode()
    except (KeyError, ValueError):
        raise StartError(f'--http-origin "{url}" is not an origin, such as https://shop.example') from None
    return f"{parts.scheme}://{host}" + ("" if port in (None, usual) else f":{port}")


class HttpPort:
    def __init__(self, listening: socket.socket, settings: HttpSettings, connections: Connections) -> None:
        self._listening = listening
        self._settings = settings
        self._connections = connections
        self._service: asyncio.Task[Service] | None = None
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(listening.fileno(), self._open)

    @property
    def url(self) -> str:
        host, port = self._listening.getsockname()[:2]
        scheme = "https" if self._connections.admission.tls else "http"
        return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"

    def _open(self) -> None:
        self._loop.remove_reader(self._listening.fileno())
        self._service = self._loop.create_task(self._start())

    async def _start(self) -> Service:
        module = await asyncio.to_thread(importlib.import_module, "server.http.service")
        service: Service = module.Service(self._connections, self._settings.origins)
        await service.start(self._listening)
        return service

    async def close(self) -> None:
        if self._service is None:
            self._loop.remove_reader(self._listening.fileno())
        else:
            await (await self._service).close()
