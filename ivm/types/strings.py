"""text, varchar, char(n), name and "char"."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types.base import TypeDefinition, check_length, invalid_parameter, only_modifier
from ivm.types.buffers import string_parts, try_cast, typed, within
from ivm.types.plain_columns import padded_texts, texts_fit
from storage.kinds import Kind

_HEADER = 4  # A length's typmod counts PostgreSQL's varlena header.
_LONGEST_DECLARED = 10_485_760
_NAME_BYTES = 63
LONGEST_VALUE = (1 << 30) - 5


def decode_utf8(data: bytes) -> str:
    bad = data.find(0)
    try:
        text = str(data if bad < 0 else data[:bad], "utf-8")
    except UnicodeDecodeError as error:
        bad = error.start
    if bad < 0:
        return text
    lead = data[bad]
    length = 2 if 0xC0 <= lead < 0xE0 else 3 if 0xE0 <= lead < 0xF0 else 4 if 0xF0 <= lead < 0xF8 else 1
    shown = " ".join(f"0x{byte:02x}" for byte in data[bad : bad + length])
    raise SqlError(
        SqlState.CHARACTER_NOT_IN_REPERTOIRE, f'invalid byte sequence for encoding "UTF8": {shown}'
    )


def ascii_lower(text: str) -> str:
    return text.encode().lower().decode()


class Text(TypeDefinition):
    name, sql_name, oid, array_oid = "text", "text", 25, 1009
    size, category, preferred, kind = -1, "S", True, Kind.TEXT

    def parse(self, text: str, locale: Locale) -> str:
        return text

    def format(self, value: str, locale: Locale) -> str:
        return value

    def receive(self, data: bytes) -> str:
        return decode_utf8(data)

    def send(self, value: str) -> bytes:
        return value.encode()

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        return typed(texts, pa.large_string())

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        return values

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        texts = try_cast(data, pa.large_string()) if string_parts(data)[1].all() else None
        return None if texts is None else self.parse_column(texts, Locale())

    def send_column(self, values: pa.Array) -> pa.Array | None:
        return values.view(pa.large_binary())


class Varchar(Text):
    name, sql_name, oid, array_oid, preferred = "varchar", "character varying", 1043, 1015, False
    short_name = "varchar"

    def typmod(self, modifiers: Sequence[int]) -> int:
        length = only_modifier(modifiers)
        if length < 1:
            raise invalid_parameter(f"length for type {self.short_name} must be at least 1")
        if length > _LONGEST_DECLARED:
            raise invalid_parameter(f"length for type {self.short_name} cannot exceed {_LONGEST_DECLARED}")
        return length + _HEADER

    def describe(self, typmod: int) -> str:
        return f"{self.sql_name}({typmod - _HEADER})"

    def fit(self, value: str, typmod: int, explicit: bool) -> str:
        length = typmod - _HEADER
        if not explicit and value[length:].strip(" "):
            message = f"value too long for type {self.describe(typmod)}"
            raise SqlError(SqlState.STRING_DATA_RIGHT_TRUNCATION, message)
        return value[:length]

    def fit_column(self, values: pa.Array, typmod: int, explicit: bool) -> pa.Array | None:
        length = typmod - _HEADER
        if texts_fit(values, length):
            return values
        return pc.utf8_slice_codeunits(values, 0, length) if explicit else None


class BlankPadded(Varchar):
    name, sql_name, oid, array_oid, short_name = "bpchar", "character", 1042, 1014, "char"

    def __init__(self) -> None:
        self.sort_key = lambda value: value.rstrip(" ").encode()

    def sort_key_column(self, values: pa.Array) -> pa.Array:
        return pc.ascii_rtrim(values, " ").view(pa.large_binary())

    def fit(self, value: str, typmod: int, explicit: bool) -> str:
        return super().fit(value, typmod, explicit).ljust(typmod - _HEADER)

    def fit_column(self, values: pa.Array, typmod: int, explicit: bool) -> pa.Array | None:
        cut = super().fit_column(values, typmod, explicit)
        return None if cut is None else padded_texts(cut, typmod - _HEADER)


def as_name(text: str) -> str:
    return text.encode()[:_NAME_BYTES].decode(errors="ignore")


class Name(Text):
    name, sql_name, oid, array_oid, size, preferred = "name", "name", 19, 1003, 64, False

    def parse(self, text: str, locale: Locale) -> str:
        return as_name(text)

    def receive(self, data: bytes) -> str:
        if len(data) > _NAME_BYTES:
            raise SqlError(SqlState.NAME_TOO_LONG, "identifier too long")
        return decode_utf8(data)

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        return (
            super().parse_column(texts, locale) if within(pc.binary_length(texts), 0, _NAME_BYTES) else None
        )


class SingleByte(TypeDefinition):
    """Held as the character with the byte's number, or as empty text for zero."""

    name, sql_name, oid, array_oid = "char", '"char"', 18, 1002
    size, category, kind = 1, "Z", Kind.TEXT

    def parse(self, text: str, locale: Locale) -> str:
        if len(text) == 4 and text[0] == "\\" and not text[1:].strip("01234567"):
            return chr(int(text[1:], 8) & 0xFF).strip("\0")
        return text[:1].encode()[:1].decode("latin-1")

    def format(self, value: str, locale: Locale) -> str:
        return value if value.isascii() else f"\\{ord(value):03o}"

    def receive(self, data: bytes) -> str:
        check_length(data, 1)
        return chr(data[0]).strip("\0")

    def send(self, value: str) -> bytes:
        return value.encode("latin-1") or b"\0"


class Unknown(Text):
    """A quoted literal, until its context gives it a type."""

    name, sql_name, oid, array_oid, size, category, preferred = "unknown", "unknown", 705, 0, -2, "X", False


DEFINITIONS: tuple[TypeDefinition, ...] = (Text(), Varchar(), BlankPadded(), Name(), SingleByte(), Unknown())
