"""What a format adds so that whole files can be read and written. By default a file has a message a line."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from ivm.batches.zset import Ints, ZSet
from ivm.environment import Locale
from ivm.errors import unsupported
from server.connectors.base import Field
from server.connectors.formats import format_named
from server.connectors.formats.base import Decoded, Encoder, Format
from server.connectors.options import Options

BLOCK_BYTES = 4 << 20
LONGEST_LINE = 64 << 20
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


class BadFile(Exception):
    """The file as a whole cannot be read, or no further."""


@dataclass(slots=True)
class File:
    system: fs.FileSystem
    path: str
    _opened: pa.NativeFile | None = None

    def seekable(self) -> pa.NativeFile:
        self._opened = self.system.open_input_file(self.path)
        return self._opened

    def stream(self) -> pa.NativeFile:
        """Decompressed, as the name's ending says."""
        codec = next((codec for ending, codec in COMPRESSIONS.items() if self.path.endswith(ending)), None)
        return pa.CompressedInputStream(self.seekable(), codec) if codec else self.seekable()

    def progress(self) -> int:
        """Roughly how many bytes the latest reader has taken."""
        return 0 if self._opened is None or self._opened.closed else int(self._opened.tell())


class Failure(NamedTuple):
    number: int
    problem: str
    data: bytes


class Chunk(NamedTuple):
    """Consecutive records of a file. They are numbered from 1, as an editor or a spreadsheet would."""

    batch: ZSet
    numbers: Ints  # Of each row's record.
    failures: Sequence[Failure]
    end: int  # The last record that this chunk accounts for.

    @staticmethod
    def of(decoded: Decoded, numbers: Ints, end: int, records: pa.Array | None = None) -> Chunk:
        failures = [
            Failure(int(numbers[place]), problem, b"" if records is None else records[place].as_py() or b"")
            for place, problem in sorted(decoded.failures.items())
        ]
        kept = numbers if decoded.origins is None else numbers[decoded.origins]
        return Chunk(decoded.batch, kept, failures, end)


class Inferred(NamedTuple):
    field: Field
    misfit: str | None = None  # Why it is text, though most of its values are of another type.


class FileWriter:
    def write(self, batch: ZSet) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """The stream stays open."""


class LineWriter(FileWriter):
    def __init__(self, stream: pa.NativeFile, encoder: Encoder) -> None:
        self._stream = stream
        self._encoder = encoder

    def write(self, batch: ZSet) -> None:
        self._stream.write(b"\n".join([*self._encoder.encode(batch), b""]))


def lines_of(file: File, *, keeps_blank: bool = False) -> Iterator[tuple[pa.Array, Ints, int]]:
    """A block at a time: the lines without their endings, their numbers, and the block's last number."""
    done = 0
    with file.stream() as stream:
        pending = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        while (block := stream.read(BLOCK_BYTES)) or pending:
            text, newline, pending = (pending + (block or b"\n"[pending.endswith(b"\n") :])).rpartition(b"\n")
            if len(pending) > LONGEST_LINE:
                raise BadFile(f"a line after line {done} is longer than {LONGEST_LINE >> 20} MB")
            if not newline:
                continue
            if b"\r" in text:
                text = text.replace(b"\r\n", b"\n").removesuffix(b"\r")
            lines = pc.split_pattern(pa.array([text], pa.large_binary()), "\n").flatten()
            numbers = np.arange(done + 1, done + 1 + len(lines))
            done += len(lines)
            if not keeps_blank and (blank := pc.match_substring_regex(lines, r"^\s*$")).true_count:
                lines, numbers = lines.filter(pc.invert(blank)), numbers[~blank.to_numpy(False)]
            yield lines, numbers, done


class FileFormat(Format):
    extension = "txt"
    record = "line"  # What its numbers count.

    def check(self, fields: Sequence[Field], options: Options, locale: Locale) -> None:
        self.decoder(fields, options, locale)
        self.encoder(fields, options, locale, "")

    def records(self, file: File) -> Iterator[tuple[pa.Array, Ints, int]]:
        return lines_of(file)

    def read(self, file: File, fields: Sequence[Field], options: Options, locale: Locale) -> Iterator[Chunk]:
        decoder = self.decoder(fields, options, locale)
        for records, numbers, end in self.records(file):
            yield Chunk.of(decoder.decode(records), numbers, end, records)

    def writer(
        self, stream: pa.NativeFile, fields: Sequence[Field], options: Options, locale: Locale
    ) -> FileWriter:
        return LineWriter(stream, self.encoder(fields, options, locale, ""))

    def names(self, file: File, options: Options, wanted: Sequence[str]) -> list[str] | None:
        """The names that a file gives its columns, if it is to be read into these. None if it gives none."""
        return None

    def infer(self, file: File, options: Options, locale: Locale) -> list[Inferred]:
        """Columns that can hold all of the file."""
        raise unsupported("making a table from a file of this format", hint="Create the table first.")


def file_format(name: str) -> FileFormat:
    if not isinstance(found := format_named(name), FileFormat):
        raise unsupported(f'format "{name}" for files')
    return found
