"""What clients send: the stream cut into messages, and each message's fields."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from wire.errors import (
    CUT_SHORT,
    FEATURE_NOT_SUPPORTED,
    TRAILING_BYTES,
    UNENDED_STRING,
    FramingError,
    WireError,
)
from wire.kernel.frames import split_messages
from wire.text import decode_text

BIND, CLOSE, DESCRIBE, EXECUTE, FUNCTION_CALL, FLUSH, PARSE, QUERY, SYNC, TERMINATE = b"BCDEFHPQSX"
COPY_DONE, COPY_DATA, COPY_FAIL = b"cdf"

MAX_STARTUP_BYTES = 10_000
MAX_MESSAGE_BYTES = 256 << 20
_MAX_SHORT_MESSAGE_BYTES = 10_000
_LENGTH_LIMITS = {
    **dict.fromkeys((BIND, FUNCTION_CALL, PARSE, QUERY, COPY_DATA), MAX_MESSAGE_BYTES),
    **dict.fromkeys(
        (CLOSE, DESCRIBE, EXECUTE, FLUSH, SYNC, TERMINATE, COPY_DONE, COPY_FAIL), _MAX_SHORT_MESSAGE_BYTES
    ),
}
_HEADER_BYTES = 5
_CANCEL_CODE, _SSL_CODE, _GSS_CODE = 80877102, 80877103, 80877104
_INT32 = struct.Struct("!i")


@dataclass(frozen=True, slots=True)
class Startup:
    minor_version: int
    parameters: dict[str, str]


@dataclass(frozen=True, slots=True)
class EncryptionRequest:
    method: str


@dataclass(frozen=True, slots=True)
class CancelRequest:
    process_id: int
    secret: bytes


Opening: TypeAlias = Startup | EncryptionRequest | CancelRequest
Message: TypeAlias = tuple[int, bytes]  # The type and the body.


class MessageReader:
    """Keeps bytes as they came until they are asked for, so a backlog takes no more than its own size."""

    def __init__(self) -> None:
        self.ready: deque[Message] = deque()
        self.backlog = 0  # Bytes fed and not yet looked at.
        self._chunks: deque[bytes] = deque()
        self._partial = bytearray()
        self.awaited = 0  # The size that the partial message must reach before another look, if there is one.

    def feed(self, data: bytes) -> None:
        self._chunks.append(data)
        self.backlog += len(data)

    def opening(self) -> Opening | None:
        """The next of the untyped packets that open a connection, if it is all here."""
        packet = self._early_packet(b"", 4, "startup packet")
        return None if packet is None else _decode_opening(packet)

    def credentials(self) -> bytes | None:
        """The body of the answer to a request for authentication, if it is all here."""
        return self._early_packet(b"p", 0, "SASL response")

    def _early_packet(self, kind: bytes, least: int, noun: str) -> bytes | None:
        """One from a client that has not logged in, and so may send very little."""
        data = b"".join(self._chunks)
        self._chunks.clear()
        self._chunks.append(data)
        if data and not data.startswith(kind):
            raise FramingError(f"expected {noun}, got message type {data[0]}")
        if len(data) < len(kind) + 4:
            return None
        (length,) = _INT32.unpack_from(data, len(kind))
        if not 4 + least <= length <= MAX_STARTUP_BYTES:
            raise FramingError(f"invalid length of {noun}")
        end = len(kind) + length
        if len(data) < end:
            return None
        self._chunks[0] = data[end:]
        self.backlog -= end
        return data[len(kind) + 4 : end]

    def fill(self) -> bool:
        """Adds at least one message to `ready`, if there is one."""
        while self._chunks:
            data = self._chunks.popleft()
            self.backlog -= len(data)
            if self.awaited:
                self._partial += data
                if len(self._partial) < self.awaited:
                    continue
                data, self.awaited = bytes(self._partial), 0
                self._partial.clear()
            messages, used = split_messages(data)
            if messages:
                self.ready.extend(messages)
                if used < len(data):
                    self._chunks.appendleft(data[used:])
                    self.backlog += len(data) - used
                return True
            if data:
                self.awaited = _message_size(data)
                self._partial += data
        return False


def _message_size(start: bytes) -> int:
    if start[0] not in _LENGTH_LIMITS:
        raise unknown_message(start[0])
    if len(start) < _HEADER_BYTES:
        return _HEADER_BYTES
    length: int = _INT32.unpack_from(start, 1)[0]
    if not 4 <= length <= _LENGTH_LIMITS[start[0]]:
        raise FramingError("invalid message length")
    return 1 + length


def unknown_message(kind: int) -> FramingError:
    return FramingError(f"invalid frontend message type {kind}")


def _decode_opening(packet: bytes) -> Opening:
    code = int.from_bytes(packet[:4])
    if code in (_SSL_CODE, _GSS_CODE):
        return EncryptionRequest("SSL" if code == _SSL_CODE else "GSSAPI")
    if code == _CANCEL_CODE:
        return CancelRequest(int.from_bytes(packet[4:8]), packet[8:])
    major, minor = divmod(code, 1 << 16)
    if major != 3:
        message = f"unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.0"
        raise FramingError(message, FEATURE_NOT_SUPPORTED)
    words = [decode_text(word) for word in packet[4:].split(b"\0")]
    if len(words) % 2 or words[-2:] != ["", ""] or "" in words[:-2:2]:
        raise FramingError("invalid startup packet layout: expected terminator as last byte")
    return Startup(minor, dict(zip(words[:-2:2], words[1:-2:2], strict=True)))


# The encoders are for the clients that live inside the server.


def _message(kind: int, body: bytes) -> bytes:
    return bytes((kind,)) + _INT32.pack(4 + len(body)) + body


def encode_string(kind: int, text: str) -> bytes:
    """Query and CopyFail."""
    return _message(kind, text.encode() + b"\0")


def encode_execution(text: str, params: Sequence[str]) -> bytes:
    """Parse, Bind, Execute and Sync, with no names, and with all values as text."""
    values = b"".join(_INT32.pack(len(value)) + value for value in map(str.encode, params))
    return (
        _message(PARSE, b"\0" + text.encode() + bytes(3))
        + _message(BIND, bytes(4) + len(params).to_bytes(2) + values + bytes(2))
        + _message(EXECUTE, bytes(5))
        + _message(SYNC, b"")
    )


# Each decoder takes a message's body. Names and SQL stay bytes, since they are mostly just looked up.


def decode_string(body: bytes) -> bytes:
    """Query and CopyFail."""
    text, rest = _cut_string(body)
    if rest:
        raise WireError(TRAILING_BYTES)
    return text


def decode_sasl_start(body: bytes) -> tuple[str, bytes]:
    """The mechanism that the client chose, and its first message."""
    mechanism, rest = _cut_string(body)
    _require_size(rest, 4 + max(int.from_bytes(rest[:4], signed=True), 0))
    return decode_text(mechanism), rest[4:]


def decode_parse(body: bytes) -> tuple[bytes, bytes, tuple[int, ...]]:
    """The statement's name, its text, and its parameters' type OIDs."""
    name, rest = _cut_string(body)
    text, rest = _cut_string(rest)
    count = int.from_bytes(rest[:2])
    _require_size(rest, 2 + 4 * count)
    return name, text, struct.unpack_from(f"!{count}I", rest, 2)


def format_codes(packed: bytes) -> tuple[int, ...]:
    return struct.unpack(f"!{len(packed) // 2}h", packed)


@lru_cache(maxsize=64)
def decode_execute(body: bytes) -> tuple[bytes, int | None]:
    """The portal, and the most rows to return."""
    portal, rest = _cut_string(body)
    _require_size(rest, 4)
    (limit,) = _INT32.unpack(rest)
    return portal, limit if limit > 0 else None


@lru_cache(maxsize=64)
def decode_target(body: bytes, message: str) -> tuple[bool, bytes]:
    """Describe and Close: whether they name a portal rather than a statement, and the name."""
    if not body:
        raise WireError("no data left in message")
    name = decode_string(body[1:])
    if body[0] not in b"PS":
        raise WireError(f"invalid {message} message subtype {body[0]}")
    return body[0] in b"P", name


def _cut_string(data: bytes) -> tuple[bytes, bytes]:
    text, terminator, rest = data.partition(b"\0")
    if not terminator:
        raise WireError(UNENDED_STRING)
    return text, rest


def _require_size(data: bytes, size: int) -> None:
    if len(data) != size:
        raise WireError(CUT_SHORT if len(data) < size else TRAILING_BYTES)
