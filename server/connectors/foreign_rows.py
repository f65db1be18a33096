"""Another database's columns: finding them by name, and reading their text."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pyarrow as pa

from ivm.batches.zset import Sizes, Vector, ZSet, as_list
from ivm.environment import Locale
from ivm.types import definition
from server.connectors.base import Fatal, Field
from server.connectors.formats.cells import field_failures, parsed

SENT = Locale()  # What every connection is set to.


def name_among(name: str, names: Collection[str]) -> str | None:
    """In another letter case only if that leaves no doubt."""
    alike = [name] if name in names else [each for each in names if each.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


def texts_of(buffers: tuple[bytes, bytes, bytes], count: int) -> pa.Array:
    return pa.Array.from_buffers(pa.large_string(), count, [pa.py_buffer(each) for each in buffers])


def typed_rows(texts: Sequence[pa.Array], fields: Sequence[Field], table: str) -> ZSet:
    """Leaving a row out would make every later result wrong, so one that does not fit is fatal."""
    forms, count = [definition(field.type) for field in fields], len(texts[0])
    cells = [parsed(column, form, SENT) for column, form in zip(texts, forms, strict=True)]
    if failures := field_failures(fields, cells):
        raise Fatal(f"a row of {table} cannot be read: {failures[min(failures)]}")
    kinds = [form.kind for form in forms]
    columns: list[Vector] = [each.values for each in cells]
    return ZSet.of(list(map(as_list, columns, kinds)) if count <= Sizes.small else columns, kinds, count)
