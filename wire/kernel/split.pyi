from wire.copy_format import Dialect

class Stop:
    """Why a split went no further. The first two are not faults."""

    OUT_OF_INPUT: Stop
    END_MARKER: Stop
    STRAY_CARRIAGE_RETURN: Stop
    STRAY_NEWLINE: Stop
    CORRUPT_END_MARKER: Stop
    MISMATCHED_END_MARKER: Stop
    UNTERMINATED_QUOTE: Stop
    FIELD_COUNT: Stop
    FIELD_SIZE: Stop
    TRUNCATED_FIELD: Stop

class Split:
    """The whole, good rows at the start of some input. After a fault, the next row is the one at fault."""

    count: int
    # For each column: validity bitmap, int64 offsets, data. This is Arrow's large_binary layout.
    columns: list[tuple[bytes, bytes, bytes]]
    # Two int64 for each row and for the one after the last: where it starts, and its line number.
    places: bytes
    used: int  # Bytes of input taken, a faulty row included if its end was found.
    stop: Stop
    fields: int  # How many the faulty row had, or had before the fault.

class Splitter:
    """Splits one COPY's input, remembering its line number and newline style. No dialect means binary."""

    line: int  # Of the last row taken.

    def __init__(self) -> None: ...
    def rows(self, data: bytes, dialect: Dialect | None, width: int, final: bool) -> Split: ...
    def header(self, data: bytes, dialect: Dialect, width: int | None, final: bool) -> Split:
        """At most one row. With no width it is skipped, and its fields are not looked at."""
