"""All the calls of one Window node, and the columns that they add to a row."""

from collections.abc import Iterator

import numpy as np

from ivm.batches.layout import keys_at, kinds_of, layout
from ivm.batches.zset import Ints, Vector, ZSet, nulls, spread
from ivm.errors import error_text
from ivm.operators.step import Step, positions_of, without_failed
from ivm.operators.top_n import sort_keys
from ivm.operators.window import folds, functions
from ivm.operators.window.functions import Failures, Framed, Function
from ivm.operators.window.stretches import Stretches
from ivm.plan import nodes
from ivm.plan.nodes import Fold
from ivm.types import TEXT, SqlType, definition
from storage.kinds import Kind

_FUNCTIONS: dict[str, type[Function]] = {
    "row_number": functions.RowNumber,
    "rank": functions.Rank,
    "dense_rank": functions.DenseRank,
    "percent_rank": functions.Share,
    "cume_dist": functions.Share,
    "ntile": functions.Ntile,
    "lag": functions.Neighbour,
    "lead": functions.Neighbour,
    "first_value": functions.NthValue,
    "nth_value": functions.NthValue,
    "last_value": functions.LastValue,
    Fold.COUNT: folds.Count,
    Fold.SUM: folds.ExactSum,
    Fold.MIN: folds.Extreme,
    Fold.MAX: folds.Extreme,
    Fold.COLLECT: folds.Collect,
}


def _function_for(call: nodes.WindowCall, node: nodes.Window) -> Function:
    if call.function == Fold.SUM and definition(call.output.type).kind is Kind.FLOAT64:
        return folds.FloatSum(call, node)
    return _FUNCTIONS[call.function](call, node)


class Calls:
    def __init__(self, node: nodes.Window, *, maintained: bool) -> None:
        columns = node.input.columns
        self._columns = columns
        self._functions = [_function_for(call, node) for call in node.calls]
        self.input_types = tuple(column.type for column in columns)
        self.partition = keys_at(positions_of(node.partition, columns))
        self.order = sort_keys(node.order, columns)
        self.peers = layout(self.input_types, self.order)

        running = [each for each in self._functions if each.from_start]
        # Carries spare reading a partition from its start, unless one of the calls has to anyway.
        self.carrying = maintained and all(
            each.carry_types is not None and not each.to_end for each in running
        )
        self.reads_all = bool(running and not self.carrying) or any(each.to_end for each in self._functions)
        self.span = 2 * max(each.span for each in self._functions)
        self.carry_types: tuple[SqlType, ...] = ()
        self._carries: list[slice] = []
        for each in self._functions:
            start = len(self.carry_types)
            self.carry_types += (each.carry_types or ()) if self.carrying and each.from_start else ()
            self._carries.append(slice(start, len(self.carry_types)))

        # If any call may fail, a last column says how one did.
        self._may_fail = any(each.may_fail for each in self._functions)
        self.result_types = tuple(call.output.type for call in node.calls) + (TEXT,) * self._may_fail
        self.result_kinds = kinds_of(self.result_types)

    def check_offsets(self, step: Step) -> None:
        for each in self._functions:
            if isinstance(each, Framed):
                each.frame.check_offsets(step)

    def reach(self, over: Stretches) -> tuple[Ints, Ints]:
        """The range of rows that each row's results are read from, itself included."""
        start, stop = over.place, over.place + 1
        for each in self._functions:
            low, high = each.reach(over, carrying=self.carrying)
            start, stop = np.minimum(start, low), np.maximum(stop, high)
        return start, stop

    def results(self, over: Stretches, carried: list[Vector], wanted: Ints) -> list[Vector]:
        failures: Failures = {}
        columns = []
        for each, own in zip(self._functions, self._carries, strict=True):
            columns.append(each.results(over, carried[own], wanted, failures))
            over.step.pace.spend(0)
        if failures:
            places = sorted(failures)
            texts = [error_text(failures[at]) for at in places]
            columns.append(spread(texts, np.array(places), len(wanted), Kind.TEXT))
        elif self._may_fail:
            columns.append(nulls(len(wanted), Kind.TEXT))
        return columns

    def carries(self, over: Stretches, carried: list[Vector], wanted: Ints) -> list[Vector]:
        pairs = zip(self._functions, self._carries, strict=True)
        return [
            column
            for each, own in pairs
            if carried[own]
            for column in each.carries(over, carried[own], wanted)
        ]

    def output(self, step: Step, batch: ZSet) -> Iterator[ZSet]:
        """From rows of the input's columns and the results. A row that has failed is recorded instead."""
        if batch := without_failed(step, batch, len(self._columns) + len(self._functions), self._columns):
            yield batch
