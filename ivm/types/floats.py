"""real and double precision. A real's working value is the Python float that equals it."""

import math
import re
from decimal import Decimal
from struct import Struct

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.types.base import SPACE, TypeDefinition, out_of_range
from ivm.types.buffers import all_match, numbers, try_cast
from ivm.types.fixed import FixedWidth
from storage.kinds import Kind

_DECIMAL = re.compile(r"[+-]?([0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_HEXADECIMAL = re.compile(r"[+-]?0x([0-9a-f]++\.?[0-9a-f]*+|\.[0-9a-f]++)(?:p[+-]?[0-9]++)?", re.IGNORECASE)
_SPECIAL = re.compile(r"[+-]?(?:nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_SINGLE = Struct("=f")


def overflow() -> SqlError:
    return out_of_range("value out of range: overflow")


def underflow() -> SqlError:
    return out_of_range("value out of range: underflow")


def to_single(value: float) -> float:
    """The nearest real, which may be infinite."""
    try:
        rounded: float = _SINGLE.unpack(_SINGLE.pack(value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)
    return rounded


class Float(FixedWidth):
    category = "N"
    digits: int  # Decimal digits that always survive a round trip.
    mantissa_bits: int

    def narrow(self, value: float, text: str) -> float:
        """The double that was read from the text, in this type's precision."""
        return value

    def shortest(self, value: float) -> str:
        return repr(value)

    def parse(self, text: str, locale: Locale) -> float:
        stripped = text.strip(SPACE)
        if match := _DECIMAL.fullmatch(stripped):
            value = self.narrow(float(stripped), stripped)
        elif _SPECIAL.fullmatch(stripped):
            return math.nan if "a" in stripped.lower() else float(stripped)
        elif match := _HEXADECIMAL.fullmatch(stripped):
            try:
                value = float.fromhex(stripped)
            except OverflowError:
                value = math.inf
            value = self.narrow(value, repr(value))
        else:
            raise self.invalid(text)
        if math.isinf(value) or (value == 0 and match[1].strip("0.")):
            raise out_of_range(f'"{text}" is out of range for type {self.sql_name}')
        return value

    def format(self, value: float, locale: Locale) -> str:
        if not math.isfinite(value):
            return "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"
        if locale.extra_float_digits <= 0:
            return f"{value:.{max(1, self.digits + locale.extra_float_digits)}g}"
        text = self.shortest(value)
        if "e" not in text and abs(value) < 10**self.digits:
            return text.removesuffix(".0")
        exact = Decimal(text).normalize()
        if abs(value) >= 1 << self.mantissa_bits:
            exact = self._off_the_boundary(value, exact)
        if -4 <= exact.adjusted() < self.digits:
            return f"{exact:f}"
        return f"{exact.scaleb(-exact.adjusted()):f}e{exact.adjusted():+03d}"

    def _off_the_boundary(self, value: float, shortest: Decimal) -> Decimal:
        """PostgreSQL never prints a number just halfway to the next float: 1e23 gets more digits."""
        half_step = 1 << max(0, math.frexp(value)[1] - self.mantissa_bits - 1)
        places = len(shortest.as_tuple().digits)
        while abs(int(shortest) - int(value)) == half_step:
            shortest = Decimal(f"{value:.{places}e}").normalize()
            places += 1
        return shortest

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        values = try_cast(texts, self.arrow_type)
        if values is None or not np.isfinite(numbers(values)).all():
            return None
        zeros = texts.filter(pc.equal(values, 0))  # Arrow reads what underflows as zero.
        return values if all_match(zeros, r"^-?[0.]*$") else None

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        if locale.extra_float_digits <= 0:
            return None
        texts, given = values.cast(pa.large_string()), numbers(values)
        # Arrow agrees wherever neither uses an exponent.
        unusual = (given != 0) & ~((np.abs(given) > 1e-4) & (np.abs(given) < 10 ** min(self.digits, 10)))
        if not unusual.any():
            return texts
        exact = pa.array([self.format(value, locale) for value in given[unusual].tolist()], texts.type)
        return pc.replace_with_mask(texts, unusual, exact)


class Real(Float):
    name, sql_name, oid, array_oid, kind = "float4", "real", 700, 1021, Kind.FLOAT32
    digits, mantissa_bits = 6, 24

    def narrow(self, value: float, text: str) -> float:
        below, above = (to_single(math.nextafter(value, end)) for end in (-math.inf, math.inf))
        if below != above and Decimal(text) != Decimal(value):  # Rounding twice could go the wrong way.
            return below if Decimal(text) < Decimal(value) else above
        return to_single(value)

    def shortest(self, value: float) -> str:
        return str(np.float32(value))


class Double(Float):
    name, sql_name, oid, array_oid, kind = "float8", "double precision", 701, 1022, Kind.FLOAT64
    digits, mantissa_bits, preferred = 15, 53, True


REAL = Real("f", np.float32)
DOUBLE = Double("d", np.float64)
DEFINITIONS: tuple[TypeDefinition, ...] = (REAL, DOUBLE)
