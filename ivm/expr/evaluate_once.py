"""Evaluates expressions that call users' code, a column at a time, and never twice for one row.

Other expressions start again row by row when one fails. Here that would repeat calls, each with a round trip.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from ivm.batches.zset import Ints, Mask, as_array, as_list, present, repeat, spread
from ivm.errors import SqlError
from ivm.expr.analysis import implementation_of
from ivm.expr.evaluate_arrays import Frame, Uniform
from ivm.expr.evaluate_rows import Bindings, compile_physical
from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.nodes import Call, Column, Expr, Try
from ivm.types import definition


class TolerantFrame(Frame):
    """A row that fails is noted in `failures`, under its number in `rows`, and goes on as null."""

    def __init__(
        self,
        column: Callable[[Column], pa.Array],
        rows: Ints,
        bindings: Bindings,
        failures: dict[int, SqlError],
    ) -> None:
        super().__init__(column, len(rows), bindings)
        self._rows = rows
        self._failures = failures

    def _only(self, rows: Ints) -> Frame:
        if len(rows) == self._count:
            return self
        return TolerantFrame(partial(self._taken, rows), self._rows[rows], self._bindings, self._failures)

    def _taken(self, rows: Ints, column: Column) -> pa.Array:
        return self.array(column).take(rows)

    def _compute(self, expr: Expr) -> pa.Array | Uniform:
        if not isinstance(expr, Try):
            return super()._compute(expr)
        caught: dict[int, SqlError] = {}
        values = TolerantFrame(self._column, np.arange(self._count), self._bindings, caught).array(
            expr.args[0]
        )
        if not caught:
            return values
        rows, kind = np.array(sorted(caught)), definition(expr.type).kind
        return as_array(spread(self._only(rows).array(expr.args[1]), rows, self._count, kind, values), kind)

    def _apply(self, call: Call, args: list[pa.Array | Uniform]) -> pa.Array | Uniform:
        found = implementation_of(call)
        if found.batch is not None:
            return self._in_one_request(call, found, args)
        try:
            return super()._apply(call, args)
        except SqlError:
            return self._row_by_row(call, args)

    def standing(self) -> Mask:
        return (
            ~np.isin(self._rows, list(self._failures)) if self._failures else np.ones(self._count, np.bool_)
        )

    def _in_one_request(self, call: Call, found: Implementation, args: list[pa.Array | Uniform]) -> pa.Array:
        assert found.batch is not None
        arrays = [self._spread(arg, expr.type) for arg, expr in zip(args, call.args, strict=True)]
        wanted, kind = self.standing(), definition(call.type).kind
        for array in arrays if found.strict else ():
            if (given := present(array)) is not None:
                wanted &= given
        places = wanted.nonzero()[0]
        if found.volatility is Volatility.VOLATILE:
            self._repeatable = False
        is_constant = found.volatility is not Volatility.VOLATILE and all(
            isinstance(a, Uniform) for a in args
        )
        asked = places[:1] if is_constant else places
        if len(asked) < self._count:
            arrays = [array.take(asked) for array in arrays]
        values, failures = found.batch(self._bindings, arrays, len(asked)) if len(asked) else ([], {})
        if len(asked) < len(places):
            values = repeat(as_list(values, kind)[0], len(places), kind)
            failures = dict.fromkeys(range(len(places)), failures[0]) if failures else {}
        for index, error in failures.items():
            self._failures[int(self._rows[places[index]])] = error
        return as_array(spread(values, places, self._count, kind), kind)

    def _row_by_row(self, call: Call, args: list[pa.Array | Uniform]) -> pa.Array:
        """For a built-in function that has failed on some row."""
        names = [Column(expr.type, place, "") for place, expr in enumerate(call.args)]
        function = compile_physical(Call(call.type, call.function, tuple(names)), {a.id: a.id for a in names})
        columns = [
            as_list(self._spread(arg, name.type), definition(name.type).kind)
            for arg, name in zip(args, names, strict=True)
        ]
        results = [None] * self._count
        for index in self.standing().nonzero()[0].tolist():
            try:
                results[index] = function([column[index] for column in columns], self._bindings)
            except SqlError as error:
                self._failures[int(self._rows[index])] = error.with_traceback(None)
        return as_array(results, definition(call.type).kind)
