"""A table in MySQL or MariaDB. A batch travels as literals, in statements that the server has room for."""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pymysql
from pymysql.constants import CLIENT
from pymysql.cursors import SSCursor

from ivm.batches.zset import Sizes, Vector, ZSet
from ivm.errors import SqlError, SqlState
from ivm.types import BOOL, BYTEA, TIMESTAMPTZ, SqlType, definition
from server.connectors.addresses import CONNECT_SECONDS, Address
from server.connectors.base import Table
from server.connectors.foreign_rows import SENT, typed_rows
from server.connectors.formats.cells import formatted
from server.connectors.jdbc.remote import PROGRESS, Remote, Unfit, enclosed, large, listed

# Without backslash escapes, doubling each quote is all that a literal needs.
_SETTINGS = (
    "SET sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION',"
    " time_zone = '+00:00', innodb_lock_wait_timeout = 5, lock_wait_timeout = 5"
)
_ANSWER_SECONDS = 120
_STATEMENT_BYTES = 1 << 19
_NAME = re.compile(r"(?:(`(?:[^`]|``)+`|[^`.]+)\.)?(`(?:[^`]|``)+`|[^`.]+)")
_TLS_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")


def _quote_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _literals(vector: Vector, type: SqlType) -> pa.Array:
    form = definition(type)
    texts = formatted(vector, form, SENT)
    if type.oid == BOOL.oid:
        texts = pc.if_else(pc.equal(texts, large("t")), large("1"), large("0"))
    elif type.oid == BYTEA.oid:
        texts = enclosed("X'", pc.utf8_slice_codeunits(texts, 2), "'")
    else:
        if type.oid == TIMESTAMPTZ.oid:
            texts = pc.replace_substring(texts, "+00", "")
        quoted = enclosed("'", pc.replace_substring(texts, "'", "''"), "'")
        # MySQL compares a number with a string as two floats.
        bare = form.category == "N" and pc.match_substring_regex(texts, r"^-?[0-9][0-9.e+-]*$")
        texts = quoted if bare is False else pc.if_else(bare, texts, quoted)
    return texts.fill_null("NULL")


def _tuple_lists(batch: ZSet, types: Sequence[SqlType]) -> Iterator[str]:
    """Such as "(1,'a'),(2,'b')"."""
    rows = enclosed("(", pc.binary_join_element_wise(*map(_literals, batch.columns, types), large(",")), ")")
    sizes = pc.binary_length(rows).to_numpy() + 1
    statements = sizes.cumsum() // _STATEMENT_BYTES
    starts = [0, *(np.flatnonzero(np.diff(statements)) + 1).tolist()]
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
        yield listed(rows[start:stop])


def _tls(address: Address) -> dict[str, Any]:
    usual = {"true": "required", "false": "disabled"}.get(address.parameters.get("useSSL", ""), "preferred")
    if (mode := address.parameters.get("sslMode", usual).lower()) not in _TLS_MODES:
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, f"sslMode must be one of {', '.join(_TLS_MODES)}")
    if mode in ("disabled", "preferred"):
        return {"ssl_disabled": mode == "disabled"}
    context = ssl.create_default_context(cafile=address.parameters.get("serverSslCert"))
    context.check_hostname = mode == "verify_identity"
    context.verify_mode = ssl.CERT_NONE if mode == "required" else ssl.CERT_REQUIRED
    return {"ssl": context}


