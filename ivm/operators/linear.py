"""Operators that treat each row by itself: the change to their output is their output for the change."""

from collections.abc import Iterable, Iterator, Sequence
from operator import methodcaller

from ivm.batches.parts import in_parts
from ivm.batches.zset import Sizes, ZSet, is_true
from ivm.expr.evaluate import Evaluator, as_filter
from ivm.expr.nodes import Column, Expr
from ivm.operators.step import Operator, Step, layout_of, positions_of, without
from ivm.plan.nodes import Columns
from storage.memory import OutOfMemory


class _Evaluating(Operator):
    _input: Operator

    def changes(self, step: Step) -> Iterator[ZSet]:
        for batch in self._input.changes(step):
            if len(batch.weights) > Sizes.small:
                yield from self._bounded(step, batch)
            elif len((output := self._output(step, batch)).weights):
                yield output

    def _bounded(self, step: Step, batch: ZSet) -> Iterable[ZSet]:
        """An expression may make far more of a row than it was given."""
        try:
            return in_parts(self._output(step, batch))
        except OutOfMemory:
            if len(batch) == 1:
                raise
        size = -(-len(batch) // 8)
        parts = (batch.slice(start, start + size) for start in range(0, len(batch), size))
        return (output for part in parts for output in self._bounded(step, part))

    def _output(self, step: Step, batch: ZSet) -> ZSet:
        raise NotImplementedError


class Filter(_Evaluating):
    def __init__(self, input: Operator, columns: Columns, predicate: Expr) -> None:
        self._input = input
        self._columns = columns
        self._predicate = Evaluator([as_filter(predicate)], columns)

    def _output(self, step: Step, batch: ZSet) -> ZSet:
        (holds,), _ = step.evaluate(self._predicate, batch, self._columns)
        return batch.filter(is_true(holds))


class Project(_Evaluating):
    def __init__(self, input: Operator, columns: Columns, exprs: Sequence[Expr]) -> None:
        self._input = input
        self._columns = columns
        self._exprs = Evaluator(exprs, columns)

    def _output(self, step: Step, batch: ZSet) -> ZSet:
        results, failures = step.evaluate(self._exprs, batch, self._columns)
        output = ZSet(results, self._exprs.kinds, batch.weights)
        return without(output, failures) if failures else output


class Select(Operator):
    """A projection that computes nothing."""

    def __init__(self, input: Operator, positions: Sequence[int]) -> None:
        self._input = input
        self._select = methodcaller("select", positions)

    def changes(self, step: Step) -> Iterator[ZSet]:
        return map(self._select, self._input.changes(step))


def projection(input: Operator, columns: Columns, exprs: Sequence[Expr]) -> Operator:
    named = {expr.id: expr for expr in exprs if isinstance(expr, Column)}
    if len(named) < len(exprs):  # Then its rows may be wider than its input's.
        return Project(input, columns, exprs)
    return Select(input, positions_of(named.values(), columns))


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
