"""The replication slot and the publication that a source keeps upstream. They have one name."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Collection

from server.connectors.addresses import POSTGRES, address_of
from server.connectors.base import Fatal, Table
from server.connectors.cdc.upstream import Upstream
from server.connectors.postgres_client import PostgresClient
from wire.replication import parse_position

_RELEASE_SECONDS = 2
_OLDEST_VERSION = 13


def slot_name(table: Table) -> str:
    """It needs no quotes. No other data directory makes the same, so a slot of this name is ours to drop."""
    address = address_of(table.options, [POSTGRES])
    place = hashlib.sha256(repr((address.host, address.port, address.database, address.user)).encode())
    return f"{table.options.text('slot.name', 'tidewell')}_{table.server}_{place.hexdigest()[:8]}"


def check_server(client: PostgresClient) -> None:
    if client.connection.info.server_version < _OLDEST_VERSION * 10_000:
        raise Fatal(f"postgres-cdc needs PostgreSQL {_OLDEST_VERSION} or later")
    if client.query("SHOW wal_level") != [("logical",)]:
        raise Fatal("postgres-cdc needs wal_level = logical: set it upstream, and restart PostgreSQL")


class Slot:
    def __init__(self, client: PostgresClient, name: str) -> None:
        self._client = client
        self.name = name

    def loss(self, position: int) -> str | None:
        """Why it cannot go on from there. PostgreSQL would silently start later."""
        rows = self._client.query(
            "SELECT confirmed_flush_lsn::text, wal_status, pg_current_wal_lsn()::text"
            " FROM pg_replication_slots WHERE slot_name = $1",
            self.name,
        )
        if not rows:
            return f'replication slot "{self.name}" is gone'
        if not self._is_published():
            return f'publication "{self.name}" is gone'
        confirmed, status, end = rows[0]
        if status == "lost" or confirmed is None:
            return f'PostgreSQL has removed WAL that replication slot "{self.name}" needed'
        if not parse_position(confirmed) <= position <= parse_position(end):
            return f'replication slot "{self.name}" is not where this data directory left it'
        return None

    def publish(self, tables: Collection[Upstream]) -> bool:
        """Makes the publication have just these. Returns whether that was a change."""
        query, wanted = self._client.query, {table.oid: table for table in tables}
        for table in tables:
            if parent := next(filter(None, map(wanted.get, table.ancestors)), None):
                raise Fatal(
                    f"{parent.title} and its partition {table.title} need different values of slot.name"
                )
        members = query(
            "SELECT prrelid::int8 FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid"
            " WHERE pubname = $1",
            self.name,
        )
        if {oid for (oid,) in members} == wanted.keys():
            return False
        names = ", ".join(table.reference for table in wanted.values())
        if self._is_published():
            query(f"ALTER PUBLICATION {self.name} SET TABLE {names}")
        else:
            query(f"CREATE PUBLICATION {self.name} FOR TABLE {names} WITH (publish_via_partition_root)")
        return True

    def await_release(self) -> bool:
        """A sender takes a moment to notice that its reader has left. Returns whether the slot exists."""
        deadline = time.monotonic() + _RELEASE_SECONDS
        while True:
            rows = self._client.query(
                "SELECT active FROM pg_replication_slots WHERE slot_name = $1", self.name
            )
            if rows != [(True,)] or time.monotonic() > deadline:
                return bool(rows)
            time.sleep(0.01)

    def drop(self) -> None:
        if self.await_release():
            self._client.query("SELECT pg_drop_replication_slot($1)", self.name)
        self._client.query(f"DROP PUBLICATION IF EXISTS {self.name}")

    def _is_published(self) -> bool:
        return bool(self._client.query("SELECT 1 FROM pg_publication WHERE pubname = $1", self.name))
