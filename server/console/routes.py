"""The console's addresses. Its files are public: they hold no data, and the login page is among them."""

from __future__ import annotations

import asyncio
from functools import partial
from pathlib import Path

from aiohttp import web

from server.console import debugging

STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


async def _send(path: Path, _: web.Request) -> web.StreamResponse:
    headers = {"Content-Type": f"{_TYPES[path.suffix]}; charset=utf-8", "Content-Security-Policy": _POLICY}
    return web.Response(body=await asyncio.to_thread(path.read_bytes), headers=headers)


def add_routes(app: web.Application) -> None:
    app[debugging.RUNS] = asyncio.Semaphore(debugging.MAX_RUNS)
    app.router.add_post("/console/{action:debug|template}", debugging.run_trial)
    app.router.add_get("/", partial(_send, STATIC / "index.html"))
    for path in STATIC.rglob("*"):
        if path.suffix in _TYPES and path.suffix != ".html":
            app.router.add_get(f"/console/{path.relative_to(STATIC)}", partial(_send, path))
