"""Comparisons with now().

Delta: each changed row with its mark as it is now; and for each row that the bound has just passed, the
       change of its mark from false to true.
State: the rows that the bound has not passed, by value. And the bound, which never falls.
Cost:  the rows that are passed, which then go as a range.
"""

from collections.abc import Iterator

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.zset import ZSet, from_numbers, is_true, present, repeat
from ivm.expr.evaluate import Evaluator
from ivm.expr.nodes import Column
from ivm.operators.step import NewTrace, Operator, Step, Timed, layout_of, positions_of
from ivm.operators.time.timeline import drop_before, read_range
from ivm.plan import nodes
from ivm.plan.scalars import operate
from ivm.plan.time.now import NOW
from ivm.types.calendar import UNIX_EPOCH
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY, after_prefix


class Passed(Timed):
    def __init__(self, node: nodes.Passed, input: Operator, new_trace: NewTrace) -> None:
        self._node = node
        self._input = input
        self._waiting, self._reached = new_trace(), new_trace()
        columns, bound = node.input.columns, Column(node.bound.type, -2, "bound")
        (self._value,) = positions_of([node.value], columns)
        self._layout = layout(tuple(column.type for column in columns), keys_at([self._value]))
        self._bound_layout = layout_of([bound], 1)
        self._bound = Evaluator([node.bound], [NOW])
        test = operate("<=" if node.inclusive else "<", node.value, bound)
        self._test = Evaluator([test], [node.value, bound])

    def is_due(self, step: Step) -> bool:
        if not step.state[self._waiting].runs:
            return False
        old, new = self._bounds(step)
        return (
            next(
                step.state[self._waiting].scan(self._cut(old), self._cut(new), max_rows=1, max_bytes=1), None
            )
            is not None
        )

    def changes(self, step: Step) -> Iterator[ZSet]:
        old, new = self._bounds(step)
        if new is not old:
            step.state.changed[self._reached] = EMPTY.add(new)
            for rows in read_range(step, self._waiting, self._cut(old), self._cut(new)):
                batch = self._layout.decode(rows)
                for mark, weights in ((False, -batch.weights), (True, batch.weights)):
                    yield batch.with_weights(weights).extend(
                        [from_numbers(np.full(len(batch), mark))], [Kind.BOOL]
                    )
            drop_before(step, [self._waiting], self._cut(new))
        (bound,), (kind,) = self._bound_layout.decode_values(new), self._bound_layout.kinds
        for batch in self._input.changes(step):
            (marks,) = self._test(
                batch.select([self._value]).extend([repeat(bound, len(batch), kind)], [kind]), step
            )
            waits, known = ~is_true(marks), present(marks)
            step.state.add(
                self._waiting, self._layout.encode(batch.filter(waits if known is None else waits & known))
            )
            yield batch.extend([marks], [Kind.BOOL])

    def _bounds(self, step: Step) -> tuple[Rows, Rows]:
        """As of the last step, which the first has none of, and as of now."""
        value = self._bound(ZSet.of([[step.clock.now + UNIX_EPOCH]], [Kind.INT64], 1), step)
        old = step.state[self._reached].rows()
        new = self._bound_layout.encode(ZSet.of(value, self._bound_layout.kinds, 1))
        return old, new if self._cut(new) > self._cut(old) else old

    def _cut(self, bound: Rows) -> bytes:
        """Where the rows begin that it has not passed."""
        if not bound:
            return b""
        data, key_size, _ = bound[0]
        return after_prefix(data[:key_size]) or b"\xff" if self._node.inclusive else data[:key_size]
