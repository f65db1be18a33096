"""Evaluates expressions over batches, and ahead of time where they are constant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ivm.batches.zset import Sizes, Vector, ZSet, as_array, as_list, concat
from ivm.environment import Environment, Locale
from ivm.errors import SqlError
from ivm.expr.analysis import call_blocks, calls_users_code, can_raise, implementation_of, volatility
from ivm.expr.evaluate_arrays import Frame
from ivm.expr.evaluate_once import TolerantFrame
from ivm.expr.evaluate_rows import Bindings, RowFunction, compile_physical, compile_working
from ivm.expr.implementation import Volatility
from ivm.expr.nodes import And, Call, Case, Coalesce, Column, Const, Expr, IsNull, Not, Or, Relabel, rewrite
from ivm.expr.resolve import set_columns
from ivm.types import BOOL, definition

__all__ = [
    "UNBOUND",
    "Evaluator",
    "as_filter",
    "can_raise",
    "evaluate_constant",
    "fold_constants",
    "volatility",
]

_TRIAL_ROWS = 256
_FALSE = Const(BOOL, False)


class Evaluator:
    """Some expressions over batches that have the given columns."""

    def __init__(self, exprs: Sequence[Expr], columns: Sequence[Column]) -> None:
        self.kinds = [definition(expr.type).kind for expr in exprs]
        self._positions = {column.id: position for position, column in enumerate(columns)}
        # An expression that only names a column passes it on untouched.
        self._sources = [self._positions[expr.id] if isinstance(expr, Column) else None for expr in exprs]
        self._computed = [expr for expr in exprs if not isinstance(expr, Column)]
        self._calls_users_code = any(map(calls_users_code, self._computed))

    def __call__(
        self, batch: ZSet, bindings: Bindings, on_error: Callable[[int, SqlError], None] | None = None
    ) -> list[Vector]:
        """A row that fails is reported by its index, and gives nulls. With no `on_error`, it raises."""
        if not self._computed:
            computed: list[Vector] = []
        elif self._calls_users_code and on_error is None and len(batch) > 16 * _TRIAL_ROWS:
            # A function that fails on every row is found out before it has been called for them all.
            first, rest = batch.slice(0, _TRIAL_ROWS), batch.slice(_TRIAL_ROWS, len(batch))
            parts = zip(self._once(first, bindings, None), self._once(rest, bindings, None), strict=True)
            kinds = (definition(expr.type).kind for expr in self._computed)
            computed = list(map(concat, parts, kinds))
        elif self._calls_users_code:
            computed = self._once(batch, bindings, on_error)
        elif len(batch) <= Sizes.small:
            computed = self._by_row(batch, bindings, on_error)
        else:
            try:
                computed = self._by_column(batch, bindings)
            except SqlError:
                computed = self._by_row(batch, bindings, on_error)
        computed.reverse()
        return [computed.pop() if source is None else batch.columns[source] for source in self._sources]

    @cached_property
    def _functions(self) -> list[RowFunction]:
        return [compile_physical(expr, self._positions) for expr in self._computed]

    def _by_row(
        self, batch: ZSet, bindings: Bindings, on_error: Callable[[int, SqlError], None] | None
    ) -> list[Vector]:
        functions, results = self._functions, []
        rows = (
            zip(*map(as_list, batch.columns, batch.kinds), strict=True)
            if batch.columns
            else [()] * len(batch)
        )
        for index, row in enumerate(rows):
            try:
                results.append([function(row, bindings) for function in functions])
            except SqlError as error:
                if on_error is None:
                    raise
                on_error(index, error)
                results.append([None] * len(functions))
        return list(map(list, zip(*results, strict=True))) if results else [[] for _ in functions]

    def _by_column(self, batch: ZSet, bindings: Bindings) -> list[Vector]:
        frame = Frame(partial(self._column, batch), len(batch), bindings)
        return [frame.array(expr) for expr in self._computed]

    def _column(self, batch: ZSet, wanted: Column) -> Any:
        position = self._positions[wanted.id]
        return as_array(batch.columns[position], batch.kinds[position])

    def _once(
        self, batch: ZSet, bindings: Bindings, on_error: Callable[[int, SqlError], None] | None
    ) -> list[Vector]:
        if not batch:
            return [[] for _ in self._computed]
        failures: dict[int, SqlError] = {}
        frame = TolerantFrame(partial(self._column, batch), np.arange(len(batch)), bindings, failures)
        results = [frame.array(expr) for expr in self._computed]
        if not failures:
            return results
        for index in sorted(failures):
            if on_error is None:
                raise failures[index]
            on_error(index, failures[index])
        places = pa.array(np.arange(len(batch)), mask=~frame.standing())
        return [each.take(places) for each in results]


def as_filter(predicate: Expr) -> Expr:
    """In a filter, a null conjunct guards those after it just as a false one does."""
    if not isinstance(predicate, And) or not any(map(can_raise, predicate.args[1:])):
        return predicate
    guards = tuple(Coalesce(BOOL, (arg, _FALSE)) for arg in predicate.args[:-1])
    return And(BOOL, (*guards, predicate.args[-1]))


@dataclass(slots=True)
class Given:
    params: Sequence[Any]
    environment: Environment

    def expect_delay(self) -> None:
        pass


_DEFAULT_ENVIRONMENT = Environment(Locale())
UNBOUND = Given((), _DEFAULT_ENVIRONMENT)  # The bindings for immutable expressions.


def evaluate_constant(expr: Expr, params: Sequence[Any] = (), environment: Environment | None = None) -> Any:
    return compile_working(expr, {})((), Given(params, environment or _DEFAULT_ENVIRONMENT))


def fold_constants(expr: Expr) -> Expr:
    """What would raise is left alone: no row may ever reach it."""
    return rewrite(expr, _fold)


def _fold(expr: Expr) -> Expr:
    match expr:
        case And() | Or():
            return _fold_connective(expr)
        case Case(args=(Const(stored=holds), result, *rest)):
            if holds:
                return result
            return rest[0] if len(rest) == 1 else _fold(Case(expr.type, tuple(rest)))
        case Call():
            found = implementation_of(expr)
            if found.volatility is not Volatility.IMMUTABLE or call_blocks(expr) or set_columns(expr):
                return expr
        case Not() | IsNull() | Coalesce() | Relabel():
            pass
        case _:
            return expr
    if not all(isinstance(arg, Const) for arg in expr.args):
        return expr
    try:
        return Const.of(evaluate_constant(expr), expr.type)
    except SqlError:
        return expr


def _fold_connective(expr: And | Or) -> Expr:
    decisive, neutral = Const(BOOL, isinstance(expr, Or)), Const(BOOL, isinstance(expr, And))
    if decisive in expr.args:
        return decisive
    args = [inner for arg in expr.args for inner in (arg.args if isinstance(arg, type(expr)) else (arg,))]
    args = [arg for arg in args if arg != neutral]
    return type(expr)(BOOL, tuple(args)) if len(args) > 1 else args[0] if args else neutral
