"""SESSION. A row covers the time from its own for one gap, and a session is a stretch that rows cover.

Delta: the open sessions of each touched partition are worked out again, and those that differ are replaced.
State: the rows of the open sessions, by partition, and an alarm at each session's end. Under an aggregate
       that can be computed in parts, a session's rows are merged into one.
Cost:  what the touched partitions hold.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.pile import whole_keys
from ivm.batches.zset import Ints, ZSet, as_ints, from_numbers
from ivm.operators.aggregate import Aggregate
from ivm.operators.step import NewTrace, Operator, Step, positions_of
from ivm.operators.time.alarms import Alarms
from ivm.operators.time.timeline import rows_under
from ivm.operators.time.windows import CLOSED, reject, timely
from ivm.plan import nodes
from ivm.plan.time.frontiers import NEVER, plus
from storage.kernel.rows import Rows
from storage.kinds import Kind


def _covered(groups: Ints, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """For each span, the bounds of the stretch that it and those that touch it cover within its group."""
    size = len(groups)
    order = np.lexsort((starts, groups))
    groups, starts, ends = groups[order], starts[order], ends[order]
    # Ranks leave room to add the group, so that one running maximum serves all groups.
    by_end = ends.argsort(kind="stable")
    ranks = np.empty(size, np.int64)
    ranks[by_end] = np.arange(size)
    reached = ends[by_end[np.maximum.accumulate(ranks + groups * size) - groups * size]]
    leads = np.ones(size + 1, np.bool_)
    leads[1:-1] = (groups[1:] != groups[:-1]) | (starts[1:] > reached[:-1])
    stretch = np.empty(size, np.int64)
    stretch[order] = leads[:-1].cumsum() - 1
    return starts[leads[:-1]][stretch], reached[leads[1:]][stretch]


class Sessions(Operator):
    def __init__(self, node: nodes.Windows, input: Operator, new_trace: NewTrace) -> None:
        self._node = node
        self._input = input
        self._trace = new_trace()
        self._alarms = Alarms(node.partition, new_trace) if node.frontier else None
        (self._time,) = positions_of([node.time], node.columns)
        self._partition = positions_of(node.partition, node.columns)
        self._width = len(node.input.columns)
        types = tuple(column.type for column in node.columns)
        self._input_layout = layout(types[: self._width], keys_at(self._partition))
        self._layout = layout(types, keys_at(self._partition))
        self._merger: Aggregate | None = None
        if node.merge is not None:
            folded = {each.output for each in node.merge}
            keys = tuple(column for column in node.columns if column not in folded)
            merger = nodes.Aggregate(nodes.Values(node.columns, ()), keys, node.merge)
            self._merger = Aggregate(merger, input, count().__next__, insert_only=True)
            self._merged_order = positions_of(node.columns, merger.columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        before, after = step.clock.span(self._node.frontier or NEVER)
        pile = step.pile()
        for given in self._input.changes(step):
            batch, _ = timely(step, self._node, given, self._time)
            pile.add(self._input_layout.encode(batch))
        for rows in whole_keys(iter(pile)):
            yield from filter(None, self._absorb(step, rows.consolidate(), before, after))
        for keys in self._alarms.ring(step, plus(before, 1), plus(after, 1)) if self._alarms else ():
            for rows in rows_under(step, self._trace, keys):
                closed = rows.take((self._ends(rows) <= after).nonzero()[0])
                step.state.add(self._trace, closed.negated())
                if self._node.final and closed:
                    yield self._layout.decode(closed)

    def _ends(self, rows: Rows) -> Ints:
        return as_ints(self._layout.decode(rows, [self._width + 1]).columns[0])

    def _absorb(self, step: Step, changes: Rows, before: int, after: int) -> Iterator[ZSet]:
        old, _ = step.state[self._trace].lookup(changes.keys())
        step.pace.spend(len(old) + len(changes))
        batch = self._sessions(self._layout.decode(old), changes)
        if not (in_time := as_ints(batch.columns[-1]) > before).all():
            reject(step, self._node, batch.filter(~in_time), CLOSED)
            batch = batch.filter(in_time)
        if self._merger is not None and batch:
            batch = ZSet.concat(list(self._merger.afresh(step, [batch]))).select(self._merged_order)
        new, is_open = self._layout.encode(batch), as_ints(batch.columns[-1]) > after
        kept = Rows.concat([old.negated(), new.take(is_open.nonzero()[0])]).consolidate()
        step.state.add(self._trace, kept)
        if self._alarms is not None:
            self._alarms.set(step, self._layout.decode(kept, self._partition), self._ends(kept))
        if self._node.final:
            yield batch.filter(~is_open)
        else:
            yield self._layout.decode(Rows.concat([old.negated(), new]).consolidate())

    def _sessions(self, old: ZSet, changes: Rows) -> ZSet:
        """The rows as they are after the changes, each with its session's bounds."""
        gap, bare = self._node.shape.size, old.select(range(self._width))
        rows = Rows.concat([self._input_layout.encode(bare), changes])
        if self._merger is None:  # A retraction may then split a session.
            rows = rows.consolidate()
        batch = self._input_layout.decode(rows)
        starts = as_ints(batch.columns[self._time])
        ends = starts + gap
        if self._merger is not None:  # A merged row has the least of its times.
            ends[: len(old)] = as_ints(old.columns[-1])
        bounds = _covered(rows.group()[1], starts, ends) if rows else (starts, ends)
        return batch.extend([from_numbers(each) for each in bounds], [Kind.INT64, Kind.INT64])
