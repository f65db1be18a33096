"""numeric. The working value is a Decimal whose exponent is minus the scale, and so never positive."""

import decimal
import re
import struct
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types import scaled
from ivm.types.base import SPACE, TypeDefinition, check_length, invalid_parameter, out_of_range
from ivm.types.buffers import within
from ivm.types.plain_columns import units_within
from storage.kernel.columns import numeric_as_text
from storage.kinds import Kind

# Sums and products are exact, halves round away from zero, and what is undefined gives NaN.
EXACT = decimal.Context(decimal.MAX_PREC, decimal.ROUND_HALF_UP, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[])
NAN, INFINITY, ZERO, ONE = Decimal("NaN"), Decimal("Infinity"), Decimal(0), Decimal(1)
MAX_DIGITS = 131_072  # Before the point.
MAX_SCALE = 16_383

_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE]\s*+([+-]?[0-9]++))?", re.ASCII)
_SPECIAL = re.compile(r"nan|[+-]?inf(?:inity)?", re.IGNORECASE | re.ASCII)
# The count of base-10000 digits, the first one's weight, the sign, the scale.
_HEADER = struct.Struct(">HhHH")
_NEGATIVE = 0x4000
_SPECIAL_SIGNS = {"NaN": 0xC000, "Infinity": 0xD000, "-Infinity": 0xF000}
_SPECIAL_VALUES = {sign: Decimal(text) for text, sign in _SPECIAL_SIGNS.items()}


def overflow() -> SqlError:
    return out_of_range("value overflows numeric format")


def checked(value: Decimal) -> Decimal:
    if value.adjusted() >= MAX_DIGITS and value:
        raise overflow()
    return value


def to_text(value: Decimal) -> str:
    text = str(value)
    if "E" in text:
        text = f"{value:f}"
    return text if value and text != "-NaN" else text.lstrip("-")


def scale_of(value: Decimal) -> int:
    """Of a finite value."""
    text = str(value)  # Several times quicker than as_tuple().
    if "E" in text:
        return max(0, -int(value.as_tuple().exponent))
    point = text.find(".")
    return 0 if point < 0 else len(text) - point - 1


def rescale(value: Decimal, scale: int, rounding: str = decimal.ROUND_HALF_UP) -> Decimal:
    """A finite value, rounded to a scale that may be negative."""
    rounded = value.quantize(Decimal((0, (1,), -scale)), rounding, EXACT)
    return rounded if scale >= 0 else rounded.quantize(ONE, context=EXACT)


def _precision_and_scale(typmod: int) -> tuple[int, int]:
    return (typmod - 4) >> 16, (((typmod - 4) & 0x7FF) ^ 1024) - 1024


def _bad_binary(part: str) -> SqlError:
    return SqlError(SqlState.INVALID_BINARY_REPRESENTATION, f'invalid {part} in external "numeric" value')


