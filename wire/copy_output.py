"""COPY's output, from the response that opens it to CopyDone. Each row is one message."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wire import backend
from wire.copy_format import BINARY_HEADER, BINARY_TRAILER, Dialect
from wire.kernel.rows import binary_copy_rows, text_copy_rows

if TYPE_CHECKING:
    from wire.kernel.rows import Fields


class CopyOutput:
    """No dialect means the binary format."""

    def __init__(self, dialect: Dialect | None) -> None:
        self._dialect = dialect
        self._unsent_header = BINARY_HEADER  # Clients expect it in the same message as the first row.

    def start(self, names: Sequence[str], with_header: bool) -> bytes:
        response = backend.copy_out_response(len(names), self._dialect is None)
        if self._dialect is None or not with_header:
            return response
        return response + text_copy_rows([[name] for name in names], 1, self._dialect.for_header())

    def rows(self, columns: list[Fields], count: int) -> bytes:
        if self._dialect is not None:
            return text_copy_rows(columns, count, self._dialect)
        messages = binary_copy_rows(columns, count)
        if not (count and self._unsent_header):
            return messages
        header, self._unsent_header = self._unsent_header, b""
        first_end = 1 + int.from_bytes(messages[1:5])
        return backend.copy_data(header + messages[5:first_end]) + messages[first_end:]

    def end(self) -> bytes:
        if self._dialect is not None:
            return backend.COPY_DONE
        return backend.copy_data(self._unsent_header + BINARY_TRAILER) + backend.COPY_DONE
