"""What arrays and records share: how their parts are stored, and sent in binary form."""

import struct
from collections.abc import Callable
from typing import Any

import msgspec

from ivm.errors import SqlError, SqlState
from ivm.types.base import TypeDefinition

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder().decode

_INT = struct.Struct(">i")


def unless_null(convert: Callable[[Any], Any] | None, value: Any) -> Any:
    return value if convert is None or value is None else convert(value)


def backslashed(text: str) -> str:
    return text.replace("\\", "\\\\")


def sent_integers(*values: int) -> bytes:
    return struct.pack(f">{len(values)}i", *values)


def sent_part(form: TypeDefinition, value: Any) -> bytes:
    if value is None:
        return _INT.pack(-1)
    data = form.send(value)
    return _INT.pack(len(data)) + data


def bad_binary(message: str) -> SqlError:
    return SqlError(SqlState.INVALID_BINARY_REPRESENTATION, message)


class Receiver:
    """Reads a container's binary form from left to right."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def integer(self) -> int:
        if self._at + _INT.size > len(self._data):
            raise SqlError(SqlState.PROTOCOL_VIOLATION, "insufficient data left in message")
        self._at += _INT.size
        return int(_INT.unpack_from(self._data, self._at - _INT.size)[0])

    def expect_type(self, form: TypeDefinition, part: str) -> None:
        oid = self.integer()
        if oid != form.oid:
            message = f"binary data has {part} type {oid} instead of expected {form.oid} ({form.sql_name})"
            raise SqlError(SqlState.DATATYPE_MISMATCH, message)

    def part(self, form: TypeDefinition) -> Any:
        length = self.integer()
        if length == -1:
            return None
        if not 0 <= length <= len(self._data) - self._at:
            raise bad_binary("insufficient data left in message")
        self._at += length
        return form.receive(self._data[self._at - length : self._at])

    def finish(self) -> None:
        if self._at != len(self._data):
            raise bad_binary("incorrect binary data format")