class Numeric(TypeDefinition):
    name, sql_name, oid, array_oid = "numeric", "numeric", 1700, 1231
    size, category, kind = -1, "N", Kind.NUMERIC

    def __init__(self) -> None:
        self.pack, self.unpack = to_text, Decimal

    def parse(self, text: str, locale: Locale) -> Decimal:
        stripped = text.strip(SPACE)
        match = _NUMBER.fullmatch(stripped)
        if match is None:
            if _SPECIAL.fullmatch(stripped):
                return Decimal(stripped)
            raise self.invalid(text)
        if match[1] is None and len(stripped) <= MAX_SCALE:
            return Decimal(stripped)
        if match[1] and abs(float(match[1])) >= (1 << 30) - 1:
            raise overflow()
        value = checked(Decimal("".join(stripped.split())))
        scale = scale_of(value)
        if scale > MAX_SCALE:
            raise overflow()
        return rescale(value, scale)

    def format(self, value: Decimal, locale: Locale) -> str:
        return to_text(value)

    def receive(self, data: bytes) -> Decimal:
        check_length(data[: _HEADER.size], _HEADER.size)
        count, weight, sign, scale = _HEADER.unpack_from(data)
        if sign not in (0, _NEGATIVE) and sign not in _SPECIAL_VALUES:
            raise _bad_binary("sign")
        if scale > MAX_SCALE:
            raise _bad_binary("scale")
        check_length(data, _HEADER.size + 2 * count)
        digits = struct.unpack_from(f">{count}H", data, _HEADER.size)
        if max(digits, default=0) > 9999:
            raise _bad_binary("digit")
        if sign in _SPECIAL_VALUES:
            return _SPECIAL_VALUES[sign]
        value = Decimal(f"{'-' if sign else ''}0{'%04d' * count % digits}e{4 * (weight + 1 - count)}")
        return rescale(value, scale, decimal.ROUND_DOWN)

    def send(self, value: Decimal) -> bytes:
        text = to_text(value)
        if text in _SPECIAL_SIGNS:
            return _HEADER.pack(0, 0, _SPECIAL_SIGNS[text], 0 if text == "NaN" else 32)
        whole, _, fraction = text.lstrip("-").partition(".")
        padded = "0" * (-len(whole) % 4) + whole + fraction + "0" * (-len(fraction) % 4)
        first = (len(padded) - len(padded.lstrip("0"))) // 4 * 4
        digits = [int(padded[at : at + 4]) for at in range(first, len(padded.rstrip("0")), 4)]
        weight = (len(whole) - 1) // 4 - first // 4 if digits else 0
        header = _HEADER.pack(len(digits), weight, _NEGATIVE if text[0] == "-" else 0, len(fraction))
        return header + struct.pack(f">{len(digits)}H", *digits)

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        return scaled.decode(texts, binary=False)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array:
        return numeric_as_text(values)

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        return scaled.decode(data, binary=True)

    def send_column(self, values: pa.Array) -> pa.Array | None:
        return scaled.send(values)

    def typmod(self, modifiers: Sequence[int]) -> int:
        if len(modifiers) > 2:
            raise invalid_parameter("invalid NUMERIC type modifier")
        precision, scale = (*modifiers, 0)[:2]
        if not 1 <= precision <= 1000:
            raise invalid_parameter(f"NUMERIC precision {precision} must be between 1 and 1000")
        if not -1000 <= scale <= 1000:
            raise invalid_parameter(f"NUMERIC scale {scale} must be between -1000 and 1000")
        return (precision << 16 | scale & 0x7FF) + 4

    def describe(self, typmod: int) -> str:
        return "numeric({},{})".format(*_precision_and_scale(typmod))

    def fit(self, value: Decimal, typmod: int, explicit: bool) -> Decimal:
        precision, scale = _precision_and_scale(typmod)
        if value.is_nan():
            return value
        if value.is_infinite():
            problem = "cannot hold an infinite value"
        else:
            value = rescale(value, scale)
            if value.adjusted() < precision - scale or not value:
                return value
            bound = f"10^{precision - scale}" if precision != scale else "1"
            problem = f"must round to an absolute value less than {bound}"
        detail = f"A field with precision {precision}, scale {scale} {problem}."
        raise out_of_range("numeric field overflow", detail)

    def fit_column(self, values: pa.Array, typmod: int, explicit: bool) -> pa.Array | None:
        precision, scale = _precision_and_scale(typmod)
        try:
            rounded = scaled.rescaled(values, scale)
        except pa.ArrowInvalid:
            return None
        if scaled.is_scaled(rounded):
            limit = min(10 ** (precision - min(scale, 0)) - 1, scaled.GREATEST)
            return rounded if units_within(rounded, limit) else None
        # Too long for int64. Counting a minus sign as a digit only sends the longest values row by row.
        return rounded if within(pc.binary_length(rounded), 0, precision + (scale > 0)) else None


NUMERIC = Numeric()
DEFINITIONS: tuple[TypeDefinition, ...] = (NUMERIC,)
