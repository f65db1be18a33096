"""Set-returning functions: each input row beside each row that its calls give. Linear, so it has no state."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

import numpy as np

from ivm.batches.layout import kinds_of
from ivm.batches.parts import taken_in_parts
from ivm.batches.zset import Sizes, Vector, ZSet, as_array, present
from ivm.errors import SqlError
from ivm.expr.analysis import call_blocks, calls_users_code, implementation_of
from ivm.expr.evaluate import Evaluator
from ivm.expr.evaluate_arrays import physical_values, try_vector, working_values
from ivm.operators.step import Operator, Step, without
from ivm.plan import nodes

_CALLS_AT_ONCE = 2048  # Of a user's function, all of whose rows are in memory together.


class Expand(Operator):
    def __init__(self, node: nodes.Expand, input: Operator) -> None:
        self._node = node
        self._input = input
        self._functions = [implementation_of(call) for call in node.calls]
        self._blocks = any(map(call_blocks, node.calls))
        self._args = [arg for call in node.calls for arg in call.args]
        self._calls_users_code = any(map(calls_users_code, self._args))
        self._evaluator = Evaluator(self._args, node.input.columns)
        self._types = [column.type for column in node.columns[len(node.input.columns) :]]
        self._kinds = kinds_of(self._types)

    def changes(self, step: Step) -> Iterator[ZSet]:
        for batch in self._batches(step):
            if self._blocks:
                step.expect_delay()
            results, failures = step.evaluate(self._evaluator, batch, self._node.input.columns)
            args = ZSet(results, self._evaluator.kinds, batch.weights)
            if failures:
                batch, args = without(batch, failures), without(args, failures)
            for sources, columns in self._by_column(step, args) or self._by_row(step, batch, args):
                step.pace.spend(len(sources))
                if len(places := np.asarray(sources, np.int64)):
                    for part in taken_in_parts((batch, places)):
                        yield batch.take(places[part]).extend([each[part] for each in columns], self._kinds)

    def _batches(self, step: Step) -> Iterator[ZSet]:
        batches = self._input.changes(step)
        if not self._calls_users_code:
            return batches
        return (
            each.slice(at, at + _CALLS_AT_ONCE)
            for each in batches
            for at in range(0, len(each), _CALLS_AT_ONCE)
        )

    def _by_column(self, step: Step, args: ZSet) -> Iterable[tuple[Any, list[Vector]]] | None:
        function, *others = self._functions
        if (
            others
            or self._node.ordinality
            or not args
            or any(present(arg) is not None for arg in args.columns)
        ):
            return None
        leading = [step.environment] if function.uses_environment else []
        arrays = [*leading, *map(as_array, args.columns, args.kinds)]
        found: Iterable[tuple[Any, list[Vector]]] | None = try_vector(function, arrays)
        return found

    def _by_row(self, step: Step, batch: ZSet, args: ZSet) -> Iterator[tuple[Any, list[Vector]]]:
        columns = [
            working_values(vector, arg.type) for vector, arg in zip(args.columns, self._args, strict=True)
        ]
        sources: list[int] = []
        rows: list[tuple[Any, ...]] = []
        limit = step.pace.rows_allowed()
        for index in range(len(batch)):
            try:
                for row in self._rows_for(step, [column[index] for column in columns]):
                    sources.append(index)
                    rows.append(row)
                    if len(rows) >= limit:
                        yield sources, self._columns(rows)
                        sources, rows = [], []
            except SqlError as error:
                step.fail(batch, self._node.input.columns, {index: error})
        if rows:
            yield sources, self._columns(rows)

    def _rows_for(self, step: Step, values: list[Any]) -> Iterator[tuple[Any, ...]]:
        sets: list[Iterable[tuple[Any, ...]]] = []
        for call, function in zip(self._node.calls, self._functions, strict=True):
            own, values = values[: len(call.args)], values[len(call.args) :]
            leading = [step.environment] if function.uses_environment else []
            sets.append(
                () if function.strict and any(v is None for v in own) else function.row(*leading, *own)
            )
        paddings = [(None,) * len(output) for output in self._node.outputs]
        for place, parts in enumerate(zip_longest(*sets), 1):
            row = [value for part, nulls in zip(parts, paddings, strict=True) for value in part or nulls]
            yield (*row, place) if self._node.ordinality else tuple(row)

    def _columns(self, rows: list[tuple[Any, ...]]) -> list[Vector]:
        columns = list(map(physical_values, map(list, zip(*rows, strict=True)), self._types))
        return columns if len(rows) <= Sizes.small else list(map(as_array, columns, self._kinds))
