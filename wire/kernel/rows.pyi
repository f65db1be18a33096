from collections.abc import Sequence
from typing import Any, TypeAlias

from wire.copy_format import Dialect

# One column's encoded values: a list (a str is sent as UTF-8, an int as its digits, None as NULL), or Arrow's
# large_binary layout as (validity bitmap or None, int64 offsets, data or None, the index of the first row).
Fields: TypeAlias = Sequence[bytes | str | int | None] | tuple[Any, Any, Any, int]

def data_rows(columns: list[Fields], count: int) -> bytes:
    """A DataRow message for each row."""

def binary_copy_rows(columns: list[Fields], count: int) -> bytes:
    """A CopyData message for each row, in the binary format."""

def text_copy_rows(columns: list[Fields], count: int, dialect: Dialect) -> bytes:
    """A CopyData message for each row, in the text or CSV format."""
