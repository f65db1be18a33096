"""Window functions in a one-shot query: sort, then compute whole partitions, many at a time."""

from collections.abc import Iterator

import numpy as np

from ivm.batches.layout import Key, layout
from ivm.batches.pile import afford_rows, whole_keys
from ivm.batches.zset import Sizes, ZSet, from_numbers
from ivm.operators.step import Operator, Step
from ivm.operators.window.calls import Calls
from ivm.operators.window.loops import key_changes
from ivm.operators.window.stretches import Stretches
from ivm.plan import nodes
from ivm.types import INT8
from storage.kinds import Kind

_NO_ANCHORS = np.empty(0, np.int64)


class WindowOnce(Operator):
    def __init__(self, node: nodes.Window, input: Operator, *, insert_only: bool) -> None:
        self._input = input
        self._calls = calls = Calls(node, maintained=False)
        # Peers stay as they came, as they mostly do in PostgreSQL. A retraction could not then find its row.
        self._stable = insert_only
        types, order = calls.input_types, calls.order
        if self._stable:
            types, order = (*types, INT8), (*order, Key(len(types)))
        self._layout = layout(types, calls.partition, order)

    def changes(self, step: Step) -> Iterator[ZSet]:
        calls, pile, seen = self._calls, step.pile(), 0
        calls.check_offsets(step)
        for batch in self._input.changes(step):
            if self._stable:
                batch = batch.extend([from_numbers(np.arange(seen, seen := seen + len(batch)))], [Kind.INT64])
            pile.add(self._layout.encode(batch))
        for rows in whole_keys(iter(pile)):
            step.pace.spend(count := int(rows.weights.sum()))
            if count > len(rows):
                afford_rows(int(rows.sizes @ rows.weights), count)
                rows = rows.take(np.arange(len(rows)).repeat(rows.weights)).with_weights(
                    np.ones(count, np.int64)
                )
            batch = self._layout.decode(rows, range(len(calls.input_types)))
            bounds = np.append(key_changes(rows).nonzero()[0], count)
            over = Stretches(step, batch, bounds, _NO_ANCHORS, calls.peers)
            batch = batch.extend(calls.results(over, [], over.place), calls.result_kinds)
            for start in range(0, count, Sizes.batch_rows):
                yield from calls.output(step, batch.slice(start, start + Sizes.batch_rows))
