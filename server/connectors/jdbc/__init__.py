"""jdbc: a table in PostgreSQL or MySQL, to write to, read, or look rows up in."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress

from ivm.errors import SqlError, SqlState
from server.connectors import addresses
from server.connectors.addresses import MYSQL, POSTGRES, address_of
from server.connectors.base import Connector, Lookup, Mode, Position, Sink, Source, Table
from server.connectors.jdbc.reading import JdbcLookup, JdbcScan
from server.connectors.jdbc.remote import Remote, Unfit
from server.connectors.jdbc.sink import JdbcSink, job_name
from server.connectors.options import Options

_CACHE = "lookup.cache"
_RELOAD = "lookup.full-cache.periodic-reload.interval"
_USUAL_RELOAD_SECONDS = 60.0
_DRIVERS = (
    "org.postgresql.driver",
    "com.mysql.cj.jdbc.driver",
    "com.mysql.jdbc.driver",
    "org.mariadb.jdbc.driver",
)


def _connect(table: Table) -> Remote:
    address = address_of(table.options, [POSTGRES, MYSQL])
    if address.product == MYSQL:
        from server.connectors.jdbc.mysql import MysqlTable

        return MysqlTable(table, address)
    from server.connectors.jdbc.postgres import PostgresTable

    return PostgresTable(table, address)


class Jdbc(Connector):
    options = (*addresses.OPTIONS, "table-name", "driver", _CACHE, _RELOAD)
    reads = True
    writes = (Mode.APPEND, Mode.UPSERT)

    def check(self, table: Table) -> None:
        options = table.options
        address_of(options, [POSTGRES, MYSQL])
        options.text("table-name")
        options.choice("driver", _DRIVERS, _DRIVERS[0])
        if not table.fields:
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, "a jdbc table needs a column")
        if options.flink_seconds(_RELOAD) is not None and not self.preloads(options):
            raise options.invalid(_CACHE, f"'FULL' if there is a {_RELOAD}")
        self.preloads(options)

    def preloads(self, options: Options) -> bool:
        return options.choice(_CACHE, ("none", "full"), "none") == "full"

    def looks_up(self, options: Options) -> bool:
        return not self.preloads(options)

    def open_source(self, tables: Sequence[Table], positions: Sequence[Position], preview: bool) -> Source:
        options, interval = tables[0].options, None
        if self.preloads(options) and not preview:
            interval = options.flink_seconds(_RELOAD) if _RELOAD in options else _USUAL_RELOAD_SECONDS
        return JdbcScan(_connect(tables[0]), interval)

    def open_lookup(self, table: Table) -> Lookup:
        return JdbcLookup(_connect(table))

    def open_sink(self, table: Table) -> Sink:
        return JdbcSink(_connect(table))

    def forget_sink(self, table: Table) -> None:
        with closing(_connect(table)) as remote, suppress(Unfit):
            remote.describe()
            if remote.has_progress():
                remote.execute(f"DELETE FROM {remote.progress} WHERE job = '{job_name(table)}'")


CONNECTOR = Jdbc()
