"""Casts among numbers and among strings, casts through text, and type modifiers."""

import decimal
import math
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from itertools import permutations
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Environment, Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.functions.vectors import arrow_type
from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.registry import CastContext, Family, Form, Options
from ivm.types import CHAR, SqlType, definition, floats, numeric
from ivm.types.base import out_of_range
from ivm.types.buffers import column, numbers, typed, within
from ivm.types.floats import DOUBLE, REAL, Float
from ivm.types.integers import BIGINT, INTEGER, SMALLINT, Integer
from ivm.types.scaled import Scaled, from_floats, is_scaled, rescaled
from ivm.types.strings import as_name
from storage.kernel.columns import numeric_as_text
from storage.kinds import Kind

family = Family("Casts")
internal = Family("Casts", internal=True)
IMPLICIT, ASSIGNMENT, EXPLICIT = CastContext

_INTEGERS = (SMALLINT, INTEGER, BIGINT)
_LOCALE = Locale()  # For text forms that do not depend on it.
_OID_MASK = (1 << 32) - 1


def _arrow_cast(target: str, safe: bool = True) -> Form:
    result = arrow_type(target)
    return lambda values: values.cast(result, safe=safe)


def _declare_integer(type: Integer) -> None:
    name, narrow = type.name, _arrow_cast(type.name)

    def from_float(value: float) -> int:
        if not math.isfinite(value):
            raise type.overflow()
        return type.checked(round(value))

    def from_float_column(values: pa.Array) -> pa.Array | None:
        rounded = np.rint(numbers(values))
        fits = ((rounded >= float(type.least)) & (rounded < -float(type.least))).all()
        return column(rounded.astype(type.native), values) if fits else None

    def from_numeric(value: Decimal) -> int:
        if not value.is_finite():
            special = "NaN" if value.is_nan() else "infinity"
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, f"cannot convert {special} to {type.sql_name}")
        if value.adjusted() > 19:
            raise type.overflow()
        return type.checked(int(value.to_integral_value(decimal.ROUND_HALF_UP)))

    def to_real(value: int) -> float:
        return float(np.int64(value).astype(np.float32))

    family.cast(name, "float4", IMPLICIT, to_real, _arrow_cast("float4", safe=False), can_raise=False)
    family.cast(name, "float8", IMPLICIT, float, _arrow_cast("float8", safe=False), can_raise=False)
    family.cast(
        name,
        "numeric",
        IMPLICIT,
        Decimal,
        lambda values: Scaled(typed(values, pa.int64()), 0).array(),
        can_raise=False,
    )
    family.cast("float4", name, ASSIGNMENT, from_float, from_float_column)
    family.cast("float8", name, ASSIGNMENT, from_float, from_float_column)
    family.cast(
        "numeric", name, ASSIGNMENT, from_numeric, lambda values: narrow(Scaled.of(rescaled(values, 0)).units)
    )


def _declare_float(type: Float) -> None:
    def to_numeric(value: float) -> Decimal:
        return numeric.NUMERIC.parse(f"{value:.{type.digits}g}", _LOCALE)

    def from_numerics(values: pa.Array) -> pa.Array | None:
        if type is DOUBLE and is_scaled(values):
            units, scale = Scaled.of(values)
            if within(units, -(1 << 53), 1 << 53):  # Both operands are exact, so there is one rounding.
                return pc.divide(units.cast(pa.float64()), float(10**scale))
        return type.parse_column(numeric_as_text(values), _LOCALE)

    family.cast(
        type.name,
        "numeric",
        ASSIGNMENT,
        to_numeric,
        partial(from_floats, digits=type.digits),
        can_raise=False,
    )
    family.cast(
        "numeric",
        type.name,
        IMPLICIT,
        lambda value: type.parse(numeric.to_text(value), _LOCALE),
        from_numerics,
    )


def _to_real(value: float) -> float:
    result = floats.to_single(value)
    if math.isinf(result) and math.isfinite(value):
        raise floats.overflow()
    if value and not result:
        raise floats.underflow()
    return result


def _to_reals(values: pa.Array) -> pa.Array | None:
    sizes = np.abs(numbers(values))
    return None if ((sizes > 3.4e38) | ((sizes < 1e-44) & (sizes > 0))).any() else values.cast(pa.float32())


for _integer in _INTEGERS:
    _declare_integer(_integer)
for _source, _target in permutations(_INTEGERS, 2):
    if _source.size < _target.size:
        family.cast(_source.name, _target.name, IMPLICIT, int, _arrow_cast(_target.name), can_raise=False)
    else:
        family.cast(_source.name, _target.name, ASSIGNMENT, _target.checked, _arrow_cast(_target.name))
