"""Keeps out the pages of other sites, which a browser would let talk to any address that it can reach."""

from __future__ import annotations

import ipaddress
import re

from aiohttp import web

from ivm.errors import SqlState
from server.http.requests import CONNECTIONS, Refusal

ORIGINS = web.AppKey("origins", frozenset[str])

_FEEDS = "/subscribe/"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9.-]+))(?::\d{1,5})?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def _is_loopback(host: str) -> bool:
    if (match := _HOST.fullmatch(host)) is None:
        return False
    try:
        return match[2] == "localhost" or ipaddress.ip_address(match[1] or match[2]).is_loopback
    except ValueError:
        return False


def _is_invited(request: web.Request) -> bool:
    return request.path.startswith(_FEEDS) and request.headers.get("Origin") in request.app[ORIGINS]


def check_site(request: web.Request) -> None:
    headers = request.headers
    host, origin = headers.get("Host", "").lower(), headers.get("Origin")
    # Whoever owns a name can point it at this machine, and then their pages are of the same origin.
    # With a password that gains them nothing, since a browser sends no credentials of its own accord.
    if request.app[CONNECTIONS].admission.superuser_verifier is None and not _is_loopback(host):
        message = "without TIDEWELL_PASSWORD, the Host must be localhost or a loopback address"
        raise Refusal(403, SqlState.INSUFFICIENT_PRIVILEGE, message)
    if origin is not None:
        is_welcome = origin in (f"http://{host}", f"https://{host}") or _is_invited(request)
    else:  # A browser names no origin for an image, a script or a link.
        follows_link = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
        is_welcome = headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin") or follows_link
    if not is_welcome:
        raise Refusal(
            403,
            SqlState.INSUFFICIENT_PRIVILEGE,
            "requests from the pages of another site are refused",
            hint="--http-origin lets a site's pages use /subscribe.",
        )


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers["Server"] = "tidewell"
    if _is_invited(request):
        response.headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
        response.headers["Access-Control-Allow-Headers"] = "Authorization, Last-Event-ID, Cache-Control"
        response.headers["Vary"] = "Origin"
