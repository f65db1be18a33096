"""COPY's input, cut anywhere, to columns of raw fields: headers, end markers, and each fault's words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from wire.copy_format import BINARY_HEADER, BINARY_SIGNATURE, Dialect
from wire.errors import BAD_COPY_FILE_FORMAT, PROGRAM_LIMIT_EXCEEDED, WireError
from wire.kernel.split import Split, Splitter, Stop
from wire.text import decode_text

MAX_ROW_BYTES = 256 << 20
_FLAG_WITH_OIDS = 1 << 16


class CopyFault(WireError):
    """Input that breaks the format, with as much as is known about where."""

    def __init__(self, message: str, state: str = BAD_COPY_FILE_FORMAT, *, hint: str | None = None) -> None:
        super().__init__(message, state, hint=hint)
        self.line: int | None = None
        self.column: str | None = None
        self.text: bytes | None = None
        self.fields: list[bytes | None] = []  # Of a line that has too few.


@dataclass(frozen=True, slots=True)
class Rows:
    """Good rows, and the fault that came after them, if any."""

    data: bytes
    split: Split
    fault: CopyFault | None

    def line(self, row: int) -> int:
        return memoryview(self.split.places).cast("q")[2 * row + 1]

    def fields(self, row: int) -> list[bytes | None]:
        return [field_values(column, row + 1, row)[0] for column in self.split.columns]

    def source(self, row: int) -> bytes:
        starts = memoryview(self.split.places).cast("q")[::2]
        return self.data[starts[row] : starts[row + 1] if row < self.split.count else self.split.used]

    def text(self, row: int) -> bytes:
        """Without its newline."""
        return self.source(row).removesuffix(b"\n").removesuffix(b"\r")


def field_values(column: tuple[bytes, bytes, bytes], stop: int, start: int = 0) -> list[bytes | None]:
    validity, offsets, data = column
    bounds = memoryview(offsets).cast("q")
    return [
        data[bounds[row] : bounds[row + 1]] if validity[row >> 3] >> (row & 7) & 1 else None
        for row in range(start, stop)
    ]


class CopyInput:
    """`header` is "none", "present" or "match". No dialect means the binary format."""

    def __init__(self, names: Sequence[str], dialect: Dialect | None, header: str = "none") -> None:
        self._names = names
        self._dialect = dialect
        self._matches_header = header == "match"
        self._header_due = dialect is None or header != "none"
        self._splitter = Splitter()
        self._ended = False
        self._held: list[bytes] = []  # A row that is not whole yet.
        self._held_size = 0
        self._retry_size = 0

    def feed(self, pieces: Sequence[bytes], final: bool) -> Rows | None:
        """None if more input is needed. Faults outside any row, as in the header, are raised."""
        self._held += pieces
        self._held_size += sum(map(len, pieces))
        if self._held_size < self._retry_size and not final:
            return None
        data = b"".join(self._held)
        if self._header_due:
            data = data[self._take_header(data, final) :]
        if self._ended or self._header_due:
            self._hold(data)
            return None
        split = self._splitter.rows(data, self._dialect, len(self._names), final)
        self._ended = split.stop == Stop.END_MARKER
        fault = self._fault(data, split)
        if fault is None:
            self._hold(data[split.used :])
        return Rows(data, split, fault)

    def _hold(self, rest: bytes) -> None:
        if self._ended:
            if rest and self._dialect is None:
                raise self._at_next_line(CopyFault("received copy data after EOF marker"))
            rest = b""
        if len(rest) > MAX_ROW_BYTES:
            message = f"COPY row is longer than the limit of {MAX_ROW_BYTES} bytes"
            raise self._at_next_line(CopyFault(message, PROGRAM_LIMIT_EXCEEDED))
        self._held, self._held_size = [rest], len(rest)
        # A long row is scanned again only once it has doubled, which keeps the time linear.
        self._retry_size = min(2 * len(rest), MAX_ROW_BYTES + 1)

    def _at_next_line(self, fault: CopyFault) -> CopyFault:
        fault.line = self._splitter.line + 1
        return fault

    def _take_header(self, data: bytes, final: bool) -> int:
        """Returns the header's size, or 0 if it is not whole yet."""
        if self._dialect is None:
            size = _binary_header_size(data, final)
            self._header_due = size == 0
            return size
        if final and not data:
            data = b"\n"  # No input is read as an empty header line.
        width = len(self._names) if self._matches_header else None
        split = self._splitter.header(data, self._dialect.for_header(), width, final)
        fault = self._fault(data, split)
        try:
            decode_text(data[: split.used])
        except WireError as error:
            fault = CopyFault(error.message, error.state)
            fault.line = 1
        if fault is None and split.count and self._matches_header:
            fault = self._header_mismatch(split, self._dialect)
            if fault is not None:
                fault.line, fault.text = self._splitter.line, Rows(data, split, None).text(0)
        if fault is not None:
            raise fault
        self._ended = split.stop == Stop.END_MARKER
        self._header_due = not (split.count or self._ended)
        return split.used

    def _header_mismatch(self, split: Split, dialect: Dialect) -> CopyFault | None:
        for number, (name, column) in enumerate(zip(self._names, split.columns, strict=True), 1):
            (found,) = field_values(column, 1)
            if found != name.encode():
                shown = f'"{(dialect.null if found is None else found).decode(errors="replace")}"'
                got = f"null value ({shown})" if found is None else shown
                place = f"header line field {number}"
                return CopyFault(f'column name mismatch in {place}: got {got}, expected "{name}"')
        return None

    def _fault(self, data: bytes, split: Split) -> CopyFault | None:
        if split.stop in (Stop.OUT_OF_INPUT, Stop.END_MARKER):
            return None
        rows = Rows(data, split, None)
        if self._dialect is None:
            fault = self._binary_fault(split)
        else:
            fault = self._line_fault(split, self._dialect.csv)
            if split.stop == Stop.FIELD_COUNT:
                fault.text = rows.text(split.count)
                if split.fields < len(self._names) and not self._header_due:
                    short = Splitter().rows(rows.source(split.count), self._dialect, split.fields, True)
                    fault.fields = [
                        value for each in short.columns for value in field_values(each, short.count)
                    ]
            elif split.stop == Stop.UNTERMINATED_QUOTE:
                fault.text = rows.source(split.count)
        fault.line = rows.line(split.count)
        return fault

    def _binary_fault(self, split: Split) -> CopyFault:
        if split.stop == Stop.FIELD_COUNT:
            return CopyFault(f"row field count is {split.fields}, expected {len(self._names)}")
        fault = CopyFault(
            "invalid field size" if split.stop == Stop.FIELD_SIZE else "unexpected EOF in COPY data"
        )
        fault.column = self._names[split.fields]
        return fault

    def _line_fault(self, split: Split, csv: bool) -> CopyFault:
        match split.stop:
            case Stop.STRAY_CARRIAGE_RETURN:
                return _stray_character("carriage return", r"\r", csv)
            case Stop.STRAY_NEWLINE:
                return _stray_character("newline", r"\n", csv)
            case Stop.CORRUPT_END_MARKER:
                return CopyFault("end-of-copy marker corrupt")
            case Stop.MISMATCHED_END_MARKER:
                return CopyFault("end-of-copy marker does not match previous newline style")
            case Stop.UNTERMINATED_QUOTE:
                return CopyFault("unterminated CSV quoted field")
        width = len(self._names)
        if self._header_due:
            return CopyFault(f"wrong number of fields in header line: got {split.fields}, expected {width}")
        if split.fields > width:
            return CopyFault("extra data after last expected column")
        return CopyFault(f'missing data for column "{self._names[split.fields]}"')


