"""interval: months, days and microseconds, kept apart because none is a fixed count of the next."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Locale
from ivm.types.base import TypeDefinition, check_length, invalid_parameter
from ivm.types.buffers import (
    column,
    fixed_records,
    join_texts,
    numbers,
    record_bytes,
    require,
    typed,
    validity,
)
from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND, clock_text, field_overflow, round_to_precision
from ivm.types.interval_input import read_interval
from ivm.types.iso_columns import format_times
from storage.kinds import Kind

_NATIVE, _WIRE = struct.Struct("=qii"), struct.Struct(">qii")
_RECORD = np.dtype([("microseconds", "=i8"), ("days", "=i4"), ("months", "=i4")])

# A modifier holds a mask of the fields named, as in INTERVAL DAY TO SECOND, and a precision.
_FIELD_BITS = {
    "year": 1 << 2,
    "month": 1 << 1,
    "day": 1 << 3,
    "hour": 1 << 10,
    "minute": 1 << 11,
    "second": 1 << 12,
}
_ALL_FIELDS, _ANY_PRECISION = 0x7FFF, 0xFFFF
_STEPS = {"day": 0, "hour": HOUR, "minute": MINUTE}

# What `format` writes, with a space after each part.
_PRINTED = (
    r"^(?:(?P<years>-?\d{1,8}) years? )?(?:(?:\+\b)?(?P<months>-?\d{1,8}) mons? )?"
    r"(?:(?:\+\b)?(?P<days>-?\d{1,8}) days? )?"
    r"(?:(?P<sign>[-+]?)(?P<h>\d{1,9}):(?P<m>[0-5]\d):(?P<s>[0-5]\d)(?:\.(?P<fraction>\d{1,6}))? )?$"
)


class Interval(NamedTuple):
    """Of integers, or in a vector form of int64 numpy arrays."""

    months: Any
    days: Any
    microseconds: Any


def checked(months: int, days: int, microseconds: int) -> Interval:
    if (
        -(1 << 31) <= months < 1 << 31
        and -(1 << 31) <= days < 1 << 31
        and -(1 << 63) <= microseconds < 1 << 63
    ):
        return Interval(months, days, microseconds)
    raise field_overflow("interval out of range")


def truncated(value: Any, unit: int) -> tuple[Any, Any]:
    """divmod, towards zero, of an integer or an array."""
    whole = (value + (unit - 1) * (value < 0)) // unit
    return whole, value - whole * unit


def span(value: Interval) -> Any:
    """What intervals are compared by: a month counts as 30 days."""
    return (30 * value.months + value.days) * DAY + value.microseconds


def fields(operand: pa.Array | Interval) -> Interval:
    """A column as an Interval of int64 numpy arrays, with zeros for null. A constant stays as it is.

    Only for intervals of a few thousand years, so that callers can add and scale them without overflow.
    """
    if isinstance(operand, pa.Array):
        filled = operand.fill_null(bytes(_RECORD.itemsize)) if operand.null_count else operand
        records = np.frombuffer(filled.buffers()[1] or b"", _RECORD, filled.offset + len(filled))[
            filled.offset :
        ]
        operand = Interval(*(records[name].astype(np.int64) for name in Interval._fields))
    for values, limit in zip(operand, (1 << 16, 1 << 21, 1 << 58), strict=True):
        require(np.min(values, initial=0) > -limit and np.max(values, initial=0) < limit)
    return operand


def from_fields(value: Interval, *operands: Any) -> pa.Array:
    """The inverse of `fields`, null wherever an operand is."""
    records = np.empty(np.broadcast(*value).size, _RECORD)
    for name, values in zip(Interval._fields, value, strict=True):
        records[name] = values
    buffers = [validity(*operands), pa.py_buffer(records.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(_RECORD.itemsize), len(records), buffers)


def spans(operand: pa.Array | Interval) -> Any:
    total = span(fields(operand))
    return column(total, operand) if isinstance(operand, pa.Array) else total


def _unpack(data: bytes, layout: struct.Struct = _NATIVE) -> Interval:
    microseconds, days, months = layout.unpack(data)
    return Interval(months, days, microseconds)


def _named_fields(typmod: int) -> list[str]:
    mask = typmod >> 16
    return (
        [] if typmod < 0 or mask == _ALL_FIELDS else [name for name, bit in _FIELD_BITS.items() if mask & bit]
    )


def _where(condition: Any, text: Any) -> pa.Array:
    return pc.if_else(condition, typed(text, pa.large_string()), typed("", pa.large_string()))


class IntervalType(TypeDefinition):
    name, sql_name, oid, array_oid = "interval", "interval", 1186, 1187
    size, category, preferred, kind = 16, "T", True, Kind.INTERVAL

    def __init__(self, named_fields: Sequence[str] = ()) -> None:
        self._named_fields = named_fields
        self.pack = lambda value: _NATIVE.pack(value[2], value[1], value[0])
        self.unpack = _unpack

    def parse(self, text: str, locale: Locale) -> Interval:
        return checked(*read_interval(text, self._named_fields))

    def format(self, value: Interval, locale: Locale) -> str:
        years, months = truncated(value.months, 12)
        parts, after_negative = [], False
        for count, unit in ((years, "year"), (months, "mon"), (value.days, "day")):
            if count:
                parts.append(f"{'+' * (after_negative and count > 0)}{count} {unit}{'s' * (count != 1)}")
                after_negative = count < 0
        if value.microseconds or not parts:
            sign = "-" if value.microseconds < 0 else "+" * after_negative
            parts.append(sign + clock_text(abs(value.microseconds)))
        return " ".join(parts)

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        parts = pc.extract_regex(join_texts([texts, " "]), _PRINTED)
        if parts.null_count != texts.null_count:
            return None
        *date, sign, hours, minutes, seconds, fraction = parts.flatten()
        years, months, days, hours, minutes, seconds = (
            numbers(pc.ascii_lpad(count, 1, "0").cast(pa.int64()))
            for count in (*date, hours, minutes, seconds)
        )
        time = hours * HOUR + minutes * MINUTE + seconds * SECOND
        time += numbers(pc.ascii_rpad(fraction, 6, "0").cast(pa.int64()))
        time *= 1 - 2 * numbers(pc.equal(sign, "-").cast(pa.int64()))
        return from_fields(Interval(12 * years + months, days, time), texts)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        try:
            months, days, time = fields(values)
        except pa.ArrowInvalid:
            return None
        parts, after_negative = [], np.zeros(len(values), np.bool_)
        for counts, unit in zip((*truncated(months, 12), days), ("year", "mon", "day"), strict=True):
            if counts.any():
                plus, plural = _where(after_negative & (counts > 0), "+"), _where(counts != 1, "s")
                parts.append(
                    _where(counts != 0, join_texts([plus, pa.array(counts), f" {unit}", plural, " "]))
                )
                after_negative = np.where(counts, counts < 0, after_negative)
        hours, rest = np.divmod(np.abs(time), HOUR)
        signs = [_where(time < 0, "-"), _where(after_negative & (time > 0), "+"), _where(hours < 10, "0")]
        minutes_on = pc.binary_replace_slice(format_times(column(rest, values)), 0, 2, "")
        clock = join_texts([*signs, pa.array(hours), minutes_on])
        shown = column((time != 0) | ((months == 0) & (days == 0)), values)
        return pc.ascii_rtrim(join_texts([*parts, _where(shown, clock)]), " ")

    def receive(self, data: bytes) -> Interval:
        check_length(data, self.size)
        return _unpack(data, _WIRE)

    def send(self, value: Interval) -> bytes:
        return _WIRE.pack(value.microseconds, value.days, value.months)

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        records = fixed_records(data, _RECORD.newbyteorder(">"))
        return (
            None
            if records is None
            else from_fields(Interval(*(records[name] for name in Interval._fields)), data)
        )

    def send_column(self, values: pa.Array) -> pa.Array | None:
        records = fixed_records(values.cast(pa.large_binary()), _RECORD)
        return None if records is None else record_bytes(records.astype(_RECORD.newbyteorder(">")), values)

    def typmod(self, modifiers: Sequence[int]) -> int:
        mask, precision = (*modifiers, _ANY_PRECISION)[:2]
        if len(modifiers) > 2 or not (mask == _ALL_FIELDS or 0 < mask == mask & sum(_FIELD_BITS.values())):
            raise invalid_parameter("invalid INTERVAL type modifier")
        if precision < 0:
            raise invalid_parameter(f"INTERVAL({precision}) precision must not be negative")
        if len(modifiers) == 1:
            return -1 if mask == _ALL_FIELDS else mask << 16 | precision
        return mask << 16 | min(precision, 6)

    def describe(self, typmod: int) -> str:
        named, precision = _named_fields(typmod), typmod & _ANY_PRECISION
        text = f"interval {' to '.join(named[:1] + named[1:][-1:])}".rstrip()
        return text if precision == _ANY_PRECISION else f"{text}({precision})"

    def modified(self, typmod: int) -> IntervalType:
        return IntervalType(_named_fields(typmod))

    def fit(self, value: Interval, typmod: int, explicit: bool) -> Interval:
        months, days, microseconds = value
        last = (_named_fields(typmod) or ["second"])[-1]
        if last in ("year", "month"):
            return Interval(12 * truncated(months, 12)[0] if last == "year" else months, 0, 0)
        if last == "second":
            return checked(months, days, round_to_precision(microseconds, min(typmod & _ANY_PRECISION, 6)))
        step = _STEPS[last]
        return Interval(months, days, step and step * truncated(microseconds, step)[0])


DEFINITIONS: tuple[TypeDefinition, ...] = (IntervalType(),)
