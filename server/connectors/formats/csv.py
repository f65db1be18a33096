"""The csv format. Files may be as people save them. A message is one row, read by position."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.layout import kinds_of
from ivm.batches.zset import Vector, ZSet, as_array, is_true, nulls
from ivm.environment import Locale
from ivm.types import DATE, NUMERIC, TIMESTAMPTZ, SqlType, definition
from ivm.types.buffers import join_texts, string_parts
from server.connectors.base import Fatal, Field
from server.connectors.formats.base import Decoded, Decoder, Encoder
from server.connectors.formats.cells import Cells, field_failures, formatted, matching, surviving
from server.connectors.formats.csv_layout import Layout, Settings, find_layout
from server.connectors.formats.csv_records import Records, read_records
from server.connectors.formats.files import (
    BadFile,
    Chunk,
    Failure,
    File,
    FileFormat,
    FileWriter,
    Inferred,
    LineWriter,
)
from server.connectors.formats.inference import Guess
from server.connectors.formats.json import messages_of
from server.connectors.formats.names import Names
from server.connectors.formats.spellings import (
    DATE_ORDER,
    DECIMAL_MARK,
    Conventions,
    Question,
    question_for,
    trimmed,
)
from server.connectors.options import Options
from storage.kinds import Kind

_OBSERVED_ROWS = 2000  # More are looked at only while a doubt is open.


class _Rows:
    """Gives records their types. `places` says where each field is, or None."""

    def __init__(
        self, fields: Sequence[Field], places: Sequence[int | None], settings: Settings, locale: Locale
    ) -> None:
        self._fields, self._places, self._settings, self._locale = fields, places, settings, locale
        self._kinds = kinds_of([field.type for field in fields])

    def read(self, records: Records, conventions: Conventions) -> Decoded:
        count = len(records.numbers)
        columns = [
            Cells(as_array(nulls(count, kind), kind), {})
            if place is None or not field.wanted
            else _cells(records, place, conventions, self._locale, field.type)
            for field, place, kind in zip(self._fields, self._places, self._kinds, strict=True)
        ]
        failures = {} if self._settings.nulls_bad_values else field_failures(self._fields, columns)
        return surviving(ZSet.of([column.values for column in columns], self._kinds, count), failures)


def _cells(records: Records, place: int, conventions: Conventions, locale: Locale, type: SqlType) -> Cells:
    texts = records.texts(place)
    cells = conventions.read(texts.values, place, definition(type), locale)
    return Cells(cells.values, {**cells.failures, **texts.failures})


def _places(layout: Layout, fields: Sequence[Field]) -> list[int | None]:
    if layout.header is None:
        return list(range(len(fields)))
    names = Names([field.name for field in fields], headings=True)
    found: dict[int, int] = {}
    for place, name in enumerate(layout.header):
        if name and (field := names.place(name)) >= 0 and found.setdefault(field, place) != place:
            raise BadFile(f'the header names column "{fields[field].name}" twice')
    missing = [field.name for at, field in enumerate(fields) if at not in found]
    unknown = [name for name in layout.header if name and names.place(name) < 0]
    if missing and unknown:
        raise BadFile(
            f'the header has "{unknown[0]}" but no "{missing[0]}": '
            "rename it, or set 'csv.header' to 'ignore' to go by position"
        )
    return [found.get(at) for at in range(len(fields))]


def _survey(file: File, layout: Layout, settings: Settings, asked: dict[int, Question]) -> Conventions:
    conventions = settings.conventions(layout.delimiter)
    for records in read_records(file.stream, layout, settings) if asked else ():
        for start in range(0, len(records.numbers), _OBSERVED_ROWS):
            piece = records._replace(
                columns=[each[start : start + _OBSERVED_ROWS] for each in records.columns]
            )
            for place, question in asked.items():
                conventions.observe(piece.texts(place).values, place, question)
            if conventions.open_doubt() is None:
                return conventions
    if (doubt := conventions.open_doubt()) is not None:
        place, problem = doubt
        name = f'"{layout.header[place]}"' if layout.header else place + 1
        raise BadFile(f"column {name}: {problem}")
    return conventions


class CsvDecoder(Decoder):
    def __init__(self, fields: Sequence[Field], options: Options, locale: Locale) -> None:
        self._settings = Settings(options)
        self._layout = Layout(self._settings.delimiter or ",", len(fields), keeps_empty=True)
        self._conventions = self._settings.conventions(self._layout.delimiter)
        self._rows = _Rows(fields, range(len(fields)), self._settings, locale)
        self._nothing = ZSet.of([[]] * len(fields), kinds_of([field.type for field in fields]), 0)

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        lines = [message.rstrip(b"\r\n") for message in messages]
        chunks = list(self._chunks(lines, 0))
        failures = {each.number: each.problem for chunk in chunks for each in chunk.failures}
        origins = np.concatenate([np.empty(0, np.int64), *(chunk.numbers for chunk in chunks)])
        return Decoded(ZSet.concat([self._nothing, *(chunk.batch for chunk in chunks)]), origins, failures)

    def _chunks(self, lines: list[bytes], first: int) -> Iterator[Chunk]:
        """Numbered by message. Wherever rows and messages may not line up, the halves are read apart."""
        text = b"\n".join([*lines, b""])
        found, problem = None, "the message is not one row"
        if len(lines) == 1 or (text.count(b"\n") == len(lines) and b"\r" not in text):
            try:
                found = list(read_records(partial(pa.BufferReader, text), self._layout, self._settings))
            except BadFile as error:
                problem = str(error)
        if found is not None and (found[-1].end if found else 0) == len(lines):
            for records in found:
                chunk = Chunk.of(self._rows.read(records, self._conventions), records.numbers, 0)
                failures = [*chunk.failures, *records.failures]
                failures = [each._replace(number=each.number + first - 1) for each in failures]
                yield Chunk(chunk.batch, chunk.numbers + first - 1, failures, 0)
        elif len(lines) == 1:
            yield Chunk(self._nothing, np.empty(0, np.int64), [Failure(first, problem, b"")], 0)
        else:
            half = len(lines) // 2
            yield from self._chunks(lines[:half], first)
            yield from self._chunks(lines[half:], first + half)


class CsvEncoder(Encoder):
    def __init__(self, fields: Sequence[Field], options: Options, locale: Locale) -> None:
        self._settings = settings = Settings(options)
        self._forms = [definition(field.type) for field in fields]
        self._locale = locale
        self._delimiter = settings.delimiter or ","
        self._special = f"{self._delimiter}{settings.quote}{settings.escape or ''}\r\n"
        self._writes_commas = options.get(DECIMAL_MARK.option) == ","

    def encode(self, batch: ZSet) -> list[bytes]:
        columns = [
            formatted(each, form, self._locale) for each, form in zip(batch.columns, self._forms, strict=True)
        ]
        if self._writes_commas:
            columns = [
                pc.replace_substring(column, ".", ",") if form.category == "N" else column
                for column, form in zip(columns, self._forms, strict=True)
            ]
        return self.lines(columns)

    def lines(self, columns: Sequence[Vector]) -> list[bytes]:
        fields = [self._field(as_array(column, Kind.TEXT)) for column in columns]
        delimiter = pa.scalar(self._delimiter, pa.large_string())
        return messages_of(pc.binary_join_element_wise(*fields, delimiter))

    def _field(self, texts: pa.Array) -> pa.Array:
        quote, escape, null = self._settings.quote, self._settings.escape, self._settings.null
        content = string_parts(texts)[1].tobytes()
        special = is_true(pc.is_in(texts, pa.array(["", null, "\\."], texts.type)))
        if any(each in content for each in self._special.encode()):
            special = special | matching(texts, f"[{re.escape(self._special)}]")
        if special.any():
            escaped = pc.replace_substring(texts, escape, escape * 2) if escape else texts
            if quote:
                escaped = join_texts([quote, pc.replace_substring(escaped, quote, quote * 2), quote])
            elif matching(texts, f"[{re.escape(self._delimiter)}\r\n]").any():
                raise Fatal("a value holds a delimiter or a line break, and quotes are disabled")
            texts = pc.if_else(pa.array(special), escaped, texts)
        return texts.fill_null(null)


class Csv(FileFormat):
    extension, record = "csv", "row"
    options = tuple(
        f"csv.{name}"
        for name in (
            *("field-delimiter", "quote-character", "disable-quote-character", "escape-character"),
            *("null-literal", "allow-comments", "ignore-parse-errors"),
            *("header", "skip-lines", "total-row", "encoding", "decimal-separator", "date-order"),
        )
    )

    def decoder(self, fields: Sequence[Field], options: Options, locale: Locale) -> Decoder:
        for name in ("csv.header", "csv.skip-lines", "csv.total-row", "csv.encoding"):
            if name in options:
                raise options.invalid(name, "no value, since it is only for files")
        return CsvDecoder(fields, options, locale)

    def encoder(self, fields: Sequence[Field], options: Options, locale: Locale, subject: str) -> Encoder:
        return CsvEncoder(fields, options, locale)

    def check(self, fields: Sequence[Field], options: Options, locale: Locale) -> None:
        Settings(options)

    def read(self, file: File, fields: Sequence[Field], options: Options, locale: Locale) -> Iterator[Chunk]:
        settings = Settings(options)
        if (layout := find_layout(file, settings, [field.name for field in fields])) is None:
            return
        places = _places(layout, fields)
        asked = {
            place: question
            for field, place in zip(fields, places, strict=True)
            if place is not None and (question := question_for(definition(field.type)))
        }
        conventions, rows = _survey(file, layout, settings, asked), _Rows(fields, places, settings, locale)
        for records in read_records(file.stream, layout, settings):
            decoded = rows.read(records, conventions)
            failures = [
                Failure(int(records.numbers[row]), problem, records.line(row, layout.delimiter))
                for row, problem in decoded.failures.items()
            ]
            chunk = Chunk.of(decoded._replace(failures={}), records.numbers, records.end)
            yield chunk._replace(failures=sorted(failures + records.failures))

    def writer(
        self, stream: pa.NativeFile, fields: Sequence[Field], options: Options, locale: Locale
    ) -> FileWriter:
        settings, encoder = Settings(options), CsvEncoder(fields, options, locale)
        if settings.encoding != "utf-8" or settings.skipped or DATE_ORDER.option in options:
            raise Fatal("'csv.encoding', 'csv.skip-lines' and 'csv.date-order' are only for reading")
        if settings.header in ("true", "ignore"):
            stream.write(encoder.lines([[field.name] for field in fields])[0] + b"\n")
        return LineWriter(stream, encoder)

    def names(self, file: File, options: Options, wanted: Sequence[str]) -> list[str] | None:
        layout = find_layout(file, Settings(options), wanted)
        return [name for name in layout.header if name] if layout and layout.header else None

    def infer(self, file: File, options: Options, locale: Locale) -> list[Inferred]:
        settings = Settings(options)
        if (layout := find_layout(file, settings, None)) is None:
            return []
        names = layout.header or [f"column{place + 1}" for place in range(layout.width)]
        guesses = {place: Guess() for place, name in enumerate(names) if name}
        for records in read_records(file.stream, layout, settings):
            for place, guess in guesses.items():
                if guess.candidates:
                    guess.by_shape(trimmed(records.texts(place).values.unique()))
        asked = {
            place: question
            for place, guess in guesses.items()
            for question, types in ((DECIMAL_MARK, {NUMERIC}), (DATE_ORDER, {DATE, TIMESTAMPTZ}))
            if guess.has_values and types.intersection(guess.candidates)
        }
        conventions = _survey(file, layout, settings, asked)
        for records in read_records(file.stream, layout, settings):
            for place, guess in guesses.items():
                guess.by_reading(partial(_cells, records, place, conventions, locale))
        return [Inferred(Field(names[place], guess.type), guess.misfit) for place, guess in guesses.items()]


FORMAT = Csv()
