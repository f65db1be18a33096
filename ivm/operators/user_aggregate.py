"""An aggregate in Python that is told only of the rows that come and go.

State: in each group's row, the attributes of its instance. Rows that `accumulate` has refused are kept with
their errors, so that retracting one cancels its error and is not passed on.
"""

from collections.abc import Sequence

import numpy as np

from ivm.batches.layout import layout
from ivm.batches.zset import Ints, Vector, ZSet, as_ints, as_list, spread
from ivm.errors import error_from, error_text
from ivm.operators.accumulators import Accumulator, Change
from ivm.operators.step import NewTrace, Step, layout_of
from ivm.plan import nodes
from ivm.python.host import run
from ivm.python.keys import callee_of
from ivm.types import BYTEA, INT8, TEXT
from storage.kinds import Kind


class UserAggregate(Accumulator):
    may_fail = True

    def __init__(self, spec: nodes.Accumulator, node: nodes.Aggregate, new_trace: NewTrace) -> None:
        super().__init__(spec, node, new_trace)
        assert spec.function is not None
        self.types = (spec.output.type, BYTEA, INT8, TEXT)
        self._code = callee_of(spec.function).code
        self._arg_types = tuple(arg.type for arg in spec.args)
        self._refused = new_trace()
        self._row_layout = layout_of(self._columns)
        self._refused_layout = layout((*(each.type for each in self._columns), TEXT))

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        if step.state[self._refused].runs:
            rows = self._without_refused(step, rows)
        size = len(change.keys)
        order = np.lexsort((rows.weights > 0, groups))
        order = order[rows.weights[order] != 0]
        rows, bounds = rows.take(order), groups[order].searchsorted(np.arange(size + 1))
        counts = np.zeros(size, np.int64)
        counts[change.old_groups] = as_ints(old[2])
        step.pace.spend(len(rows))
        (results, failures), states, counts, refused = run(
            self._code,
            step.expect_delay,
            "server.python.child.aggregates:update",
            self._code.name,
            self._arg_types,
            self.types[0],
            list(rows.columns[self._first_arg :]),
            rows.weights.tolist(),
            bounds.tolist(),
            as_list(spread(old[1], change.old_groups, size, Kind.BYTES), Kind.BYTES),
            counts.tolist(),
        )
        if refused:
            failed = rows.take(np.fromiter(refused, np.int64))
            self._record(step, failed.extend([list(map(error_text, refused.values()))], [Kind.TEXT]))
        errors = [error_text(failures[group]) if group in failures else None for group in range(size)]
        return [results, states, counts, errors]

    def _record(self, step: Step, failed: ZSet) -> None:
        errors = map(error_from, as_list(failed.columns[-1], Kind.TEXT))
        step.fail(failed.select(range(len(self._columns))), self._columns, dict(enumerate(errors)))
        step.state.add(self._refused, self._refused_layout.encode(failed))

    def _without_refused(self, step: Step, rows: ZSet) -> ZSet:
        """Cancels the errors of retracted rows that were refused, and takes those from the weights."""
        weights, gone = rows.weights.copy(), (rows.weights < 0).nonzero()[0]
        if not len(gone):
            return rows
        keys, places, _ = self._row_layout.encode(rows.take(gone)).under(b"").after_key().group()
        found, starts = step.state[self._refused].lookup(keys, whole_keys=False)
        left = found.weights.copy()
        for at in (starts[places + 1] > starts[places]).nonzero()[0]:
            for stored in range(starts[places[at]], starts[places[at] + 1]):
                copies = min(left[stored], -weights[gone[at]])
                left[stored] -= copies
                weights[gone[at]] += copies
        cancelled = self._refused_layout.decode(found).with_weights(left - found.weights)
        if cancelled := cancelled.filter(cancelled.weights != 0):
            self._record(step, cancelled)
        return rows.with_weights(weights)

    def holds_anything(self, columns: Sequence[Vector]) -> bool:
        return False  # It sees a tick's changes to a group together.
