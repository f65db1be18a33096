"""A semi join to at most one row, by an inequality: WHERE x > (SELECT avg(x) FROM t).

Delta: the change's rows that pass the new bound, and the earlier rows between the old and the new.
State: the left rows in the order of the compared column, and the right row.
Cost:  the change, and the rows that the bound moves past.
"""

from bisect import bisect_left
from collections.abc import Iterator

from ivm.batches.layout import Key, layout
from ivm.batches.zset import Sizes, ZSet, as_list
from ivm.expr.evaluate import Evaluator
from ivm.expr.nodes import Column
from ivm.operators.step import NewTrace, Operator, Step, layout_of, positions_of
from ivm.plan import nodes
from ivm.plan.scalars import comparison
from storage.kernel.rows import Rows
from storage.trace import Trace, after_prefix

_NULLS = b"\xff"  # Where they start, after all values.


class Threshold(Operator):
    def __init__(self, node: nodes.Join, inputs: tuple[Operator, Operator], new_trace: NewTrace) -> None:
        test = node.condition and comparison(node.condition)
        assert test and isinstance(test.left, Column)
        self._left, self._right = inputs
        self._rows, self._row = new_trace(), new_trace()
        (position,) = positions_of([test.left], node.left.columns)
        self._layout = layout(tuple(column.type for column in node.left.columns), (Key(position),))
        self._right_columns, self._right_layout = node.right.columns, layout_of(node.right.columns)
        self._bound = Evaluator([test.right], node.right.columns)
        self._bound_layout = layout((test.right.type,), (Key(0),))
        self._keeps_greater = test.operator in (">", ">=")
        self._cuts_after_equals = test.operator in (">", "<=")

    def changes(self, step: Step) -> Iterator[ZSet]:
        before, row_before, change = step.state[self._rows], step.state[self._row], step.pile()
        for batch in self._right.changes(step):
            step.state.add(self._row, self._right_layout.encode(batch))
        for batch in self._left.changes(step):
            change.add(self._layout.encode(batch))
        for rows in change:
            step.state.add(self._rows, rows)
        after, row_after = step.state[self._rows], step.state[self._row]
        if after is before and row_after is row_before:
            return
        old, new = (
            self._cut(step, before, row_before.rows().negated()),
            self._cut(step, after, row_after.rows()),
        )
        start, stop = (new, _NULLS) if self._keeps_greater else (b"", new)
        for rows in change:
            if passing := rows.slice(bisect_left(rows, (start,)), bisect_left(rows, (stop,))):
                yield self._layout.decode(passing)
        if old == new:
            return
        size = step.pace.rows_allowed()
        for rows in before.scan(min(old, new), max(old, new), max_rows=size, max_bytes=Sizes.batch_bytes):
            step.pace.spend(len(rows))
            yield self._layout.decode(rows if (new < old) == self._keeps_greater else rows.negated())

    def _cut(self, step: Step, rows: Trace, right: Rows) -> bytes:
        """Where the passing rows meet the others. A bound that fails is an error only if there are rows."""
        nothing_passes = _NULLS if self._keeps_greater else b""
        if not right or not next(rows.scan(max_rows=1, max_bytes=Sizes.batch_bytes), None):
            return nothing_passes
        row = self._right_layout.decode(right)
        (bound,), _ = step.evaluate(self._bound, row, self._right_columns)
        if as_list(bound, self._bound.kinds[0]) == [None]:
            return nothing_passes
        key = self._bound_layout.encode_keys(ZSet.of([bound], self._bound.kinds, 1))[0][0]
        return after_prefix(key) or _NULLS if self._cuts_after_equals else key
