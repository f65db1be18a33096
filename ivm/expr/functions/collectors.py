"""Aggregates that are functions of all of a group's rows. Each takes a list of values for each argument."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from ivm.environment import Environment
from ivm.expr.functions.comparison import ordering
from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.registry import Family, implementation
from ivm.types import FLOAT8, INTERVAL, JSONB, SqlType, definition
from ivm.types.arrays import Array, stack
from ivm.types.base import out_of_range
from ivm.types.json import to_jsonb
from ivm.types.json_output import aggregate_array, aggregate_object, json_writer, key_writer

family = Family("Collecting aggregates", internal=True)

Types = tuple[SqlType, ...]
_ARRIVALS = itertools.count()

ARRIVAL = family.add_generic(
    "arrival(any) -> int8",
    "Rises from row to row.",
    lambda args, result: Implementation(
        lambda _: next(_ARRIVALS),
        lambda values: pa.array(np.fromiter(_ARRIVALS, np.int64, len(values))),
        strict=False,
        can_raise=False,
        volatility=Volatility.VOLATILE,
    ),
)
ROW_COUNT = family.add("row_count(any...) -> int8", "Nulls included.", lambda *columns: len(columns[0]))


def _present(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _bitwise(operation: Callable[[int, int], int], values: Sequence[int | None]) -> int | None:
    present = _present(values)
    return reduce(operation, present) if present else None


BITWISE = {
    name: family.add(f"{name}(any) -> any", "Of the values' bits.", partial(_bitwise, operation))
    for name, operation in (("bit_and", operator.and_), ("bit_or", operator.or_), ("bit_xor", operator.xor))
}


def _string_agg(values: Sequence[Any], delimiters: Sequence[Any]) -> Any:
    """Each value but the first comes after its own row's delimiter."""
    present = _present(values)
    if not present:
        return None
    nothing = present[0][:0]
    if delimiters.count(delimiters[0]) == len(delimiters):
        return (delimiters[0] or nothing).join(present)
    rows = zip(delimiters, values, strict=True)
    parts = [part for delimiter, value in rows if value is not None for part in (delimiter or nothing, value)]
    return nothing.join(parts[1:])


def _array_agg(args: Types, result: SqlType) -> Implementation:
    return Implementation(stack if definition(args[0]).element else Array.of)


def _json(result: SqlType, text: Callable[..., str]) -> Implementation:
    def row(environment: Environment, *columns: Sequence[Any]) -> str:
        joined = text(environment.locale, *columns)
        return to_jsonb(joined) if result == JSONB else joined

    return Implementation(row, volatility=Volatility.LOCALE, uses_environment=True)


def _json_agg(args: Types, result: SqlType) -> Implementation:
    write = json_writer(args[0])
    return _json(result, lambda locale, values: aggregate_array(args[0], [write(v, locale) for v in values]))


def _json_object_agg(args: Types, result: SqlType) -> Implementation:
    name, write = key_writer(args[0]), json_writer(args[1])
    return _json(
        result,
        lambda locale, keys, values: aggregate_object(
            (name(key, locale), write(value, locale)) for key, value in zip(keys, values, strict=True)
        ),
    )


def _mode(args: Types, result: SqlType) -> Implementation:
    key = ordering(args[0])

    def row(values: Sequence[Any]) -> Any:
        runs = (list(run) for _, run in itertools.groupby(_present(values), key))
        return max(runs, key=len, default=[None])[0]

    return Implementation(row)


def _percentiles(pick: Callable[[list[Any], float], Any]) -> Implementation:
    """The fraction, or array of them, is the same in every row."""

    def row(fractions: Sequence[float | Array | None], values: Sequence[Any]) -> Any:
        present, wanted = _present(values), fractions[0]

        def at(fraction: float) -> Any:
            if not 0 <= fraction <= 1:
                shown = f"{fraction:g}".replace("nan", "NaN").replace("inf", "Infinity")
                raise out_of_range(f"percentile value {shown} is not between 0 and 1")
            return pick(present, fraction) if present else None

        if isinstance(wanted, Array):
            return wanted.map(at) if present else None
        return None if wanted is None else at(wanted)

    return Implementation(row)


def _discrete(args: Types, result: SqlType) -> Implementation:
    return _percentiles(lambda values, fraction: values[max(math.ceil(fraction * len(values)), 1) - 1])


def _between_intervals(low: Any, high: Any, share: float) -> Any:
    def apply(name: str, left: Any, right: Any, type: SqlType = INTERVAL) -> Any:
        key = f"{name}(interval,{definition(type).name})"
        return implementation(key, (INTERVAL, type), INTERVAL).row(left, right)

    return apply("+", apply("*", apply("-", high, low), share, FLOAT8), low)


def _continuous(args: Types, result: SqlType) -> Implementation:
    def pick(values: list[Any], fraction: float) -> Any:
        place = fraction * (len(values) - 1)
        low, high, share = values[math.floor(place)], values[math.ceil(place)], place % 1
        if not share:
            return low
        return low + share * (high - low) if args[1] == FLOAT8 else _between_intervals(low, high, share)

    return _percentiles(pick)


STRING_AGG = family.add("string_agg(any, any) -> any", "Joined.", _string_agg)
ARRAY_AGG = family.add_generic("array_agg(any) -> any", "As an array.", _array_agg)
JSON_AGG = family.add_generic("json_agg(any) -> any", "As a JSON array.", _json_agg)
JSON_OBJECT_AGG = family.add_generic("json_object_agg(any, any) -> any", "As an object.", _json_object_agg)
MODE = family.add_generic("mode(any) -> any", "The first of the commonest.", _mode)
PERCENTILE_DISC = family.add_generic("percentile_disc(any, any) -> any", "One of the values.", _discrete)
PERCENTILE_CONT = family.add_generic("percentile_cont(any, any) -> any", "Interpolated.", _continuous)
