"""A table in PostgreSQL. A batch travels as one array of text for each column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import psycopg
import pyarrow.compute as pc

from ivm.batches.zset import Vector, ZSet
from ivm.identifiers import always_quoted, dotted_parts
from ivm.types import SqlType, definition
from server.connectors.addresses import Address
from server.connectors.base import Table
from server.connectors.foreign_rows import SENT, typed_rows
from server.connectors.formats.cells import formatted
from server.connectors.jdbc.remote import PROGRESS, Remote, enclosed, listed
from server.connectors.postgres_client import PostgresClient

_COLUMNS = """
SELECT a.attname, format_type(coalesce(nullif(t.typbasetype, 0), t.oid), -1), t.typcategory, t.oid::int8,
  c.relnamespace::regnamespace::text
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid JOIN pg_class c ON c.oid = a.attrelid
WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped
"""
_KEYS = """
SELECT ARRAY(SELECT attname::text FROM pg_attribute
             WHERE attrelid = indrelid AND attnum = ANY((indkey::int2[])[:indnkeyatts - 1]))
FROM pg_index WHERE indrelid = to_regclass($1) AND indisunique AND indpred IS NULL AND indexprs IS NULL
"""


def _array_of(vector: Vector, type: SqlType) -> str:
    texts = formatted(vector, definition(type), SENT)
    escaped = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', '\\"')
    return "{" + listed(enclosed('"', escaped, '"').fill_null("NULL")) + "}"


class PostgresTable(Remote):
    def __init__(self, table: Table, address: Address) -> None:
        super().__init__(table)
        self._name = ".".join(map(always_quoted, dotted_parts(self.title)))
        self._client = PostgresClient(address)

    def execute(self, statement: str) -> int:
        return self._client.connection.execute(statement.encode()).rowcount

    def value(self, query: str) -> int:
        return int(self._client.query(query)[0][0])

    def describe(self) -> None:
        columns = {row[0]: row[1:] for row in self._client.query(_COLUMNS, self._name)}
        self.match_columns(columns)
        self._quoted = list(map(always_quoted, self.names))
        self._types, self._categories, self._oids, schemas = zip(
            *map(columns.__getitem__, self.names), strict=True
        )
        self.progress = f"{schemas[0]}.{PROGRESS}"

    def unique_keys(self) -> list[set[str]]:
        return [set(names) for (names,) in self._client.query(_KEYS, self._name)]

    def has_progress(self) -> bool:
        return self._client.query("SELECT to_regclass($1) IS NOT NULL", self.progress) == [(True,)]

    def prepare_progress(self, job: str) -> None:
        if not self.has_progress():
            # Another job may be making it too.
            with suppress(
                psycopg.errors.UniqueViolation, psycopg.errors.DuplicateTable, psycopg.errors.DuplicateObject
            ):
                self.execute(f"CREATE TABLE {self.progress} (job text PRIMARY KEY, tick bigint NOT NULL)")
        self._client.query(f"INSERT INTO {self.progress} VALUES ($1, 0) ON CONFLICT DO NOTHING", job)

    def insert(self, batch: ZSet, *, replace: bool) -> None:
        fields, key = range(len(self._quoted)), self.table.key
        statement = (
            f"INSERT INTO {self._name} ({self._list(fields)}) OVERRIDING SYSTEM VALUE {self._rows(fields)}"
        )
        if replace:
            others = [name for at, name in enumerate(self._quoted) if at not in key]
            action = "UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in others)
            statement += f" ON CONFLICT ({self._list(key)}) DO {action if others else 'NOTHING'}"
        self._run(statement, fields, batch)

    def delete(self, keys: ZSet) -> None:
        key = self.table.key
        self._run(f"DELETE FROM {self._name} WHERE ({self._list(key)}) IN ({self._rows(key)})", key, keys)

    def scan(self) -> Iterator[ZSet | None]:
        return self._select("true")

    def find(self, fields: Sequence[int], types: Sequence[SqlType], keys: ZSet) -> Iterator[ZSet | None]:
        """A key is never cast to the column's type, where it might not fit."""
        columns, values, arrays = [], list[str](), []
        for at, type, vector in zip(fields, types, keys.columns, strict=True):
            form = definition(type)
            name = "text" if type.enum else f"pg_catalog.{always_quoted(form.name)}"
            comparable = type.oid == self._oids[at] or form.category == self._categories[at] in "NS"
            columns.append(self._quoted[at] if comparable else f"{self._quoted[at]}::{name}")
            literal = _array_of(vector, type).replace("'", "''")  # COPY takes no parameters.
            arrays.append(f"'{literal}'::text[]")
            values.append(f"c{len(values)}::{name}")
        return self._select(
            f"({', '.join(columns)}) IN (SELECT {', '.join(values)} FROM {_unnested(arrays)})"
        )

    def close(self) -> None:
        self._client.close()

    def _select(self, condition: str) -> Iterator[ZSet | None]:
        query = f"SELECT {', '.join(self._quoted)} FROM {self._name} WHERE {condition}"
        for texts in self._client.copy_out(query, len(self._quoted)):
            yield typed_rows(texts, self.table.fields, self.title) if texts else None

    def _list(self, fields: Sequence[int]) -> str:
        return ", ".join(self._quoted[at] for at in fields)

    def _rows(self, fields: Sequence[int]) -> str:
        """The casts have no modifiers, so a value that is too long is an error and is not cut."""
        values = ", ".join(f"c{place}::{self._types[at]}" for place, at in enumerate(fields))
        return f"SELECT {values} FROM {_unnested([f'${place + 1}::text[]' for place in range(len(fields))])}"

    def _run(self, statement: str, fields: Sequence[int], batch: ZSet) -> None:
        types = (self.table.fields[at].type for at in fields)
        self._client.query(statement, *map(_array_of, batch.columns, types))


def _unnested(arrays: Sequence[str]) -> str:
    return f"unnest({', '.join(arrays)}) AS given({', '.join(f'c{at}' for at in range(len(arrays)))})"
