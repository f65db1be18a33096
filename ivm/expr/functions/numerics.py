"""Arithmetic and rounding of numeric, with PostgreSQL's choice of scale."""

import decimal
import math
from decimal import Decimal
from functools import partial

import pyarrow as pa

from ivm.expr.functions.vectors import with_constants
from ivm.expr.registry import Family, Form
from ivm.types.base import division_by_zero
from ivm.types.decimals import Operation
from ivm.types.numeric import EXACT, MAX_DIGITS, MAX_SCALE, NAN, ZERO, checked, rescale, scale_of
from ivm.types.scaled import compute, rescaled

family = Family("Mathematics")
ONE_ARGUMENT, TWO_ARGUMENTS = "(numeric) -> numeric", "(numeric, numeric) -> numeric"

SIGNIFICANT_DIGITS = 16  # At least as good as double precision, where a result cannot be exact.
MAX_DISPLAY_SCALE = 1000


def _columns(operation: Operation) -> Form:
    return partial(compute, operation)


@family(f"+{TWO_ARGUMENTS}", _columns(Operation.ADD))
def add(left: Decimal, right: Decimal) -> Decimal:
    """Addition."""
    return checked(EXACT.add(left, right))


@family(f"-{TWO_ARGUMENTS}", _columns(Operation.SUBTRACT))
def subtract(left: Decimal, right: Decimal) -> Decimal:
    """Subtraction."""
    return checked(EXACT.subtract(left, right))


@family(f"*{TWO_ARGUMENTS}", _columns(Operation.MULTIPLY))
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


def _special_quotient(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Where an operand is not finite, or the divisor is zero."""
    if not divisor and not dividend.is_nan():
        raise division_by_zero()
    return ZERO if dividend.is_finite() and divisor.is_infinite() else EXACT.divide(dividend, divisor)


def divide_to(dividend: Decimal, divisor: Decimal, scale: int) -> Decimal:
    one_digit_more = EXACT.divide_int(dividend.scaleb(scale + 1, EXACT), divisor)
    return one_digit_more.scaleb(-1, EXACT).to_integral_value(decimal.ROUND_HALF_UP).scaleb(-scale, EXACT)


@family(f"/{TWO_ARGUMENTS}", _columns(Operation.DIVIDE))
def divide(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Division. Of integers, it truncates."""
    if not (divisor and divisor.is_finite() and dividend.is_finite()):
        return _special_quotient(dividend, divisor)
    weight, group = _leading_group(dividend)
    divisor_weight, divisor_group = _leading_group(divisor)
    scale = SIGNIFICANT_DIGITS - 4 * (weight - divisor_weight - (group <= divisor_group))
    scale = min(max(scale, scale_of(dividend), scale_of(divisor)), MAX_DISPLAY_SCALE)
    return checked(divide_to(dividend, divisor, scale))


@family(f"div{TWO_ARGUMENTS}", _columns(Operation.DIVIDE_WHOLE))
def div(dividend: Decimal, divisor: Decimal) -> Decimal:
    """The whole part of the quotient."""
    if not (divisor and divisor.is_finite() and dividend.is_finite()):
        return _special_quotient(dividend, divisor)
    return checked(EXACT.divide_int(dividend, divisor))


@family(f"%{TWO_ARGUMENTS}", _columns(Operation.REMAINDER))
@family(f"mod{TWO_ARGUMENTS}", _columns(Operation.REMAINDER))
def mod(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Remainder, with the dividend's sign."""
    if not divisor and not dividend.is_nan():
        raise division_by_zero()
    return EXACT.remainder(dividend, divisor)


family.add(f"+{ONE_ARGUMENT}", "The value itself.", EXACT.plus, lambda values: values, can_raise=False)
family.add(
    f"-{ONE_ARGUMENT}", "Negation.", EXACT.minus, partial(compute, Operation.SUBTRACT, ZERO), can_raise=False
)


def _signs(values: pa.Array) -> pa.Array:
    return compute(Operation.COMPARE, values, ZERO)


def _sizes(values: pa.Array) -> pa.Array:
    return compute(Operation.MULTIPLY, values, _signs(values))


for _name in ("abs", "@"):
    family.add(_name + ONE_ARGUMENT, "Absolute value.", EXACT.abs, _sizes, can_raise=False)


@family(f"sign{ONE_ARGUMENT}", _signs, can_raise=False)
def sign(value: Decimal) -> Decimal:
    """-1, 0 or 1."""
    return value.compare(ZERO)


def _rounding(mode: str) -> Form:
    def row(value: Decimal, scale: int = 0) -> Decimal:
        if not value.is_finite():
            return value
        return checked(rescale(value, max(-MAX_DIGITS - 1, min(scale, MAX_SCALE)), mode))

    return row


def _declare_rounding(name: str, parameters: str, doc: str, mode: str, operation: Operation) -> None:
    vector = with_constants(lambda values, scale=0: rescaled(values, scale, operation))
    family.add(name + parameters, doc, _rounding(mode), vector)


for _parameters in (ONE_ARGUMENT, "(numeric, int4) -> numeric"):
    _doc = "To the nearest; halves go away from zero."
    _declare_rounding("round", _parameters, _doc, decimal.ROUND_HALF_UP, Operation.ROUND)
    _declare_rounding("trunc", _parameters, "Towards zero.", decimal.ROUND_DOWN, Operation.TRUNCATE)
_declare_rounding("floor", ONE_ARGUMENT, "Down to a whole number.", decimal.ROUND_FLOOR, Operation.FLOOR)
for _name in ("ceil", "ceiling"):
    _declare_rounding(_name, ONE_ARGUMENT, "Up to a whole number.", decimal.ROUND_CEILING, Operation.CEILING)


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
