"""JSON values to typed columns. Each level of nesting is split, and then read, a column at a time."""

from __future__ import annotations

import base64
import binascii
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import Vector, as_array, as_list, is_true, nulls
from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.types import SqlType, TypeDefinition, definition, parts
from ivm.types.array_columns import Elements
from ivm.types.json import explained
from ivm.types.json_columns import Objects, split_arrays
from ivm.types.json_text import BadJson
from server.connectors.base import Field
from server.connectors.formats.cells import Cells, as_texts, field_failures, fitted, mask_of, parsed, without
from server.connectors.formats.epochs import TEMPORAL, read_moments
from server.connectors.formats.names import Names
from storage.kinds import Kind

Read: TypeAlias = Callable[[pa.Array], Cells]

_INTEGERS = ("int2", "int4", "int8")


@dataclass(frozen=True, slots=True)
class Rules:
    locale: Locale
    requires_all: bool = False
    epoch_unit: str | None = None
    epoch_option: str = "json.epoch-unit"


def is_verbatim(type: SqlType) -> bool:
    """Whether a string keeps its quotes on the way to this type."""
    form = definition(type)
    return bool(form.element) or type.fields is not None or form.name in ("json", "jsonb")


def key_text(written: bytes) -> str:
    key: str = json.loads(written.decode(errors="replace"))
    return key


class Members:
    """Takes the fields out of objects, as bytes."""

    def __init__(self, names: Sequence[str], verbatim: Sequence[bool], requires_all: bool = False) -> None:
        self._names = names
        known = Names(names)
        self._objects = Objects(lambda key: known.place(key_text(key)), verbatim, requires_all)

    def split(self, documents: Vector) -> tuple[list[pa.Array], dict[int, str]]:
        columns, faults = self._objects.split(documents)
        return columns, _problems(faults, documents, "an object", self._names)


def _problems(
    faults: Mapping[int, BadJson], documents: Vector, shape: str, names: Sequence[str] = ()
) -> dict[int, str]:
    problems = {}
    for place, fault in faults.items():
        if fault.args[0] == "shape":
            problems[place] = f"the JSON value is not {shape}"
        elif fault.args[0] == "missing":
            problems[place] = f'field "{names[fault.args[1]]}" is missing'
        else:
            error = explained(fault, as_list(documents[place : place + 1], Kind.BYTES)[0])
            problems[place] = f"{error.message}: {error.detail}" if error.detail else error.message
    return problems


class ObjectReader:
    def __init__(self, fields: Sequence[Field], rules: Rules, *, nested: bool = False) -> None:
        names, types = [field.name for field in fields], [field.type for field in fields]
        self.members = Members(names, list(map(is_verbatim, types)), rules.requires_all)
        self.readers = [
            value_reader(field.type, rules, nested=nested) if field.wanted else partial(_unread, field.type)
            for field in fields
        ]

    def read(self, documents: Vector) -> tuple[list[Cells], dict[int, str]]:
        """The columns, and why each bad document gave only nulls."""
        columns, failures = self.members.split(documents)
        return [read(column) for read, column in zip(self.readers, columns, strict=True)], failures


def _unread(type: SqlType, data: pa.Array) -> Cells:
    kind = definition(type).kind
    return Cells(as_array(nulls(len(data), kind), kind), {})


def value_reader(type: SqlType, rules: Rules, *, nested: bool = False) -> Read:
    """It takes bytes as `Members` gives them. Only a nested value is fitted to its type's modifier here."""
    form = definition(type)
    if form.element:
        read_element = value_reader(form.element, rules, nested=True)
        element = form.element
        return lambda data: _arrays(data, element, read_element)
    if type.fields is not None:
        fields = [Field(each.name, each.type) for each in type.fields]
        objects = ObjectReader(fields, rules, nested=True)
        return lambda data: _records(data, fields, objects)

    def read(data: pa.Array) -> Cells:
        texts = as_texts(data)
        cells = _scalars(texts.values, form, rules)
        if nested and type.typmod >= 0:
            cells = fitted(cells, form, type.typmod)
        return Cells(cells.values, {**cells.failures, **texts.failures})

    return read


def _scalars(texts: pa.Array, form: TypeDefinition, rules: Rules) -> Cells:
    if form.name == "bytea":
        return _binaries(texts, form, rules.locale)
    if form.kind is Kind.TEXT:
        return parsed(texts, form, rules.locale)
    first = texts[:1].to_pylist()
    counts = form.name in TEMPORAL and first and first[0] and first[0].isdigit()
    if not counts and (whole := form.parse_column(texts, rules.locale)) is not None:
        return Cells(whole, {})
    if not counts:
        texts = pc.utf8_trim_whitespace(texts)
    texts = without(texts, is_true(pc.equal(pc.binary_length(texts), 0)))
    if form.name in TEMPORAL:
        return read_moments(texts, form, rules.locale, rules.epoch_unit, rules.epoch_option)
    if form.name in _INTEGERS:
        texts = pc.replace_substring_regex(texts, r"^(-?[0-9]+)\.0+$", r"\1")
    return parsed(texts, form, rules.locale)


def _binaries(texts: pa.Array, form: TypeDefinition, locale: Locale) -> Cells:
    """Base64, or the hexadecimal that PostgreSQL's to_json writes."""
    values: list[bytes | None] = [None] * len(texts)
    failures = {}
    for place, text in enumerate(as_list(texts, Kind.TEXT)):
        try:
            if text is not None:
                is_hex = text.startswith("\\x")
                values[place] = form.parse(text, locale) if is_hex else base64.b64decode(text, validate=True)
        except (binascii.Error, ValueError, SqlError):
            failures[place] = f'"{text}" is not base64'
    return Cells(as_array(values, Kind.BYTES), failures)


def _arrays(data: pa.Array, element: SqlType, read: Read) -> Cells:
    offsets, items, faults = split_arrays(data, is_verbatim(element))
    failures, cells = _problems(faults, data, "an array"), read(items)
    for item, problem in cells.failures.items():
        failures.setdefault(int(np.searchsorted(offsets, item, "right")) - 1, problem)
    rows = without(data, mask_of(failures, len(data)))
    return Cells(Elements(offsets, cells.values, rows).arrays(definition(element).kind), failures)


def _records(data: pa.Array, fields: Sequence[Field], objects: ObjectReader) -> Cells:
    columns, failures = objects.read(data)
    failures = field_failures(fields, columns) | failures
    lists = [
        as_list(column.values, definition(field.type).kind)
        for field, column in zip(fields, columns, strict=True)
    ]
    records = as_array(list(map(parts.encode, zip(*lists, strict=True))), Kind.BYTES)
    return Cells(without(records, mask_of(failures, len(data)) | is_true(data.is_null())), failures)
