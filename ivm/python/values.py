"""SQL values as the Python values that users' code sees, and back. Both ends are physical values."""

from __future__ import annotations

import json as plain_json
import math
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, TypeAlias
from uuid import UUID

import msgspec
import numpy as np
from msgspec.structs import replace

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.python.rows import Row, row_class
from ivm.types import Interval, SqlType, definition, describe, interval, json, numeric
from ivm.types.arrays import Array, check_dimensions, subscript_error
from ivm.types.base import out_of_range
from ivm.types.calendar import DATE_INFINITY, DATE_MINUS_INFINITY, DAY, INFINITY, MINUS_INFINITY
from ivm.types.maps import Map
from ivm.types.strings import decode_utf8

Convert: TypeAlias = Callable[[Any], Any]

_LOCALE = Locale()  # A function's result must not depend on who calls it.
_EPOCH, _UTC_EPOCH = datetime(2000, 1, 1), datetime(2000, 1, 1, tzinfo=UTC)
_FIRST_DAY = _EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)
_SINGLE = struct.Struct("<f")
_INTEGERS = ("int2", "int4", "int8", "oid")
_AS_THEY_ARE = (*_INTEGERS, "bool", "float4", "float8", "text", "varchar", "bpchar", "name", "bytea")


def _keeping_null(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


# From SQL


def _timestamp(epoch: datetime) -> Convert:
    ends = {INFINITY: datetime.max, MINUS_INFINITY: datetime.min}
    return lambda value: (
        ends[value].replace(tzinfo=epoch.tzinfo) if value in ends else epoch + value * _MICROSECOND
    )


def _date(value: int) -> date:
    if value in (DATE_INFINITY, DATE_MINUS_INFINITY):
        return date.max if value > 0 else date.min
    return date.fromordinal(value + _FIRST_DAY)


_READERS: dict[str, Convert] = {
    "numeric": lambda value: value,
    "uuid": lambda value: UUID(bytes=value),
    "date": _date,
    "time": lambda value: time.max if value == DAY else (_EPOCH + value * _MICROSECOND).time(),
    "timestamp": _timestamp(_EPOCH),
    "timestamptz": _timestamp(_UTC_EPOCH),
    "interval": lambda value: interval.span(value) * _MICROSECOND,
    "json": plain_json.loads,
    "jsonb": plain_json.loads,
}


def _nested(items: list[Any], dims: Sequence[int]) -> list[Any]:
    for length in reversed(dims[1:]):
        items = [items[start : start + length] for start in range(0, len(items), length)]
    return items


def _from_working(type: SqlType) -> Convert:
    form = definition(type)
    if form.element:
        item = _from_working(form.element)
        return lambda value: _nested(value.map(item).items, value.dims)
    if type.fields is not None:
        row = row_class(tuple(each.name for each in type.fields))
        fields = [_keeping_null(_from_working(each.type)) for each in type.fields]
        return lambda value: row([read(part) for read, part in zip(fields, value, strict=True)])
    if isinstance(form, Map) and type.entries:
        key, member = (_keeping_null(_from_working(each)) for each in type.entries)
        return lambda value: {key(name): member(part) for name, part in form.entries(value, _LOCALE)}
    if type.enum is None and form.name in _AS_THEY_ARE:
        return lambda value: value
    if type.enum is None and form.name in _READERS:
        return _READERS[form.name]
    return lambda value: form.format(value, _LOCALE)


@lru_cache(maxsize=1024)
def reader(type: SqlType) -> Convert | None:
    """From a physical value that is not null. None if it needs no change. It raises SqlError."""
    form = definition(type)
    if type.enum is None and form.name in _AS_THEY_ARE:
        return None
    convert, unpack = _from_working(type), form.unpack

    def read(value: Any) -> Any:
        working = unpack(value) if unpack else value
        try:
            return convert(working)
        except (OverflowError, ValueError, RecursionError):
            shown = form.format(working, _LOCALE)[:100]
            raise out_of_range(f'{describe(type)} "{shown}" is out of range for Python') from None

    return read


# To SQL


def _integer(type: SqlType) -> Convert:
    form = definition(type)
    limit = 1 << 8 * form.size - 1
    low, high = (0, 2 * limit) if form.name == "oid" else (-limit, limit)

    def write(value: Any) -> int:
        whole = isinstance(value, Integral) or (math.isfinite(value) and value == int(value))
        if not whole:
            raise mismatch(value, type)
        if not low <= int(value) < high:
            raise out_of_range(f"{form.sql_name} out of range")
        return int(value)

    return write


def _numeric(value: Any) -> Decimal:
    text = str(value if isinstance(value, Decimal | float) else Decimal(int(value)))
    return numeric.NUMERIC.parse(text, _LOCALE)


def _days(value: date) -> int:
    day = value.date() if isinstance(value, datetime) else value
    return {date.max: DATE_INFINITY, date.min: DATE_MINUS_INFINITY}.get(day, day.toordinal() - _FIRST_DAY)


def _microseconds(value: date) -> int:
    """A time without a zone is taken to be in UTC."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if (clock := moment.replace(tzinfo=None)) in (datetime.max, datetime.min):
        return INFINITY if clock == datetime.max else MINUS_INFINITY
    return (clock - _EPOCH - (moment.utcoffset() or timedelta())) // _MICROSECOND


def _interval(value: timedelta) -> Interval:
    days, rest = interval.truncated(value // _MICROSECOND, DAY)
    return interval.checked(0, days, rest)


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not JSON")


_encode_json = msgspec.json.Encoder(decimal_format="number", enc_hook=_from_numpy).encode


def _named_fields(value: Any) -> Any:
    return value._asdict() if isinstance(value, Row) else value


_NUMBERS = (Real, Decimal)
# The Python types that each SQL type takes besides its text form, and how.
_WRITERS: dict[str, tuple[Any, Convert]] = {
    "bool": (bool, bool),
    "float4": (_NUMBERS, lambda value: _SINGLE.unpack(_SINGLE.pack(float(value)))[0]),
    "float8": (_NUMBERS, float),
    "numeric": ((Integral, float, Decimal), _numeric),
    "bytea": ((bytes, bytearray, memoryview), bytes),
    "uuid": (UUID, lambda value: value.bytes),
    "date": (date, _days),
    "time": (time, lambda value: _microseconds(datetime.combine(_EPOCH, value, None))),
    "timestamp": (date, _microseconds),
    "timestamptz": (date, _microseconds),
    "interval": (timedelta, _interval),
    "json": (object, lambda value: _encode_json(_named_fields(value)).decode()),
    "jsonb": (object, lambda value: json.to_jsonb(_encode_json(_named_fields(value)).decode())),
}


# Quick tests for the commonest values, which need no conversion.
_READY: dict[str, Callable[[Any], bool]] = {
    "bool": lambda value: type(value) is bool,
    "int4": lambda value: type(value) is int and -(1 << 31) <= value < 1 << 31,
    "int8": lambda value: type(value) is int and -(1 << 63) <= value < 1 << 63,
    "float8": lambda value: type(value) is float,
    "text": lambda value: type(value) is str and value.isascii() and "\0" not in value,
}


def mismatch(value: Any, wanted: SqlType, detail: str | None = None) -> SqlError:
    message = f"cannot convert a Python {type(value).__name__} to type {describe(wanted)}"
    return SqlError(SqlState.DATATYPE_MISMATCH, message, detail=detail)


def _array(element: SqlType) -> Convert:
    write = _keeping_null(_to_working(element))
    # In an array of documents a list is a document, and in an array of records a tuple is a record.
    nesting: Any = () if definition(element).name in ("json", "jsonb") else (list, np.ndarray)

    def array(value: Iterable[Any]) -> Array:
        items = list(value)
        dims = [len(items)]
        while items and isinstance(items[0], nesting):
            dims.append(len(items[0]))
            check_dimensions(len(dims))
            if not all(isinstance(each, nesting) and len(each) == dims[-1] for each in items):
                raise subscript_error("multidimensional arrays must have sub-arrays with matching dimensions")
            items = [item for each in items for item in each]
        return Array.shaped(list(map(write, items)), dims, [1] * len(dims))

    return array


def fields_of(value: Any, names: Sequence[str]) -> Sequence[Any]:
    """A row's values in order, from a tuple or list, a dict, or an object with those attributes."""
    if isinstance(value, (tuple, list)):
        if len(value) == len(names):
            return value
        problem = f"has {len(value)} values"
    elif isinstance(value, Mapping):
        if not (wrong := value.keys() ^ set(names)):
            return [value[name] for name in names]
        name = min(wrong, key=str)
        problem = f'{"lacks" if name in names else "has"} the key "{name}"'
    elif all(hasattr(value, name) for name in names) and not isinstance(value, str | bytes):
        return [getattr(value, name) for name in names]
    else:
        problem = f"is a Python {type(value).__name__}, not a tuple or a dict"
    message = f"the returned row {problem}, but the columns are ({', '.join(names)})"
    raise SqlError(SqlState.DATATYPE_MISMATCH, message)


def _accepted(type: SqlType) -> tuple[Any, Convert]:
    form = definition(type)
    if form.element:
        return (list, tuple, set, frozenset, range, np.ndarray), _array(
            replace(form.element, typmod=type.typmod)
        )
    if type.fields is not None:
        names = [each.name for each in type.fields]
        fields = [_keeping_null(_to_working(each.type)) for each in type.fields]
        return object, lambda value: tuple(
            write(part) for write, part in zip(fields, fields_of(value, names), strict=True)
        )
    if isinstance(form, Map) and type.entries:
        key, member = (_keeping_null(_to_working(each)) for each in type.entries)
        return Mapping, lambda value: form.written((key(name), member(part)) for name, part in value.items())
    if type.enum is not None:
        return (), str
    return (_NUMBERS, _integer(type)) if form.name in _INTEGERS else _WRITERS.get(form.name, ((), str))


def _to_working(type: SqlType) -> Convert:
    form, (accepted, convert) = definition(type), _accepted(type)
    parses = form.name not in ("json", "jsonb")  # There a str is a JSON string.

    is_ready = _READY.get(form.name) if type.typmod < 0 and type.enum is None else None

    def write(value: Any) -> Any:
        if is_ready is not None and is_ready(value):
            return value
        if isinstance(value, np.generic):
            value = value.astype("M8[us]").item() if isinstance(value, np.datetime64) else value.item()
        try:
            if parses and isinstance(value, str):
                result = form.parse(decode_utf8(value.encode(errors="surrogatepass")), _LOCALE)
            elif isinstance(value, accepted):
                result = convert(value)
            else:
                raise mismatch(value, type)
        except OverflowError:
            raise out_of_range(f"value out of range for type {describe(type)}") from None
        except (TypeError, ValueError, RecursionError) as error:
            raise mismatch(value, type, str(error)) from None
        return result if type.typmod < 0 or form.element else form.fit(result, type.typmod, False)

    return write


@lru_cache(maxsize=1024)
def writer(type: SqlType) -> Convert:
    """To the physical value, from a Python value that is not None. It raises SqlError."""
    convert, pack = _to_working(type), definition(type).pack
    return convert if pack is None else lambda value: pack(convert(value))
