"""Rounding, powers, logarithms and trigonometry in double precision.

The vector forms use Arrow's kernels, which call the same C library as `math`. numpy's may differ in the last
bit, and a view could then not retract what it had emitted.
"""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.errors import SqlError, SqlState
from ivm.expr.functions.vectors import anywhere, kernel
from ivm.expr.registry import Family, Form
from ivm.types.base import out_of_range
from ivm.types.buffers import column, numbers
from ivm.types.floats import overflow, underflow

family = Family("Mathematics")
_RADIANS_PER_DEGREE = math.pi / 180


def bad_power(problem: str) -> SqlError:
    return SqlError(SqlState.INVALID_ARGUMENT_FOR_POWER_FUNCTION, problem)


def check_root(negative: bool) -> None:
    if negative:
        raise bad_power("cannot take square root of a negative number")


def check_logarithm(value: Any) -> None:
    if value == value and value <= 0:
        message = f"cannot take logarithm of {'a negative number' if value else 'zero'}"
        raise SqlError(SqlState.INVALID_ARGUMENT_FOR_LOGARITHM, message)


def check_power(base: Any, exponent: Any, whole: bool) -> None:
    if not base and exponent < 0:
        raise bad_power("zero raised to a negative power is undefined")
    if base < 0 and not whole:
        raise bad_power("a negative number raised to a non-integer power yields a complex result")


def _finite(function: Form, *, zero_is_suspect: bool = False) -> Form:
    """A kernel that leaves to the row form every result that may stand for an error."""

    def vector(*operands: Any) -> pa.Array | None:
        result = function(*operands)
        suspect = pc.invert(pc.is_finite(result))
        return None if anywhere(suspect) or (zero_is_suspect and anywhere(pc.equal(result, 0))) else result

    return kernel(vector, "float8")


def _declare(names: str, doc: str, row: Form, vector: Form | None = None, can_raise: bool = True) -> None:
    for name in names.split():
        family.add(f"{name}(float8) -> float8", doc, row, vector, can_raise=can_raise)


def _declare_exact(names: str, doc: str, function: Form) -> None:
    def vector(values: pa.Array) -> pa.Array:
        return column(function(numbers(values)), values)

    _declare(names, doc, lambda value: float(function(value)), vector, can_raise=False)


_declare_exact("round", "To the nearest; halves go to the even neighbour.", np.rint)
_declare_exact("trunc", "Towards zero.", np.trunc)
_declare_exact("floor", "Down to a whole number.", np.floor)
_declare_exact("ceil ceiling", "Up to a whole number.", np.ceil)
_declare_exact("sign", "-1, 0 or 1.", lambda value: 1.0 * (value > 0) - 1.0 * (value < 0))


def _sqrt(value: float) -> float:
    check_root(value < 0)
    return math.sqrt(value)


def _logarithm(function: Form) -> Form:
    def row(value: float) -> Any:
        check_logarithm(value)
        return function(value)

    return row


def _in_range(function: Form) -> Form:
    def row(*values: float) -> float:
        try:
            result: float = function(*values)
        except OverflowError:
            raise overflow() from None
        if all(map(math.isfinite, values)):
            if math.isinf(result):
                raise overflow()
            if values[0] and not result:
                raise underflow()
        return result

    return row


def _power(base: float, exponent: float) -> float:
    if base == base and exponent == exponent:
        check_power(base, exponent, math.isinf(exponent) or exponent.is_integer())
    return math.pow(base, exponent)


_declare("sqrt |/", "Square root.", _sqrt, _finite(pc.sqrt))
_declare("cbrt ||/", "Cube root.", math.cbrt, can_raise=False)
_declare("exp", "e to that power.", _in_range(math.exp), _finite(pc.exp, zero_is_suspect=True))
_declare("ln", "Natural logarithm.", _logarithm(math.log), _finite(pc.ln))
_declare("log log10", "Logarithm to base 10.", _logarithm(math.log10), _finite(pc.log10))
for _name in ("power", "pow", "^"):
    _vector = _finite(pc.power, zero_is_suspect=True)
    family.add(f"{_name}(float8, float8) -> float8", "Exponentiation.", _in_range(_power), _vector)
