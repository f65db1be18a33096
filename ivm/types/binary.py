"""bytea and uuid."""

import binascii
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types.base import TypeDefinition, check_length, invalid_parameter
from ivm.types.buffers import Numbers, fixed_records, from_parts, join_texts, record_bytes, string_parts
from storage.kinds import Kind

_HEX_PAIRS = re.compile(r"(?:[ \t\r\n]*+[0-9a-fA-F]{2})*+[ \t\r\n]*+[0-9a-fA-F]?")
_ESCAPE = re.compile(rb"\\(\\|[0-3][0-7]{2})?")
_UUID = re.compile(r"(\{)?((?:[0-9a-fA-F]{4}-?){7}[0-9a-fA-F]{4})(?(1)\})")

_UUID_TEMPLATE = b"00000000-0000-0000-0000-000000000000"
_UUID_DIGITS = np.frombuffer(_UUID_TEMPLATE, np.uint8) != ord("-")


def hex_column(values: pa.Array) -> pa.Array:
    offsets, content = string_parts(values)
    return from_parts(2 * offsets, binascii.hexlify(content.data), values).view(pa.large_string())


def _from_hex(digits: Numbers) -> bytes | None:
    try:
        return binascii.unhexlify(digits.data)
    except binascii.Error:
        return None


def decode_hex(text: str) -> bytes:
    valid = _HEX_PAIRS.match(text)
    if valid and valid.end() < len(text):
        raise invalid_parameter(f'invalid hexadecimal digit: "{text[valid.end()]}"')
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise invalid_parameter("invalid hexadecimal data: odd number of digits") from None


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[1] is None:
        raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, "invalid input syntax for type bytea")
    return b"\\" if match[1] == b"\\" else bytes([int(match[1], 8)])


def decode_escapes(text: str) -> bytes:
    return _ESCAPE.sub(_unescape, text.encode())


class Bytea(TypeDefinition):
    name, sql_name, oid, array_oid = "bytea", "bytea", 17, 1001
    size, category, kind = -1, "U", Kind.BYTES

    def parse(self, text: str, locale: Locale) -> bytes:
        return decode_hex(text[2:]) if text.startswith("\\x") else decode_escapes(text)

    def format(self, value: bytes, locale: Locale) -> str:
        return "\\x" + value.hex()

    def receive(self, data: bytes) -> bytes:
        return bytes(data)

    def send(self, value: bytes) -> bytes:
        return value

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        if pc.starts_with(texts, "\\x").false_count:
            return None
        offsets, content = string_parts(pc.binary_replace_slice(texts, 0, 2, ""))
        data = None if (offsets & 1).any() else _from_hex(content)
        return None if data is None else from_parts(offsets >> 1, data, texts)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array:
        return join_texts(["\\x", hex_column(values)])

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        return data.cast(pa.large_binary())

    def send_column(self, values: pa.Array) -> pa.Array:
        return values


class Uuid(Bytea):
    name, sql_name, oid, array_oid, size = "uuid", "uuid", 2950, 2951, 16

    def parse(self, text: str, locale: Locale) -> bytes:
        match = _UUID.fullmatch(text)
        if match is None:
            raise self.invalid(text)
        return bytes.fromhex(match[2].replace("-", ""))

    def format(self, value: bytes, locale: Locale) -> str:
        digits = value.hex()
        return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"

    def receive(self, data: bytes) -> bytes:
        check_length(data, self.size)
        return bytes(data)

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        filled = texts.fill_null(_UUID_TEMPLATE.decode()) if texts.null_count else texts
        records = fixed_records(filled, f"V{len(_UUID_TEMPLATE)}")
        if records is None:
            return None
        letters = records.view(np.uint8).reshape(-1, len(_UUID_TEMPLATE))
        dashed = (letters[:, ~_UUID_DIGITS] == ord("-")).all()
        data = _from_hex(letters.compress(_UUID_DIGITS, axis=1).ravel()) if dashed else None
        return None if data is None else record_bytes(np.frombuffer(data, f"V{self.size}"), texts)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array:
        digits = string_parts(hex_column(values.fill_null(bytes(self.size))))[1]
        letters = np.full((len(values), len(_UUID_TEMPLATE)), ord("-"), np.uint8)
        letters[:, _UUID_DIGITS] = digits.reshape(-1, 2 * self.size)
        return record_bytes(letters.ravel().view(f"V{len(_UUID_TEMPLATE)}"), values).view(pa.large_string())

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        return None if fixed_records(data, f"V{self.size}") is None else super().receive_column(data)


DEFINITIONS: tuple[TypeDefinition, ...] = (Bytea(), Uuid())
