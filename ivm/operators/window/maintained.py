"""Window functions in a view.

Delta: the rows near each change are read and computed again; those whose results differ are replaced.
State: every row in order, each copy by itself, with its results. If a result depends on all earlier rows,
       the row also has a *carry*, such as the running total, so that computing can start from it.
Cost:  the rows that the change can affect, and those that they read. How many that is depends on the data,
       so a few are read first, then several times as many on each side where an affected row meets the edge.
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from ivm.batches.layout import layout
from ivm.batches.pile import whole_keys
from ivm.batches.zset import Ints, Mask, Sizes, Vector, ZSet, from_numbers
from ivm.operators.step import NewTrace, Operator, Step
from ivm.operators.window.calls import Calls
from ivm.operators.window.frames import ALL_ROWS
from ivm.operators.window.loops import differing, key_changes
from ivm.operators.window.stretches import Stretches, ranges, running_totals
from ivm.plan import nodes
from ivm.types import INT8
from storage.kernel.rows import Rows
from storage.kinds import Kind

_MARGIN = 3  # Beyond a frame's own span: an unaffected row, and room to see that it is one.
_FEW_ROWS = 48  # Reading this many costs less than a second try would.
_GROWTH = 8


class _Request(NamedTuple):
    """Changes in order, and how many stored rows to read on either side of each."""

    changes: Rows
    before: Ints
    after: Ints

    def take(self, places: Ints) -> "_Request":
        return _Request(self.changes.take(places), self.before[places], self.after[places])


class _Splice:
    """How some changes fall among the stored rows that were read around them."""

    def __init__(self, request: _Request, bounds: Ints) -> None:
        lead, own, rest, end = bounds[:-1:3], bounds[1::3], bounds[2::3], bounds[3::3]
        weights = request.changes.weights
        self.copies = rest - own  # Of each changed row, before the change.
        self.added, removed = np.maximum(weights, 0), np.maximum(-weights, 0)
        self.removed = ranges(rest - removed, removed)

        # A read that came back short has met the partition's edge, or the rows of the neighbouring change.
        new_partition, more_before = key_changes(request.changes), own - lead == request.before
        leads = new_partition | more_before
        self.partition = new_partition.cumsum() - 1  # Each change's.
        self.first_change = leads.nonzero()[0]  # Each stretch's.
        self.last_change = np.append(self.first_change[1:], len(leads)) - 1
        self.more_before: Mask = more_before[self.first_change]
        self.more_after: Mask = (end - rest == request.after)[self.last_change]

        # For each change: the rows before it and its copies that stay, its new copies, the rows after it.
        origins = np.array([lead, bounds[-1] + running_totals(self.added)[:-1], rest]).T.ravel()
        sizes = np.array([rest - removed - lead, self.added, end - rest]).T.ravel()
        places = running_totals(sizes)
        self.sources = ranges(origins, sizes)  # Among the stored rows, followed by the new copies.
        self.bounds = np.append(places[3 * self.first_change], places[-1])
        self.anchors = self.bounds[:-1][self.more_before]

        # A change disturbs the gaps beside it. Adding the stretch to a place keeps stretches apart.
        disturbed = np.zeros(len(self.sources) + len(self.first_change), np.bool_)
        disturbed[ranges(places[1::3] + leads.cumsum() - 1, self.added + 1)] = True
        self._disturbed = running_totals(disturbed)

    def disturbs(self, over: Stretches, start: Ints, stop: Ints) -> Mask:
        """For each row, whether a change lies in or right beside its range."""
        found: Mask = self._disturbed[stop + over.stretch + 1] > self._disturbed[start + over.stretch]
        return found


class Window(Operator):
    def __init__(self, node: nodes.Window, input: Operator, new_trace: NewTrace) -> None:
        self._input = input
        self.trace = new_trace()
        self._calls = calls = Calls(node, maintained=True)
        # A stored row: the input row, which copy of it this is, the results, the carries. So the encoded
        # input row is a prefix of its stored ones.
        self._input_layout = layout(calls.input_types, calls.partition, calls.order)
        types = (*calls.input_types, INT8, *calls.result_types, *calls.carry_types)
        self.layout = layout(types, calls.partition, calls.order)
        self._carry_layout = layout(calls.carry_types)
        copy, carries = len(calls.input_types), len(types) - len(calls.carry_types)
        self._identity = range(copy + 1)
        self._shown = [*range(copy), *range(copy + 1, carries)]
        self._carries = range(carries, len(types))

    def changes(self, step: Step) -> Iterator[ZSet]:
        if step.first:
            self._calls.check_offsets(step)
        pile = step.pile()
        for batch in self._input.changes(step):
            pile.add(self._input_layout.encode(batch))
        if not step.first or self._calls.reads_all:
            for changes in whole_keys(iter(pile)):
                yield from self._absorb(step, changes.consolidate())
            return
        # A fill only appends, so a partition need not fit in memory. Each part is at least as long as what
        # the one before had to read again, which keeps the whole linear however wide the frames are.
        held: list[Rows] = []
        read_again = 0
        for rows in pile:
            held.append(rows)
            if sum(map(len, held)) >= read_again:
                read_again = yield from self._absorb(step, Rows.concat(held).consolidate())
                held = []
        if held:
            yield from self._absorb(step, Rows.concat(held).consolidate())

    def _absorb(self, step: Step, changes: Rows) -> Generator[ZSet, None, int]:
        """Applies the changes, some partitions at a time. Returns how many stored rows it read."""
        guess = (
            ALL_ROWS if self._calls.reads_all else max(self._calls.span + _MARGIN, _FEW_ROWS // len(changes))
        )
        counts = np.full(len(changes), min(guess, step.pace.rows_allowed()))
        step.pace.spend(int(np.abs(changes.weights).sum()))
        pending, read = [_Request(changes, counts, counts)], 0
        while pending:
            request = pending.pop()
            stored, bounds = step.state[self.trace].around(*request, step.pace.rows_allowed())
            step.pace.spend(len(stored))
            read += len(stored)
            done, count = len(bounds) // 3, len(request.changes)
            if done < count:
                pending.append(request.take(np.arange(done, count)))
                request = request.take(np.arange(done))
            replaced, again = self._recompute(step, request, stored, _Splice(request, bounds))
            if again:
                pending.append(again)
            step.state.add(self.trace, replaced)
            for start in range(0, len(replaced), Sizes.batch_rows):
                rows = replaced.slice(start, start + Sizes.batch_rows)
                yield from self._calls.output(step, self.layout.decode(rows, self._shown))
        return read

    def _recompute(
        self, step: Step, request: _Request, stored: Rows, splice: _Splice
    ) -> tuple[Rows, _Request | None]:
        """Also returns what to ask for in the partitions of which too little was read."""
        calls = self._calls
        rows = self._spliced_rows(request.changes, stored, splice)
        over = Stretches(step, rows, splice.bounds, splice.anchors, calls.peers)
        carried = list(self.layout.decode(stored.take(splice.sources[over.anchors]), self._carries).columns)
        start, stop = calls.reach(over)
        affected = splice.disturbs(over, start, stop)
        # A row whose range meets the edge of what was read may depend on more, so it cannot be computed.
        cut_before = splice.more_before[over.stretch] & (start == over.start)
        cut_after = splice.more_after[over.stretch] & (stop == over.stop)
        short_before, short_after = np.zeros((2, len(splice.first_change)), np.bool_)
        short_before[over.stretch[affected & cut_before]] = True
        short_after[over.stretch[affected & cut_after]] = True
        if carried:
            unsure = cut_after & ~short_after[over.stretch]
            short_after[self._still_carrying(over, carried, stored, splice, start[unsure])] = True
            affected = splice.disturbs(over, over.start, stop) & ~(cut_before | cut_after)

        again, removed = None, splice.removed
        if (short := short_before | short_after).any():
            unfinished = np.isin(splice.partition, splice.partition[splice.first_change[short]])
            again = _widened(request, splice, short_before, short_after).take(unfinished.nonzero()[0])
            affected &= ~unfinished[splice.first_change][over.stretch]
            removed = removed[~unfinished.repeat(np.maximum(-request.changes.weights, 0))]

        wanted = affected.nonzero()[0]
        sources = splice.sources[wanted]
        old = stored.take(np.concatenate([sources[sources < len(stored)], removed])).negated()
        if not len(wanted):
            return old, again
        added = [*calls.results(over, carried, wanted), *calls.carries(over, carried, wanted)]
        new = rows.filter(affected).extend(added, self.layout.kinds[len(self._identity) :])
        return Rows.concat([old, self.layout.encode(new)]).consolidate(), again

    def _spliced_rows(self, changes: Rows, stored: Rows, splice: _Splice) -> ZSet:
        """The input's columns and the copy's number, for the rows as they are after the changes."""
        new = self._input_layout.decode(changes.take(np.arange(len(changes)).repeat(splice.added)))
        new = new.extend([from_numbers(ranges(splice.copies, splice.added))], [Kind.INT64])
        new = ZSet.of(new.columns, new.kinds, len(new))
        if not stored:
            return new
        return ZSet.concat([self.layout.decode(stored, self._identity), new]).take(splice.sources)

    def _still_carrying(
        self, over: Stretches, carried: list[Vector], stored: Rows, splice: _Splice, starts: Ints
    ) -> Ints:
        """The stretches whose carries have changed at the first of these rows, which follow all changes."""
        stretches, firsts = np.unique(over.stretch[starts], return_index=True)
        if not len(stretches):
            return stretches
        probes = starts[firsts]
        old = self.layout.decode(stored.take(splice.sources[probes]), self._carries)
        new = ZSet(self._calls.carries(over, carried, probes), old.kinds, old.weights)
        return stretches[differing(self._carry_layout.encode(old), self._carry_layout.encode(new))]


def _widened(request: _Request, splice: _Splice, short_before: Mask, short_after: Mask) -> _Request:
    before, after = request.before.copy(), request.after.copy()
    before[splice.first_change[short_before]] *= _GROWTH
    after[splice.last_change[short_after]] *= _GROWTH
    return _Request(request.changes, before, after)
