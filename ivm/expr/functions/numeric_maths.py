"""Roots, powers and logarithms of numeric. As in PostgreSQL, the scale aims at 16 significant digits."""

import decimal
import math
from decimal import Decimal

from ivm.expr.functions.float_maths import check_logarithm, check_power, check_root
from ivm.expr.functions.numerics import MAX_DISPLAY_SCALE, ONE_ARGUMENT, SIGNIFICANT_DIGITS, TWO_ARGUMENTS
from ivm.expr.registry import Family
from ivm.types.base import division_by_zero, out_of_range
from ivm.types.numeric import (
    EXACT,
    INFINITY,
    MAX_DIGITS,
    NAN,
    ONE,
    ZERO,
    checked,
    overflow,
    rescale,
    scale_of,
)

family = Family("Mathematics")

_GUARD_DIGITS = 12
_LOG10_E = 0.434294481903252
_LARGEST_EXPONENT = 6000  # Of e.
_LARGEST_FACTORIAL = 32_177
_TEN = Decimal(10)


def _scale(weight: int, *operands: Decimal) -> int:
    """For a result of about 10 to the power of the weight."""
    return min(max(SIGNIFICANT_DIGITS - weight, *map(scale_of, operands), 0), MAX_DISPLAY_SCALE)


def _context(digits: int) -> decimal.Context:
    context = EXACT.copy()
    context.prec = max(digits, 0) + _GUARD_DIGITS
    return context


def _ln(value: Decimal, digits: int) -> Decimal:
    """To so many significant digits. Those of the value that cannot matter are dropped first: they cost."""
    distance = EXACT.subtract(value, ONE)
    return _context(digits).ln(_context(digits + max(-distance.adjusted(), 0)).plus(value))


def _weight_of_ln(value: Decimal) -> int:
    """PostgreSQL's estimate, which its choice of scale rests on."""
    if Decimal("0.9") <= value <= Decimal("1.1"):
        return 0 if value == 1 else EXACT.subtract(value, ONE).adjusted()
    places = 4 * ((value.adjusted() >> 2) - 1)
    return int(math.log10(abs(math.log(int(value.scaleb(-places, EXACT))) + places * math.log(10))))


@family(f"sqrt{ONE_ARGUMENT}")
def sqrt(value: Decimal) -> Decimal:
    """Square root."""
    check_root(not value.is_nan() and value < 0)
    if not value.is_finite():
        return value
    scale = _scale(2 * (value.adjusted() >> 2 if value else 0) + 1, value)
    return rescale(_context(value.adjusted() // 2 + scale).sqrt(value), scale)


@family(f"exp{ONE_ARGUMENT}")
def exp(value: Decimal) -> Decimal:
    """e to that power."""
    if not value.is_finite():
        return EXACT.exp(value)
    if value >= _LARGEST_EXPONENT:
        raise overflow()
    weight = int(max(float(value) * _LOG10_E, -2 * MAX_DISPLAY_SCALE))
    scale = _scale(weight, value)
    return rescale(_context(weight + scale).exp(max(value, Decimal(-_LARGEST_EXPONENT))), scale)


@family(f"ln{ONE_ARGUMENT}")
def ln(value: Decimal) -> Decimal:
    """Natural logarithm."""
    check_logarithm(value)
    if not value.is_finite():
        return value
    weight = _weight_of_ln(value)
    scale = _scale(weight, value)
    return rescale(_ln(value, weight + scale), scale)


@family(f"log{TWO_ARGUMENTS}")
def log(base: Decimal, value: Decimal) -> Decimal:
    """Logarithm of the second argument, to the base of the first."""
    if base.is_nan() or value.is_nan():
        return NAN
    if not (base.is_finite() and value.is_finite()):
        check_logarithm(min(base, value))
        return INFINITY if base.is_finite() else ZERO if value.is_finite() else NAN
    check_logarithm(base)
    check_logarithm(value)
    if base == 1:
        raise division_by_zero()
    weight = _weight_of_ln(value) - _weight_of_ln(base)
    scale = _scale(weight, base, value)
    digits = weight + scale
    return rescale(_context(digits).divide(_ln(value, digits), _ln(base, digits)), scale)


for _name in ("log", "log10"):
    family.add(_name + ONE_ARGUMENT, "Logarithm to base 10.", lambda value: log(_TEN, value))


def _special_power(base: Decimal, exponent: Decimal) -> Decimal:
    """Where an operand is infinite."""
    if base == 1 or not exponent or (base == -1 and exponent.is_infinite()):
        return ONE
    if exponent.is_infinite():
        return INFINITY if (base.copy_abs() > 1) == (exponent > 0) else ZERO
    return EXACT.power(base, exponent).copy_abs() if exponent < 0 else EXACT.power(base, exponent)


@family(f"^{TWO_ARGUMENTS}")
@family(f"pow{TWO_ARGUMENTS}")
@family(f"power{TWO_ARGUMENTS}")
def power(base: Decimal, exponent: Decimal) -> Decimal:
    """Exponentiation."""
    if base.is_nan() or exponent.is_nan():
        return ONE if base == 1 or not exponent else NAN
    whole = exponent == exponent.to_integral_value()
    check_power(base, exponent, whole)
    if not (base.is_finite() and exponent.is_finite()):
        return _special_power(base, exponent)
    small_integer = whole and -(1 << 31) <= exponent < 1 << 31
    if not base:
        return rescale(ZERO if exponent else ONE, _scale(0, base) if small_integer else SIGNIFICANT_DIGITS)
    # Rounded as in PostgreSQL's own estimate, which decides the scale where the result is a power of ten.
    places = max(8 - _weight_of_ln(base.copy_abs()), 0)
    natural = float(rescale(EXACT.multiply(rescale(_ln(base.copy_abs(), 8), places), exponent), places))
    if natural * _LOG10_E > MAX_DIGITS if small_integer else natural >= _LARGEST_EXPONENT:
        raise overflow()
    weight = int(max(natural, -_LARGEST_EXPONENT) * _LOG10_E)
    scale = _scale(0, base) if small_integer else _scale(weight, base, exponent)
    if weight < -scale - 1:
        return rescale(ZERO, scale)
    digits = weight + scale + _GUARD_DIGITS
    if small_integer:
        return checked(rescale(_context(digits).power(base, exponent), scale))
    size = _context(digits).exp(_context(digits).multiply(_ln(base.copy_abs(), digits), exponent))
    return rescale(size.copy_negate() if base < 0 and EXACT.remainder(exponent, 2) else size, scale)


@family("factorial(int8) -> numeric")
def factorial(count: int) -> Decimal:
    """The product of the whole numbers from 1 to this."""
    if count < 0:
        raise out_of_range("factorial of a negative number is undefined")
    if count > _LARGEST_FACTORIAL:
        raise overflow()
    return Decimal(math.factorial(count))
