"""Arithmetic and rounding of numeric, with PostgreSQL's choice of scale."""

import decimal
import math
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.expr.functions.vectors import with_constants
from ivm.expr.registry import Family, Form
from ivm.types.base import division_by_zero
from ivm.types.buffers import Numbers, column, join_texts, numbers
from ivm.types.numeric import EXACT, MAX_DIGITS, MAX_SCALE, NAN, ZERO, checked, rescale, scale_of
from ivm.types.scaled import MOST_PLACES, POWERS_OF_TEN, Scaled, aligned, require

family = Family("Mathematics")
ONE_ARGUMENT, TWO_ARGUMENTS = "(numeric) -> numeric", "(numeric, numeric) -> numeric"

SIGNIFICANT_DIGITS = 16  # At least as good as double precision, where a result cannot be exact.
MAX_DISPLAY_SCALE = 1000


def _at_one_scale(operation: Form) -> Form:
    def vector(left: Any, right: Any) -> pa.Array:
        first, second, scale = aligned(left, right)
        return Scaled(operation(first, second), scale).array()

    return vector


def _on_units(operation: Form) -> Form:
    def vector(values: pa.Array) -> pa.Array:
        units, scale = Scaled.of(values)
        return Scaled(operation(units), scale).array()

    return vector


def _products(left: Any, right: Any) -> pa.Array:
    first, second = Scaled.of(left), Scaled.of(right)
    return Scaled(pc.multiply_checked(first.units, second.units), first.scale + second.scale).array()


@family(f"+{TWO_ARGUMENTS}", _at_one_scale(pc.add_checked))
def add(left: Decimal, right: Decimal) -> Decimal:
    """Addition."""
    return checked(EXACT.add(left, right))


@family(f"-{TWO_ARGUMENTS}", _at_one_scale(pc.subtract_checked))
def subtract(left: Decimal, right: Decimal) -> Decimal:
    """Subtraction."""
    return checked(EXACT.subtract(left, right))


@family(f"*{TWO_ARGUMENTS}", _products)
def multiply(left: Decimal, right: Decimal) -> Decimal:
    """Multiplication."""
    product = checked(EXACT.multiply(left, right))
    return rescale(product, MAX_SCALE) if scale_of(product) > MAX_SCALE else product


def _leading_group(value: Decimal) -> tuple[int, int]:
    """The weight and the value of the first base-10000 digit, from which PostgreSQL estimates a quotient."""
    if not value:
        return 0, 0
    weight = value.adjusted() >> 2
    return weight, abs(int(value.scaleb(-4 * weight, EXACT)))


def _leading_groups(sizes: Numbers, scale: int) -> tuple[Numbers, Numbers]:
    weights = np.where(sizes, (np.searchsorted(POWERS_OF_TEN, sizes, "right") - 1 - scale) >> 2, 0)
    shifts = scale + 4 * weights
    return weights, sizes * POWERS_OF_TEN[np.maximum(-shifts, 0)] // POWERS_OF_TEN[np.maximum(shifts, 0)]


def _quotients(left: Any, right: Any) -> pa.Array:
    """Long division in int64. A quotient rarely fits and its scale varies, so it comes out as text."""
    first, second, scale = aligned(left, right)
    dividends = numbers(first) if isinstance(first, pa.Array) else first.as_py()
    divisors = second.fill_null(1).to_numpy() if isinstance(second, pa.Array) else second.as_py()
    dividends, divisors = np.broadcast_arrays(dividends, divisors)
    negative = (dividends != 0) & ((dividends < 0) != (divisors < 0))
    dividends, divisors = np.abs(dividends), np.abs(divisors)
    stride = MOST_PLACES - len(str(divisors.max(initial=1)))  # The digits that one step can produce.
    require(stride > 0 and divisors.min(initial=1) > 0 and dividends.min(initial=0) >= 0)

    (weight, group), (divisor_weight, divisor_group) = (
        _leading_groups(each, scale) for each in (dividends, divisors)
    )
    scales = np.maximum(SIGNIFICANT_DIGITS - 4 * (weight - divisor_weight - (group <= divisor_group)), scale)
    require(scales.min(initial=1) > 0 and scales.max(initial=0) <= 2 * MOST_PLACES)

    whole, rest = np.divmod(dividends, divisors)
    widths = [np.minimum(scales, MOST_PLACES), np.maximum(scales - MOST_PLACES, 0)]
    limbs = [np.zeros_like(whole), np.zeros_like(whole)]
    for limb, width in zip(limbs, widths, strict=True):
        for done in range(0, width.max(initial=0), stride):
            factor = POWERS_OF_TEN[np.clip(width - done, 0, stride)]
            digits, rest = np.divmod(rest * factor, divisors)
            limb[:] = limb * factor + digits
    carry = (2 * rest >= divisors).astype(np.int64)
    fraction = []
    for limb, width in zip(limbs[::-1], widths[::-1], strict=True):
        carry, digits = np.divmod(limb + carry, POWERS_OF_TEN[width])
        with_leading_one = pa.array(digits + POWERS_OF_TEN[width]).cast(pa.large_string())
        fraction.insert(0, pc.binary_replace_slice(with_leading_one, 0, 1, ""))
    signs = pa.array(["", "-"], pa.large_string()).take(negative.astype(np.int8))
    return join_texts([signs, column(whole + carry, first, second), ".", *fraction])


