"""Sort keys for the parts of a container. No key is a prefix of another, so they can be joined."""

import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from ivm.types.base import TypeDefinition
from ivm.types.interval import span
from storage.kinds import Kind

_INVERTED = bytes(range(255, -1, -1))
_SIGN = 1 << 63
_DOUBLE = struct.Struct(">d")


def integer_key(value: int) -> bytes:
    return (value + _SIGN).to_bytes(8)


def text_key(value: str) -> bytes:
    return value.encode() + b"\0"


def number_key(value: Decimal) -> bytes:
    if not value.is_finite():
        return b"\5" if value.is_nan() else b"\4" if value > 0 else b"\0"
    if not value:
        return b"\2"
    digits = f"{value.copy_abs():e}".partition("e")[0].rstrip(".0")
    size = integer_key(value.adjusted()) + text_key(digits)
    return b"\3" + size if value > 0 else b"\1" + size.translate(_INVERTED)


def _bytes_key(value: bytes) -> bytes:
    return value.replace(b"\0", b"\0\1") + b"\0\0"


def _float_key(value: float) -> bytes:
    if value != value:
        return b"\xff" * _DOUBLE.size
    size = _DOUBLE.pack(abs(value))
    return b"\1" + size if value >= 0 else b"\0" + size.translate(_INVERTED)


def _value_key(form: TypeDefinition) -> Callable[[Any], bytes]:
    sort_key, unpack = form.sort_key, form.unpack
    if sort_key:
        return lambda value: _bytes_key(sort_key(value))
    match form.kind:
        case Kind.TEXT:
            return text_key
        case Kind.BYTES:
            return _bytes_key
        case Kind.FLOAT32 | Kind.FLOAT64:
            return _float_key
        case Kind.NUMERIC:
            return lambda value: number_key(Decimal(value))
        case Kind.INTERVAL:
            assert unpack
            return lambda value: number_key(Decimal(span(unpack(value))))
    return integer_key


def part_key(form: TypeDefinition) -> Callable[[Any], bytes]:
    """Of a physical value. Null sorts last, and no key starts with a zero byte."""
    key = _value_key(form)
    return lambda value: b"\2" if value is None else b"\1" + key(value)
