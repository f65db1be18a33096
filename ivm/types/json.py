"""json and jsonb. Both are held as text: json as it was written, jsonb as it prints.

A function that needs a document's structure loads it as a tree of dict, list, str, Decimal, bool and None.
"""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types import json_text, numeric
from ivm.types.base import TypeDefinition
from ivm.types.buffers import Numbers, string_parts, validity
from ivm.types.json_text import BadJson
from ivm.types.keys import integer_key, number_key, text_key
from ivm.types.strings import Text, decode_utf8
from storage.kinds import Kind

_SPACE = " \t\n\r"
_TOKEN = re.compile(r'"[^"]{0,40}"?|[\w.+-]{1,40}|.', re.DOTALL)
_TYPE_NAMES = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean", "n": "null"}
VERSION = b"\1"  # Starts the binary form of jsonb and jsonpath.
_encode = msgspec.json.Encoder(decimal_format="number").encode

quote = json.encoder.encode_basestring
quote_ascii = json.encoder.encode_basestring_ascii
load = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal).decode


def explained(error: BadJson, data: bytes = b"") -> SqlError:
    reason, at = error.args
    match reason:
        case "number":
            return numeric.overflow()
        case "depth":
            message = f"JSON is nested more than {json_text.MOST_LEVELS} levels deep"
            return SqlError(SqlState.STATEMENT_TOO_COMPLEX, message)
        case "size":
            message = f"total size of a jsonb value exceeds the maximum of {json_text.MOST_BYTES} bytes"
            return SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message)
        case "nul":
            detail = "\\u0000 cannot be converted to text."
            return SqlError(
                SqlState.UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence", detail=detail
            )
        case "surrogate":
            detail = "Unicode surrogates must come in pairs, the high one first."
        case _:
            token = _TOKEN.match(data[at : at + 200].decode(errors="ignore"))
            detail = f'Token "{token[0]}" is invalid.' if token else "The input string ended unexpectedly."
    return SqlError(SqlState.INVALID_TEXT_REPRESENTATION, "invalid input syntax for type json", detail=detail)


def _read(data: bytes, rewrites: bool) -> str:
    try:
        return json_text.read(data, rewrites).decode()
    except BadJson as error:
        raise explained(error, data) from None


def to_jsonb(text: str) -> str:
    return _read(text.encode(), True)


def dump(tree: Any) -> str:
    """As jsonb."""
    return _read(_encode(tree), True)


def type_of(text: str) -> str:
    """As json_typeof names it."""
    return _TYPE_NAMES.get(text.lstrip(_SPACE)[0], "number")


def as_text(text: str) -> str | None:
    """A member as ->> gives it: a string loses its quotes, and null is NULL."""
    if text[0] != '"':
        return None if text == "null" else text
    return load(to_jsonb(text)) if "\\" in text else text[1:-1]


def elements(text: str) -> list[str]:
    """Of an array, each as it is written."""
    return json_text.members(text.encode())


def pairs(text: str) -> Iterable[tuple[str, str]]:
    """An object's keys, and its values as they are written."""
    found = elements(text)
    return zip([as_text(key) or "" for key in found[::2]], found[1::2], strict=True)


def text_column(offsets: Numbers, data: bytes, valid: pa.Buffer | None) -> pa.Array:
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def documents(texts: pa.Array) -> tuple[Numbers, Numbers]:
    """A column's offsets and bytes, with JSON's null for NULL."""
    return string_parts((texts.fill_null("null") if texts.null_count else texts).cast(pa.large_string()))


def tree_key(tree: Any) -> bytes:
    """For the tree of a jsonb value. Null < string < number < boolean < array < object."""
    match tree:
        case str():
            return b"\2" + text_key(tree)
        case Decimal():
            return b"\3" + number_key(tree)
        case bool():
            return bytes((4, tree))
        case list():
            return b"".join((b"\5", integer_key(len(tree)), *map(tree_key, tree)))
        case dict():
            members = [text_key(key) + tree_key(value) for key, value in tree.items()]
            return b"".join((b"\6", integer_key(len(tree)), *members))
    return b"\1"


def versioned(data: bytes, type: str) -> str:
    if not data:
        raise SqlError(SqlState.PROTOCOL_VIOLATION, "insufficient data left in message")
    if data[:1] != VERSION:
        raise SqlError(SqlState.INTERNAL_ERROR, f"unsupported {type} version number {data[0]}")
    return decode_utf8(data[1:])


class Json(Text):
    name, sql_name, oid, array_oid = "json", "json", 114, 199
    category, preferred, kind, sortable = "U", False, Kind.TEXT, False
    rewrites = False

    def parse(self, text: str, locale: Locale) -> str:
        return _read(text.encode(), self.rewrites) or text

    def receive(self, data: bytes) -> str:
        return self.parse(decode_utf8(data), Locale())

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        try:
            offsets, data = json_text.read_column(*documents(texts), self.rewrites)
        except BadJson:
            return None
        return text_column(offsets, data, validity(texts)) if self.rewrites else texts.cast(pa.large_string())


class Jsonb(Json):
    name, sql_name, oid, array_oid, sortable, rewrites = "jsonb", "jsonb", 3802, 3807, True, True

    def __init__(self) -> None:
        # PostgreSQL puts an empty array below every scalar, but only at the top level.
        self.sort_key = lambda text: b"\0" if text == "[]" else tree_key(load(text))

    def receive(self, data: bytes) -> str:
        return self.parse(versioned(data, self.name), Locale())

    def send(self, value: str) -> bytes:
        return VERSION + value.encode()

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        if pc.starts_with(data, VERSION).false_count:
            return None
        return super().receive_column(pc.binary_replace_slice(data, 0, 1, b""))

    def send_column(self, values: pa.Array) -> pa.Array | None:
        return pc.binary_replace_slice(values.view(pa.large_binary()), 0, 0, VERSION)


DEFINITIONS: tuple[TypeDefinition, ...] = (Json(), Jsonb())
