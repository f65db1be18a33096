"""LISTEN, which for a channel named after a relation is a subscription to the JSON of its rows."""

from ivm.errors import SqlError
from ivm.sql.bound.control import FEED_PREFIX, Listen
from ivm.sql.bound.rows import Subscribe
from ivm.sql.parsing.parser import parse
from ivm.sql.parsing.tree import Node
from ivm.sql.scope import Scope


def listen(body: Node, scope: Scope) -> Listen:
    channel = body["conditionname"]
    if not channel.startswith(FEED_PREFIX):
        return Listen(channel)
    parts = channel.removeprefix(FEED_PREFIX).replace('"', '""').split(".", 1)
    name = ".".join(f'"{part}"' for part in parts)
    try:
        (select,) = parse(f"SELECT pg_catalog.row_to_json(changed.*)::pg_catalog.text FROM {name} changed")
        query = scope.query(select.body).finish(scope.binder)
        return Listen(channel, Subscribe(query, snapshot=False, depends_on=tuple(scope.binder.relations)))
    except SqlError as error:
        error.position = None
        raise
