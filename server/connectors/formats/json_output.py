"""Typed columns to JSON, a column at a time."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import Vector, as_array, as_list, is_true
from ivm.environment import Locale
from ivm.types import SqlType, definition, parts
from ivm.types.array_columns import Elements
from ivm.types.buffers import join_texts, typed
from ivm.types.json import quote
from ivm.types.json_output import json_writer
from server.connectors.base import Field
from server.connectors.formats.cells import formatted, matching, without, working
from storage.kinds import Kind

_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")
_UTC = Locale()


def record_columns(records: Vector, fields: Sequence[Field]) -> list[pa.Array]:
    """A null record gives a null in each."""
    nothing = [None] * len(fields)
    rows = [nothing if each is None else parts.decode(each) for each in as_list(records, Kind.BYTES)]
    columns = zip(*rows, strict=True) if rows else [()] * len(fields)
    return [
        as_array(list(column), definition(field.type).kind)
        for field, column in zip(fields, columns, strict=True)
    ]


def quoted(texts: pa.Array) -> pa.Array:
    plain = join_texts(['"', texts, '"'])
    if not (special := matching(texts, r'["\\\x00-\x1f]')).any():
        return plain
    escaped = list(map(quote, as_list(texts.filter(special), Kind.TEXT)))
    return pc.replace_with_mask(plain, pa.array(special), as_array(escaped, Kind.TEXT))


@dataclass(frozen=True, slots=True)
class JsonWriter:
    iso_times: bool = False
    omits_nulls: bool = False

    def objects(self, fields: Sequence[Field], columns: Sequence[Vector], count: int) -> pa.Array:
        if not fields:
            return as_array(["{}"] * count, Kind.TEXT)
        pieces = []
        for field, column in zip(fields, columns, strict=True):
            key, values = f",{quote(field.name)}:", self.values(column, field.type)
            if self.omits_nulls:
                pieces.append(join_texts([key, values]).fill_null(""))
            else:
                pieces += [key, values.fill_null("null")]
        if self.omits_nulls:
            return join_texts(["{", pc.binary_replace_slice(join_texts(pieces), 0, 1, ""), "}"])
        return join_texts(["{" + pieces[0][1:], *pieces[1:], "}"])

    def values(self, vector: Vector, type: SqlType) -> pa.Array:
        """A null stays NULL."""
        form = definition(type)
        array = as_array(vector, form.kind)
        if form.element:
            elements = Elements.of(array, definition(form.element).kind)
            if elements.are_lists:
                items = self.values(elements.items, form.element).fill_null("null")
                return join_texts(["[", elements.joined(items, ","), "]"])
            write = json_writer(type)
            nested = [None if each is None else write(each, _UTC) for each in working(array, form)]
            return as_array(nested, Kind.TEXT)
        if type.fields is not None:
            fields = [Field(each.name, each.type) for each in type.fields]
            objects = self.objects(fields, record_columns(array, fields), len(array))
            return without(objects, is_true(array.is_null()))
        if form.name == "bool":
            return array.cast(pa.large_string())
        if form.name == "bytea":
            coded = [each and base64.b64encode(each) for each in as_list(array, Kind.BYTES)]
            return quoted(as_array(coded, Kind.BYTES).view(pa.large_string()))
        texts = formatted(array, form, _UTC)
        if form.name == "jsonb":
            return texts
        if form.name == "json":  # A line break can only be spacing, and would end the line in a file.
            return pc.replace_substring_regex(texts, r"[\r\n]", " ")
        if form.name in _NUMBERS:
            if form.name.startswith("int") or not (special := matching(texts, "[NI]")).any():
                return texts
            return pc.if_else(pa.array(special), quoted(texts), texts)
        if form.name == "timestamptz":
            texts = pc.replace_substring(texts, "+00", "Z")
        if self.iso_times and form.name in ("timestamp", "timestamptz"):
            texts = pc.replace_substring(texts, " ", "T", max_replacements=1)
        return quoted(typed(texts, pa.large_string()))
