"""Where a server listens, and the line in which it says so."""

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 5480
READY_PREFIX = "Tidewell is ready at "
HTTP_PREFIX = "Its console is at "


def announcement(host: str, port: int, http_url: str | None) -> str:
    return READY_PREFIX + url(host, port) + (f"\n{HTTP_PREFIX}{http_url}" if http_url else "")


def url(host: str, port: int) -> str:
    """An address that psql, psycopg and asyncpg all accept."""
    authority = f"[{host}]" if ":" in host else host
    return f"postgresql://tidewell@{authority}:{port}/tidewell"
