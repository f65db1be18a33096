"""to_char, and the functions that read text by the same templates."""

from decimal import Decimal
from functools import partial

import pyarrow as pa

from ivm.environment import Environment
from ivm.expr.functions.vectors import by_distinct_value, varies
from ivm.expr.implementation import Volatility
from ivm.expr.registry import Family, Form
from ivm.expr.templates import numbers, time_input, time_output
from ivm.expr.templates.time_output import Moment, Span
from ivm.types import Interval, buffers, calendar
from ivm.types.floats import DOUBLE, REAL
from ivm.types.zones import Zone, session_zone

family = Family("Formatting")

_TIME_DOC, _NUMBER_DOC = "A time as text, by a template.", "A number as text, by a template."


def _time_text(zone: Zone | None, timestamp: int, template: str) -> str | None:
    if not template or not calendar.is_finite(timestamp):
        return None
    return time_output.template(template).write(Moment(timestamp, zone))


def _time_texts(zone: Zone | None, timestamps: pa.Array, template: str) -> pa.Array | None:
    if varies(template) or not template or not len(timestamps):
        return None
    low, high = buffers.bounds(timestamps)
    if not (calendar.is_finite(low) and calendar.is_finite(high)):
        return None
    moments = Moment(buffers.numbers(timestamps.fill_null(low)), zone)
    return time_output.template(template).write_column(moments, timestamps)


def _zoned(form: Form) -> Form:
    return lambda environment, *args: form(session_zone(environment.locale), *args)


family.add(
    "to_char(timestamp, text) -> text", _TIME_DOC, partial(_time_text, None), partial(_time_texts, None)
)
family.add(
    "to_char(timestamptz, text) -> text",
    _TIME_DOC,
    _zoned(_time_text),
    _zoned(_time_texts),
    volatility=Volatility.LOCALE,
)


@family("to_char(interval, text) -> text")
def interval_text(value: Interval, template: str) -> str | None:
    """An interval as text, by a template."""
    return time_output.template(template).write(Span(value)) if template else None


def _decimal_text(value: Decimal | int, template: str) -> str:
    return numbers.template(template).write_decimal(Decimal(value))


def _float_text(precision: int, value: float, template: str) -> str:
    return numbers.template(template).write_float(precision, value)


for _type in ("int4", "int8", "numeric"):
    family.add(f"to_char({_type}, text) -> text", _NUMBER_DOC, _decimal_text)
for _float in (REAL, DOUBLE):
    family.add(f"to_char({_float.name}, text) -> text", _NUMBER_DOC, partial(_float_text, _float.digits))


@family("to_number(text, text) -> numeric")
def to_number(text: str, template: str) -> Decimal | None:
    """Reads a number by a template."""
    return numbers.template(template).read(text) if template else None


def _dates(texts: pa.Array, template: str) -> pa.Array | None:
    return (
        None
        if varies(template)
        else by_distinct_value(texts, lambda text: to_date(text, template), pa.int32())
    )


@family("to_date(text, text) -> date", _dates)
def to_date(text: str, template: str) -> int:
    """Reads a date by a template."""
    return calendar.checked_date(time_input.read(text, template).days)


@family("to_timestamp(text, text) -> timestamptz", volatility=Volatility.LOCALE)
def to_timestamp(environment: Environment, text: str, template: str) -> int:
    """Reads a time by a template."""
    days, time, offset, precision = time_input.read(text, template)
    local = days * calendar.DAY + time
    utc = session_zone(environment.locale).to_utc(local) if offset is None else local - offset
    return int(calendar.round_to_precision(calendar.checked_timestamp(utc), precision))
