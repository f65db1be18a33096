"""Names of types, and sizes for people to read."""

import decimal
import re
from decimal import Decimal

from ivm.environment import Locale
from ivm.expr.functions.casts import ASSIGNMENT, IMPLICIT, bigint_to_oid, integer_to_oid, oid_to_integer
from ivm.expr.functions.casts import family as casts
from ivm.expr.functions.session import family
from ivm.expr.implementation import Implementation
from ivm.types import NUMERIC, TYPE_NAMES, SqlType, definition, definitions, describe
from ivm.types.base import invalid_parameter
from ivm.types.integers import BIGINT
from ivm.types.numeric import EXACT, rescale, to_text
from ivm.types.type_names import TypeName

_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB")
_FACTORS = {"": 1} | {unit.lower(): 1024**power for power, unit in enumerate(_UNITS)}
_SIZE = re.compile(r"\s*+([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)\s*+(.*)", re.ASCII | re.DOTALL)
_LARGEST_SHOWN = 10_240  # From so many of a unit on, the next is used.

casts.cast("oid", "regtype", IMPLICIT, TYPE_NAMES.of_oid, can_raise=False)
for _type in ("int2", "int4"):
    casts.cast(
        _type, "regtype", IMPLICIT, lambda value: TYPE_NAMES.of_oid(integer_to_oid(value)), can_raise=False
    )
casts.cast("int8", "regtype", IMPLICIT, lambda value: TYPE_NAMES.of_oid(bigint_to_oid(value)))
casts.cast("regtype", "oid", IMPLICIT, lambda value: value.oid, can_raise=False)
casts.cast("regtype", "int4", ASSIGNMENT, lambda value: oid_to_integer(value.oid), can_raise=False)
casts.cast("regtype", "int8", ASSIGNMENT, lambda value: value.oid, can_raise=False)
family.add("to_regtype(text) -> regtype", "The built-in type of that name, or null.", TYPE_NAMES.find)


@family.generic("pg_typeof(any) -> regtype")
def pg_typeof(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """The argument's type."""
    name = TypeName(args[0].oid, definition(args[0]).sql_name)
    return Implementation(lambda value: name, strict=False, can_raise=False)


@family("format_type(oid, int4) -> text", strict=False, can_raise=False)
def format_type(oid: int | None, typmod: int | None) -> str | None:
    """A built-in type's name in SQL, with its modifier."""
    if oid is None:
        return None
    if all(form.oid != oid for form in definitions()):
        return "???" if oid else "-"
    name = describe(SqlType(oid, -1 if typmod is None else typmod))
    # A bare "character" would mean a length of one.
    return name if typmod is None else re.sub(r"^character(?=$|\[)", "bpchar", name)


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
