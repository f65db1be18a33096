"""Makes both forms of a date or time function from one formula.

A formula takes finite values, each an integer or an int64 numpy array (an interval's fields likewise).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from ivm.environment import Environment
from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.registry import Builder, Form, Options
from ivm.types import DATE, INTERVAL, TIMESTAMP, TIMESTAMPTZ, SqlType, calendar, definition, interval
from ivm.types.buffers import column, numbers, require
from ivm.types.zones import session_zone
from storage.kernel.columns import ARROW_TYPES

TITLE = "Dates and times"

INFINITIES = {
    DATE.oid: (calendar.DATE_MINUS_INFINITY, calendar.DATE_INFINITY),
    TIMESTAMP.oid: (calendar.MINUS_INFINITY, calendar.INFINITY),
    TIMESTAMPTZ.oid: (calendar.MINUS_INFINITY, calendar.INFINITY),
}
_LAST_ORDINARY_DAY = 1 << 24  # Some 45,000 years on: sums and differences stay well inside int64.


def _between(values: Any, least: int, greatest: int) -> Any:
    require(values.min(initial=0) >= least and values.max(initial=0) <= greatest)
    return values


def valid_timestamp(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _between(value, calendar.FIRST_TIMESTAMP, calendar.LAST_TIMESTAMP)
    return calendar.checked_timestamp(value)


def midnight(days: Any) -> Any:
    if not isinstance(days, np.ndarray) and days * calendar.DAY > calendar.LAST_TIMESTAMP:
        raise calendar.field_overflow("date out of range for timestamp")
    return days * calendar.DAY


def operand_of(value: Any, type: SqlType) -> Any:
    """A column or a constant as a formula takes it. Declines infinite and very large values."""
    if type.oid == INTERVAL.oid:
        return interval.fields(value)
    if not isinstance(value, pa.Array):
        if type.oid in INFINITIES:
            operand_of(pa.array([value]), type)
        return value
    require(definition(type).category != "S")
    values = numbers(value)
    if values.dtype.kind == "i":
        values = values.astype(np.int64, copy=False)
    if type.oid not in INFINITIES:
        return values
    unit = 1 if type.oid == DATE.oid else calendar.DAY
    return _between(values, calendar.FIRST_DATE * unit, _LAST_ORDINARY_DAY * unit)


def _result_column(values: Any, type: SqlType, operands: tuple[Any, ...]) -> pa.Array:
    if type == INTERVAL:
        for field in values[:2]:
            _between(np.asarray(field), -(1 << 31), (1 << 31) - 1)
        return interval.from_fields(values, *operands)
    if type == DATE:
        _between(values, calendar.FIRST_DATE, calendar.LAST_DATE)
    elif type.oid in INFINITIES:
        valid_timestamp(values)
    return column(values, *operands).cast(ARROW_TYPES[definition(type).kind])


def _unchecked(value: Any) -> Any:
    return value


def _result_check(type: SqlType) -> Callable[[Any], Any]:
    if type == INTERVAL:
        return lambda value: interval.checked(*value)
    if type.oid in INFINITIES:
        return calendar.checked_date if type == DATE else calendar.checked_timestamp
    return _unchecked


def with_session_zone(row: Form, vector: Form | None, **options: Unpack[Options]) -> Implementation:
    """From forms that take a Zone first."""

    def call(form: Form, environment: Environment, *values: Any) -> Any:
        return form(session_zone(environment.locale), *values)

    options["volatility"] = Volatility.LOCALE
    return Implementation(
        partial(call, row), vector and partial(call, vector), uses_environment=True, **options
    )


def formula(
    compute: Form, *, zoned: bool = False, infinite: Form | None = None, **options: Unpack[Options]
) -> Builder:
    """If `zoned`, `compute` takes the session's zone first.

    `infinite` gives the result where an argument is infinite. Without it, that is the same infinity if the
    result type has one, and otherwise null.
    """

    def build(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
        check = _result_check(result) if options.get("can_raise", True) else _unchecked
        ends = [(at + zoned, INFINITIES[arg.oid]) for at, arg in enumerate(args) if arg.oid in INFINITIES]

        def row(*values: Any) -> Any:
            for at, infinities in ends:
                if values[at] in infinities:
                    if infinite:
                        return infinite(*values[zoned:])
                    return INFINITIES.get(result.oid, (None, None))[values[at] > 0]
            return check(compute(*values))

        def vector(*values: Any) -> pa.Array:
            operands = map(operand_of, values[zoned:], args)
            return _result_column(compute(*values[:zoned], *operands), result, values)

        return with_session_zone(row, vector, **options) if zoned else Implementation(row, vector, **options)

    return build
