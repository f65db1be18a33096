"""The statistical aggregates, from exact counts, sums and sums of products.

Exact sums can be taken back, and the differences between them lose no digits, whatever the mean.
"""

import decimal
import math
import operator
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ivm.expr.functions.numerics import divide
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family
from ivm.types import NUMERIC, SqlType, numeric
from ivm.types.buffers import column, numbers
from ivm.types.floats import overflow

family = Family("Statistics", internal=True)

_AMPLE = decimal.Context(40, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])  # To round to a float.

EXACT = family.add("exact(float8) -> numeric", "Every digit of the value.", Decimal, can_raise=False)


def _product_error(one: Any, other: Any) -> Any:
    """What rounding takes from a product of floats, or of arrays of them (Dekker, 1971)."""

    def halves(value: Any) -> tuple[Any, Any]:
        spread = value * float(2**27 + 1)
        high = spread - (spread - value)
        return high, value - high

    (a, b), (c, d) = halves(one), halves(other)
    return a * c - one * other + a * d + b * c + b * d


def _declare_part(name: str, part: Callable[[Any, Any], Any], otherwise: float) -> str:
    """A part that is not finite becomes `otherwise`."""

    def row(one: float, other: float) -> float:
        return value if math.isfinite(value := part(one, other)) else otherwise

    def vector(one: Any, other: Any) -> pa.Array:
        with np.errstate(all="ignore"):
            values = part(numbers(one), numbers(other))
        return column(np.where(np.isfinite(values), values, otherwise), one, other)

    return family.add(f"{name}(float8, float8) -> float8", "Part of a product.", row, vector, can_raise=False)


PRODUCT_PARTS = (
    _declare_part("product", operator.mul, math.nan),
    _declare_part("product_error", _product_error, 0.0),
)
BOTH_PARTS = family.add(
    "both_parts(numeric, numeric) -> numeric", "Their sum.", numeric.EXACT.add, can_raise=False
)


def _scatter(count: int, products: Decimal, one: Decimal, other: Decimal) -> Decimal:
    """The count times the sum of the products of deviations from the means."""
    exact = numeric.EXACT
    if not products.is_finite():
        if one.is_finite() and other.is_finite():
            raise overflow()
        return numeric.NAN
    scatter = exact.subtract(exact.multiply(products, count), exact.multiply(one, other))
    return max(scatter, numeric.ZERO) if one is other else scatter  # Tiny squares may have underflowed.


def _as_float(value: Decimal) -> float:
    rounded = float(value)
    if math.isinf(rounded) and value.is_finite():
        raise overflow()
    return rounded + 0.0


def _root(value: Decimal) -> Decimal:
    """Rounded to the value's own scale."""
    scale = numeric.scale_of(value)
    doubled = math.isqrt(4 * int(value.scaleb(2 * scale, numeric.EXACT)))
    return Decimal((doubled + 1) // 2).scaleb(-scale, numeric.EXACT)


def _spread(sample: bool, root: bool, args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    def row(count: int, total: Decimal, squares: Decimal) -> Decimal | float | None:
        if count <= sample:
            return None
        scatter, pairs = _scatter(count, squares, total, total), Decimal(count * (count - sample))
        if result != NUMERIC:
            variance = _as_float(_AMPLE.divide(scatter, pairs))
            return math.sqrt(variance) if root else variance
        if scatter.is_nan() or not scatter:
            return scatter if scatter.is_nan() else numeric.ZERO
        return _root(divide(scatter, pairs)) if root else divide(scatter, pairs)

    return Implementation(row, can_raise=result != NUMERIC)


def _spread_doc(name: str) -> str:
    measure = "standard deviation" if name.startswith("stddev") else "variance"
    return f"The {'population' if name.endswith('_pop') else 'sample'} {measure}."


def _declare_spread(name: str) -> str:
    build = partial(_spread, not name.endswith("_pop"), name.startswith("stddev"))
    return family.add_generic(f"{name}(int8, numeric, numeric) -> any", _spread_doc(name), build)


SPREADS = {
    name: _declare_spread(name)
    for name in ("variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop")
}


class _Sample(NamedTuple):
    """Of pairs (y, x): their count, their sums, and their scatters."""

    n: int
    x: Decimal
    y: Decimal
    xx: Decimal
    yy: Decimal
    xy: Decimal


def _declare_regression(name: str, doc: str, formula: Callable[[_Sample], Decimal | None]) -> str:
    def row(n: int, x: Decimal, y: Decimal, xx: Decimal, yy: Decimal, xy: Decimal) -> float | None:
        sample = _Sample(n, x, y, _scatter(n, xx, x, x), _scatter(n, yy, y, y), _scatter(n, xy, x, y))
        with decimal.localcontext(_AMPLE):
            value = formula(sample)
        return None if value is None else _as_float(value)

    return family.add(f"{name}(int8{', numeric' * 5}) -> float8", doc, row)


def _intercept(s: _Sample) -> Decimal | None:
    exact = numeric.EXACT
    return (
        exact.subtract(exact.multiply(s.y, s.xx), exact.multiply(s.x, s.xy)) / (s.n * s.xx) if s.xx else None
    )


def _fit(s: _Sample) -> Decimal | None:
    if not s.xx:
        return None
    return s.xy * s.xy / (s.xx * s.yy) if s.yy else numeric.ONE


_FORMULAS: dict[str, tuple[str, Callable[[_Sample], Decimal | None]]] = {
    "corr": (
        "The correlation coefficient.",
        lambda s: s.xy / (s.xx * s.yy).sqrt() if s.xx and s.yy else None,
    ),
    "covar_pop": ("The population covariance.", lambda s: s.xy / (s.n * s.n)),
    "covar_samp": ("The sample covariance.", lambda s: s.xy / (s.n * (s.n - 1)) if s.n > 1 else None),
    "regr_avgx": ("The mean of x, over pairs (y, x).", lambda s: s.x / s.n),
    "regr_avgy": ("The mean of y, over pairs (y, x).", lambda s: s.y / s.n),
    "regr_sxx": ("The sum of the squared deviations of x.", lambda s: s.xx / s.n),
    "regr_syy": ("The sum of the squared deviations of y.", lambda s: s.yy / s.n),
    "regr_sxy": ("The sum of the products of the deviations.", lambda s: s.xy / s.n),
    "regr_slope": ("The slope of the least-squares line.", lambda s: s.xy / s.xx if s.xx else None),
    "regr_intercept": ("Where the least-squares line meets the y axis.", _intercept),
    "regr_r2": ("The square of the correlation coefficient.", _fit),
}
REGRESSIONS = {name: _declare_regression(name, *entry) for name, entry in _FORMULAS.items()}
DOCS = {name: _spread_doc(name) for name in SPREADS} | {name: doc for name, (doc, _) in _FORMULAS.items()}
