"""Gathers a query's aggregate calls, and builds the node that computes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ivm.expr.aggregates import hypothetical
from ivm.expr.aggregates.definitions import Define, resolve
from ivm.expr.aggregates.folds import Folds, Work
from ivm.expr.nodes import Column, Const, Expr
from ivm.expr.resolve import Resolver
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Aggregate, Frame, Plan, SortKey, WindowCall
from ivm.plan.tree import extend, layers, rename


class Grouping:
    def __init__(self, ids: ColumnIds, resolver: Resolver) -> None:
        self._work = Work(ids, resolver)

    @property
    def inputs(self) -> list[Expr]:
        """What the calls evaluate for each row."""
        return list(self._work.values)

    def call(
        self,
        name: str,
        args: Sequence[Expr],
        *,
        distinct: bool,
        filter: Expr | None,
        order: Sequence[tuple[Expr, bool, bool]] = (),
        direct_args: Sequence[Expr] = (),
        define: Define | None = None,
    ) -> Expr:
        """The call's value, over the columns of `build`. `order` has (key, descending, nulls first).

        A user's aggregate comes with its `define`, and with arguments of the right types.
        """
        folds = Folds(self._work, filter, distinct)
        if name in hypothetical.NAMES:
            return hypothetical.place(name, folds, direct_args, order)
        define, typed = (
            (define, args) if define else resolve(name, [*direct_args, *args], self._work.resolver)
        )
        if name == "count" and not distinct and typed and isinstance(typed[0], Const):
            typed = typed if typed[0].stored is None else []
        columns = tuple(map(folds.argument, typed))
        keys = tuple(SortKey(folds.argument(key), *direction) for key, *direction in order)
        return define(replace(folds, order=keys, args=columns), *columns)

    def build(self, input: Plan, keys: Sequence[tuple[Column, Expr]]) -> Aggregate:
        present = set(input.columns)
        values = self._work.values
        passed = {
            column: expr for expr, column in values.items() if isinstance(expr, Column) and expr in present
        }
        computed = [(column, expr) for column, expr in keys if column != expr]
        computed += [
            (column, rename(expr, passed)) for expr, column in values.items() if column not in passed
        ]
        for layer in layers(computed):
            input = extend(input, layer)
        accumulators = rename(tuple(self._work.accumulators.values()), passed)
        return Aggregate(input, tuple(column for column, _ in keys), accumulators)

    def window(
        self,
        name: str,
        args: Sequence[Expr],
        *,
        filter: Expr | None,
        frame: Frame,
        define: Define | None = None,
    ) -> tuple[Expr, list[tuple[Column, Expr]], list[WindowCall]]:
        """One call over a frame: its value, the columns to add to each row in `layers`, and its folds."""
        self._work.over_frames = True
        value = self.call(name, args, distinct=False, filter=filter, define=define)
        calls = [
            WindowCall(each.fold.value, each.output, each.args, each.filter, frame, each.function)
            for each in self._work.accumulators.values()
        ]
        return value, [(column, expr) for expr, column in self._work.values.items()], calls
