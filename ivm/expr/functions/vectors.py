"""What the families' vector forms share."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ivm.expr.registry import Form
from ivm.types import SqlType, definition, type_named
from ivm.types.buffers import typed
from storage.kernel.columns import ARROW_TYPES, to_array


def arrow_type(name: str) -> pa.DataType:
    return ARROW_TYPES[definition(type_named(name)).kind]


def varies(*operands: Any) -> bool:
    return any(isinstance(operand, pa.Array) for operand in operands)


def anywhere(mask: pa.Array | pa.Scalar) -> bool:
    return bool(mask.true_count if isinstance(mask, pa.Array) else mask.as_py())


def kernel(function: Form, type: str) -> Form:
    """An Arrow kernel whose arguments are all brought to one SQL type."""
    target = arrow_type(type)
    return lambda *operands: function(*[typed(operand, target) for operand in operands])


def converted(function: Form, type: str) -> Form:
    """An Arrow kernel whose result is brought to a SQL type."""
    target = arrow_type(type)
    return lambda *operands: function(*operands).cast(target)


def with_constants(function: Form) -> Form:
    """A vector form that serves only when no argument but the first varies."""
    return lambda values, *others: None if varies(*others) else function(values, *others)


def as_column(operand: Any, type: SqlType, count: int) -> pa.Array:
    """An array as it is, or a working value repeated."""
    if isinstance(operand, pa.Array):
        return operand
    form = definition(type)
    physical = form.pack(operand) if form.pack and operand is not None else operand
    return pa.repeat(to_array([physical], form.kind)[0], count)


def row_count(*operands: Any) -> int:
    return next(len(operand) for operand in operands if isinstance(operand, pa.Array))


def by_distinct_value(values: pa.Array, function: Callable[[Any], Any], result: pa.DataType) -> pa.Array:
    """For an expensive function of a column that has few different values."""
    encoded = pc.dictionary_encode(values)
    return pa.array([function(value) for value in encoded.dictionary.to_pylist()], result).take(
        encoded.indices
    )
