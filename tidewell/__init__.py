"""Tidewell keeps SQL views up to date as data changes.

Each name is imported when it is first used, so that the command line and functions' processes start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Change",
    "Database",
    "Error",
    "Expr",
    "Feed",
    "Function",
    "Table",
    "call",
    "case",
    "col",
    "connect",
    "count",
    "lit",
    "start",
    "vectorized",
]
_HOMES = {
    **dict.fromkeys(("Database", "connect", "start"), "tidewell.api.database"),
    **dict.fromkeys(("Expr", "call", "case", "col", "count", "lit"), "tidewell.api.expressions"),
    **dict.fromkeys(("Change", "Feed"), "tidewell.api.feed"),
    "Error": "psycopg",
    "Function": "tidewell.api.functions",
    "Table": "tidewell.api.table",
    "vectorized": "tidewell.functions",
}

if TYPE_CHECKING:
    from psycopg import Error

    from tidewell.api.database import Database, connect, start
    from tidewell.api.expressions import Expr, call, case, col, count, lit
    from tidewell.api.feed import Change, Feed
    from tidewell.api.functions import Function
    from tidewell.api.table import Table
    from tidewell.functions import vectorized
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tidewell' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
