"""The helpers that information_schema has in PostgreSQL. Its views call them, and so do drivers."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ivm.expr.registry import Family
from ivm.types import (
    BPCHAR,
    DATE,
    INTERVAL,
    NUMERIC,
    TEXT,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    VARCHAR,
    SqlType,
    describe,
)
from ivm.types.arrays import Array

family = Family("The catalog")

_BITS = {21: 16, 23: 32, 20: 64, 700: 24, 701: 53}  # Of the integer types, and of the floats' mantissas.
_INTEGERS = (21, 23, 20)
_TIMES = (TIME.oid, TIMESTAMP.oid, TIMESTAMPTZ.oid, INTERVAL.oid)
_MOST_BYTES = 1 << 30


def _of_type(name: str, result: str = "int4") -> Callable[[Callable[[int, int], Any]], Any]:
    return family(f"information_schema._pg_{name}(oid, int4) -> {result}", can_raise=False)


def _modifiers(oid: int, typmod: int) -> list[int]:
    return list(map(int, re.findall(r"-?\d+", describe(SqlType(oid, typmod)))))


@_of_type("char_max_length")
def char_max_length(oid: int, typmod: int) -> int | None:
    """The declared length of a string type."""
    return _modifiers(oid, typmod)[0] if oid in (BPCHAR.oid, VARCHAR.oid) and typmod >= 0 else None


@_of_type("char_octet_length")
def char_octet_length(oid: int, typmod: int) -> int | None:
    """The most bytes in a value of a string type."""
    if oid not in (TEXT.oid, BPCHAR.oid, VARCHAR.oid):
        return None
    return 4 * (char_max_length(oid, typmod) or 0) or _MOST_BYTES


@_of_type("numeric_precision")
def numeric_precision(oid: int, typmod: int) -> int | None:
    """The digits of a numeric type, in its radix."""
    return _modifiers(oid, typmod)[0] if oid == NUMERIC.oid and typmod >= 0 else _BITS.get(oid)


@_of_type("numeric_precision_radix")
def numeric_precision_radix(oid: int, typmod: int) -> int | None:
    """10 for numeric, and 2 for the other numbers."""
    return 10 if oid == NUMERIC.oid else 2 if oid in _BITS else None


@_of_type("numeric_scale")
def numeric_scale(oid: int, typmod: int) -> int | None:
    """The digits after the point of an exact numeric type."""
    return (
        _modifiers(oid, typmod)[1] if oid == NUMERIC.oid and typmod >= 0 else 0 if oid in _INTEGERS else None
    )


@_of_type("datetime_precision")
def datetime_precision(oid: int, typmod: int) -> int | None:
    """The digits of a second's fraction."""
    return (*_modifiers(oid, typmod), 6)[0] if oid in _TIMES else 0 if oid == DATE.oid else None


@_of_type("interval_type", "text")
def interval_type(oid: int, typmod: int) -> str | None:
    """The fields of an interval type, such as `DAY TO HOUR`."""
    return describe(SqlType(oid, typmod)).partition(" ")[2].upper() or None if oid == INTERVAL.oid else None


@family("information_schema._pg_expandarray(anyarray) -> table(x anyelement, n int4)", can_raise=False)
def expandarray(array: Array) -> Iterator[tuple[Any, int]]:
    """Each element with its place, from 1."""
    return ((item, place) for place, item in enumerate(array.items, 1))
