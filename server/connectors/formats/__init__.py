"""The formats by name. Each is imported when it is first used, along with its library."""

from __future__ import annotations

from importlib import import_module

from ivm.errors import unsupported
from server.connectors.formats.base import Format

_MODULES = {
    "avro": "avro",
    "avro-confluent": "avro_confluent",
    "csv": "csv",
    "debezium-json": "debezium",
    "json": "json",
    "parquet": "parquet",
    "raw": "raw",
}


def format_named(name: str) -> Format:
    if name.lower() not in _MODULES:
        raise unsupported(f'format "{name}"', hint=f"The formats are {', '.join(sorted(_MODULES))}.")
    found: Format = import_module(f"server.connectors.formats.{_MODULES[name.lower()]}").FORMAT
    return found