def _special_quotient(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Where an operand is not finite, or the divisor is zero."""
    if not divisor and not dividend.is_nan():
        raise division_by_zero()
    return ZERO if dividend.is_finite() and divisor.is_infinite() else EXACT.divide(dividend, divisor)


def divide_to(dividend: Decimal, divisor: Decimal, scale: int) -> Decimal:
    one_digit_more = EXACT.divide_int(dividend.scaleb(scale + 1, EXACT), divisor)
    return one_digit_more.scaleb(-1, EXACT).to_integral_value(decimal.ROUND_HALF_UP).scaleb(-scale, EXACT)


@family(f"/{TWO_ARGUMENTS}", _quotients)
def divide(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Division. Of integers, it truncates."""
    if not (divisor and divisor.is_finite() and dividend.is_finite()):
        return _special_quotient(dividend, divisor)
    weight, group = _leading_group(dividend)
    divisor_weight, divisor_group = _leading_group(divisor)
    scale = SIGNIFICANT_DIGITS - 4 * (weight - divisor_weight - (group <= divisor_group))
    scale = min(max(scale, scale_of(dividend), scale_of(divisor)), MAX_DISPLAY_SCALE)
    return checked(divide_to(dividend, divisor, scale))


@family(
    f"div{TWO_ARGUMENTS}", lambda left, right: Scaled(pc.divide_checked(*aligned(left, right)[:2]), 0).array()
)
def div(dividend: Decimal, divisor: Decimal) -> Decimal:
    """The whole part of the quotient."""
    if not (divisor and divisor.is_finite() and dividend.is_finite()):
        return _special_quotient(dividend, divisor)
    return checked(EXACT.divide_int(dividend, divisor))


_remainders = _at_one_scale(
    lambda left, right: pc.subtract(left, pc.multiply(pc.divide_checked(left, right), right))
)


@family(f"%{TWO_ARGUMENTS}", _remainders)
@family(f"mod{TWO_ARGUMENTS}", _remainders)
def mod(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Remainder, with the dividend's sign."""
    if not divisor and not dividend.is_nan():
        raise division_by_zero()
    return EXACT.remainder(dividend, divisor)


family.add(f"+{ONE_ARGUMENT}", "The value itself.", EXACT.plus, lambda values: values, can_raise=False)
family.add(f"-{ONE_ARGUMENT}", "Negation.", EXACT.minus, _on_units(pc.negate), can_raise=False)
for _name in ("abs", "@"):
    family.add(_name + ONE_ARGUMENT, "Absolute value.", EXACT.abs, _on_units(pc.abs), can_raise=False)


@family(
    f"sign{ONE_ARGUMENT}",
    lambda values: Scaled(pc.sign(Scaled.of(values).units).cast(pa.int64()), 0).array(),
    can_raise=False,
)
def sign(value: Decimal) -> Decimal:
    """-1, 0 or 1."""
    return value.compare(ZERO)


def _rounding(mode: str) -> Form:
    def row(value: Decimal, scale: int = 0) -> Decimal:
        if not value.is_finite():
            return value
        return checked(rescale(value, max(-MAX_DIGITS - 1, min(scale, MAX_SCALE)), mode))

    return row


def _rounded_column(truncate: bool) -> Form:
    return with_constants(
        lambda values, scale=0: Scaled(Scaled.of(values).at_scale(scale, truncate=truncate), scale).array()
    )


def _floors(direction: int) -> Form:
    """Of the values, or with -1 the ceilings."""

    def vector(values: pa.Array) -> pa.Array:
        units, scale = Scaled.of(values)
        return Scaled(column(direction * (direction * numbers(units) // 10**scale), values), 0).array()

    return vector


for _arguments in (ONE_ARGUMENT, "(numeric, int4) -> numeric"):
    family.add(
        f"round{_arguments}",
        "To the nearest; halves go away from zero.",
        _rounding(decimal.ROUND_HALF_UP),
        _rounded_column(False),
    )
    family.add(f"trunc{_arguments}", "Towards zero.", _rounding(decimal.ROUND_DOWN), _rounded_column(True))
family.add(f"floor{ONE_ARGUMENT}", "Down to a whole number.", _rounding(decimal.ROUND_FLOOR), _floors(1))
for _name in ("ceil", "ceiling"):
    family.add(_name + ONE_ARGUMENT, "Up to a whole number.", _rounding(decimal.ROUND_CEILING), _floors(-1))


@family("scale(numeric) -> int4", can_raise=False)
def scale(value: Decimal) -> int | None:
    """The count of digits after the point."""
    return scale_of(value) if value.is_finite() else None


@family("min_scale(numeric) -> int4", can_raise=False)
def min_scale(value: Decimal) -> int | None:
    """The least scale that holds the value exactly."""
    return scale(value.normalize(EXACT))


@family(f"trim_scale{ONE_ARGUMENT}", can_raise=False)
def trim_scale(value: Decimal) -> Decimal:
    """Without trailing zeros after the point."""
    return rescale(value, min_scale(value) or 0) if value.is_finite() else value


def _on_whole_units(operation: Form) -> Form:
    def row(left: Decimal, right: Decimal) -> Decimal:
        if not (left.is_finite() and right.is_finite()):
            return NAN
        places = max(scale_of(left), scale_of(right))
        units = operation(int(left.scaleb(places, EXACT)), int(right.scaleb(places, EXACT)))
        return checked(Decimal(units).scaleb(-places, EXACT))

    return row


family.add(f"gcd{TWO_ARGUMENTS}", "Greatest common divisor.", _on_whole_units(math.gcd))
family.add(f"lcm{TWO_ARGUMENTS}", "Least common multiple.", _on_whole_units(math.lcm))