def _stray_character(name: str, escape: str, csv: bool) -> CopyFault:
    kind, remedy = ("unquoted", "quoted CSV field") if csv else ("literal", f'"{escape}"')
    return CopyFault(f"{kind} {name} found in data", hint=f"Use {remedy} to represent {name}.")


def _binary_header_size(data: bytes, final: bool) -> int:
    flags_at, length_at, fixed_size = len(BINARY_SIGNATURE), len(BINARY_SIGNATURE) + 4, len(BINARY_HEADER)
    if len(data) < fixed_size and not final:
        return 0
    if not data.startswith(BINARY_SIGNATURE):
        raise CopyFault("COPY file signature not recognized")
    if len(data) < length_at:
        raise CopyFault("invalid COPY file header (missing flags)")
    flags = int.from_bytes(data[flags_at:length_at])
    if flags & _FLAG_WITH_OIDS:
        raise CopyFault("invalid COPY file header (WITH OIDS)")
    if flags >> 16:
        raise CopyFault("unrecognized critical flags in COPY file header")
    extension = int.from_bytes(data[length_at:fixed_size], signed=True)
    if len(data) < fixed_size or extension < 0:
        raise CopyFault("invalid COPY file header (missing length)")
    if len(data) >= fixed_size + extension:
        return fixed_size + extension
    if final:
        raise CopyFault("invalid COPY file header (wrong length)")
    return 0
