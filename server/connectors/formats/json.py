"""The json format: an object for each row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa

from ivm.batches.layout import kinds_of
from ivm.batches.zset import Ints, Vector, ZSet, as_list
from ivm.environment import Locale
from server.connectors.base import Field
from server.connectors.formats.base import Decoded, Decoder, Encoder
from server.connectors.formats.cells import Cells, field_failures, surviving
from server.connectors.formats.epochs import unit_option
from server.connectors.formats.files import File, FileFormat, Inferred
from server.connectors.formats.json_files import fields_of, keys_of, objects_of
from server.connectors.formats.json_input import ObjectReader, Rules
from server.connectors.formats.json_output import JsonWriter
from server.connectors.options import Options
from storage.kinds import Kind

# Each follows the format's name, here and in debezium-json.
SHARED_OPTIONS = (
    "ignore-parse-errors",
    "epoch-unit",
    "timestamp-format.standard",
    "encode.ignore-null-fields",
    "encode.decimal-as-plain-number",
)


def messages_of(texts: pa.Array) -> list[bytes]:
    return as_list(texts.view(pa.large_binary()), Kind.BYTES)


def writer_for(options: Options) -> JsonWriter:
    options.choice("encode.decimal-as-plain-number", ("true",), "true")
    standard = options.choice("timestamp-format.standard", ("sql", "iso-8601"), "sql")
    return JsonWriter(standard == "iso-8601", options.switch("encode.ignore-null-fields"))


class JsonDecoder(Decoder):
    def __init__(self, fields: Sequence[Field], options: Options, locale: Locale, name: str = "json") -> None:
        options = options.within(f"{name}.")
        unit = unit_option(options, "epoch-unit")
        self.rules = Rules(locale, options.switch("fail-on-missing-field"), unit, f"{name}.epoch-unit")
        self._fields = fields
        self._kinds = kinds_of([field.type for field in fields])
        self._nulls_bad_values = options.switch("ignore-parse-errors")
        self.objects = ObjectReader(fields, self.rules)

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        documents: Vector = messages if isinstance(messages, list | pa.Array) else list(messages)
        return self.rows(*self.objects.read(documents), len(documents))

    def rows(self, columns: Sequence[Cells], failures: dict[int, str], count: int) -> Decoded:
        if not self._nulls_bad_values:
            failures = field_failures(self._fields, columns) | failures
        return surviving(ZSet.of([column.values for column in columns], self._kinds, count), failures)


class JsonEncoder(Encoder):
    def __init__(self, fields: Sequence[Field], writer: JsonWriter) -> None:
        self._fields = fields
        self._writer = writer

    def encode(self, batch: ZSet) -> list[bytes]:
        return messages_of(self._writer.objects(self._fields, batch.columns, len(batch)))


class Json(FileFormat):
    extension = "json"
    options = tuple(f"json.{name}" for name in (*SHARED_OPTIONS, "fail-on-missing-field"))

    def decoder(self, fields: Sequence[Field], options: Options, locale: Locale) -> Decoder:
        return JsonDecoder(fields, options, locale)

    def encoder(self, fields: Sequence[Field], options: Options, locale: Locale, subject: str) -> Encoder:
        return JsonEncoder(fields, writer_for(options.within("json.")))

    def records(self, file: File) -> Iterator[tuple[pa.Array, Ints, int]]:
        return objects_of(file)

    def names(self, file: File, options: Options, wanted: Sequence[str]) -> list[str] | None:
        return keys_of(file)

    def infer(self, file: File, options: Options, locale: Locale) -> list[Inferred]:
        return list(map(Inferred, fields_of(file, locale)))


FORMAT = Json()
