"""Puts a one-shot query's result in order, and nets out whatever it retracted on the way."""

from collections.abc import Iterator

import numpy as np

from ivm.batches.layout import Key, layout
from ivm.batches.zset import ZSet, from_numbers
from ivm.operators.step import Operator, Step
from ivm.operators.top_n import sort_keys
from ivm.plan.nodes import Columns, SortKey
from ivm.types import INT8
from storage.kinds import Kind


class Sort(Operator):
    def __init__(
        self, input: Operator, columns: Columns, order: tuple[SortKey, ...], *, stable: bool
    ) -> None:
        """A stable sort keeps ties as they came, so it cannot take retractions."""
        self._input = input
        self._stable = stable
        self._positions = range(len(columns))
        types, keys = tuple(column.type for column in columns), sort_keys(order, columns)
        self._layout = layout((*types, INT8), (*keys, Key(len(types)))) if stable else layout(types, keys)

    def changes(self, step: Step) -> Iterator[ZSet]:
        pile, seen = step.pile(), 0
        for batch in self._input.changes(step):
            if self._stable:
                batch = batch.extend([from_numbers(np.arange(seen, seen := seen + len(batch)))], [Kind.INT64])
            pile.add(self._layout.encode(batch))
        for rows in pile:
            step.pace.spend(len(rows))
            yield self._layout.decode(rows, self._positions)
