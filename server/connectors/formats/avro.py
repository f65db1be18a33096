"""The avro format. A message is one record without a header, and a file is an object container."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import fastavro
import numpy as np
import pyarrow as pa
from fastavro.write import Writer

from ivm.batches.layout import kinds_of
from ivm.batches.zset import Sizes, ZSet
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from server.connectors.base import Fatal, Field
from server.connectors.formats.arrow import ColumnReader, arrow_type, to_arrow
from server.connectors.formats.base import Decoded, Decoder, Encoder
from server.connectors.formats.cells import field_failures, surviving
from server.connectors.formats.epochs import unit_option
from server.connectors.formats.files import BadFile, Chunk, File, FileFormat, FileWriter
from server.connectors.formats.names import Names
from server.connectors.options import Options

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PRIMITIVES = {
    pa.bool_(): "boolean",
    pa.int16(): "int",
    pa.int32(): "int",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.large_binary(): "bytes",
    pa.large_string(): "string",
}
_LOGICAL = {
    pa.date32(): ("int", "date"),
    pa.time64("us"): ("long", "time-micros"),
    pa.timestamp("us"): ("long", "local-timestamp-micros"),
    pa.timestamp("us", "UTC"): ("long", "timestamp-micros"),
}
_CODECS = ("null", "deflate", "bzip2", "xz")


def _schema(type: pa.DataType, name: str) -> Any:
    if pa.types.is_struct(type):
        for field in type:
            if not _NAME.fullmatch(field.name):
                raise SqlError(SqlState.INVALID_NAME, f'"{field.name}" is not a valid name in Avro')
        inner = [(field, _schema(field.type, f"{name}_{field.name}")) for field in type]
        fields = [
            {"name": field.name, "type": ["null", schema], "default": None}
            if field.nullable
            else {"name": field.name, "type": schema}
            for field, schema in inner
        ]
        return {"type": "record", "name": name, "fields": fields}
    if pa.types.is_large_list(type):
        return {"type": "array", "items": ["null", _schema(type.value_type, name)]}
    if pa.types.is_decimal(type):
        return {"type": "bytes", "logicalType": "decimal", "precision": type.precision, "scale": type.scale}
    return _PRIMITIVES.get(type) or dict(zip(("type", "logicalType"), _LOGICAL[type], strict=True))


def schema_for(fields: Sequence[Field], options: Options, option: str) -> Any:
    """The one in the option, or else one that mirrors the columns."""
    if (given := options.get(option)) is None:
        columns = [pa.field(field.name, arrow_type(field.type), not field.not_null) for field in fields]
        return _schema(pa.struct(columns), "record")
    try:
        schema = json.loads(given)
        is_record = fastavro.parse_schema(schema)["type"] == "record"  # type: ignore[index,call-overload]
    except Exception:  # fastavro raises whatever a wrong shape happens to cause.
        is_record = False
    if not is_record:
        raise options.invalid(option, "the JSON of an Avro record schema")
    return schema


def read_record(data: bytes, schema: Any) -> dict[str, Any]:
    """Raises ValueError for bytes that are not one record of this schema."""
    stream = io.BytesIO(data)
    try:
        record = fastavro.schemaless_reader(stream, schema)
    except Exception as error:  # Likewise for wrong bytes.
        raise ValueError(f"the message does not fit the Avro schema: {error or 'it is too short'}") from None
    if stream.tell() != len(data) or not isinstance(record, dict):
        raise ValueError("the message is not one record of the Avro schema")
    return record


class RecordReader:
    def __init__(self, fields: Sequence[Field], options: Options, locale: Locale, name: str) -> None:
        option = f"{name}.epoch-unit"
        self._fields = fields
        self._kinds = kinds_of([field.type for field in fields])
        self._names = Names([field.name for field in fields])
        self._readers = [
            ColumnReader(each.type, locale, unit_option(options, option), option) for each in fields
        ]

    def rows(self, records: Sequence[Mapping[str, Any]], failures: dict[int, str]) -> Decoded:
        values: list[list[Any]] = [[None] * len(records)] * len(self._fields)
        for key in sorted(set[str]().union(*records)):
            if (place := self._names.place(key)) >= 0:
                values[place] = [each.get(key, old) for each, old in zip(records, values[place], strict=True)]
        columns = [reader.from_objects(each) for reader, each in zip(self._readers, values, strict=True)]
        batch = ZSet.of([column.values for column in columns], self._kinds, len(records))
        return surviving(batch, field_failures(self._fields, columns) | failures)


class AvroDecoder(Decoder):
    def __init__(self, reader: RecordReader) -> None:
        self._reader = reader

    def record(self, message: bytes) -> dict[str, Any]:
        raise NotImplementedError

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        records, failures = [], {}
        for place, message in enumerate(messages):
            try:
                records.append(self.record(message))
            except ValueError as error:
                records.append({})
                failures[place] = str(error)
        return self._reader.rows(records, failures)


class _FixedSchemaDecoder(AvroDecoder):
    def __init__(self, fields: Sequence[Field], options: Options, locale: Locale) -> None:
        super().__init__(RecordReader(fields, options, locale, "avro"))
        self._schema = fastavro.parse_schema(schema_for(fields, options, "avro.schema"))

    def record(self, message: bytes) -> dict[str, Any]:
        return read_record(message, self._schema)


class AvroEncoder(Encoder):
    def __init__(self, fields: Sequence[Field], schema: Any, locale: Locale) -> None:
        self._fields, self._locale = fields, locale
        self.schema = fastavro.parse_schema(schema)
        written = [field["name"] for field in schema["fields"]]
        places = [Names(written).place(field.name) for field in fields]
        self._names = [written[at] if at >= 0 else each.name for at, each in zip(places, fields, strict=True)]

    def records(self, batch: ZSet) -> list[dict[str, Any]]:
        pairs = zip(batch.columns, self._fields, strict=True)
        columns = [to_arrow(column, field.type, self._locale) for column, field in pairs]
        return list(pa.record_batch(columns, names=self._names).to_pylist())

    def encode(self, batch: ZSet) -> list[bytes]:
        messages = []
        for record in self.records(batch):
            try:
                fastavro.schemaless_writer(stream := io.BytesIO(), self.schema, record)
            except (ValueError, TypeError, OverflowError) as error:
                raise Fatal(f"a row does not fit the Avro schema: {error}") from None
            messages.append(stream.getvalue())
        return messages


class _ContainerWriter(FileWriter):
    def __init__(self, stream: pa.NativeFile, encoder: AvroEncoder, codec: str) -> None:
        self._encoder = encoder
        self._writer = Writer(stream, encoder.schema, codec)

    def write(self, batch: ZSet) -> None:
        for record in self._encoder.records(batch):
            self._writer.write(record)

    def finish(self) -> None:
        self._writer.flush()


class Avro(FileFormat):
    extension, record = "avro", "record"
    options = ("avro.schema", "avro.codec", "avro.epoch-unit")

    def decoder(self, fields: Sequence[Field], options: Options, locale: Locale) -> Decoder:
        options.choice("avro.codec", _CODECS, "null")
        return _FixedSchemaDecoder(fields, options, locale)

    def encoder(self, fields: Sequence[Field], options: Options, locale: Locale, subject: str) -> AvroEncoder:
        return AvroEncoder(fields, schema_for(fields, options, "avro.schema"), locale)

    def read(self, file: File, fields: Sequence[Field], options: Options, locale: Locale) -> Iterator[Chunk]:
        reader, done = RecordReader(fields, options, locale, "avro"), 0
        for records in _contents(file):
            numbers = np.arange(done + 1, (done := done + len(records)) + 1)
            yield Chunk.of(reader.rows(records, {}), numbers, done)

    def writer(
        self, stream: pa.NativeFile, fields: Sequence[Field], options: Options, locale: Locale
    ) -> FileWriter:
        codec = options.choice("avro.codec", _CODECS, "null")
        return _ContainerWriter(stream, self.encoder(fields, options, locale, ""), codec)


def _contents(file: File) -> Iterator[list[Any]]:
    with file.stream() as stream:
        try:
            container = fastavro.reader(io.BufferedReader(stream))
            while records := list(islice(container, Sizes.batch_rows // 4 + 1)):
                if not isinstance(records[0], dict):
                    raise BadFile("its schema is not a record")
                yield records
        except (OSError, BadFile):
            raise
        except Exception as error:
            raise BadFile(f"this is not a whole Avro file: {error}") from None


FORMAT = Avro()
