"""Where a server listens, and the line in which it says so."""

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 5480
READY_PREFIX = "Tidewell is ready at "


def url(host: str, port: int) -> str:
    """An address that psql, psycopg and asyncpg all accept."""
    authority = f"[{host}]" if ":" in host else host
    return f"postgresql://tidewell@{authority}:{port}/tidewell"
