"""The rows of a step's table arguments, as one stream in their order of arrival.

Row numbers come from one counter for all tables, so they give that order if all of a step's rows have them.
Otherwise each commit has a step to itself, and within it rows go by time, and then by argument.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.zset import Ints, Sizes, Vector, ZSet, as_ints, from_numbers, nulls
from ivm.catalog import Catalog
from ivm.operators.scan import is_in_order
from ivm.operators.step import Operator, Step, positions_of
from ivm.operators.time.timeline import NO_TIME, times_of
from ivm.plan import nodes
from ivm.plan.deliveries import keyed_with_numbers
from ivm.types import INT8

_MOST_ROWS = 16_384  # The child holds them all as Python objects, and their keys' state too.
_TABLE, _TIME, _KEYS = 1, 4, 5  # Positions in its batches.


class Intake:
    """Its batches have what they are sorted by, the time, the key, and the columns of every table."""

    def __init__(
        self, node: nodes.Process, inputs: Sequence[Operator], insert_only: Sequence[bool], catalog: Catalog
    ) -> None:
        self._node = node
        self._inputs = inputs
        self._insert_only = insert_only
        self._all_numbered = all(each.arrival for each in node.tables)
        self._keyed = keyed_with_numbers(node, catalog)
        stored = [*node.keys, *(column for each in node.tables for column in each.columns)]
        self._layout = layout((INT8,) * _KEYS + tuple(each.type for each in stored), keys_at(range(_TIME)))
        ends = accumulate((len(each.columns) for each in node.tables), initial=_KEYS + len(node.keys))
        self._spans = [range(start, stop) for start, stop in pairwise(ends)]

    def keys(self, batch: ZSet) -> ZSet:
        return batch.select(range(_KEYS, self._spans[0].start))

    @staticmethod
    def tables(batch: ZSet) -> Ints:
        return as_ints(batch.columns[_TABLE])

    @staticmethod
    def times(batch: ZSet) -> Vector:
        return batch.columns[_TIME]

    def rows(self, batch: ZSet, table: int) -> ZSet:
        """Just one table's columns."""
        return batch.select(self._spans[table])

    def batches(self, step: Step) -> Iterator[ZSet]:
        """Retractions come first. Every weight is +1 or -1."""
        pile = step.pile()
        by_number = self._all_numbered and all(is_in_order(each, step) for each in self._keyed)
        for table, input in enumerate(self._inputs):
            count = 0
            for batch in input.changes(step):
                if batch := self._timed(step, table, batch):
                    pile.add(self._layout.encode(self._widened(table, batch, count, by_number)))
                    count += len(batch)
        most = min(_MOST_ROWS, Sizes.batch_rows)
        for sign in (+1,) if all(self._insert_only) else (-1, +1):
            for rows in filter(None, (each.signed(sign) for each in pile)):
                ends = np.abs(rows.weights).cumsum()
                for start in range(0, int(ends[-1]), most):
                    places = ends.searchsorted(np.arange(start, min(start + most, int(ends[-1]))), "right")
                    step.pace.spend(len(places))
                    yield self._layout.decode(rows.take(places)).with_weights(np.full(len(places), sign))

    def _timed(self, step: Step, table: int, batch: ZSet) -> ZSet:
        argument, columns = self._node.tables[table], self._node.inputs[table].columns
        if (
            argument.time is None
            or (real := times_of(batch.columns[columns.index(argument.time)])[1]) is None
        ):
            return batch
        shown = batch.select(positions_of(argument.columns, columns))
        step.reject(shown.filter(~real), argument.columns, NO_TIME)
        return batch.filter(real)

    def _widened(self, table: int, batch: ZSet, earlier: int, by_number: bool) -> ZSet:
        argument, columns, count = self._node.tables[table], self._node.inputs[table].columns, len(batch)
        zeros = from_numbers(np.zeros(count, np.int64))
        time, number = (
            zeros if each is None else batch.columns[columns.index(each)]
            for each in (argument.time, argument.arrival)
        )
        # A place of its own would keep a row from cancelling against its retraction.
        place = from_numbers(np.arange(earlier, earlier + count)) if self._insert_only[table] else zeros
        first = number if by_number else time
        vectors = [first, from_numbers(np.full(count, table)), number, place, time]
        vectors += batch.select(positions_of(argument.keys, columns)).columns
        for other, span in enumerate(self._spans):
            if other == table:
                vectors += batch.select(positions_of(argument.columns, columns)).columns
            else:
                vectors += (nulls(count, self._layout.kinds[at]) for at in span)
        return ZSet(vectors, self._layout.kinds, batch.weights)
