"""The accumulators of one grouping, and the values that they read from each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from ivm.expr.analysis import can_raise, volatility
from ivm.expr.functions.statistics import EXACT
from ivm.expr.implementation import Volatility
from ivm.expr.nodes import And, Call, Case, Column, Const, Expr
from ivm.expr.overloads import plain
from ivm.expr.registry import CastContext, display_name
from ivm.expr.resolve import Resolver
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Accumulator, Fold, SortKey
from ivm.types import BOOL, FLOAT8, INT2, INT4, INT8, NUMERIC, SqlType

_SUM_TYPES = {INT2.oid: INT8, INT4.oid: INT8, INT8.oid: NUMERIC, NUMERIC.oid: NUMERIC, FLOAT8.oid: FLOAT8}


class Work:
    """Equal values and equal accumulators are computed once. A value may read those before it."""

    def __init__(self, ids: ColumnIds, resolver: Resolver) -> None:
        self.ids = ids
        self.over_frames = False
        self.resolver = resolver
        self.values: dict[Expr, Column] = {}
        self.accumulators: dict[Accumulator, Accumulator] = {}

    def column(self, expr: Expr) -> Column:
        if expr not in self.values:
            if isinstance(expr, Column) and expr in self.values.values():
                return expr
            name = expr.name if isinstance(expr, Column) else "argument"
            self.values[expr] = self.ids.new(name, expr.type)
        return self.values[expr]

    def output(self, anonymous: Accumulator) -> Column:
        if anonymous not in self.accumulators:
            output = self.ids.like(anonymous.output)
            self.accumulators[anonymous] = msgspec.structs.replace(anonymous, output=output)
        return self.accumulators[anonymous].output


@dataclass(frozen=True, slots=True)
class Folds:
    """Makes accumulators under one call's FILTER, DISTINCT and ORDER BY."""

    work: Work
    filter: Expr | None = None
    distinct: bool = False
    order: tuple[SortKey, ...] = ()
    args: tuple[Column, ...] = ()  # What DISTINCT tells rows apart by.

    def argument(self, expr: Expr) -> Column:
        """Evaluated once for each row, and not for those that the filter drops if that would show."""
        if self.filter and can_raise(expr) and volatility(self.filter) is not Volatility.VOLATILE:
            expr = Case(expr.type, (self.filter, expr, Const(expr.type, None)))
        return self.work.column(expr)

    def where(self, condition: Expr) -> Folds:
        both = And(BOOL, (self.work.column(self.filter), condition)) if self.filter else condition
        return replace(self, filter=both)

    def cast(self, expr: Expr, type: SqlType) -> Expr:
        if expr.type.oid == type.oid:
            return expr
        converted = self.work.resolver.coerce(expr, type, CastContext.EXPLICIT)
        assert converted is not None
        return converted

    def operator(self, name: str, left: Expr, right: Expr) -> Expr:
        return self.work.resolver.operator(name, [left, right])

    def count(self, *args: Expr) -> Column:
        return self._fold(Fold.COUNT, INT8, args)

    def sum(self, term: Expr, type: SqlType | None = None) -> Column:
        """The term is computed from the call's arguments. With DISTINCT, once for each of their values."""
        args = (*self.args, term) if self.distinct and self.args != (term,) else (term,)
        return self._fold(Fold.SUM, type or _SUM_TYPES[term.type.oid], args)

    def exact_sum(self, term: Expr) -> Expr:
        """As a numeric, and not rounded even if the term is a float."""
        if term.type != FLOAT8:
            return self.cast(self.sum(term), NUMERIC)
        return self.sum(Call(NUMERIC, EXACT, (term,)) if self.work.over_frames else term, NUMERIC)

    def extreme(self, fold: Fold, arg: Expr) -> Column:
        return replace(self, distinct=False)._fold(fold, plain(arg.type), (arg,))

    def collect(self, function: str, type: SqlType, *args: Expr) -> Column:
        return self._fold(Fold.COLLECT, type, args, function)

    def _fold(self, fold: Fold, type: SqlType, args: Sequence[Expr], function: str | None = None) -> Column:
        work = self.work
        condition = work.column(self.filter) if self.filter else None
        output = Column(type, 0, display_name(function) if function else fold.value)
        order = self.order if function else ()
        columns = tuple(map(work.column, args))
        return work.output(Accumulator(fold, output, columns, condition, self.distinct, order, function))
