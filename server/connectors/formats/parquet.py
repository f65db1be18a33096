"""The parquet format, for files. Only the table's columns are read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ivm.batches.layout import kinds_of
from ivm.batches.zset import Sizes, ZSet
from ivm.environment import Locale
from ivm.errors import unsupported
from server.connectors.base import Field
from server.connectors.formats.arrow import ColumnReader, arrow_type, sql_type, to_arrow
from server.connectors.formats.base import Decoder, Encoder
from server.connectors.formats.cells import field_failures, surviving
from server.connectors.formats.epochs import unit_option
from server.connectors.formats.files import (
    BLOCK_BYTES,
    BadFile,
    Chunk,
    File,
    FileFormat,
    FileWriter,
    Inferred,
)
from server.connectors.formats.names import Names
from server.connectors.options import Options

_COMPRESSIONS = ("snappy", "zstd", "gzip", "lz4", "uncompressed")


def _opened(file: File) -> pq.ParquetFile:
    source = file.seekable()
    try:
        return pq.ParquetFile(source, buffer_size=BLOCK_BYTES, pre_buffer=False)
    except pa.ArrowInvalid as error:
        raise BadFile(f"this is not a whole Parquet file: {error}") from None


def _compression(options: Options) -> str:
    return options.choice("parquet.compression", _COMPRESSIONS, "snappy").replace("uncompressed", "none")


class _Writer(FileWriter):
    def __init__(
        self, stream: pa.NativeFile, fields: Sequence[Field], options: Options, locale: Locale
    ) -> None:
        self._fields, self._locale = fields, locale
        self._schema = pa.schema([(field.name, arrow_type(field.type)) for field in fields])
        self._writer = pq.ParquetWriter(stream, self._schema, compression=_compression(options))
        self._group: list[pa.RecordBatch] = []
        self._bytes = 0

    def write(self, batch: ZSet) -> None:
        pairs = zip(batch.columns, self._fields, strict=True)
        columns = [to_arrow(column, field.type, self._locale) for column, field in pairs]
        self._group.append(pa.record_batch(columns, schema=self._schema))
        self._bytes += self._group[-1].nbytes
        if self._bytes >= Sizes.batch_bytes:
            self._end_group()

    def _end_group(self) -> None:
        if self._group:
            self._writer.write_table(pa.Table.from_batches(self._group))
        self._group, self._bytes = [], 0

    def finish(self) -> None:
        self._end_group()
        self._writer.close()


class Parquet(FileFormat):
    extension, record = "parquet", "row"
    options = ("parquet.compression", "parquet.epoch-unit")

    def decoder(self, fields: Sequence[Field], options: Options, locale: Locale) -> Decoder:
        raise unsupported('format "parquet" for messages')

    def encoder(self, fields: Sequence[Field], options: Options, locale: Locale, subject: str) -> Encoder:
        raise unsupported('format "parquet" for messages')

    def check(self, fields: Sequence[Field], options: Options, locale: Locale) -> None:
        _compression(options)
        unit_option(options, "parquet.epoch-unit")

    def read(self, file: File, fields: Sequence[Field], options: Options, locale: Locale) -> Iterator[Chunk]:
        parquet, unit = _opened(file), unit_option(options, "parquet.epoch-unit")
        stored = parquet.schema_arrow.names
        places = [Names(stored).place(field.name) for field in fields]
        if not (wanted := sorted({stored[place] for place in places if place >= 0})):
            raise BadFile(f"it has none of the table's columns, but {', '.join(stored[:10])}")
        readers = [ColumnReader(field.type, locale, unit, "parquet.epoch-unit") for field in fields]
        kinds, done = kinds_of([field.type for field in fields]), 0
        for batch in parquet.iter_batches(Sizes.batch_rows, columns=wanted, use_threads=False):
            columns = [
                reader.from_arrow(batch[stored[place]] if place >= 0 else pa.nulls(len(batch)))
                for reader, place in zip(readers, places, strict=True)
            ]
            rows = ZSet.of([column.values for column in columns], kinds, len(batch))
            numbers = np.arange(done + 1, (done := done + len(batch)) + 1)
            yield Chunk.of(surviving(rows, field_failures(fields, columns)), numbers, done)

    def writer(
        self, stream: pa.NativeFile, fields: Sequence[Field], options: Options, locale: Locale
    ) -> FileWriter:
        return _Writer(stream, fields, options, locale)

    def names(self, file: File, options: Options, wanted: Sequence[str]) -> list[str] | None:
        return list(_opened(file).schema_arrow.names)

    def infer(self, file: File, options: Options, locale: Locale) -> list[Inferred]:
        return [Inferred(Field(field.name, sql_type(field.type))) for field in _opened(file).schema_arrow]


FORMAT = Parquet()
