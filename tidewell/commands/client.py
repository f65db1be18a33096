"""What the client commands share: their error, their connection, and reading a person's file into a table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import click
import psycopg
import pyarrow as pa
from pyarrow import fs

from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.types import TEXT, SqlType, definitions
from server.connectors.base import Field
from server.connectors.formats.files import COMPRESSIONS, BadFile, Chunk, File, file_format
from server.connectors.options import Options

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

_FORMATS = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet", ".avro": "avro"}
_COLUMNS = """
SELECT attname, atttypid::int8 FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND attgenerated = '' AND NOT attisdropped ORDER BY attnum"""


def described(error: psycopg.Error | psycopg.errors.Diagnostic | SqlError) -> str:
    if isinstance(error, psycopg.Error):
        return described(error.diag) or str(error).strip()
    if isinstance(error, SqlError):
        return "\n".join(filter(None, (error.message, error.detail, error.hint)))
    return "\n".join(filter(None, (error.message_primary, error.message_detail, error.message_hint)))


@contextmanager
def connected(dsn: str) -> Iterator[Connection]:
    try:
        with psycopg.connect(dsn, autocommit=True, prepare_threshold=None) as connection:
            yield connection
    except (psycopg.Error, SqlError) as error:
        raise click.ClickException(described(error)) from None


def value_of(connection: Connection, query: str, *params: object) -> Any:
    row = connection.execute(query, params or None).fetchone()
    return row and row[0]


def stored_fields(connection: Connection, table: str) -> list[Field]:
    """The columns that take values. One whose type only the server knows is text to us."""
    known = {each.oid for each in definitions() if not each.name.lstrip("_").startswith(("record", "reg"))}
    rows = connection.execute(_COLUMNS, (table,))
    return [Field(name, SqlType(oid) if oid in known else TEXT) for name, oid in rows]


class Input:
    """A file that must be read whole or not at all."""

    def __init__(self, path: Path, format: str | None, options: Mapping[str, str], locale: Locale) -> None:
        self.path, self.locale = path, locale
        self.plain_name = Path(path.stem if path.suffix in COMPRESSIONS else path.name)
        self.format = file_format(format or _FORMATS.get(self.plain_name.suffix.lower(), "csv"))
        self.file = File(fs.LocalFileSystem(), str(path.absolute()))
        self.options = Options(options)
        self.options.check_known(self.format.options)
        self.format.check([Field("any", TEXT)], self.options, locale)

    def problem(self, text: str, place: str = "") -> click.ClickException:
        advice = "\nAn option is set with --option NAME=VALUE." if "set '" in text else ""
        return click.ClickException(f"{self.path}{place}: {text}{advice}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (BadFile, OSError, pa.ArrowException) as error:
            raise self.problem(str(error)) from None

    def chunks(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        with self.reading():
            for chunk in self.format.read(self.file, fields, self.options, self.locale):
                for failure in chunk.failures:
                    raise self.problem(failure.problem, f", {self.format.record} {failure.number}")
                yield chunk
