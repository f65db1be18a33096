"""postgres-cdc: tables that follow another PostgreSQL's, by logical replication."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from contextlib import closing
from fnmatch import fnmatchcase

from ivm.errors import SqlError, SqlState
from ivm.identifiers import dotted_parts
from server.connectors import addresses
from server.connectors.addresses import POSTGRES, address_of
from server.connectors.base import Connector, Field, Mirrored, Mode, Position, Source, Table
from server.connectors.cdc.slots import Slot, check_server, slot_name
from server.connectors.cdc.source import ON_LOSS, CdcPreview, CdcSource
from server.connectors.cdc.targets import FOLLOWS_COLUMNS, upstream_name
from server.connectors.cdc.upstream import LISTING, Name, Upstream, describe_tables
from server.connectors.options import Options, invalid_table
from server.connectors.postgres_client import PostgresClient

_CHOICES = {
    ON_LOSS: ("fail", "snapshot"),
    "decoding.plugin.name": ("pgoutput",),
    "scan.startup.mode": ("initial",),
}
_LIST_ITEM = re.compile(r'(?:"[^"]*+"|[^,"])++')


class PostgresCdc(Connector):
    portable = False  # A position is one in this server's own slot.
    options = (
        *addresses.OPTIONS,
        *_CHOICES,
        "schema-name",
        "table-name",
        "tables",
        "slot.name",
        FOLLOWS_COLUMNS,
    )
    reads = True
    holds_upstream = True

    def check(self, table: Table) -> None:
        options = table.options
        if "tables" in options:
            raise invalid_table('option "tables" is for CREATE SOURCE without columns', 'Use "table-name".')
        if table.mode is not (Mode.UPSERT if table.key else Mode.RETRACT):
            raise options.invalid("changelog.mode", "'upsert' with a primary key, and 'retract' without")
        if not table.fields:
            raise invalid_table("a postgres-cdc table needs a column")
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,39}", options.text("slot.name", "tidewell")):
            raise options.invalid("slot.name", "up to 40 lower-case letters, digits and underscores")
        for name, choices in _CHOICES.items():
            options.choice(name, choices, choices[0])
        options.switch(FOLLOWS_COLUMNS)
        upstream_name(options)
        address_of(options, [POSTGRES])

    def signs_rows(self, options: Options) -> bool:
        return True

    def group(self, table: Table) -> Hashable:
        return slot_name(table)

    def discover(self, options: Options) -> list[Mirrored]:
        with closing(PostgresClient(address_of(options, [POSTGRES]))) as client:
            check_server(client)
            names = [upstream_name(options)] if "table-name" in options else _matching(client, options)
            tables = describe_tables(client, names)
        homes: dict[str, Name] = {}
        for name in names:
            if name not in tables:
                raise SqlError(SqlState.UNDEFINED_TABLE, f"table {'.'.join(name)} does not exist upstream")
            if (other := homes.setdefault(name[1], name)) != name:
                message = f"{tables[other].title} and {tables[name].title} would have the same name here"
                raise SqlError(SqlState.DUPLICATE_TABLE, message, hint="Make a source for each schema.")
        return [_mirrored(tables[name], options) for name in names]

    def open_source(self, tables: Sequence[Table], positions: Sequence[Position], preview: bool) -> Source:
        return CdcPreview(tables[0]) if preview else CdcSource(tables, positions)

    def forget_source(self, table: Table) -> None:
        with closing(PostgresClient(address_of(table.options, [POSTGRES]))) as client:
            Slot(client, slot_name(table)).drop()


def _matching(client: PostgresClient, options: Options) -> list[Name]:
    """A wildcard does not match partitions, whose rows come with their parent's."""
    listing, names = client.query(LISTING), list[Name]()
    for item in _LIST_ITEM.findall(options.text("tables")) or [""]:
        parts = ["public", *dotted_parts(item)]
        schemas, tables = (re.sub(r"[\[?]", r"[\g<0>]", part) for part in parts[-2:])
        found = [
            (schema, name)
            for schema, name, is_partition in listing
            if fnmatchcase(schema, schemas)
            and fnmatchcase(name, tables)
            and not (is_partition and "*" in tables)
        ]
        if not found or len(parts) > 3:
            raise SqlError(SqlState.UNDEFINED_TABLE, f"no upstream table matches '{item.strip()}'")
        names += found
    return list(dict.fromkeys(names))


def _mirrored(table: Upstream, options: Options) -> Mirrored:
    """Only the key is NOT NULL: upstream may drop that from the other columns."""
    if problem := table.problem():
        raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, problem)
    numbers, key = [each.number for each in table.columns], table.identity_key
    return Mirrored(
        table.name,
        tuple(Field(each.name, each.mirrored_type(), each.number in key) for each in table.columns),
        tuple(map(numbers.index, key)) if set(key).issubset(numbers) else (),
        {
            "tables": None,
            "schema-name": table.schema,
            "table-name": table.name,
            FOLLOWS_COLUMNS: options.text(FOLLOWS_COLUMNS, "true"),
        },
    )


CONNECTOR = PostgresCdc()