family.add("pi() -> float8", "3.14159...", lambda: math.pi, can_raise=False)
_declare(
    "degrees",
    "From radians.",
    _in_range(lambda value: value / _RADIANS_PER_DEGREE),
    _finite(lambda values: pc.divide(values, _RADIANS_PER_DEGREE)),
)
_declare(
    "radians",
    "From degrees.",
    _in_range(lambda value: value * _RADIANS_PER_DEGREE),
    _finite(lambda values: pc.multiply(values, _RADIANS_PER_DEGREE), zero_is_suspect=True),
)


def _on_domain(function: Form) -> Form:
    def row(*values: float) -> Any:
        if any(map(math.isnan, values)):
            return math.nan
        try:
            return function(*values)
        except ValueError:
            raise out_of_range("input is out of range") from None

    return row


def _ratio(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else math.copysign(math.inf, dividend) * math.copysign(1, divisor)


def _sinh(value: float) -> float:
    return math.sinh(value) if not abs(value) > _LARGEST_HYPERBOLIC else math.copysign(math.inf, value)


_LARGEST_HYPERBOLIC = 710.4758600739439  # Beyond it, sinh and cosh are infinite.
for _name in ("sin", "cos", "tan", "asin", "acos", "atan"):
    _declare(
        _name, "Trigonometry, in radians.", _on_domain(getattr(math, _name)), _finite(getattr(pc, _name))
    )
_declare("cot", "Trigonometry, in radians.", _on_domain(lambda angle: _ratio(1, math.tan(angle))))
family.add(
    "atan2(float8, float8) -> float8",
    "Trigonometry, in radians.",
    math.atan2,
    _finite(pc.atan2),
    can_raise=False,
)
for _name, _row in {
    "sinh": _sinh,
    "cosh": lambda value: math.inf if abs(value) > _LARGEST_HYPERBOLIC else math.cosh(value),
    "tanh": math.tanh,
    "asinh": math.asinh,
    "acosh": math.acosh,
    "atanh": lambda value: value * math.inf if abs(value) == 1 else math.atanh(value),
}.items():
    _declare(_name, "Hyperbolic functions.", _on_domain(_row), _finite(getattr(pc, _name)))


# In degrees, each function is scaled so that the well-known angles give exact results: sind(30) is 0.5.


def _sine_to_30(angle: float) -> float:
    return math.sin(angle * _RADIANS_PER_DEGREE) / math.sin(30 * _RADIANS_PER_DEGREE) / 2


def _cosine_to_60(angle: float) -> float:
    return 1 - (1 - math.cos(angle * _RADIANS_PER_DEGREE)) / (1 - math.cos(60 * _RADIANS_PER_DEGREE)) / 2


def _sine_and_cosine(angle: float) -> tuple[float, float]:
    angle = math.fmod(angle, 360)
    sine_sign, cosine_sign = -1 if angle < 0 else 1, 1
    angle *= sine_sign
    if angle > 180:
        angle, sine_sign = 360 - angle, -sine_sign
    if angle > 90:
        angle, cosine_sign = 180 - angle, -1
    sine = _sine_to_30(angle) if angle <= 30 else _cosine_to_60(90 - angle)
    cosine = _cosine_to_60(angle) if angle <= 60 else _sine_to_30(90 - angle)
    return sine_sign * sine, cosine_sign * cosine


def _arcsine(value: float) -> float:
    if abs(value) <= 0.5:
        return math.asin(value) / math.asin(0.5) * 30
    return math.copysign(90 - math.acos(abs(value)) / math.acos(0.5) * 60, value)


def _arccosine(value: float) -> float:
    return math.acos(value) / math.acos(0.5) * 60 if value > 0.5 else 90 - _arcsine(value)


for _name, _row in {
    "sind": lambda angle: _sine_and_cosine(angle)[0],
    "cosd": lambda angle: _sine_and_cosine(angle)[1],
    "tand": lambda angle: _ratio(*_sine_and_cosine(angle)) / _ratio(*_sine_and_cosine(45)) + 0.0,
    "cotd": lambda angle: _ratio(*_sine_and_cosine(angle)[::-1]) / _ratio(*_sine_and_cosine(45)[::-1]) + 0.0,
    "asind": _arcsine,
    "acosd": _arccosine,
    "atand": lambda value: math.atan(value) / math.atan(1) * 45,
}.items():
    _declare(_name, "Trigonometry, in degrees.", _on_domain(_row))
family.add(
    "atan2d(float8, float8) -> float8",
    "Trigonometry, in degrees.",
    lambda y, x: math.atan2(y, x) / math.atan(1) * 45,
    can_raise=False,
)
