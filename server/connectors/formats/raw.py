"""The raw format: the whole message is the value of the one column."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence

import pyarrow as pa

from ivm.batches.zset import Ints, ZSet, as_array, as_list
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState, unsupported
from ivm.types import TypeDefinition, definition
from server.connectors.base import Fatal, Field
from server.connectors.formats.base import Decoded, Decoder, Encoder
from server.connectors.formats.cells import Cells, as_texts, formatted, parsed, surviving
from server.connectors.formats.files import File, FileFormat, lines_of
from server.connectors.options import Options
from storage.kinds import Kind

_FIXED = ("bool", "int2", "int4", "int8", "float4", "float8")


def encoding_option(options: Options, name: str) -> str:
    try:
        encoding = codecs.lookup(options.text(name, "utf-8")).name
        "".encode(encoding)
    except LookupError:
        raise options.invalid(name, "an encoding, such as 'utf-8', 'utf-16' or 'windows-1252'") from None
    return encoding


class RawCoder(Decoder, Encoder):
    def __init__(self, fields: Sequence[Field], options: Options, locale: Locale) -> None:
        if len(fields) != 1:
            message = f"the raw format needs exactly one column, not {len(fields)}"
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
        self._form: TypeDefinition = definition(fields[0].type)
        if self._form.kind is not Kind.TEXT and self._form.name not in (*_FIXED, "bytea"):
            raise unsupported(f"type {self._form.sql_name} in the raw format")
        self._locale = locale
        self._encoding = encoding_option(options, "raw.charset")
        order = options.choice("raw.endianness", ("big-endian", "little-endian"), "big-endian")
        self._step = -1 if order == "little-endian" and self._form.name in _FIXED else 1

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        form = self._form
        data = as_array(messages if isinstance(messages, pa.Array) else list(messages), Kind.BYTES)
        if form.name == "bytea":
            cells = Cells(data, {})
        elif form.name in _FIXED:
            cells = self._numbers(as_list(data, Kind.BYTES))
        else:
            texts = as_texts(data) if self._encoding == "utf-8" else self._recoded(as_list(data, Kind.BYTES))
            cells = parsed(texts.values, form, self._locale)
            cells = Cells(cells.values, {**cells.failures, **texts.failures})
        return surviving(ZSet.of([cells.values], [form.kind], len(data)), cells.failures)

    def _numbers(self, messages: list[bytes]) -> Cells:
        size = self._form.size
        failures = {
            place: f"a value of type {self._form.sql_name} has {size} bytes, not {len(message)}"
            for place, message in enumerate(messages)
            if len(message) != size
        }
        sized = [each[:: self._step] if len(each) == size else None for each in messages]
        return Cells(self._form.receive_column(as_array(sized, Kind.BYTES)), failures)

    def _recoded(self, messages: list[bytes]) -> Cells:
        recoded: list[bytes | None] = []
        failures = {}
        for place, message in enumerate(messages):
            try:
                recoded.append(message.decode(self._encoding).encode())
            except UnicodeError:
                recoded.append(None)
                failures[place] = f"the text is not valid {self._encoding}"
        texts = as_texts(as_array(recoded, Kind.BYTES))
        return Cells(texts.values, {**texts.failures, **failures})

    def encode(self, batch: ZSet) -> list[bytes]:
        """NULL gives an empty message."""
        form, column = self._form, batch.columns[0]
        if form.kind is Kind.TEXT:
            texts = as_list(formatted(column, form, self._locale).fill_null(""), Kind.TEXT)
            try:
                return [text.encode(self._encoding) for text in texts]
            except UnicodeError:
                raise Fatal(f"a value cannot be written in {self._encoding}") from None
        return [
            b"" if each is None else form.send(each)[:: self._step] for each in as_list(column, form.kind)
        ]


class Raw(FileFormat):
    options = ("raw.charset", "raw.endianness")

    def decoder(self, fields: Sequence[Field], options: Options, locale: Locale) -> Decoder:
        return RawCoder(fields, options, locale)

    def encoder(self, fields: Sequence[Field], options: Options, locale: Locale, subject: str) -> Encoder:
        return RawCoder(fields, options, locale)

    def records(self, file: File) -> Iterator[tuple[pa.Array, Ints, int]]:
        return lines_of(file, keeps_blank=True)


FORMAT = Raw()
