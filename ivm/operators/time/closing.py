"""Operators that free state, or hold output back, until a frontier passes."""

from collections.abc import Iterator, Sequence

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.zset import ZSet, as_ints, repeat
from ivm.operators.aggregate import Aggregate
from ivm.operators.step import NewTrace, Operator, Step, positions_of
from ivm.operators.time.alarms import Alarms
from ivm.operators.time.timeline import (
    BEHIND,
    NO_TIME,
    drop_before,
    read_range,
    rows_under,
    take_between,
    time_key,
    times_of,
)
from ivm.operators.window.maintained import Window
from ivm.plan import nodes
from ivm.plan.time.frontiers import NEVER, plus, value_of
from ivm.types.calendar import MINUS_INFINITY, SECOND
from storage.kinds import Kind


class Closing(Operator):
    """Frees another operator's state. No later change has a key behind the frontier, so none will look there.

    Cost: whole segments are dropped unread.
    """

    def __init__(self, node: nodes.Closing, inner: Operator, traces: Sequence[int]) -> None:
        self._frontier = node.frontier or NEVER
        self._inner = inner
        self._traces = traces

    def changes(self, step: Step) -> Iterator[ZSet]:
        before, after = step.clock.span(self._frontier)
        yield from self._output(step, before, after)
        if before < after:
            drop_before(step, self._traces, time_key(after))

    def _output(self, step: Step, before: int, after: int) -> Iterator[ZSet]:
        return self._inner.changes(step)


class ClosingGroups(Closing):
    """Emits each group of an aggregate once, as it closes.

    The groups may be panes, which the operator above adds up. A row may then come for a pane that has closed,
    and is passed on at once as a further part of it. With no frontier, all rows are.
    """

    def __init__(self, node: nodes.Closing, groups: Aggregate, traces: Sequence[int]) -> None:
        assert isinstance(node.input, nodes.Aggregate)
        super().__init__(node, groups, traces)
        self._groups = groups
        self._keeps_state = node.frontier is not None
        (self._time,) = positions_of([node.time], node.input.input.columns)

    def _output(self, step: Step, before: int, after: int) -> Iterator[ZSet]:
        groups = self._groups
        if not self._keeps_state:
            yield from groups.afresh(step, groups.batches(step))
            return
        for batch in groups.batches(step):
            if (behind := as_ints(batch.columns[self._time]) < before).any():
                yield from groups.afresh(step, [batch.filter(behind)])
                batch = batch.filter(~behind)
            if batch:
                groups.absorb(step, batch, None)
        if before < after:
            yield from groups.shown(step, read_range(step, groups.trace, time_key(before), time_key(after)))


class ClosingFrames(Operator):
    """Frees the rows of a Window that no frame can reach any more.

    State: an alarm for each partition and each span of half the reach in which it has a row.
    """

    def __init__(self, node: nodes.Closing, window: Window, new_trace: NewTrace) -> None:
        assert isinstance(node.input, nodes.Window)
        self._frontier = node.frontier or NEVER
        self._reach = node.reach or 0
        self._window = window
        self._alarms = Alarms(node.input.partition, new_trace)
        self._partition = positions_of(node.input.partition, node.columns)
        (self._time,) = positions_of([node.time], node.columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        before, after = step.clock.span(self._frontier)
        window, span = self._window, max(self._reach // 2, SECOND)
        for batch in window.changes(step):
            times = as_ints(batch.columns[self._time])
            # An earlier row that is computed again may have lost part of its frame, and cannot have changed.
            if batch := batch.filter(current := times >= before):
                due = -(-times[current] // span) * span + self._reach
                self._alarms.set(step, batch.select(self._partition), due)
                yield batch
        for keys in self._alarms.ring(step, before, after):
            for rows in rows_under(step, window.trace, keys):
                times = as_ints(window.layout.decode(rows, [self._time]).columns[0])
                step.state.add(
                    window.trace, rows.take((times < plus(after, -self._reach)).nonzero()[0]).negated()
                )


class Hold(Operator):
    """Delta: the sum of the changes whose times the frontier has just passed. State: the rest, by time."""

    def __init__(self, node: nodes.Hold, input: Operator, new_trace: NewTrace) -> None:
        self._frontier = node.frontier
        self._input = input
        self._trace = new_trace()
        (self._time,) = positions_of([node.time], node.columns)
        self._layout = layout(tuple(column.type for column in node.columns), keys_at([self._time]))

    def changes(self, step: Step) -> Iterator[ZSet]:
        before, after = step.clock.span(self._frontier)
        output = step.pile()
        for batch in self._input.changes(step):
            rows, waits = self._layout.encode(batch), as_ints(batch.columns[self._time]) >= after
            step.state.add(self._trace, rows.take(waits.nonzero()[0]))
            output.add(rows.take((~waits).nonzero()[0]))
        for rows in take_between(step, self._trace, before, after):
            output.add(rows)
        return map(self._layout.decode, output)


class Punctual(Operator):
    def __init__(self, node: nodes.Punctual, input: Operator) -> None:
        self._node = node
        self._input = input
        (self._time,) = positions_of([node.time], node.columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        watermark = value_of(self._node.frontier, step.clock.before)
        for batch in self._input.changes(step):
            times, real = times_of(batch.columns[self._time])
            real = np.ones(len(batch), np.bool_) if real is None else real
            if not (kept := real & (times >= watermark)).all():
                step.reject(batch.filter(~real), self._node.columns, NO_TIME)
                step.reject(batch.filter(real & ~kept), self._node.columns, BEHIND)
            if batch := batch.filter(kept):
                yield batch


class Stamp(Operator):
    def __init__(self, node: nodes.Stamp, input: Operator) -> None:
        self._frontier = node.frontier
        self._input = input

    def changes(self, step: Step) -> Iterator[ZSet]:
        watermark = value_of(self._frontier, step.clock.before)
        shown = None if watermark == MINUS_INFINITY else watermark
        for batch in self._input.changes(step):
            yield batch.extend([repeat(shown, len(batch), Kind.INT64)], [Kind.INT64])
