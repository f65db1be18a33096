"""Rows that wait for something outside the tick to answer them.

An operator keeps its rows by time of arrival and by what they ask. The server reads the first of them, finds
the answers on a thread, and commits those, in any order, with a mark on each row that they answer. In that
commit's tick the operator takes the marked rows out, and emits the results. Both steps are durable, so after
a crash a question may be asked again, but no row is ever answered twice.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ivm.batches.layout import keys_at, layout
from ivm.batches.zset import Sizes, ZSet, repeat
from ivm.expr.nodes import Column
from ivm.operators.step import NewTrace, Operator, Step, positions_of
from ivm.operators.time.timeline import read_range
from ivm.types import INT8
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace


def first_rows(trace: Trace, count: int) -> Rows | None:
    return next(trace.scan(max_rows=count, max_bytes=Sizes.batch_bytes), None)


def take_out(step: Step, trace_id: int, rows: Rows) -> None:
    """A queue that has drained keeps no cancelled rows."""
    step.state.add(trace_id, rows.negated())
    if first_rows(step.state[trace_id], 1) is None:
        step.state.changed[trace_id] = EMPTY


class Questions:
    def __init__(self, columns: Sequence[Column], arguments: Sequence[Column], new_trace: NewTrace) -> None:
        self.waiting, self.marks, self._answers = new_trace(), new_trace(), new_trace()
        self.types = tuple(each.type for each in arguments)
        self._width = len(columns)
        self._arguments = positions_of(arguments, columns)
        self._layout = layout(
            (*(each.type for each in columns), INT8), keys_at([self._width, *self._arguments])
        )

    # For the operator

    def wait(self, step: Step, batch: ZSet) -> None:
        """Each tick's time is later than the last, so a row never slips under a mark that is on its way."""
        stamped = batch.extend([repeat(step.clock.now, len(batch), Kind.INT64)], [Kind.INT64])
        step.state.add(self.waiting, self._layout.encode(stamped))

    def answered(self, step: Step) -> Iterator[tuple[ZSet, Trace]]:
        """Takes out the rows that this tick brings answers for, each batch with all those answers."""
        if not step.state[self.marks].runs:
            return
        answers = step.state[self._answers]
        for marked in read_range(step, self.marks, b"", None):
            if rows := marked.with_weights(step.state[self.waiting].weights_of(marked)):
                take_out(step, self.waiting, rows)
                yield self._layout.decode(rows, range(self._width)), answers
        step.state.changed[self.marks] = step.state.changed[self._answers] = EMPTY

    # For the server

    def arguments(self, waiting: Rows) -> ZSet:
        return self._layout.decode(waiting, self._arguments)

    def oldest(self, waiting: Trace) -> int | None:
        """When the first row arrived."""
        first = first_rows(waiting, 1)
        return None if first is None else int(self._layout.decode_values(first)[-1])

    def answer(self, changes: Workspace, waiting: Rows, answers: Sequence[Rows]) -> None:
        changes.add(self.marks, waiting)
        for rows in answers:
            changes.add(self._answers, rows)


class Asker(Operator):
    questions: Questions
