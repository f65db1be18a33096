"""Rows that wait for something outside the tick to answer them.

An operator keeps its rows by time of arrival and by what they ask. The server reads the first of them, finds
the answers on a thread, and commits those with a mark of how far they reach. In that commit's tick the
operator takes the rows out, and emits the results. Both steps are durable, so after a crash a question may
be asked again, but no row is ever answered twice.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ivm.expr.nodes import Column
from ivm.layout import keys_at, layout
from ivm.operators.step import NewTrace, Step, positions_of
from ivm.operators.time.timeline import drop_before, read_range
from ivm.pile import batches_of
from ivm.types import BYTEA, INT8
from ivm.zset import Sizes, ZSet, repeat
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace

_MARK = layout((BYTEA,))
_ASKED_AT_ONCE = 8192


class Asked(NamedTuple):
    arguments: ZSet  # Each once.
    mark: bytes  # The rows that ask them are all before this key.


class Questions:
    def __init__(self, columns: Sequence[Column], arguments: Sequence[Column], new_trace: NewTrace) -> None:
        self.waiting, self.marks, self._answers = new_trace(), new_trace(), new_trace()
        self.types = tuple(each.type for each in arguments)
        self._width = len(columns)
        self._arguments = positions_of(arguments, columns)
        self._layout = layout(
            (*(each.type for each in columns), INT8), keys_at([self._width, *self._arguments])
        )
        self._by_argument = layout(self.types, keys_at(range(len(arguments))))

    # For the operator

    def wait(self, step: Step, batch: ZSet) -> None:
        """Each tick's time is later than the last, so a row never slips under a mark that is on its way."""
        stamped = batch.extend([repeat(step.clock.now, len(batch), Kind.INT64)], [Kind.INT64])
        step.state.add(self.waiting, self._layout.encode(stamped))

    def answered(self, step: Step) -> Iterator[tuple[ZSet, Trace]]:
        """Takes out the rows that this tick brings answers for, each batch with all those answers."""
        marks, answers = step.state[self.marks], step.state[self._answers]
        if not marks.runs:
            return
        (mark,) = _MARK.decode_values(next(batches_of(marks)))
        for rows in read_range(step, self.waiting, b"", mark):
            yield self._layout.decode(rows, range(self._width)), answers
        drop_before(step, [self.waiting], mark, exactly=True)
        step.state.changed[self.marks] = step.state.changed[self._answers] = EMPTY

    # For the server, which commits one answer at a time

    def open(self, waiting: Trace) -> Iterator[Asked]:
        for rows in waiting.scan(max_rows=min(_ASKED_AT_ONCE, Sizes.batch_rows), max_bytes=Sizes.batch_bytes):
            arguments = self._layout.decode(rows, self._arguments)
            _, _, firsts = self._by_argument.encode_keys(arguments).group()
            row, key_size, _ = rows[len(rows) - 1]
            last = row[:key_size].rstrip(b"\xff")
            yield Asked(arguments.take(firsts), last[:-1] + bytes([last[-1] + 1]))

    def answer(self, changes: Workspace, asked: Asked, answers: Sequence[Rows]) -> None:
        changes.add(self.marks, _MARK.encode(ZSet.of([[asked.mark]], _MARK.kinds, 1)))
        for rows in answers:
            changes.add(self._answers, rows)
