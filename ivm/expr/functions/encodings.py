"""Digests, encodings, Unicode forms, and single bytes and bits."""

import base64
import hashlib
import re
import unicodedata
from functools import partial
from typing import Any

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.functions.strings import binary, family
from ivm.types.base import invalid_parameter
from ivm.types.binary import decode_escapes, decode_hex
from ivm.types.strings import decode_utf8

_UNPRINTABLE = re.compile(rb"[\0\\\x80-\xff]")
_BASE64_LINE = 57  # Bytes, which make 76 characters.
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")
_UNICODE_ESCAPE = re.compile(r"\\(?:(\\)|u?([0-9a-fA-F]{4})|\+([0-9a-fA-F]{6})|U([0-9a-fA-F]{8}))?")
_CODECS = {
    **dict.fromkeys(("utf8", "unicode", "sqlascii"), "utf-8"),
    **{f"latin{number}": f"latin{number}" for number in range(1, 11)},
    **{f"iso8859{number}": f"iso8859-{number}" for number in (*range(1, 11), *range(13, 17))},
    **{
        f"{name}{page}": f"cp{page}" for name in ("win", "windows") for page in (866, 874, *range(1250, 1259))
    },
    "koi8r": "koi8-r",
    "koi8u": "koi8-u",
}
_MULTIBYTE = re.compile(r"euc.*|sjis|shiftjis.*|big5|gbk|gb18030|uhc|johab|muleinternal")


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def _digest(name: str, data: bytes) -> bytes:
    return hashlib.new(name, data).digest()


family.add(
    "md5(text) -> text", "The MD5 digest, in hexadecimal.", lambda text: _md5(text.encode()), can_raise=False
)
binary.add("md5(bytea) -> text", "The MD5 digest, in hexadecimal.", _md5, can_raise=False)
for _name in ("sha224", "sha256", "sha384", "sha512"):
    binary.add(f"{_name}(bytea) -> bytea", "A SHA-2 digest.", partial(_digest, _name), can_raise=False)
for _type, _bits in (("int4", 32), ("int8", 64)):
    family.add(
        f"to_hex({_type}) -> text",
        "In hexadecimal; a negative number as its two's complement.",
        lambda value, bits=_bits: f"{value % (1 << bits):x}",
        can_raise=False,
    )


def _encode_base64(data: bytes) -> str:
    text = base64.encodebytes(data).decode()
    return text.removesuffix("\n") if len(data) % _BASE64_LINE else text


def _decode_base64(text: str) -> bytes:
    packed = re.sub(r"[ \t\r\n]", "", text)
    if stray := re.search(r"[^A-Za-z0-9+/=]", packed):
        raise invalid_parameter(f'invalid symbol "{stray[0]}" found while decoding base64 sequence')
    if not _BASE64.fullmatch(packed):
        raise invalid_parameter("invalid base64 end sequence")
    return base64.b64decode(packed)


def _encode_escapes(data: bytes) -> str:
    return _UNPRINTABLE.sub(
        lambda byte: b"\\\\" if byte[0] == b"\\" else b"\\%03o" % byte[0][0], data
    ).decode()


_ENCODINGS: dict[str, tuple[Any, Any]] = {
    "hex": (bytes.hex, decode_hex),
    "base64": (_encode_base64, _decode_base64),
    "escape": (_encode_escapes, decode_escapes),
}


def _recode(direction: int, value: Any, name: str) -> Any:
    if name.lower() not in _ENCODINGS:
        raise invalid_parameter(f'unrecognized encoding: "{name}"')
    return _ENCODINGS[name.lower()][direction](value)


binary.add("encode(bytea, text) -> text", "As text: `hex`, `base64` or `escape`.", partial(_recode, 0))
binary.add("decode(text, text) -> bytea", "The reverse of `encode`.", partial(_recode, 1))


def _codec(name: str, role: str) -> str:
    key = re.sub(r"[^a-z0-9]", "", name.lower())
    if key in _CODECS:
        return _CODECS[key]
    if _MULTIBYTE.fullmatch(key):
        raise unsupported(f"the encoding {name}")
    raise invalid_parameter(f'invalid {role} encoding name "{name}"')


def _untranslatable(data: bytes, source: str, target: str) -> SqlError:
    shown = " ".join(f"0x{byte:02x}" for byte in data)
    character = f'character with byte sequence {shown} in encoding "{source}"'
    return SqlError(
        SqlState.UNTRANSLATABLE_CHARACTER, f'{character} has no equivalent in encoding "{target}"'
    )


