"""Whole columns as Python values, and back. Common types cross without a Python loop."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal
from types import NoneType
from typing import Any, TypeAlias

import pyarrow as pa

from ivm.errors import SqlError
from ivm.python.values import Convert, reader, writer
from ivm.types import SqlType, definition
from ivm.types.buffers import string_parts
from ivm.zset import Sizes, Vector, as_list
from storage.kernel.columns import ARROW_TYPES, to_array

Failures: TypeAlias = dict[int, SqlError]  # By the index of the row. Each row keeps its first.

# Python types whose values Arrow checks and converts just as `writer` would.
_DIRECT: dict[str, set[type]] = {
    "bool": {bool, NoneType},
    "int2": {int, NoneType},
    "int4": {int, NoneType},
    "int8": {int, NoneType},
    "float8": {float, int, NoneType},
    "text": {str, NoneType},
    "varchar": {str, NoneType},
    "bytea": {bytes, NoneType},
}


def converted(convert: Convert, values: list[Any], failures: Failures) -> list[Any]:
    results: list[Any] = []
    for index, value in enumerate(values):
        try:
            results.append(None if value is None else convert(value))
        except SqlError as error:
            failures.setdefault(index, error)
            results.append(None)
    return results


def to_python(vector: Vector, type: SqlType, failures: Failures) -> list[Any]:
    """A value that Python cannot hold, such as a date before year 1, is None and a failure."""
    form = definition(type)
    values, read = as_list(vector, form.kind), reader(type)
    if form.unpack is Decimal and None not in values:
        return list(map(Decimal, values))
    return values if read is None else converted(read, values, failures)


def from_python(values: list[Any], wanted: SqlType, failures: Failures) -> Vector:
    """A value that does not fit the type is null and a failure."""
    form = definition(wanted)
    if len(values) <= Sizes.small:
        return converted(writer(wanted), values, failures)
    if wanted.typmod < 0 and not wanted.enum and set(map(type, values)) <= _DIRECT.get(form.name, set()):
        with suppress(pa.ArrowInvalid, OverflowError, UnicodeError):
            array = pa.array(values, ARROW_TYPES[form.kind])
            if not holds_nul(array):
                return array
    return to_array(converted(writer(wanted), values, failures), form.kind)


def holds_nul(array: pa.Array) -> bool:
    return array.type == pa.large_string() and not string_parts(array)[1].all()
