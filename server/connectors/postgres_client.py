"""A connection to another PostgreSQL. What may take long is a generator, which yields None while it waits."""

from __future__ import annotations

import selectors
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
import pyarrow as pa
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from ivm.batches.zset import Sizes
from server.connectors.addresses import CONNECT_SECONDS, Address
from server.connectors.foreign_rows import texts_of
from wire.copy_format import Dialect
from wire.copy_input import CopyInput
from wire.kernel.pgoutput import gather

_TEXT_FORMAT = Dialect(False, ord("\t"), rb"\N")
_POLL_SECONDS = 0.05
_SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
    "lock_timeout": "5s",
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
}


class PostgresClient:
    def __init__(self, address: Address, *, replication: bool = False, **settings: str) -> None:
        parameters: dict[str, Any] = dict(address.parameters)
        if path := parameters.pop("currentSchema", None):
            settings["search_path"] = path
        if parameters.pop("ssl", "false") == "true":
            parameters.setdefault("sslmode", "verify-full")
        self.connection = psycopg.connect(
            host=address.host,
            port=address.port,
            dbname=address.database,
            user=address.user,
            password=address.password,
            replication="database" if replication else None,
            application_name="tidewell",
            client_encoding="UTF8",
            connect_timeout=CONNECT_SECONDS,
            keepalives_idle=15,
            keepalives_interval=5,
            keepalives_count=3,
            autocommit=True,
            # A WAL sender takes only simple queries.
            cursor_factory=psycopg.ClientCursor if replication else psycopg.RawCursor,
            **parameters,
        )
        self._link = self.connection.pgconn
        self._read = partial(self._link.get_copy_data, 1)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._link.socket, selectors.EVENT_READ)
        values = {name: value.replace("'", "''") for name, value in (_SETTINGS | settings).items()}
        self.query(
            "SELECT " + ", ".join(f"set_config('{name}', '{each}', false)" for name, each in values.items())
        )

    def query(self, text: str, *values: Any) -> list[tuple[Any, ...]]:
        cursor = self.connection.execute(text.encode(), values or None)
        return cursor.fetchall() if cursor.description else []

    def start(self, command: str) -> Generator[None, None, PGresult]:
        """Returns its result, or as soon as it begins a COPY."""
        self._link.send_query(command.encode())
        self._flush()
        return (yield from self._result())

    def copy_out(self, query: str, width: int) -> Iterator[Sequence[pa.Array] | None]:
        """Its rows a batch at a time, as columns of text."""
        yield from self.start(f"COPY ({query}) TO STDOUT")
        reader, ended = CopyInput([""] * width, _TEXT_FORMAT), False
        while not ended:
            pieces: list[bytes] = []
            ended = self.receive(pieces, _POLL_SECONDS, _POLL_SECONDS)
            if ended:
                yield from self._result()
            rows = reader.feed(pieces, ended)
            if rows and rows.fault:
                raise rows.fault
            count = rows.split.count if rows else 0
            yield [texts_of(column, count) for column in rows.split.columns] if rows and count else None

    def receive(self, pieces: list[bytes], timeout: float, linger: float = 0) -> bool:
        """Adds up to a batch of CopyData. It waits `linger` for more. Returns whether the COPY has ended."""
        room = Sizes.batch_bytes
        while True:
            known = len(pieces)
            size = gather(self._read, pieces, Sizes.batch_rows, room)
            room -= sum(map(len, pieces[known:]))
            if size or not self._wait(linger if pieces else timeout):
                return size < 0

    def send(self, message: bytes) -> None:
        self._link.put_copy_data(message)
        self._flush()

    def why_ended(self) -> Exception:
        """Of a COPY that should have gone on."""
        self._link.consume_input()
        result = None if self._link.is_busy() else self._link.get_result()
        if result is not None and result.status == ExecStatus.FATAL_ERROR:
            return psycopg.errors.error_from_result(result)
        return ConnectionError("PostgreSQL ended the replication stream")

    def close(self) -> None:
        if self._link.transaction_status == TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):  # A command that waits for a lock would not notice us leave.
                self.connection.cancel_safe(timeout=1)
        self._selector.close()
        self.connection.close()

    def _result(self) -> Generator[None, None, PGresult]:
        results: list[PGresult] = []
        while True:
            while self._link.is_busy():
                if not self._wait(_POLL_SECONDS):
                    yield
            if (result := self._link.get_result()) is None:
                return results[-1]
            if result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
            if result.status in (ExecStatus.COPY_OUT, ExecStatus.COPY_BOTH):
                return result
            results.append(result)

    def _wait(self, timeout: float) -> bool:
        """Whether more input came."""
        if ready := bool(self._selector.select(timeout)):
            self._link.consume_input()
        return ready

    def _flush(self) -> None:
        while self._link.flush():
            self._wait(0.001)
