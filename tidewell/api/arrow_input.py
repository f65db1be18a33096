"""Arrow, pandas and polars data into a table, as one COPY of the CSV that Arrow writes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from itertools import chain
from operator import methodcaller
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from pyarrow import types as kinds

from tidewell.api.text import quoted

_BATCH_ROWS = 1 << 14
_TEXT = pa.large_string()
_SQL_TYPES = {
    "boolean": (pa.bool_(),),
    "smallint": (pa.int8(), pa.uint8(), pa.int16()),
    "integer": (pa.uint16(), pa.int32()),
    "bigint": (pa.uint32(), pa.int64()),
    "numeric(20)": (pa.uint64(),),
    "real": (pa.float16(), pa.float32()),
    "double precision": (pa.float64(),),
    "text": (pa.string(), pa.large_string(), pa.string_view(), pa.null()),
    "date": (pa.date32(), pa.date64()),
    "uuid": (pa.uuid(),),
    "jsonb": (pa.json_(),),
}
_MICROSECONDS = pa.duration("us")


def batches_of(data: object) -> pa.RecordBatchReader:
    if isinstance(data, pa.RecordBatchReader):
        return data
    if isinstance(data, pa.Schema):
        return data.empty_table().to_reader()
    if isinstance(data, list):
        if data and not isinstance(data[0], Mapping):
            raise TypeError("a list of rows must hold dicts, from column names to values")
        names = dict.fromkeys(chain.from_iterable(data))
        data = {name: list(map(methodcaller("get", name), data)) for name in names}
    table = pa.table(data)
    unnamed = [name for name in table.column_names if name.startswith("__index_level_")]  # From pandas.
    return table.drop_columns(unnamed).to_reader()


def _is_binary(type: pa.DataType) -> bool:
    return bool(
        type in (pa.binary(), pa.large_binary(), pa.binary_view()) or kinds.is_fixed_size_binary(type)
    )


def _is_list(type: pa.DataType) -> bool:
    return bool(kinds.is_list(type) or kinds.is_large_list(type) or kinds.is_fixed_size_list(type))


def _is_document(type: pa.DataType) -> bool:
    """SQL's arrays of arrays are rectangles, so Arrow's become JSON too."""
    return bool(kinds.is_nested(type.value_type if _is_list(type) else type))


def sql_type(field: pa.Field) -> str:
    type = field.type
    if _is_document(type):
        return "jsonb"
    if kinds.is_dictionary(type) or _is_list(type):
        return sql_type(field.with_type(type.value_type)) + "[]" * _is_list(type)
    if kinds.is_decimal(type):
        return f"numeric({type.precision}, {type.scale})"
    if kinds.is_timestamp(type):
        return "timestamptz" if type.tz else "timestamp"
    found = {"time": kinds.is_time(type), "interval": kinds.is_duration(type), "bytea": _is_binary(type)}
    found |= {name: type in members for name, members in _SQL_TYPES.items()}
    if (name := next(filter(found.get, found), None)) is None:
        raise TypeError(f'column "{field.name}" is of type {type}, which SQL has nothing like')
    return name


def copy_in(cursor: psycopg.Cursor[Any], table: str, batches: pa.RecordBatchReader) -> int:
    if not (names := batches.schema.names):
        return 0
    for field in batches.schema:
        sql_type(field)
    options = csv.WriteOptions(include_header=False)
    with cursor.copy(f"COPY {table} ({', '.join(map(quoted, names))}) FROM STDIN (FORMAT csv)") as copy:
        for batch in batches:
            for start in range(0, len(batch), _BATCH_ROWS):
                columns = map(_writable, batch.slice(start, _BATCH_ROWS).columns)
                csv.write_csv(pa.table(list(columns), names=names), lines := pa.BufferOutputStream(), options)
                copy.write(memoryview(lines.getvalue()))
    return cursor.rowcount


def _writable(values: pa.Array) -> pa.Array:
    """Of a type whose text, as Arrow writes it, the server reads."""
    type = values.type
    if kinds.is_dictionary(type):
        return _writable(values.dictionary.cast(_plain(type.value_type)).take(values.indices))
    if _is_document(type):
        documents = values.to_pylist(maps_as_pydicts="strict")
        return pa.array(
            [each if each is None else json.dumps(each, default=str) for each in documents], _TEXT
        )
    if _is_list(type):
        return _array_texts(values)
    if type == pa.uuid():
        return _hex(values.storage)
    if _is_binary(type):
        return _joined("\\x", _hex(values))
    if kinds.is_duration(type):
        return _joined(values.cast(_MICROSECONDS, safe=False).cast(pa.int64()).cast(_TEXT), " microseconds")
    return values.cast(_plain(type))


def _plain(type: pa.DataType) -> pa.DataType:
    if kinds.is_timestamp(type) and type.tz:
        return pa.timestamp(type.unit, "UTC")
    if type in (pa.string_view(), pa.null(), pa.json_()):
        return _TEXT
    return pa.float32() if type == pa.float16() else type


def _joined(*parts: pa.Array | str) -> pa.Array:
    texts = (pa.scalar(each, _TEXT) if isinstance(each, str) else each for each in (*parts, ""))
    return pc.binary_join_element_wise(*texts)


def _hex(values: pa.Array) -> pa.Array:
    values = pa.concat_arrays([values.cast(pa.large_binary())])  # Without what lies outside its slice.
    present, offsets, data = values.buffers()
    doubled = np.frombuffer(offsets, np.int64, len(values) + 1) * 2
    digits = pa.py_buffer(memoryview(data or b"").hex().encode())
    return pa.Array.from_buffers(_TEXT, len(values), [present, pa.py_buffer(doubled), digits])


def _array_texts(lists: pa.Array) -> pa.Array:
    texts = _writable(lists.flatten()).cast(_TEXT)
    items = _joined('"', pc.replace_substring_regex(texts, r'["\\]', r"\\\0"), '"').fill_null("NULL")
    offsets = np.concatenate([[0], pc.list_value_length(lists).fill_null(0).to_numpy().cumsum()])
    regrouped = pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null())
    return _joined("{", pc.binary_join(regrouped, pa.scalar(",", _TEXT)), "}")