@binary("convert_from(bytea, name) -> text")
def convert_from(data: bytes, encoding: str) -> str:
    """The text that the bytes stand for, in UTF8 or a single-byte encoding."""
    codec = _codec(encoding, "source")
    try:
        return decode_utf8(data if codec == "utf-8" else data.decode(codec).encode())
    except UnicodeDecodeError as error:
        raise _untranslatable(data[error.start : error.start + 1], encoding.upper(), "UTF8") from None


@binary("convert_to(text, name) -> bytea")
def convert_to(text: str, encoding: str) -> bytes:
    """The reverse of `convert_from`."""
    try:
        return text.encode(_codec(encoding, "destination"))
    except UnicodeEncodeError as error:
        raise _untranslatable(text[error.start].encode(), "UTF8", encoding.upper()) from None


@binary("convert(bytea, name, name) -> bytea")
def convert(data: bytes, source: str, target: str) -> bytes:
    """From UTF8 to another encoding, or back."""
    codecs = _codec(source, "source"), _codec(target, "destination")
    text = convert_from(data, source)
    if text and "utf-8" not in codecs and codecs[0] != codecs[1]:
        message = f'default conversion function for encoding "{source}" to "{target}" does not exist'
        raise SqlError(SqlState.UNDEFINED_FUNCTION, message)
    return convert_to(text, target)


def _normal_form(name: str) -> Any:
    if name.upper() not in ("NFC", "NFD", "NFKC", "NFKD"):
        raise invalid_parameter(f"invalid normalization form: {name}")
    return name.upper()


@family("normalize(text, text=NFC) -> text")
def normalize(text: str, form: str) -> str:
    """In a Unicode normal form."""
    return unicodedata.normalize(_normal_form(form), text)


@family("is_normalized(text, text=NFC) -> bool")
def is_normalized(text: str, form: str) -> bool:
    """IS NORMALIZED."""
    return unicodedata.is_normalized(_normal_form(form), text)


def _unescape(escape: re.Match[str]) -> str:
    if escape.lastindex is None:
        raise SqlError(SqlState.SYNTAX_ERROR, "invalid Unicode escape")
    if escape[1]:
        return "\\"
    code = int(escape[escape.lastindex], 16)
    if not 0 < code <= 0x10FFFF:
        raise invalid_parameter(f"invalid Unicode code point: {code:04X}")
    return chr(code)


@family("unistr(text) -> text")
def unistr(text: str) -> str:
    r"""With escapes such as `\00e9` and `\+01F600` replaced by their characters."""
    try:
        return _UNICODE_ESCAPE.sub(_unescape, text).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise SqlError(SqlState.SYNTAX_ERROR, "invalid Unicode surrogate pair") from None


def _check_index(index: int, count: int) -> None:
    if not 0 <= index < count:
        raise SqlError(SqlState.ARRAY_SUBSCRIPT_ERROR, f"index {index} out of valid range, 0..{count - 1}")


@binary("get_byte(bytea, int4) -> int4")
def get_byte(data: bytes, index: int) -> int:
    """The byte at an index, counted from 0."""
    _check_index(index, len(data))
    return data[index]


@binary("set_byte(bytea, int4, int4) -> bytea")
def set_byte(data: bytes, index: int, value: int) -> bytes:
    """With that byte changed."""
    _check_index(index, len(data))
    return data[:index] + bytes([value & 0xFF]) + data[index + 1 :]


@binary("get_bit(bytea, int8) -> int4")
def get_bit(data: bytes, index: int) -> int:
    """The bit at an index, counted from 0 and from each byte's lowest bit."""
    _check_index(index, 8 * len(data))
    return data[index // 8] >> index % 8 & 1


@binary("set_bit(bytea, int8, int4) -> bytea")
def set_bit(data: bytes, index: int, value: int) -> bytes:
    """With that bit changed."""
    flipped = get_bit(data, index) ^ value
    if value not in (0, 1):
        raise invalid_parameter("new bit must be 0 or 1")
    return set_byte(data, index // 8, data[index // 8] ^ flipped << index % 8)


@binary("bit_count(bytea) -> int8", can_raise=False)
def bit_count(data: bytes) -> int:
    """How many bits are set."""
    return int.from_bytes(data).bit_count()
