"""Numeric columns. Most are int64 counts of one power of ten; the others go through `Decimals`.

Whatever fits neither raises ArrowInvalid, on which the evaluator goes row by row.
"""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.types.buffers import Numbers, column, from_parts, numbers, require, string_parts, typed, within
from ivm.types.decimals import Decimals, Operation
from storage.kernel.columns import numeric_as_scaled

Operand: TypeAlias = pa.Array | Decimal

MOST_PLACES = 18
GREATEST = (1 << 63) - 1
_ON_ALIGNED_UNITS = {Operation.ADD: pc.add_checked, Operation.SUBTRACT: pc.subtract_checked}


def is_scaled(values: pa.Array) -> bool:
    return bool(pa.types.is_decimal(values.type))


class Scaled(NamedTuple):
    units: Any  # An int64 array, or an int64 scalar for a constant.
    scale: int

    @staticmethod
    def of(operand: Operand) -> Scaled:
        if isinstance(operand, Decimal):
            require(operand.is_finite() and operand.adjusted() < MOST_PLACES)
            whole, _, fraction = f"{operand:f}".partition(".")
            require(len(fraction) <= MOST_PLACES and abs(units := int(whole + fraction)) <= GREATEST)
            return Scaled(pa.scalar(units, pa.int64()), len(fraction))
        if not is_scaled(operand):
            operand = numeric_as_scaled(operand)
            require(is_scaled(operand))
        return Scaled(operand.view(pa.int64()), operand.type.scale)

    def widened(self, scale: int) -> Any:
        """The units at a scale that is no smaller."""
        if scale == self.scale:
            return self.units
        return pc.multiply_checked(self.units, typed(10 ** (scale - self.scale), pa.int64()))

    def array(self) -> pa.Array:
        require(self.scale <= MOST_PLACES and within(self.units, -GREATEST, GREATEST))
        return self.units.view(pa.decimal64(MOST_PLACES, self.scale))


def aligned(*operands: Operand) -> tuple[list[Any], int]:
    """The units of scaled columns and constants at the greatest of their scales, and that scale."""
    require(all(isinstance(each, Decimal) or is_scaled(each) for each in operands))
    given = [Scaled.of(each) for each in operands]
    scale = max(each.scale for each in given)
    return [each.widened(scale) for each in given], scale


def _nulls(values: pa.Array) -> Numbers | None:
    return values.is_null().to_numpy(zero_copy_only=False).view(np.uint8) if values.null_count else None


def _read(values: pa.Array, *, binary: bool = False) -> Decimals:
    if is_scaled(values):
        return Decimals.from_units(numbers(values.view(pa.int64())), _nulls(values), values.type.scale)
    offsets, content = string_parts(values)
    return Decimals.from_bytes(offsets.astype(np.int64, copy=False), content, _nulls(values), binary)


def _column(values: Decimals, *operands: Any) -> pa.Array:
    if uniform := values.to_units():
        return column(uniform[0], *operands).view(pa.decimal64(MOST_PLACES, uniform[1]))
    return from_parts(*values.to_bytes(False), *operands).view(pa.large_string())


def _in_int64(operation: Operation, left: Operand, right: Operand) -> pa.Array:
    if operation in _ON_ALIGNED_UNITS:
        units, scale = aligned(left, right)
        return Scaled(_ON_ALIGNED_UNITS[operation](*units), scale).array()
    require(operation is Operation.MULTIPLY)
    (first,), first_scale = aligned(left)
    (second,), second_scale = aligned(right)
    return Scaled(pc.multiply_checked(first, second), first_scale + second_scale).array()


def compute(operation: Operation, left: Operand, right: Operand) -> pa.Array:
    try:
        return _in_int64(operation, left, right)
    except pa.ArrowInvalid:
        first, second = (
            _read(pa.array([f"{each:f}"]) if isinstance(each, Decimal) else each) for each in (left, right)
        )
        return _column(first.combine(operation, second), left, right)


def rescaled(values: pa.Array, scale: int, mode: Operation = Operation.ROUND) -> pa.Array:
    return (
        values if is_scaled(values) and values.type.scale == scale else compute(mode, values, Decimal(scale))
    )


def from_floats(values: pa.Array, digits: int) -> pa.Array:
    return _column(Decimals.from_floats(numbers(values).astype(np.float64), _nulls(values), digits), values)


def decode(data: pa.Array, *, binary: bool) -> pa.Array | None:
    """From the text or the binary form."""
    try:
        return _column(_read(data, binary=binary), data)
    except pa.ArrowInvalid:
        return None


def send(values: pa.Array) -> pa.Array | None:
    try:
        return from_parts(*_read(values).to_bytes(True), values)
    except pa.ArrowInvalid:
        return None
