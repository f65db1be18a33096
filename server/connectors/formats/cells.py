"""Columns of text to typed columns and back, where a bad value costs only its own row."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import Mask, Vector, ZSet, as_array, as_list, concat, is_true
from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.types import TypeDefinition, parts
from ivm.types.buffers import string_parts, try_cast
from server.connectors.base import Field
from server.connectors.formats.base import Decoded
from storage.kinds import Kind

NOT_UTF8 = "the text is not valid UTF-8, or has a zero byte"
_PIECE = 1024  # A column that cannot be read whole is tried in such pieces, and only then value by value.
_SHOWN_CHARACTERS = 300


class Cells(NamedTuple):
    values: pa.Array  # Null wherever there is a failure.
    failures: Mapping[int, str]


def matching(texts: pa.Array, pattern: str) -> Mask:
    return is_true(pc.match_substring_regex(texts, pattern))


def without(values: pa.Array, mask: Mask) -> pa.Array:
    return pc.if_else(pa.array(mask), pa.scalar(None, values.type), values) if mask.any() else values


def mask_of(places: Iterable[int], count: int) -> Mask:
    mask = np.zeros(count, np.bool_)
    mask[list(places)] = True
    return mask


def refused(texts: pa.Array, mask: Mask, problem: str) -> Cells:
    """`problem` follows each value in its message."""
    places = mask.nonzero()[0]
    shown = texts.take(places).to_pylist()
    failures = {place: f'"{text}" {problem}' for place, text in zip(places.tolist(), shown, strict=True)}
    return Cells(without(texts, mask), failures)


def as_texts(data: pa.Array) -> Cells:
    """From bytes that should be UTF-8."""
    data = data.view(pa.large_binary())
    content = string_parts(data)[1]
    if not len(content) or (content.min() > 0 and content.max() < 0x80):
        return Cells(data.view(pa.large_string()), {})
    if content.min() > 0 and (texts := try_cast(data, pa.large_string())) is not None:
        return Cells(texts, {})
    bad = [
        place
        for place, value in enumerate(data.to_pylist())
        if value and (0 in value or value.decode(errors="replace").encode() != value)
    ]
    return Cells(without(data, mask_of(bad, len(data))).view(pa.large_string()), dict.fromkeys(bad, NOT_UTF8))


def parsed(texts: pa.Array, form: TypeDefinition, locale: Locale) -> Cells:
    """As PostgreSQL reads each text."""
    if texts.null_count < len(texts) and (whole := form.parse_column(texts, locale)) is not None:
        return Cells(whole, {})
    if len(texts) <= _PIECE:
        return _value_by_value(texts, form, locale)
    starts = range(0, len(texts), _PIECE)
    pieces = [parsed(texts[start : start + _PIECE], form, locale) for start in starts]
    failures = {
        start + place: problem
        for start, piece in zip(starts, pieces, strict=True)
        for place, problem in piece.failures.items()
    }
    return Cells(as_array(concat([piece.values for piece in pieces], form.kind), form.kind), failures)


def _value_by_value(texts: pa.Array, form: TypeDefinition, locale: Locale) -> Cells:
    listed = as_list(texts, Kind.TEXT)
    values: dict[str | None, Any] = {}
    problems = {}
    for text in set(listed) - {None}:
        try:
            value = form.parse(text, locale)
            values[text] = form.pack(value) if form.pack else value
        except SqlError as error:
            problems[text] = error.message
    failures = {at: problems[text] for at, text in enumerate(listed) if text in problems} if problems else {}
    return Cells(as_array(list(map(values.get, listed)), form.kind), failures)


def formatted(vector: Vector, form: TypeDefinition, locale: Locale) -> pa.Array:
    """As PostgreSQL prints each value."""
    if not isinstance(vector, list) and (whole := form.format_column(vector, locale)) is not None:
        return whole
    texts = [None if value is None else form.format(value, locale) for value in working(vector, form)]
    return as_array(texts, Kind.TEXT)


def working(vector: Vector, form: TypeDefinition) -> list[Any]:
    values, unpack = as_list(vector, form.kind), form.unpack
    return [None if value is None else unpack(value) for value in values] if unpack else values


def field_failures(fields: Sequence[Field], columns: Sequence[Cells]) -> dict[int, str]:
    """The leftmost of each row."""
    failures: dict[int, str] = {}
    for field, column in zip(fields, columns, strict=True):
        for place, problem in column.failures.items():
            if len(problem) > _SHOWN_CHARACTERS:
                problem = f"{problem[: _SHOWN_CHARACTERS // 2]}...{problem[-_SHOWN_CHARACTERS // 2 :]}"
            failures.setdefault(place, f'column "{field.name}": {problem}')
    return failures


def surviving(batch: ZSet, failures: Mapping[int, str]) -> Decoded:
    """Of a batch with a row for each message."""
    if not failures:
        return Decoded(batch, None, {})
    origins = (~mask_of(failures, len(batch))).nonzero()[0]
    return Decoded(batch.take(origins), origins, failures)


def fitted(cells: Cells, form: TypeDefinition, typmod: int) -> Cells:
    if (whole := form.fit_column(cells.values, typmod, False)) is not None:
        return Cells(whole, cells.failures)
    values, failures = working(cells.values, form), dict(cells.failures)
    for place, value in enumerate(values):
        try:
            if value is not None:
                values[place] = parts.unless_null(form.pack, form.fit(value, typmod, False))
        except SqlError as error:
            values[place], failures[place] = None, error.message
    return Cells(as_array(values, form.kind), failures)
