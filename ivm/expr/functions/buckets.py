"""width_bucket, for histograms."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from ivm.errors import SqlError, SqlState
from ivm.expr.functions.numerics import divide, multiply, subtract
from ivm.expr.functions.vectors import with_constants
from ivm.expr.registry import Family
from ivm.types.buffers import column, numbers, require
from ivm.types.integers import INTEGER
from ivm.types.scaled import aligned

family = Family("Mathematics")
_DOC = "The value's bucket, from 1, among so many of equal width between two bounds; outside, 0 or one more."


def _problem(value: Any, low: Any, high: Any, count: int) -> str | None:
    if count <= 0:
        return "count must be greater than zero"
    if any(each != each for each in (value, low, high)):
        return "operand, lower bound, and upper bound cannot be NaN"
    if any(each in (math.inf, -math.inf) for each in (low, high)):
        return "lower and upper bounds must be finite"
    return "lower bound cannot equal upper bound" if low == high else None


def _bucket(value: Any, low: Any, high: Any, count: int) -> int:
    if problem := _problem(value, low, high, count):
        raise SqlError(SqlState.INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION, problem)
    if value < low if low < high else value > low:
        return 0
    if value >= high if low < high else value <= high:
        return INTEGER.checked(count + 1)
    if isinstance(value, Decimal):
        distance = multiply(subtract(value, low), Decimal(count))
        return INTEGER.checked(int(divide(distance, subtract(high, low))) + 1)
    if not math.isfinite(count * (high - low)):
        return count * (Fraction(value) - Fraction(low)) // (Fraction(high) - Fraction(low)) + 1
    return int(count * (value - low) / (high - low) + 1)


def _float_buckets(values: pa.Array, low: float, high: float, count: int) -> pa.Array:
    given = numbers(values)
    require(low < high and 0 < count < INTEGER.greatest and math.isfinite(count * (high - low)))
    require(not np.isnan(given).any())
    inside = (count * (given.clip(low, high) - low) / (high - low) + 1).astype(np.int32)
    return column(np.where(given < low, 0, np.where(given >= high, count + 1, inside)), values)


def _numeric_buckets(values: pa.Array, low: Decimal, high: Decimal, count: int) -> pa.Array:
    (units, *bounds), _ = aligned(values, low, high)
    first, last = (bound.as_py() for bound in bounds)
    require(0 < count < INTEGER.greatest and 0 < count * (last - first) < 10**15)  # No quotient rounds up.
    given = numbers(units)
    inside = count * (given.clip(first, last) - first) // (last - first) + 1
    return column((inside * (given >= first)).astype(np.int32), values)


for _type, _vector in (("float8", _float_buckets), ("numeric", _numeric_buckets)):
    family.add(
        f"width_bucket({_type}, {_type}, {_type}, int4) -> int4", _DOC, _bucket, with_constants(_vector)
    )
