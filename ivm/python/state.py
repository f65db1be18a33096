"""The state of a user's code as bytes. It is data and never a pickle, so reading it runs nothing."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import msgspec
import numpy as np
from msgspec.msgpack import Ext

from ivm.errors import SqlError, SqlState
from ivm.python.rows import Row, row_class

_FACTORIES = {each.__name__: each for each in (int, float, str, list, set, dict, Decimal, Counter, deque)}


def _factory_name(value: defaultdict[Any, Any]) -> str:
    name = getattr(value.default_factory, "__name__", "")
    if _FACTORIES.get(name) is not value.default_factory:
        raise _not_data(f"a defaultdict of {value.default_factory!r}")
    return name


# What MessagePack lacks: a type, its value as simpler ones, and the inverse. Each place is a stored code.
_EXTENSIONS: list[tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = [
    (tuple, list, tuple),
    (set, list, set),
    (frozenset, list, frozenset),
    (int, hex, lambda text: int(text, 16)),
    (Decimal, str, Decimal),
    (datetime, datetime.isoformat, datetime.fromisoformat),
    (date, date.isoformat, date.fromisoformat),
    (time, time.isoformat, time.fromisoformat),
    (
        timedelta,
        lambda value: [value.days, value.seconds, value.microseconds],
        lambda parts: timedelta(*parts),
    ),
    (UUID, lambda value: value.bytes, lambda data: UUID(bytes=data)),
    (Row, lambda row: [row._fields, list(row)], lambda parts: row_class(parts[0])(parts[1])),
    (Counter, dict, Counter),
    (OrderedDict, dict, OrderedDict),
    (
        defaultdict,
        lambda value: [_factory_name(value), dict(value)],
        lambda parts: defaultdict(_FACTORIES[parts[0]], parts[1]),
    ),
    (deque, lambda value: [list(value), value.maxlen], lambda parts: deque(*parts)),
    (Fraction, lambda value: [value.numerator, value.denominator], lambda parts: Fraction(*parts)),
    (bytearray, bytes, bytearray),
]
_CODES = {each[0]: code for code, each in enumerate(_EXTENSIONS)}
_NATIVE = frozenset({type(None), bool, float, str, bytes})


class _Extension:
    """An Ext cannot be the key of a dict."""

    __slots__ = ("ext",)

    def __init__(self, ext: Ext) -> None:
        self.ext = ext


_encode = msgspec.msgpack.Encoder(enc_hook=lambda value: value.ext).encode


def _not_data(what: str) -> SqlError:
    hint = "State holds None, numbers, text, bytes, times and UUIDs, in lists, tuples, sets and dicts."
    return SqlError(SqlState.DATATYPE_MISMATCH, f"cannot store {what} as state", hint=hint)


def _simplified(value: Any) -> Any:
    kind = type(value)
    if kind in _NATIVE or (kind is int and -(1 << 63) <= value < 1 << 63):
        return value
    if kind is dict:
        return {_simplified(key): _simplified(part) for key, part in value.items()}
    if kind is list:
        return list(map(_simplified, value))
    if isinstance(value, np.number | np.bool_):
        return _simplified(value.item())
    code = _CODES.get(Row if isinstance(value, Row) else kind)
    if code is None:
        raise _not_data(f"a Python {kind.__name__}")
    return _Extension(Ext(code, _encode(_simplified(_EXTENSIONS[code][1](value)))))


def pack(state: Any) -> bytes:
    """It raises SqlError for what is not data."""
    try:
        return _encode(_simplified(state))
    except RecursionError:
        raise _not_data("a value that contains itself, or is nested too deeply,") from None
    except UnicodeError:
        raise _not_data("a string that is not valid Unicode") from None


def _extended(code: int, data: memoryview) -> Any:
    return _EXTENSIONS[code][2](unpack(data))


unpack: Callable[[bytes | memoryview], Any] = msgspec.msgpack.Decoder(ext_hook=_extended).decode
