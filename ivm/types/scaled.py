"""Numeric columns as int64 counts of a power of ten, which is how most of them are computed.

Whatever does not fit raises ArrowInvalid, on which the evaluator goes row by row with Decimals.
"""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.types.buffers import all_match, column, from_parts, numbers, string_parts, typed, within
from storage.kernel.columns import numeric_as_scaled

MOST_PLACES = 18
GREATEST = (1 << 63) - 1
POWERS_OF_TEN = 10 ** np.arange(MOST_PLACES + 1, dtype=np.int64)
# The physical form: no plus sign, padding zeros, exponent or negative zero.
_CANONICAL = r"^(?:-?[1-9][0-9]{0,999}(?:\.[0-9]{1,999})?|0(?:\.[0-9]{1,999})?|-0\.0{0,99}[1-9][0-9]{0,899})$"


def require(condition: Any) -> None:
    if not condition:
        raise pa.ArrowInvalid("beyond the whole-column form")


def is_scaled(values: pa.Array) -> bool:
    return bool(pa.types.is_decimal(values.type))


class Scaled(NamedTuple):
    units: Any  # An int64 array, or an int64 scalar for a constant.
    scale: int

    @staticmethod
    def of(operand: pa.Array | Decimal) -> Scaled:
        if isinstance(operand, Decimal):
            require(operand.is_finite() and operand.adjusted() < MOST_PLACES)
            whole, _, fraction = f"{operand:f}".partition(".")
            require(len(fraction) <= MOST_PLACES and abs(units := int(whole + fraction)) <= GREATEST)
            return Scaled(pa.scalar(units, pa.int64()), len(fraction))
        if not is_scaled(operand):
            operand = numeric_as_scaled(operand)
            require(is_scaled(operand))
        return Scaled(operand.view(pa.int64()), operand.type.scale)

    def at_scale(self, scale: int, *, truncate: bool = False) -> Any:
        """The units at another scale. Halves round away from zero."""
        require(0 <= scale <= MOST_PLACES)
        if scale == self.scale:
            return self.units
        factor = 10 ** abs(scale - self.scale)
        if scale > self.scale:
            return pc.multiply_checked(self.units, typed(factor, pa.int64()))
        units = self.units
        if not truncate:
            half = pc.multiply(pc.sign(units), typed(factor // 2, pa.int64()))
            units = pc.add_checked(units, half)
        return pc.divide(units, typed(factor, pa.int64()))

    def array(self) -> pa.Array:
        require(self.scale <= MOST_PLACES and within(self.units, -GREATEST, GREATEST))
        return self.units.view(pa.decimal64(MOST_PLACES, self.scale))


def aligned(left: pa.Array | Decimal, right: pa.Array | Decimal) -> tuple[Any, Any, int]:
    """Both operands' units at the greater of their scales, and that scale."""
    first, second = Scaled.of(left), Scaled.of(right)
    scale = max(first.scale, second.scale)
    return first.at_scale(scale), second.at_scale(scale), scale


def parse(texts: pa.Array) -> pa.Array | None:
    return numeric_as_scaled(texts.cast(pa.large_string())) if all_match(texts, _CANONICAL) else None


def receive(data: pa.Array) -> pa.Array | None:
    """From the binary form, if all the values are finite, have one scale and fit."""
    offsets, content = string_parts(data.drop_null())
    lengths = np.diff(offsets)
    if not len(lengths) or lengths.min() < 8 or (lengths & 1).any():
        return None
    words, starts = content.view(">i2").astype(np.int64), offsets[:-1] // 2
    count, weight, sign, scales = (words[starts + field] for field in range(4))
    scale = int(scales[0])
    places = -(-scale // 4)  # Base-10000 digits after the point.
    sound = (lengths == 8 + 2 * count) & (scales == scale) & ((sign & ~0x4000) == 0)
    fits = (weight + places < 4) & (count <= weight + places + 1)
    if not (0 <= scale <= 16 and (sound & fits).all()):
        return None
    units = np.zeros(len(starts), np.int64)
    for place in range(count.max()):
        rows = np.flatnonzero(count > place)
        digits = words[starts[rows] + 4 + place]
        if digits.min() < 0 or digits.max() > 9999:
            return None
        units[rows] += digits * POWERS_OF_TEN[4 * (weight[rows] + places - place)]
    units //= 10 ** (4 * places - scale)
    spread = np.zeros(len(data), np.int64)
    spread[data.is_valid().to_numpy(zero_copy_only=False)] = np.where(sign, -units, units)
    return Scaled(column(spread, data), scale).array()


def send(values: pa.Array) -> pa.Array | None:
    """To the binary form: a header, then the base-10000 digits, without zeros at either end."""
    try:
        number = Scaled.of(values)
        places = -(-number.scale // 4)
        units = numbers(number.at_scale(4 * places))
    except pa.ArrowInvalid:
        return None
    digits = np.abs(units)[:, None] // POWERS_OF_TEN[16::-4] % 10000
    begun = np.logical_or.accumulate(digits != 0, axis=1)
    kept = begun & np.logical_or.accumulate(digits[:, ::-1] != 0, axis=1)[:, ::-1]
    count = kept.sum(axis=1)
    weight = np.where(count, begun.sum(axis=1) - 1 - places, 0)
    header = np.column_stack([count, weight, (units < 0) * 0x4000, np.full(len(units), number.scale)])
    words = np.hstack([header, digits])[np.hstack([np.ones(header.shape, np.bool_), kept])].astype(">i2")
    offsets = np.concatenate([[0], np.cumsum(8 + 2 * count)])
    return from_parts(offsets, words.view(np.uint8), values)
