"""What COPY's input and output have in common."""

from typing import NamedTuple

BINARY_SIGNATURE = b"PGCOPY\n\xff\r\n\0"
BINARY_HEADER = BINARY_SIGNATURE + bytes(8)  # No flags and no extension.
BINARY_TRAILER = b"\xff\xff"


class Dialect(NamedTuple):
    """The text or CSV format's options. Sets hold the places of columns."""

    csv: bool
    delimiter: int
    null: bytes
    quote: int = ord('"')
    escape: int = ord('"')
    force_quote: frozenset[int] = frozenset()
    force_not_null: frozenset[int] = frozenset()
    force_null: frozenset[int] = frozenset()

    def for_header(self) -> "Dialect":
        return Dialect(self.csv, self.delimiter, self.null, self.quote, self.escape)
