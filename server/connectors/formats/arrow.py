"""Between columns and Arrow's own logical types, which is how Parquet and Avro come and go."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ivm import types
from ivm.batches.zset import Vector, as_array
from ivm.environment import Locale
from ivm.types import SqlType, definition
from ivm.types.array_columns import Elements
from ivm.types.buffers import within
from ivm.types.calendar import DAY, UNIX_EPOCH, UNIX_EPOCH_DAYS, days_from_civil
from server.connectors.base import Fatal, Field
from server.connectors.formats.cells import Cells, formatted
from server.connectors.formats.json_input import Rules, is_verbatim, value_reader
from server.connectors.formats.json_output import record_columns
from storage.kinds import Kind

_SAME = {
    types.BOOL: pa.bool_(),
    types.INT2: pa.int16(),
    types.INT4: pa.int32(),
    types.INT8: pa.int64(),
    types.FLOAT4: pa.float32(),
    types.FLOAT8: pa.float64(),
    types.BYTEA: pa.large_binary(),
}
# With the amount that takes Arrow's count to ours.
_MOMENTS = {
    types.DATE: (pa.date32(), UNIX_EPOCH_DAYS),
    types.TIME: (pa.time64("us"), 0),
    types.TIMESTAMP: (pa.timestamp("us"), UNIX_EPOCH),
    types.TIMESTAMPTZ: (pa.timestamp("us", "UTC"), UNIX_EPOCH),
}
_FIRST_DAY, _LAST_DAY = days_from_civil(1, 1, 1), days_from_civil(9999, 12, 31)
_WIDEST_DECIMAL = 38


def _fields(type: SqlType) -> list[Field]:
    return [Field(each.name, each.type) for each in type.fields or ()]


def arrow_type(type: SqlType) -> pa.DataType:
    """A string, for a type that Arrow lacks."""
    form, plain = definition(type), SqlType(type.oid)
    if form.element:
        return pa.large_list(arrow_type(form.element))
    if type.fields is not None:
        return pa.struct([(field.name, arrow_type(field.type)) for field in type.fields])
    if plain == types.NUMERIC and type.typmod >= 0:
        precision, scale = divmod(type.typmod - 4, 1 << 16)
        if scale <= precision <= _WIDEST_DECIMAL:
            return pa.decimal128(precision, scale)
    return _MOMENTS[plain][0] if plain in _MOMENTS else _SAME.get(plain, pa.large_string())


def sql_type(given: pa.DataType) -> SqlType:
    kinds = pa.types
    if kinds.is_dictionary(given):
        return sql_type(given.value_type)
    if kinds.is_list(given) or kinds.is_large_list(given) or kinds.is_fixed_size_list(given):
        return (
            types.JSONB if kinds.is_nested(given.value_type) else types.array_of(sql_type(given.value_type))
        )
    if kinds.is_timestamp(given):
        return types.TIMESTAMPTZ if given.tz else types.TIMESTAMP
    if kinds.is_decimal(given):
        return types.type_named("numeric", (given.precision, given.scale))
    tests = (
        (kinds.is_nested, types.JSONB),
        (kinds.is_uint64, types.NUMERIC),
        (kinds.is_int8, types.INT2),
        (kinds.is_unsigned_integer, types.INT8),
        (kinds.is_date, types.DATE),
        (kinds.is_time, types.TIME),
        (kinds.is_duration, types.INTERVAL),
        (kinds.is_float16, types.FLOAT4),
        (_is_binary, types.BYTEA),
        (pa.uuid().equals, types.UUID),
        *((arrow.equals, type) for type, arrow in _SAME.items()),
    )
    return next((type for test, type in tests if test(given)), types.TEXT)


def _is_binary(given: pa.DataType) -> bool:
    return given in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(given)


def _is_usual(counts: pa.Array, type: SqlType) -> bool:
    if type == types.TIME:
        return within(counts, 0, DAY - 1)
    unit = 1 if type == types.DATE else DAY
    return within(counts, _FIRST_DAY * unit, (_LAST_DAY + 1) * unit - 1)


def to_arrow(vector: Vector, type: SqlType, locale: Locale) -> pa.Array:
    form, plain, target = definition(type), SqlType(type.oid), arrow_type(type)
    values = as_array(vector, form.kind)
    if form.element:
        elements = Elements.of(values, definition(form.element).kind)
        if not elements.are_lists:
            raise Fatal("this format only takes arrays of one dimension that start at 1")
        items = to_arrow(elements.items, form.element, locale)
        return pa.LargeListArray.from_arrays(elements.offsets, items, mask=values.is_null())
    if fields := _fields(type):
        pairs = zip(record_columns(values, fields), fields, strict=True)
        columns = [to_arrow(column, field.type, locale) for column, field in pairs]
        return pa.StructArray.from_arrays(columns, fields=list(target), mask=values.is_null())
    if plain in _MOMENTS:
        if not _is_usual(values, plain):
            raise Fatal(f"a value of type {form.sql_name} is outside the range of this format")
        return pc.subtract(values, pa.scalar(_MOMENTS[plain][1], values.type)).view(target)
    try:
        return values if plain in _SAME else formatted(values, form, locale).cast(target)
    except pa.ArrowInvalid:
        raise Fatal("a numeric with a precision cannot be NaN in this format") from None


def _as_json(value: Any) -> str:
    if isinstance(value, timedelta):
        return f"{value.days} days {value.seconds}.{value.microseconds:06} seconds"
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


_dump = json.JSONEncoder(ensure_ascii=False, default=_as_json).encode


class ColumnReader:
    """Whatever does not have the column's own type is read as it would be from JSON."""

    def __init__(self, type: SqlType, locale: Locale, epoch_unit: str | None, epoch_option: str) -> None:
        self._type, self._plain = type, SqlType(type.oid)
        self._read_bytes = value_reader(type, Rules(locale, False, epoch_unit, epoch_option))

    def from_arrow(self, values: pa.Array) -> Cells:
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if pa.types.is_temporal(values.type) and getattr(values.type, "unit", None) == "ns":
            coarser = {types.INTERVAL: pa.duration("us"), types.TIME: pa.time64("us")}.get(
                sql_type(values.type)
            )
            values = values.cast(coarser or pa.timestamp("us", values.type.tz), safe=False)
        given = sql_type(values.type)
        if given == self._plain and given in _SAME:
            return Cells(values.cast(_SAME[given]), {})
        if given == self._plain and given in _MOMENTS:
            target, shift = _MOMENTS[given]
            counts = values.cast(target, safe=False).view(pa.int32() if given == types.DATE else pa.int64())
            if _is_usual(counts := pc.add(counts, pa.scalar(shift, counts.type)), given):
                return Cells(counts, {})
        is_document = given == types.TEXT and self._plain in (types.JSON, types.JSONB)
        if given not in (types.BYTEA, types.INTERVAL, types.UUID) and (
            is_document or not is_verbatim(self._type)
        ):
            with suppress(pa.ArrowNotImplementedError):
                return self._read_bytes(values.cast(pa.large_string()).view(pa.large_binary()))
        if given == types.BYTEA and definition(self._type).kind is Kind.TEXT:
            return self._read_bytes(values.cast(pa.large_binary()))
        return self._through_json(values.to_pylist(maps_as_pydicts="lossy"))

    def from_objects(self, values: Sequence[Any]) -> Cells:
        classes = set(map(type, values)) - {type(None)}
        if classes == {str} or (len(classes) == 1 and not is_verbatim(self._type)):
            with suppress(pa.ArrowException, OverflowError, ValueError):
                return self.from_arrow(pa.array(values))
        return self._through_json(values)

    def _through_json(self, values: Sequence[Any]) -> Cells:
        verbatim = is_verbatim(self._type)

        def text(value: Any) -> str:
            return _dump(value) if verbatim or isinstance(value, dict | list) else _as_json(value)

        texts = [None if value is None else text(value).encode(errors="surrogatepass") for value in values]
        return self._read_bytes(as_array(texts, Kind.BYTES))