class MysqlTable(Remote):
    def __init__(self, table: Table, address: Address) -> None:
        super().__init__(table)
        if (parts := _NAME.fullmatch(self.title)) is None:
            raise table.options.invalid("table-name", "a name such as 'shop.orders'")
        database, name = (
            each[1:-1].replace("``", "`") if each[:1] == "`" else each for each in parts.groups("")
        )
        self._database, self._bare_name = database or address.database, name
        self._name = f"{_quote_name(self._database)}.{_quote_name(name)}"
        self.progress = f"{_quote_name(self._database)}.{PROGRESS}"
        self._connection = pymysql.connect(
            host=address.host,
            port=address.port,
            user=address.user,
            password=address.password.encode(),
            database=address.database,
            charset="utf8mb4",
            autocommit=True,
            init_command=_SETTINGS,
            client_flag=CLIENT.FOUND_ROWS,
            connect_timeout=CONNECT_SECONDS,
            read_timeout=_ANSWER_SECONDS,
            write_timeout=_ANSWER_SECONDS,
            **_tls(address),
        )
        self._connection.decoders = {}  # Values stay text.

    def execute(self, statement: str) -> int:
        with self._connection.cursor() as cursor:
            return int(cursor.execute(statement))

    def value(self, query: str) -> int:
        return int(self._rows(query)[0][0])

    def describe(self) -> None:
        types = dict(self._facts("column_name, data_type", "columns", self._bare_name))
        self.match_columns(types)
        self._quoted = list(map(_quote_name, self.names))
        self._selected = [
            _selection(_quote_name(name), types[name], field.type)
            for name, field in zip(self.names, self.table.fields, strict=True)
        ]

    def unique_keys(self) -> list[set[str]]:
        keys: dict[str, set[str]] = {}
        for index, column, plain in self._facts(
            "index_name, column_name, non_unique", "statistics", self._bare_name
        ):
            if plain == "0":
                keys.setdefault(index, set()).add(column)
        return list(keys.values())

    def has_progress(self) -> bool:
        return bool(self._facts("1", "tables", PROGRESS))

    def prepare_progress(self, job: str) -> None:
        tables = "tables JOIN information_schema.engines USING (engine)"
        for engine, transactions in self._facts("engine, transactions", tables, self._bare_name):
            if transactions != "YES":
                raise Unfit(f"table {self.title} has the engine {engine}, which has no transactions")
        if not self.has_progress():
            columns = "job varchar(64) PRIMARY KEY, tick bigint NOT NULL"
            self.execute(f"CREATE TABLE IF NOT EXISTS {self.progress} ({columns}) ENGINE = InnoDB")
        self.execute(f"INSERT INTO {self.progress} VALUES ('{job}', 0) ON DUPLICATE KEY UPDATE job = job")

    def insert(self, batch: ZSet, *, replace: bool) -> None:
        updates = ", ".join(f"{name} = VALUES({name})" for name in self._quoted)
        ending = f" ON DUPLICATE KEY UPDATE {updates}" if replace else ""
        for rows in _tuple_lists(batch, [field.type for field in self.table.fields]):
            self.execute(f"INSERT INTO {self._name} ({', '.join(self._quoted)}) VALUES {rows}{ending}")

    def delete(self, keys: ZSet) -> None:
        key = self.table.key
        for rows in _tuple_lists(keys, [self.table.fields[at].type for at in key]):
            self.execute(f"DELETE FROM {self._name} WHERE {self._among(key, rows)}")

    def scan(self) -> Iterator[ZSet]:
        return self._select("true")

    def find(self, fields: Sequence[int], types: Sequence[SqlType], keys: ZSet) -> Iterator[ZSet]:
        """In one statement, because a row may match several keys under its collation, and must come once."""
        return self._select(self._among(fields, ",".join(_tuple_lists(keys, types))))

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()

    def _among(self, fields: Sequence[int], rows: str) -> str:
        return f"({', '.join(self._quoted[at] for at in fields)}) IN ({rows})"

    def _select(self, condition: str) -> Iterator[ZSet]:
        cursor = self._connection.cursor(SSCursor)
        cursor.execute(f"SELECT {', '.join(self._selected)} FROM {self._name} WHERE {condition}")
        while rows := cursor.fetchmany(min(Sizes.batch_rows, 4096)):
            texts = [pa.array(column, pa.large_string()) for column in zip(*rows, strict=True)]
            if any(pc.any(pc.match_substring(column, "\0")).as_py() for column in texts):
                raise Unfit(f"table {self.title} has text with a zero byte: declare its column as bytea")
            yield typed_rows(texts, self.table.fields, self.title)

    def _rows(self, query: str, *values: str) -> Sequence[Any]:
        with self._connection.cursor() as cursor:
            cursor.execute(query, values or None)
            return list(cursor.fetchall())

    def _facts(self, columns: str, source: str, table: str) -> Sequence[Any]:
        query = (
            f"SELECT {columns} FROM information_schema.{source} WHERE table_schema = %s AND table_name = %s"
        )
        return self._rows(query, self._database, table)


def _selection(column: str, their_type: str, type: SqlType) -> str:
    """An expression whose text reads as the field's type."""
    if type.oid == BYTEA.oid:
        return rf"concat('\x', hex(cast({column} AS BINARY)))"
    if type.oid == BOOL.oid and their_type in ("bit", "tinyint", "smallint", "int"):
        return f"{column} <> 0"
    return f"{column} + 0" if their_type == "bit" else column
