"""What the server sends. Rows are assembled by `wire.kernel.rows`."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

_HEADER = struct.Struct("!cI")
_FIELD = struct.Struct("!IhIhih")


class Field(NamedTuple):
    name: str
    type_oid: int
    type_size: int
    type_modifier: int
    binary: bool
    origin: tuple[int, int] = (0, 0)  # A table's OID and a column's number, if it is one.


def _message(kind: bytes, body: bytes = b"") -> bytes:
    return _HEADER.pack(kind, len(body) + 4) + body


def _string(text: str) -> bytes:
    """Messages may quote bad input, which must not end the string early or fail to encode."""
    return text.replace("\0", "\\0").encode(errors="replace") + b"\0"


NO_ENCRYPTION = b"N"
START_TLS = b"S"
AUTHENTICATION_OK = _message(b"R", bytes(4))
PARSE_COMPLETE = _message(b"1")
BIND_COMPLETE = _message(b"2")
CLOSE_COMPLETE = _message(b"3")
NO_DATA = _message(b"n")
PORTAL_SUSPENDED = _message(b"s")
EMPTY_QUERY = _message(b"I")
COPY_DONE = _message(b"c")
READY_IDLE = _message(b"Z", b"I")
READY_IN_TRANSACTION = _message(b"Z", b"T")
READY_IN_FAILED_TRANSACTION = _message(b"Z", b"E")


def negotiate_protocol_version(version: int, unknown_options: Sequence[str]) -> bytes:
    counts = struct.pack("!II", version, len(unknown_options))
    return _message(b"v", counts + b"".join(map(_string, unknown_options)))


def sasl_request(mechanisms: Sequence[str]) -> bytes:
    return _message(b"R", (10).to_bytes(4) + b"".join(map(_string, mechanisms)) + b"\0")


def sasl_continue(challenge: str) -> bytes:
    return _message(b"R", (11).to_bytes(4) + challenge.encode())


def sasl_final(signature: str) -> bytes:
    return _message(b"R", (12).to_bytes(4) + signature.encode())


def notification(process_id: int, channel: str, payload: str) -> bytes:
    return _message(b"A", process_id.to_bytes(4) + _string(channel) + _string(payload))


def backend_key_data(process_id: int, secret: bytes) -> bytes:
    return _message(b"K", process_id.to_bytes(4) + secret)


def parameter_status(name: str, value: str) -> bytes:
    return _message(b"S", _string(name) + _string(value))


def parameter_description(type_oids: Sequence[int]) -> bytes:
    return _message(b"t", struct.pack(f"!H{len(type_oids)}I", len(type_oids), *type_oids))


def row_description(fields: Sequence[Field]) -> bytes:
    described = (_string(name) + _FIELD.pack(*origin, *rest) for name, *rest, origin in fields)
    return _message(b"T", len(fields).to_bytes(2) + b"".join(described))


@lru_cache(maxsize=256)
def command_complete(tag: str) -> bytes:
    return _HEADER.pack(b"C", len(tag) + 5) + tag.encode("ascii") + b"\0"


def error_response(fields: Mapping[str, str | None]) -> bytes:
    """The fields go by their one-letter codes; None leaves one out."""
    return _message(b"E", b"".join(_coded_fields(fields)) + b"\0")


def notice_response(fields: Mapping[str, str | None]) -> bytes:
    return _message(b"N", b"".join(_coded_fields(fields)) + b"\0")


def _coded_fields(fields: Mapping[str, str | None]) -> Iterable[bytes]:
    return (_string(code + value) for code, value in fields.items() if value is not None)


def copy_in_response(width: int, binary: bool) -> bytes:
    return _message(b"G", _copy_formats(width, binary))


def copy_out_response(width: int, binary: bool) -> bytes:
    return _message(b"H", _copy_formats(width, binary))


def _copy_formats(width: int, binary: bool) -> bytes:
    return struct.pack("!BH", binary, width) + int(binary).to_bytes(2) * width


def copy_data(data: bytes) -> bytes:
    return _message(b"d", data)
