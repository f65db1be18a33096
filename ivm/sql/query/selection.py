"""A query before its last projection, and small pieces that every kind of query builds plans from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ivm.errors import SqlState
from ivm.expr.nodes import And, Column, Const, Expr, Or
from ivm.plan.nodes import Columns, Filter, Plan, Project, Query, SortKey, TopN, Values
from ivm.sql.binder import Binder, type_name
from ivm.sql.parsing.tree import error_at
from ivm.types import BOOL, INT8, definition

ONE_ROW = Values((), ((),))
TRUE, FALSE = Const(BOOL, True), Const(BOOL, False)


class Output(NamedTuple):
    name: str
    expr: Expr


@dataclass(slots=True)
class Selection:
    """The outputs are still expressions, so that UNION or INSERT can give a bare literal its type."""

    plan: Plan
    outputs: list[Output]
    order: tuple[SortKey, ...] = ()

    @staticmethod
    def of(plan: Plan, columns: Columns) -> Selection:
        return Selection(plan, [Output(column.name, column) for column in columns])

    @property
    def exprs(self) -> list[Expr]:
        return [output.expr for output in self.outputs]

    def finish(self, binder: Binder) -> Query:
        exprs = [binder.typed(expr) for expr in self.exprs]
        columns = [
            binder.ids.new(name, expr.type) for (name, _), expr in zip(self.outputs, exprs, strict=True)
        ]
        order: tuple[SortKey, ...] = ()
        hidden: list[Column] = []
        if self.order:
            shown = dict(zip(exprs, columns, strict=True))
            order = tuple(
                SortKey(shown.get(key.column, key.column), key.descending, key.nulls_first)
                for key in self.order
            )
            hidden = list(dict.fromkeys(key.column for key in self.order if key.column not in shown))
        return Query(Project(self.plan, (*columns, *hidden), (*exprs, *hidden)), tuple(columns), order)


def project(binder: Binder, plan: Plan, exprs: Sequence[Expr], names: Sequence[str]) -> Project:
    columns = tuple(binder.ids.new(name, expr.type) for name, expr in zip(names, exprs, strict=True))
    return Project(plan, columns, tuple(exprs))


def all_of(terms: Sequence[Expr]) -> Expr:
    return terms[0] if len(terms) == 1 else And(BOOL, tuple(terms)) if terms else TRUE


def any_of(terms: Sequence[Expr]) -> Expr:
    return terms[0] if len(terms) == 1 else Or(BOOL, tuple(terms)) if terms else FALSE


def where(binder: Binder, plan: Plan, predicate: Expr) -> Plan:
    return Filter(binder.supply(plan, [predicate]), predicate)


def first_of_each(plan: Plan, partition: Sequence[Column], order: Sequence[SortKey] = ()) -> Plan:
    keys = tuple(dict.fromkeys(partition))
    return TopN(plan, keys, tuple(key for key in order if key.column not in keys), Const(INT8, 1))


def comparable(binder: Binder, expr: Expr, *, ordering: bool = False, location: int | None = None) -> Expr:
    """The expression as a key to group or sort by."""
    typed = binder.typed(expr)
    if definition(typed.type).sortable:
        return typed
    wanted = "ordering" if ordering else "equality"
    raise error_at(
        binder.locate(expr) if location is None else location,
        SqlState.UNDEFINED_FUNCTION,
        f"could not identify an {wanted} operator for type {type_name(typed)}",
        hint="Use an explicit ordering operator or modify the query." if ordering else None,
    )
