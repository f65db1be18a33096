"""How a CSV file is laid out: its delimiter, and where its header is."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from server.connectors.formats.files import BadFile, File
from server.connectors.formats.names import Names
from server.connectors.formats.raw import encoding_option
from server.connectors.formats.spellings import DATE_ORDER, DECIMAL_MARK, Conventions
from server.connectors.options import Options

ENCODING_ADVICE = "set 'csv.encoding', for example to 'windows-1252' or 'utf-16'"
MOST_COLUMNS = 16_384

_DELIMITERS = ",;\t|"
_HEAD_BYTES, _HEAD_ROWS = 1 << 20, 100
_SNIFFED_CHARACTERS = 16_000
_VALUE = re.compile(r"[-+]?[0-9][-0-9.,:/ ]*")

csv.field_size_limit(max(csv.field_size_limit(), _HEAD_BYTES))


def _character(options: Options, name: str) -> str | None:
    text = options.get(name)
    text = "\t" if text == "\\t" else text
    if text is not None and (len(text.encode()) != 1 or text in "\r\n"):
        raise options.invalid(name, "one ASCII character, or '\\t'")
    return text


class Settings:
    """The options, checked."""

    def __init__(self, options: Options) -> None:
        self.delimiter = _character(options, "csv.field-delimiter")
        self.quote = _character(options, "csv.quote-character") or '"'
        if options.switch("csv.disable-quote-character"):
            self.quote = ""
        self.escape = _character(options, "csv.escape-character")
        if self.delimiter and self.delimiter in (self.quote, self.escape):
            raise options.invalid("csv.field-delimiter", "a character that neither quotes nor escapes")
        self.null = options.text("csv.null-literal", "")
        self.comments = options.switch("csv.allow-comments")
        self.nulls_bad_values = options.switch("csv.ignore-parse-errors")
        self.encoding = encoding_option(options, "csv.encoding")
        self.header = options.choice("csv.header", ("auto", "true", "false", "ignore"), "auto")
        self.total_row = options.choice("csv.total-row", ("refuse", "skip", "keep"), "refuse")
        self.skipped = options.integer("csv.skip-lines", most=10_000) if "csv.skip-lines" in options else None
        choices = {DECIMAL_MARK: DECIMAL_MARK.answers, DATE_ORDER: (*DATE_ORDER.answers, "ymd")}
        self._answers = {
            question: options.choice(question.option, answers)
            for question, answers in choices.items()
            if question.option in options
        }

    def conventions(self, delimiter: str) -> Conventions:
        return Conventions(self._answers, expects_points=delimiter != ";")

    def split(self, text: str, delimiter: str) -> csv.Reader:  # type: ignore[name-defined]
        quoting = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        return csv.reader(
            io.StringIO(text, newline=""),
            delimiter=delimiter,
            quotechar=self.quote or None,
            escapechar=self.escape,
            quoting=quoting,  # type: ignore[arg-type]
        )


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    width: int  # Of a row of data.
    skipped: int = 0  # Lines before the data.
    header: tuple[str, ...] | None = None
    is_spaced: bool = False  # Whether a space follows each delimiter, as it does in the header.
    keeps_empty: bool = False  # Whether a row without a value counts.


def _sniffed(text: str, settings: Settings) -> str:
    sample = text[:_SNIFFED_CHARACTERS]
    if len(text) > len(sample):
        sample = sample.rpartition("\n")[0] or sample
    present = [
        each for each in _DELIMITERS if each in sample and each not in (settings.quote, settings.escape)
    ]
    if present in ([], [","]):
        return ","
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=present, method="consistency")
    return (dialect and dialect.delimiter) or ","


def _filled_width(cells: Sequence[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def find_layout(file: File, settings: Settings, wanted: Sequence[str] | None) -> Layout | None:
    """Given the names of the table's columns, if there is a table. None for a file with nothing in it."""
    with file.stream() as stream:
        head = stream.read(_HEAD_BYTES)
    text = head.decode(settings.encoding, "replace").removeprefix("\N{BYTE ORDER MARK}")
    if "\0" in text[:100]:
        raise BadFile(f"this is not {settings.encoding} text: save it as CSV, or {ENCODING_ADVICE}")
    above = settings.skipped or 0
    text = "".join(islice(io.StringIO(text, newline=""), above, None))
    delimiter = settings.delimiter or _sniffed(text, settings)
    reader = settings.split(text, delimiter)
    filled = (
        (stripped, above + reader.line_num, len(cells) > 1 and all(cell[:1] == " " for cell in cells[1:]))
        for cells in reader
        if any(stripped := [cell.strip() for cell in cells])
        and not (settings.comments and stripped[0].startswith("#"))
    )
    if not (found := list(islice(filled, _HEAD_ROWS))):
        if len(head) == _HEAD_BYTES:
            raise BadFile(f"there is no row in the first {_HEAD_BYTES >> 20} MB")
        return None
    rows = [cells for cells, *_ in found]
    at = _header_place(rows, settings, wanted)
    usual = Counter(map(len, rows[0 if at is None else at + 1 :] or rows[-1:])).most_common(1)[0][0]
    if max(usual, len(rows[at or 0])) > MOST_COLUMNS:
        raise BadFile(f"there are more than {MOST_COLUMNS} columns")
    if at is None:
        if wanted is None or len(wanted) in map(len, rows):
            return Layout(delimiter, usual if wanted is None else len(wanted), above)
        raise BadFile(
            f"no row names the table's columns, and rows have {usual} fields where it has {len(wanted)}: "
            "add a header, or set 'csv.field-delimiter'"
        )
    header = rows[at][: _filled_width(rows[at])]
    if any("\N{REPLACEMENT CHARACTER}" in name for name in header):
        raise BadFile(f"the header is not {settings.encoding} text: {ENCODING_ADVICE}")
    is_padded = usual >= len(header) and (
        len(rows[at]) > len(header)
        or not any(any(cells[len(header) :]) for cells in rows[at + 1 :] if len(cells) == usual)
    )
    _, skipped, is_spaced = found[at]
    layout = Layout(delimiter, usual if is_padded else len(header), skipped, tuple(header), is_spaced)
    if settings.header != "ignore":
        return layout
    return replace(layout, header=None, width=layout.width if wanted is None else len(wanted))


