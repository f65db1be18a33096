"""A result as an Arrow table. The driver's compiled code and Arrow's do the loops over rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.postgres import adapters, types
from psycopg.pq import Format

from tidewell.api.text import Sql

_BATCH_ROWS = 1 << 14
_MOST_DIGITS = 38
# Loaded as Python values,
_LOADED = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "oid": pa.uint32(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bytea": pa.binary(),
    "time": pa.time64("us"),
    "interval": pa.duration("us"),
}
# and as text, which Arrow reads faster than it converts Python's objects. All other types stay text.
_PARSED = {"date": pa.date32(), "timestamp": pa.timestamp("us"), "timestamptz": pa.timestamp("us", "UTC")}


def fetch(cursor: psycopg.Cursor[tuple[Any, ...]], query: Sql, names: Sequence[str]) -> pa.Table:
    as_text = adapters.get_loader(types["text"].oid, Format.TEXT)
    assert as_text is not None
    kinds = _LOADED
    if cursor.connection.info.parameter_status("TimeZone") != "UTC":
        kinds = kinds | {"timestamptz": _PARSED["timestamptz"]}  # Arrow reads no offset that has seconds.
    for each in types:
        if each.name not in kinds:
            cursor.adapters.register_loader(each.oid, as_text)
    cursor.execute(*query.bound())
    described = cursor.description or []
    loaded = [_loaded_type(each.type_code, kinds) for each in described]
    chunks: list[list[pa.Array]] = [[] for _ in described]
    columns, place = [], 0
    try:
        while rows := cursor.fetchmany(_BATCH_ROWS):
            for place, type in enumerate(loaded):
                chunks[place].append(pa.array(list(map(itemgetter(place), rows)), type))
        for place, column in enumerate(described):
            columns.append(_parsed(pa.chunked_array(chunks[place], loaded[place]), column))
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise psycopg.DataError(
            f'column "{names[place]}" has a value that Arrow cannot hold: {error}'
        ) from None
    return pa.table(columns, names=list(names))


def _loaded_type(oid: int, kinds: Mapping[str, pa.DataType]) -> pa.DataType:
    if (known := types.get(oid)) is None:
        return pa.string()
    element = kinds.get(known.name, pa.string())
    return pa.list_(element) if oid == known.array_oid else element


def _parsed(values: pa.ChunkedArray, column: psycopg.Column) -> pa.ChunkedArray:
    name = known.name if (known := types.get(column.type_code)) else ""
    is_list = pa.types.is_list(values.type)
    if name == "numeric":
        type = _numeric_type(pc.list_flatten(values) if is_list else values, column)
    elif (type := _PARSED.get(name)) is None:
        return values
    return values.cast(pa.list_(type) if is_list else type)


def _numeric_type(texts: pa.ChunkedArray, column: psycopg.Column) -> pa.DataType:
    """A decimal with the declared scale, or else the greatest that there is, if that holds all the values."""
    if pc.any(pc.match_substring_regex(texts, "[NI]")).as_py():  # NaN, Infinity
        return pa.float64()
    if column.precision and 0 <= (column.scale or 0) <= column.precision <= _MOST_DIGITS:
        return pa.decimal128(column.precision, column.scale or 0)
    lengths, points = pc.binary_length(texts), pc.find_substring(texts, ".")
    whole = pc.if_else(pc.less(points, 0), lengths, points)
    scale = max((pc.max(pc.subtract(lengths, whole)).as_py() or 0) - 1, 0)
    fits = (pc.max(whole).as_py() or 0) + scale <= _MOST_DIGITS
    return pa.decimal128(_MOST_DIGITS, scale) if fits else pa.float64()
