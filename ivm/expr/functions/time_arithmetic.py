"""Operators, comparisons and casts among dates, times and intervals."""

import operator
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from ivm.expr.functions import comparison
from ivm.expr.functions.temporal import INFINITIES, TITLE, formula, midnight, valid_timestamp
from ivm.expr.implementation import Implementation
from ivm.expr.registry import CastContext, Family, Form
from ivm.types import DATE, TIMESTAMPTZ, Interval, SqlType
from ivm.types.base import division_by_zero
from ivm.types.buffers import require
from ivm.types.calendar import DAY, SECOND, add_months, field_overflow
from ivm.types.interval import truncated
from ivm.types.zones import UTC_ZONE, Zone

family = Family(TITLE)
casts = Family("Casts")
IMPLICIT, ASSIGNMENT = CastContext.IMPLICIT, CastContext.ASSIGNMENT


def _present(field: Any) -> bool:
    return isinstance(field, np.ndarray) or field != 0


def shift(zone: Zone, time: Any, step: Interval) -> Any:
    """Months and days move the local date, and keep the local time of day."""
    for count, move in ((step.months, add_months), (step.days, operator.add)):
        if _present(count):
            local = zone.to_local(time)
            days = local // DAY
            moved = valid_timestamp(zone.to_utc(local + (move(days, count) - days) * DAY))
            time = time + (moved - time) * (count != 0) if zone.changes else moved
    return time + step.microseconds


def negated(step: Interval) -> Interval:
    return Interval(-step.months, -step.days, -step.microseconds)


def _shift_back(zone: Zone, time: Any, step: Interval) -> Any:
    return shift(zone, time, negated(step))


def _difference(later: Any, earlier: Any) -> Interval:
    return Interval(0, *truncated(later - earlier, DAY))


def _refuse_infinite(plural: str) -> Form:
    def refuse(*values: Any) -> None:
        raise field_overflow(f"cannot subtract infinite {plural}")

    return refuse


def _addition(left: str, right: str, result: str, compute: Form, **options: Any) -> None:
    def swapped(*values: Any) -> Any:
        return compute(*values[:-2], values[-1], values[-2])

    family.add_generic(f"+({left}, {right}) -> {result}", "Addition.", formula(compute, **options))
    if left != right:
        family.add_generic(f"+({right}, {left}) -> {result}", "Addition.", formula(swapped, **options))


def _subtraction(left: str, right: str, result: str, compute: Form, **options: Any) -> None:
    family.add_generic(f"-({left}, {right}) -> {result}", "Subtraction.", formula(compute, **options))


def _by_field(operation: Form) -> Form:
    return lambda left, right: Interval(*map(operation, left, right))


for _declare, _operation, _shift in (
    (_addition, operator.add, shift),
    (_subtraction, operator.sub, _shift_back),
):
    _declare("date", "int4", "date", _operation)
    _declare(
        "date", "interval", "timestamp", lambda days, step, by=_shift: by(UTC_ZONE, midnight(days), step)
    )
    _declare("timestamp", "interval", "timestamp", partial(_shift, UTC_ZONE))
    _declare("timestamptz", "interval", "timestamptz", _shift, zoned=True)
    _declare("interval", "interval", "interval", _by_field(_operation))
    _declare(
        "time",
        "interval",
        "time",
        lambda time, step, by=_operation: by(time, step.microseconds) % DAY,
        can_raise=False,
    )
_addition("date", "time", "timestamp", lambda days, time: midnight(days) + time)
_subtraction("date", "date", "int4", operator.sub, infinite=_refuse_infinite("dates"))
_subtraction("time", "time", "interval", lambda left, right: Interval(0, 0, left - right), can_raise=False)
for _type in ("timestamp", "timestamptz"):
    _subtraction(_type, _type, "interval", _difference, infinite=_refuse_infinite("timestamps"))
family.add_generic("-(interval) -> interval", "Negation.", formula(negated))


