"""Predicates that compare a column with values that are the same for every row."""

from __future__ import annotations

import re
from typing import NamedTuple

from ivm.expr.containers import make_array, quantified
from ivm.expr.nodes import Call, Column, Const, Expr, Or, Param, columns_in
from ivm.expr.overloads import plain
from ivm.expr.registry import display_name
from ivm.plan.scalars import NOT_DISTINCT, RESOLVER, bare, cast, comparable, comparison, is_volatile, operate
from ivm.types import DATE, TEXT, TIMESTAMP, TIMESTAMPTZ, definition

AMONG = "= ANY"
# Comparing these types converts the first to the second.
_WIDENINGS = {(DATE.oid, TIMESTAMP.oid), (DATE.oid, TIMESTAMPTZ.oid), (TIMESTAMP.oid, TIMESTAMPTZ.oid)}
_LITERAL_START = re.compile(r"[^%_\\]*")


class Restriction(NamedTuple):
    column: Column
    operator: str  # A comparison, or AMONG, whose value is an array.
    value: Expr

    @property
    def is_simple(self) -> bool:
        """Whether working out the value cannot fail."""
        return isinstance(self.value, Const | Param)

    def on(self, column: Column) -> Expr:
        if self.operator == AMONG:
            return quantified(RESOLVER, "=", column, self.value, every=False)
        return operate(self.operator, column, self.value)


def restriction(expr: Expr) -> Restriction | None:
    match expr:
        case Or():
            return _alternatives(expr)
        case Call(function=function, args=(tested, value, Const(stored=test))):
            if (display_name(function), display_name(str(test))) != ("any", "="):
                return None
            operator, column, type = AMONG, bare(tested), definition(value.type).element or value.type
        case _:
            found = comparison(expr)
            if found is None or found.operator == NOT_DISTINCT:
                return None
            operator, column, value = found if isinstance(found.left, Column) else found.mirrored()
            if (value.type.oid, column.type.oid) in _WIDENINGS:
                value = cast(value, plain(column.type))
            type = value.type
    if not isinstance(column, Column) or not comparable(column.type, type):
        return None
    return None if columns_in(value) or is_volatile(value) else Restriction(column, operator, value)


def _alternatives(either: Or) -> Restriction | None:
    """k = 1 OR k = $1."""
    found: list[Restriction] = []
    for each in map(restriction, either.args):
        if not (each and each.operator == "=" and each.column == (found or [each])[0].column):
            return None
        found.append(each)
    column = found[0].column
    if definition(column.type).element or not definition(column.type).array_oid:
        return None
    return Restriction(column, AMONG, make_array(RESOLVER, [each.value for each in found]))


def prefix_range(expr: Expr) -> list[Expr]:
    """t LIKE 'ab%' implies t >= 'ab' AND t < 'ac', since text sorts by code point."""
    match expr:
        case Call(function="~~(text,text)", args=(tested, Const(stored=str(pattern)))):
            prefix = _LITERAL_START.findall(pattern)[0]
        case Call(function="starts_with(text,text)", args=(tested, Const(stored=str(prefix)))):
            pass
        case _:
            return []
    if not prefix or prefix[-1] in "\ud7ff\U0010ffff":  # No character comes right after these.
        return []
    following = prefix[:-1] + chr(ord(prefix[-1]) + 1)
    return [operate(">=", tested, Const(TEXT, prefix)), operate("<", tested, Const(TEXT, following))]
