"""CSV text to columns of strings, by Arrow's reader."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ivm.batches.zset import Ints, is_true
from server.connectors.formats.cells import Cells, as_texts, matching
from server.connectors.formats.csv_layout import ENCODING_ADVICE, Layout, Settings
from server.connectors.formats.files import BLOCK_BYTES, BadFile, Failure

_BLOCK_SIZES = (256 << 10, 1 << 20, BLOCK_BYTES)
_TOTAL = re.compile(rb"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)


class _LongRow(BadFile):
    pass


class Records(NamedTuple):
    """Without blank rows and comments."""

    columns: list[pa.Array]  # Of bytes.
    numbers: Ints
    failures: list[Failure]  # Rows with another number of fields.
    end: int

    def texts(self, place: int) -> Cells:
        cells = as_texts(self.columns[place])
        return Cells(cells.values, {at: f"{why}: {ENCODING_ADVICE}" for at, why in cells.failures.items()})

    def after(self, number: int) -> Records:
        first = int(self.numbers.searchsorted(number, "right"))
        failures = [each for each in self.failures if each.number > number]
        return Records([each[first:] for each in self.columns], self.numbers[first:], failures, self.end)

    def line(self, row: int, delimiter: str) -> bytes:
        return delimiter.encode().join(column[row].as_py() or b"" for column in self.columns)


def read_records(
    opener: Callable[[], pa.NativeFile], layout: Layout, settings: Settings
) -> Iterator[Records]:
    """Arrow lets a quote that is never closed take in the rest of the text, so the last row is checked."""
    held = None
    for records in _in_blocks(opener, layout, settings):
        if held is not None:
            yield held
        held = records
    if held is not None:
        yield _checked_end(held, opener, layout, settings) if len(held.numbers) else held


def _checked_end(
    records: Records, opener: Callable[[], pa.NativeFile], layout: Layout, settings: Settings
) -> Records:
    number, cells = int(records.numbers[-1]), [column[-1].as_py() or b"" for column in records.columns]
    is_total = layout.header and _TOTAL.fullmatch(next(filter(None, cells), b"")) and not all(cells)
    if number == records.end and re.search(b"[\r\n]", cells[-1]) and not _ends_with(opener(), settings.quote):
        problems = ["a quote is not closed"]
    elif is_total and settings.total_row != "keep":
        advice = "it looks like a total of the other rows: set 'csv.total-row' to 'skip' or 'keep'"
        problems = [advice] if settings.total_row == "refuse" else []
    else:
        return records
    failures = records.failures + [
        Failure(number, each, records.line(-1, layout.delimiter)) for each in problems
    ]
    return Records([column[:-1] for column in records.columns], records.numbers[:-1], failures, records.end)


def _ends_with(stream: pa.NativeFile, quote: str) -> bool:
    tail = b""
    while block := stream.read(BLOCK_BYTES):
        tail = block.rstrip(b" \t\r\n\0")[-1:] or tail
    return not quote or tail == quote.encode()


def _in_blocks(opener: Callable[[], pa.NativeFile], layout: Layout, settings: Settings) -> Iterator[Records]:
    """Arrow holds 32 blocks ahead, so they are small, unless a row turns out not to fit one."""
    done = 0
    for size in _BLOCK_SIZES:
        try:
            for records in _parsed(opener(), layout, settings, size):
                if records.end > done:
                    yield records.after(done)
                    done = records.end
            return
        except _LongRow:
            if size == BLOCK_BYTES:
                raise


def _parsed(stream: pa.NativeFile, layout: Layout, settings: Settings, block_bytes: int) -> Iterator[Records]:
    irregular: deque[Any] = deque()  # Arrow may have parsed further than it has handed over.

    def set_aside(row: Any) -> str:
        irregular.append(row)
        return "skip"

    names = list(map(str, range(layout.width)))
    reading = csv.ReadOptions(
        use_threads=False,  # Only so are rows numbered.
        block_size=block_bytes,
        skip_rows=layout.skipped,
        column_names=names,
        encoding=settings.encoding,
    )
    parsing = csv.ParseOptions(
        delimiter=layout.delimiter,
        quote_char=settings.quote or False,
        escape_char=settings.escape or False,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    converting = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.large_binary()),
        null_values=[settings.null],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    done = layout.skipped
    try:
        blocks = csv.open_csv(stream, reading, parsing, converting)
        while some := list(islice(blocks, BLOCK_BYTES // block_bytes)):
            batch = pa.concat_batches(some)
            some.clear()  # The reader may now wait long for its next turn.
            end, aside = done + len(batch), []
            while irregular and irregular[0].number <= end:
                aside.append(irregular.popleft())
                end += 1
            numbers = np.delete(np.arange(done + 1, end + 1), [row.number - done - 1 for row in aside])
            columns = list(map(_unspaced, batch.columns)) if layout.is_spaced else batch.columns
            columns, numbers = _without_filler(columns, numbers, layout, settings)
            yield Records(columns, numbers, _failures(aside, layout, settings), done := end)
    except (pa.ArrowInvalid, UnicodeError) as error:
        is_cut_above = "Could not skip initial" in str(error) and block_bytes < BLOCK_BYTES
        if "straddl" in str(error) or is_cut_above:  # The lines above the data must lie in the first block.
            problem = f"is longer than {BLOCK_BYTES >> 20} MB, or has a quote that is not closed"
            raise _LongRow(f"a row after row {done} {problem}") from None
        if not any(each in str(error) for each in ("Empty CSV file", "Could not skip initial")):
            raise BadFile(_explained(error, done, settings)) from None
    if irregular:
        nothing = [pa.array([], pa.large_binary())] * layout.width
        failures = _failures(list(irregular), layout, settings)
        yield Records(nothing, np.empty(0, np.int64), failures, irregular[-1].number)


def _unspaced(column: pa.Array) -> pa.Array:
    rest = pc.if_else(pc.equal(column, b" "), None, pc.binary_replace_slice(column, 0, 1, b""))
    return pc.if_else(pc.starts_with(column, " "), rest, column)


def _explained(error: Exception, done: int, settings: Settings) -> str:
    if isinstance(error, UnicodeError) or "Expected" in str(error):
        return f"a row after row {done} is not {settings.encoding} text: {ENCODING_ADVICE}"
    return str(error)


def _without_filler(
    columns: list[pa.Array], numbers: Ints, layout: Layout, settings: Settings
) -> tuple[list[pa.Array], Ints]:
    filler = np.full(len(numbers), not layout.keeps_empty)
    for column in columns:
        filler &= ~is_true(pc.greater(pc.binary_length(column), 0))
        if not filler.any():
            break
    if len(columns) == 1:  # There, quotes are the only way to tell an empty string from an empty row.
        filler &= is_true(columns[0].is_null()) | bool(settings.null)
    elif settings.null and filler.any():
        filler &= is_true(columns[0].is_valid())
    if settings.comments:
        filler = filler | matching(columns[0], "^#")
    if not filler.any():
        return columns, numbers
    return [column.filter(~filler) for column in columns], numbers[~filler]


def _failures(rows: Sequence[Any], layout: Layout, settings: Settings) -> list[Failure]:
    failures = []
    for row in rows:
        is_comment = settings.comments and row.text.startswith("#")
        if row.text.strip(f" \t\r\n{layout.delimiter}{settings.quote}") and not is_comment:
            problem = (
                f'expected {layout.width} fields between "{layout.delimiter}", but found {row.actual_columns}'
            )
            if settings.quote and row.text.count(settings.quote) % 2:
                problem += ": a quote is not closed"
            failures.append(Failure(row.number, problem, row.text.encode()))
    return failures