def _header_place(rows: list[list[str]], settings: Settings, wanted: Sequence[str] | None) -> int | None:
    if settings.header == "false":
        return None
    if settings.skipped is not None and settings.header != "auto":
        return 0
    if wanted is not None and settings.header != "ignore":
        names = Names(wanted, headings=True)
        places = {
            cell: names.place(cell)
            for cell in set().union(*rows)
            if not _VALUE.fullmatch(cell) or cell in wanted
        }
        named = [len({places.get(cell, -1) for cell in cells} - {-1}) for cells in rows]
        at = named.index(max(named))
        cells = [cell for cell in rows[at] if cell]
        is_first = not any(sum(map(bool, above)) >= max(len(cells), 3) for above in rows[:at])
        if is_first and named[at] and (named[at] == len(wanted) or not any(map(_VALUE.fullmatch, cells))):
            return at
        if settings.header == "auto":
            return None
    # A title is narrower than the table under it.
    widths = Counter(map(_filled_width, rows))
    least = min(widths.most_common(1)[0][0], max(widths))
    least = max(least, 2) if max(widths) > 1 and widths[1] < len(rows) - 1 else least
    at = 0
    if settings.skipped is None:
        at = next(place for place, cells in enumerate(rows) if _filled_width(cells) >= least)
    if settings.header == "auto" and (value := next(filter(_VALUE.fullmatch, rows[at]), None)):
        raise BadFile(
            f'the first row has "{value}", so it may be no header: '
            "set 'csv.header' to 'true' or 'false', or 'csv.skip-lines' to the number of lines above it"
        )
    return at