_declare_float(REAL)
_declare_float(DOUBLE)
family.cast("float4", "float8", IMPLICIT, float, _arrow_cast("float8"), can_raise=False)
family.cast("float8", "float4", ASSIGNMENT, _to_real, _to_reals)
family.cast("bool", "int4", EXPLICIT, int, _arrow_cast("int4"), can_raise=False)
family.cast("int4", "bool", EXPLICIT, bool, _arrow_cast("bool"), can_raise=False)


def integer_to_oid(value: int) -> int:
    return value & _OID_MASK


def oid_to_integer(value: int) -> int:
    return value - (value >> 31 << 32)


def bigint_to_oid(value: int) -> int:
    if not 0 <= value <= _OID_MASK:
        raise out_of_range("OID out of range")
    return value


def _integer_to_char(value: int) -> str:
    if not -128 <= value <= 127:
        raise out_of_range('"char" out of range')
    return chr(value & 0xFF).strip("\0")


family.cast("int2", "oid", IMPLICIT, integer_to_oid, can_raise=False)
family.cast("int4", "oid", IMPLICIT, integer_to_oid, can_raise=False)
family.cast("int8", "oid", IMPLICIT, bigint_to_oid)
family.cast("oid", "int4", ASSIGNMENT, oid_to_integer, can_raise=False)
family.cast("oid", "int8", ASSIGNMENT)
family.cast("int4", "char", EXPLICIT, _integer_to_char)
family.cast("char", "int4", EXPLICIT, lambda value: (ord(value or "\0") ^ 128) - 128, can_raise=False)

for _name in ("text", "varchar", "bpchar"):
    family.cast(
        "bool",
        _name,
        ASSIGNMENT,
        lambda value: "true" if value else "false",
        _arrow_cast("text"),
        can_raise=False,
    )
    family.cast("name", _name, IMPLICIT if _name == "text" else ASSIGNMENT)
    family.cast(
        "char",
        _name,
        IMPLICIT if _name == "text" else ASSIGNMENT,
        lambda value: definition(CHAR).format(value, _LOCALE),
        can_raise=False,
    )
    family.cast(
        _name, "char", ASSIGNMENT, lambda text: definition(CHAR).parse(text, _LOCALE), can_raise=False
    )
for _name, _other in permutations(("text", "varchar")):
    family.cast(_name, _other, IMPLICIT)
    family.cast(_name, "bpchar", IMPLICIT)
    family.cast(_name, "name", IMPLICIT, as_name, can_raise=False)
    family.cast(
        "bpchar",
        _name,
        IMPLICIT,
        lambda text: text.rstrip(" "),
        lambda texts: pc.ascii_rtrim(texts, " "),
        can_raise=False,
    )
family.cast("bpchar", "name", IMPLICIT, lambda text: as_name(text).rstrip(" "), can_raise=False)


def text_volatility(*types: SqlType) -> Volatility:
    """Of reading or writing these types' text forms."""
    forms = (definition(definition(type).element or type) for type in types)
    fixed = all(
        form.category in "BENSTUXZ" and form.kind not in (Kind.FLOAT32, Kind.FLOAT64) for form in forms
    )
    return Volatility.IMMUTABLE if fixed else Volatility.LOCALE


def by_locale(
    types: Sequence[SqlType], row: Form, vector: Form | None = None, **options: Unpack[Options]
) -> Implementation:
    """For forms that take the Environment only to read or write these types' text forms."""
    if text_volatility(*types):
        options["volatility"] = Volatility.LOCALE
        return Implementation(row, vector, uses_environment=True, **options)
    anywhere = Environment(_LOCALE)
    return Implementation(partial(row, anywhere), vector and partial(vector, anywhere), **options)


@internal.generic("cast(any) -> any")
def through_text(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    source, target = definition(args[0]), definition(result)

    def row(environment: Environment, value: Any) -> Any:
        locale, session = environment.locale, environment.session
        text = source.format(value, locale)
        return (
            target.parse_at(text, locale, session.transaction_time) if session else target.parse(text, locale)
        )

    def vector(environment: Environment, values: pa.Array) -> pa.Array | None:
        texts = source.format_column(values, environment.locale)
        return None if texts is None else target.parse_column(texts, environment.locale)

    return by_locale((args[0], result), row, vector, can_raise=target.category != "S")


def _modifier(explicit: bool, args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    form, typmod = definition(result), result.typmod
    return Implementation(
        lambda value: form.fit(value, typmod, explicit),
        lambda values: form.fit_column(values, typmod, explicit),
        can_raise=not (form.category == "D" or (explicit and form.category == "S")),
    )


internal.add_generic(
    "fit(any) -> any", "Applies the result type's modifier on assignment.", partial(_modifier, False)
)
internal.add_generic("cut(any) -> any", "Applies it in an explicit cast.", partial(_modifier, True))
