"""Reading expressions as a time column plus a constant, and conditions as bounds between two such columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ivm.environment import Locale
from ivm.expr.nodes import Call, Column, Const, Expr, Relabel
from ivm.expr.registry import display_name
from ivm.plan.scalars import NOT_DISTINCT, comparison, operands
from ivm.types import INTERVAL, TIMESTAMP, TIMESTAMPTZ, SqlType
from ivm.types.calendar import DAY, HOUR
from ivm.types.interval import Interval
from ivm.types.zones import session_zone

TIME_OIDS = (TIMESTAMP.oid, TIMESTAMPTZ.oid)
_CLOCK_CHANGE = 2 * HOUR


class Offset(NamedTuple):
    """The column plus something from `least` to `most`, since months and days vary in length."""

    column: Column
    least: int
    most: int


def constant_interval(expr: Expr | None) -> Interval | None:
    is_one = isinstance(expr, Const) and expr.type.oid == INTERVAL.oid
    return expr.value if isinstance(expr, Const) and is_one else None


def nominal(length: Interval) -> int:
    """As intervals compare."""
    return int((length.months * 30 + length.days) * DAY + length.microseconds)


def extent(length: Interval, type: SqlType, locale: Locale) -> tuple[int, int]:
    """The least and the most that adding it can move a time of this type."""
    shortest, longest = sorted(nominal(length) + length.months * days * DAY for days in (-2, 1))
    varies = (length.months or length.days) and type.oid == TIMESTAMPTZ.oid and session_zone(locale).changes
    slack = _CLOCK_CHANGE * bool(varies)
    return shortest - slack, longest + slack


def offset_of(expr: Expr, locale: Locale) -> Offset | None:
    if expr.type.oid not in TIME_OIDS:
        return None
    match expr:
        case Column():
            return Offset(expr, 0, 0)
        case Relabel(args=(inner,)):
            return offset_of(inner, locale)
        case Call(function=function, args=(time, amount)) if (sign := display_name(function)) in ("+", "-"):
            if isinstance(time, Const):
                time, amount = amount, time
            if (length := constant_interval(amount)) is None or (base := offset_of(time, locale)) is None:
                return None
            least, most = extent(length, expr.type, locale)
            least, most = (least, most) if sign == "+" else (-most, -least)
            return Offset(base.column, base.least + least, base.most + most)
    return None


class AtMost(NamedTuple):
    """`later` - `earlier` <= `distance`."""

    later: Column
    earlier: Column
    distance: int


def bounds_in(condition: Expr | None, locale: Locale) -> Iterator[AtMost]:
    for expr in operands(condition):
        if (found := comparison(expr)) is None or found.operator == NOT_DISTINCT:
            continue
        for operator, low, high in (found, found.mirrored()):
            if operator in ("<", "<=", "=") and (bound := _at_most(low, high, locale)):
                yield bound._replace(distance=bound.distance - (operator == "<"))


def _at_most(low: Expr, high: Expr, locale: Locale) -> AtMost | None:
    """What low <= high implies."""
    extra = 0
    if (terms := _difference(low)) and (length := constant_interval(high)):
        (low, high), extra = terms, nominal(length)
    elif (terms := _difference(high)) and (length := constant_interval(low)):
        (high, low), extra = terms, -nominal(length)
    one, other = offset_of(low, locale), offset_of(high, locale)
    if one is None or other is None or low.type.oid != high.type.oid:
        return None
    return AtMost(one.column, other.column, other.most - one.least + extra)


def _difference(expr: Expr) -> tuple[Expr, Expr] | None:
    match expr:
        case Call(function=function, args=(left, right)) if display_name(function) == "-":
            return (left, right) if right.type.oid in TIME_OIDS else None
    return None
