"""Reads what `wire.backend` writes, for the clients that live inside the server."""

import struct

ROW_DESCRIPTION, DATA_ROW, COMMAND_COMPLETE, ERROR, NOTICE, READY = b"TDCENZ"
KEY_DATA, BIND_COMPLETE, COPY_IN, COPY_DATA = b"K2Gd"

_INT32 = struct.Struct("!i")
_FIELD = struct.Struct("!6xI6xh")


def decode_row_description(body: bytes) -> list[tuple[str, int, bool]]:
    """Each column's name, its type's OID, and whether it is sent in binary."""
    fields, at = [], 2
    while at < len(body):
        end = body.index(0, at)
        oid, format = _FIELD.unpack_from(body, end + 1)
        fields.append((body[at:end].decode(), oid, bool(format)))
        at = end + 1 + _FIELD.size
    return fields


def decode_text_row(body: bytes) -> list[str | None]:
    values: list[str | None] = []
    at = 2
    while at < len(body):
        (size,) = _INT32.unpack_from(body, at)
        start, at = at + 4, at + 4 + max(size, 0)
        values.append(None if size < 0 else body[start:at].decode(errors="replace"))
    return values


def decode_report(body: bytes) -> dict[str, str]:
    """An error's or a notice's fields, by their one-letter codes."""
    return {field[0]: field[1:] for field in body.decode().split("\0") if field}
