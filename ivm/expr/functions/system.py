"""Sizes for people to read."""

import decimal
import re
from decimal import Decimal

from ivm.environment import Locale
from ivm.expr.functions.session import family
from ivm.types import NUMERIC, definition
from ivm.types.base import invalid_parameter
from ivm.types.integers import BIGINT
from ivm.types.numeric import EXACT, rescale, to_text

_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB")
_FACTORS = {"": 1} | {unit.lower(): 1024**power for power, unit in enumerate(_UNITS)}
_SIZE = re.compile(r"\s*+([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)\s*+(.*)", re.ASCII | re.DOTALL)
_LARGEST_SHOWN = 10_240  # From so many of a unit on, the next is used.


@family("pg_size_pretty(int8) -> text", can_raise=False)
@family("pg_size_pretty(numeric) -> text")
def pg_size_pretty(size: int | Decimal) -> str:
    """A count of bytes in a fitting unit, such as `20 MB`."""
    exact = Decimal(size)
    if not exact.is_finite():
        return f"{to_text(exact)} {_UNITS[-1]}"
    if exact.copy_abs() < _LARGEST_SHOWN:
        return f"{to_text(exact)} bytes"
    for unit in _UNITS[1:]:
        count = rescale(EXACT.multiply(exact, Decimal(1 / _FACTORS[unit.lower()])), 0)
        if count.copy_abs() < _LARGEST_SHOWN:
            break
    return f"{count} {unit}"


@family("pg_size_bytes(text) -> int8")
def pg_size_bytes(text: str) -> int:
    """The reverse of `pg_size_pretty`."""
    match = _SIZE.fullmatch(text)
    if match is None or (unit := match[2].strip().lower()) not in _FACTORS:
        raise invalid_parameter(f'invalid size: "{text}"')
    size = EXACT.multiply(definition(NUMERIC).parse(match[1], Locale()), _FACTORS[unit])
    return BIGINT.checked(int(size.to_integral_value(decimal.ROUND_HALF_UP)))
