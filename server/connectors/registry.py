"""The connectors by name. Each is imported when it is first used, along with its library."""

from __future__ import annotations

from importlib import import_module

from ivm.errors import unsupported
from server.connectors.base import Connector
from server.connectors.options import Options

_MODULES = {
    "blackhole": "blackhole",
    "datagen": "datagen",
    "filesystem": "filesystem",
    "jdbc": "jdbc",
    "kafka": "kafka.plain",
    "postgres-cdc": "cdc",
    "print": "printing",
    "python": "python",
    "upsert-kafka": "kafka.upsert",
}


def connector_for(options: Options) -> Connector:
    if (name := options.text("connector").lower()) not in _MODULES:
        hint = f"The connectors are {', '.join(sorted(_MODULES))}."
        raise unsupported(f'connector "{options.scrub(name)}"', hint=hint)
    connector: Connector = import_module(f"server.connectors.{_MODULES[name]}").CONNECTOR
    return connector
