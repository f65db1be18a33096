"""Operators that treat each row by itself: the change to their output is their output for the change."""

from collections.abc import Iterator, Sequence

from ivm.expr.evaluate import Evaluator, as_filter
from ivm.expr.nodes import Expr
from ivm.operators.step import Operator, Step, layout_of, without
from ivm.plan.nodes import Columns
from ivm.zset import ZSet, is_true


class Filter(Operator):
    def __init__(self, input: Operator, columns: Columns, predicate: Expr) -> None:
        self._input = input
        self._columns = columns
        self._predicate = Evaluator([as_filter(predicate)], columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        for batch in self._input.changes(step):
            (holds,), _ = step.evaluate(self._predicate, batch, self._columns)
            if kept := batch.filter(is_true(holds)):
                yield kept


class Project(Operator):
    def __init__(self, input: Operator, columns: Columns, exprs: Sequence[Expr]) -> None:
        self._input = input
        self._columns = columns
        self._exprs = Evaluator(exprs, columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        for batch in self._input.changes(step):
            results, failures = step.evaluate(self._exprs, batch, self._columns)
            output = ZSet(results, self._exprs.kinds, batch.weights)
            if not failures or (output := without(output, failures)):
                yield output


class Union(Operator):
    def __init__(self, inputs: Sequence[Operator]) -> None:
        self._inputs = inputs

    def changes(self, step: Step) -> Iterator[ZSet]:
        for input in self._inputs:
            yield from input.changes(step)


class Shared(Operator):
    """Steps its input once, however many operators read it."""

    def __init__(self, input: Operator, columns: Columns) -> None:
        self._input = input
        self._layout = layout_of(columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        if self not in step.shared:
            pile = step.pile()
            for batch in self._input.changes(step):
                pile.add(self._layout.encode(batch))
            step.shared[self] = pile
        for rows in step.shared[self]:
            step.pace.spend(len(rows))
            yield self._layout.decode(rows)
