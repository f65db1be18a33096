"""LISTEN, which for a channel named after a relation is a subscription to the JSON of its rows."""

from ivm.errors import SqlError
from ivm.sql.parser import parse
from ivm.sql.scope import Scope
from ivm.sql.statements import FEED_PREFIX, Listen, Subscribe
from ivm.sql.tree import Node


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