def _scaled(operation: Form, step: Interval, factor: Any) -> Interval:
    """Fractions of a month spill into days, and fractions of a day into the time."""
    with np.errstate(all="ignore"):
        months, days, time = (operation(np.float64(field), factor) for field in step)
        spilled_days = np.rint((months - np.trunc(months)) * 30 * SECOND) / SECOND
        seconds = (days - np.trunc(days) + spilled_days - np.trunc(spilled_days)) * 86_400
        seconds = np.rint(seconds * SECOND) / SECOND
        whole_days = np.trunc(seconds / 86_400)
        days = np.trunc(days) + whole_days + np.trunc(spilled_days)
        time = np.rint(time + (seconds - whole_days * 86_400) * SECOND)
    if isinstance(time, np.ndarray):
        require(((np.abs(months) < 2**31) & (np.abs(days) < 2**31) & (np.abs(time) < 2.0**63)).all())
        return Interval(*(field.astype(np.int64) for field in (months, days, time)))
    if not np.isfinite(months + days + time):
        raise field_overflow("interval out of range")
    return Interval(int(months), int(days), int(time))


def divide_interval(step: Interval, divisor: Any) -> Interval:
    if not isinstance(divisor, np.ndarray) and divisor == 0:
        raise division_by_zero()
    return _scaled(operator.truediv, step, divisor)


_multiplied = partial(_scaled, operator.mul)
family.add_generic("*(interval, float8) -> interval", "Multiplication.", formula(_multiplied))
family.add_generic(
    "*(float8, interval) -> interval",
    "Multiplication.",
    formula(lambda factor, step: _multiplied(step, factor)),
)
family.add_generic("/(interval, float8) -> interval", "Division.", formula(divide_interval))


def _cast(source: str, target: str, context: CastContext, compute: Form, can_raise: bool = False) -> None:
    zoned = "timestamptz" in (source, target)
    casts.generic_cast(source, target, context, formula(compute, zoned=zoned, can_raise=can_raise))


_cast("date", "timestamp", IMPLICIT, midnight, can_raise=True)
_cast("date", "timestamptz", IMPLICIT, lambda zone, days: zone.to_utc(midnight(days)), can_raise=True)
_cast("timestamp", "timestamptz", IMPLICIT, lambda zone, time: zone.to_utc(time), can_raise=True)
_cast("timestamptz", "timestamp", ASSIGNMENT, lambda zone, time: zone.to_local(time), can_raise=True)
_cast("timestamp", "date", ASSIGNMENT, lambda time: time // DAY)
_cast("timestamptz", "date", ASSIGNMENT, lambda zone, time: zone.to_local(time) // DAY)
_cast("timestamp", "time", ASSIGNMENT, lambda time: time % DAY)
_cast("timestamptz", "time", ASSIGNMENT, lambda zone, time: zone.to_local(time) % DAY)
_cast("time", "interval", IMPLICIT, lambda time: Interval(0, 0, time))
_cast("interval", "time", ASSIGNMENT, lambda step: step.microseconds % DAY)


def _mixed_comparison(compare: Form, args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """Unlike a cast to the wider type, it cannot overflow."""
    zoned = any(arg.oid == TIMESTAMPTZ.oid for arg in args)

    def instant(zone: Zone, value: Any, type: SqlType) -> Any:
        if type.oid == TIMESTAMPTZ.oid:
            return value
        return zone.to_utc(value * DAY if type.oid == DATE.oid else value)

    def finite(zone: Zone, left: Any, right: Any) -> Any:
        return compare(instant(zone, left, args[0]), instant(zone, right, args[1]))

    def infinite(*values: int) -> Any:
        ends = (INFINITIES[arg.oid] for arg in args)
        return compare(
            *((value == end[1]) - (value == end[0]) for value, end in zip(values, ends, strict=True))
        )

    compute = finite if zoned else partial(finite, UTC_ZONE)
    return formula(compute, zoned=zoned, infinite=infinite, can_raise=False)(args, result)


for _left, _right in permutations(("date", "timestamp", "timestamptz"), 2):
    for _name, (_compare, _kernel) in comparison.OPERATORS.items():
        _signature = f"{_name}({_left}, {_right}) -> bool"
        comparison.family.add_generic(_signature, "Comparison.", partial(_mixed_comparison, _compare))
