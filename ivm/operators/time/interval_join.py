"""Joins whose condition bounds the distance between two times.

A row's *reach* is how far after its own time a match may lie. It is *open* until the frontier is past that,
and is kept, for the sake of rows that are behind but still open, until the frontier is past both reaches.

Delta: ΔR ⋈ L.before + ΔL ⋈ R.after. A judged row that finds no match is emitted once, when it closes.
State: each side's rows, by a bucket of time and then by key. A judged side's unmatched rows, by time.
Cost:  two probes for each distinct key and bucket in the change. A bucket is dropped as a range.
"""

from collections.abc import Iterator

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.parts import taken_in_parts
from ivm.batches.zset import Ints, Mask, ZSet, as_ints, from_numbers, present
from ivm.operators.join import Condition, beside, verdicts
from ivm.operators.loops import pair_up
from ivm.operators.step import NewTrace, Operator, Step, positions_of
from ivm.operators.time.timeline import NO_TIME, drop_before, take_between, time_key, times_of
from ivm.plan import nodes
from ivm.plan.nodes import JoinKind
from ivm.plan.time.frontiers import plus
from ivm.types import INT8
from ivm.types.calendar import SECOND
from storage.kernel.rows import Rows
from storage.kinds import Kind

_SHORTEST_BUCKET = SECOND // 10
_CLOSED = "the row arrived after the watermark had passed all that it could join"


class _Side:
    def __init__(
        self, node: nodes.IntervalJoin, input: Operator, new_trace: NewTrace, *, is_left: bool
    ) -> None:
        self.input = input
        self.is_left = is_left
        self.columns = columns = (node.left if is_left else node.right).columns
        # Its matches are from this far after its own time to that far.
        self.nearest, self.furthest = (node.lower, node.upper) if is_left else (-node.upper, -node.lower)
        self.reach = max(self.furthest, 0)
        (self.time,) = positions_of([node.times[not is_left]], columns)
        keys = positions_of([key.left if is_left else key.right for key in node.keys], columns)
        self.strict_keys = [at for at, key in zip(keys, node.keys, strict=True) if not key.nulls_equal]
        types = tuple(column.type for column in columns)
        self.layout = layout((*types, INT8), keys_at([len(types), *keys]))
        self.by_time = layout(types, keys_at([self.time]))
        self.trace = new_trace()
        judged = node.kind is JoinKind.FULL or (is_left and node.kind is not JoinKind.INNER)
        self.unmatched = new_trace() if judged else None

    def in_buckets(self, batch: ZSet, buckets: Ints) -> ZSet:
        return batch.extend([from_numbers(buckets)], [Kind.INT64])


class IntervalJoin(Operator):
    def __init__(
        self, node: nodes.IntervalJoin, inputs: tuple[Operator, Operator], new_trace: NewTrace
    ) -> None:
        self._node = node
        self._left = _Side(node, inputs[0], new_trace, is_left=True)
        self._right = _Side(node, inputs[1], new_trace, is_left=False)
        self._bucket = max(node.upper - node.lower, _SHORTEST_BUCKET)
        self._kept_for = self._left.reach + self._right.reach
        self._emits_pairs = node.kind in (JoinKind.INNER, JoinKind.LEFT, JoinKind.FULL)
        self._condition = Condition(node.condition, node.left.columns, node.right.columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        before, after = step.clock.span(self._node.frontier)
        left, right = self._left, self._right
        for this, other in ((right, left), (left, right)):
            for batch in this.input.changes(step):
                yield from filter(None, self._absorb(step, this, other, batch, before))
        for side in (left, right):
            if side.unmatched is not None:
                closed = take_between(
                    step, side.unmatched, plus(before, -side.reach), plus(after, -side.reach)
                )
                yield from filter(
                    None, (self._verdicts(side, side.by_time.decode(rows), False) for rows in closed)
                )
        first_kept = plus(after, -self._kept_for) // self._bucket
        if first_kept > plus(before, -self._kept_for) // self._bucket:
            drop_before(step, (left.trace, right.trace), time_key(first_kept))

    def _absorb(self, step: Step, this: _Side, other: _Side, batch: ZSet, watermark: int) -> Iterator[ZSet]:
        times, real = times_of(batch.columns[this.time])
        if real is not None:
            if this.unmatched is None:
                step.reject(batch.filter(~real), this.columns, NO_TIME)
            else:
                yield self._verdicts(this, batch.filter(~real), False)
            batch, times = batch.filter(real), times[real]
        if (late := times < plus(watermark, -self._kept_for)).any():
            step.reject(batch.filter(late), this.columns, _CLOSED)
            batch, times = batch.filter(~late), times[~late]

        comparable = np.ones(len(batch), np.bool_)
        for position in this.strict_keys:
            if (given := present(batch.columns[position])) is not None:
                comparable &= given
        matched = np.zeros(len(batch), np.bool_)
        if step.state[other.trace].runs:
            first, last = (times + this.nearest) // self._bucket, (times + this.furthest) // self._bucket
            for buckets, wanted in ((first, comparable), (last, comparable & (last > first))):
                if len(places := wanted.nonzero()[0]):
                    probes = this.in_buckets(batch, buckets).filter(wanted)
                    yield from self._probe(step, this, other, probes, places, matched, watermark)
        stored = this.in_buckets(batch, times // self._bucket).filter(comparable)
        step.state.add(this.trace, this.layout.encode(stored))
        if this.unmatched is not None:
            is_open = times >= plus(watermark, -this.reach)
            step.state.add(this.unmatched, this.by_time.encode(batch.filter(~matched & is_open)))
            yield self._verdicts(this, batch.filter(~matched & ~is_open), False)
            if not self._emits_pairs:
                yield self._verdicts(this, batch.filter(matched), True)

    def _probe(
        self, step: Step, this: _Side, other: _Side, probes: ZSet, places: Ints, matched: Mask, watermark: int
    ) -> Iterator[ZSet]:
        """`places` are the probes' rows in `matched`."""
        keys, groups, _ = this.layout.encode_keys(probes).group()
        batch, trace = probes.select(range(len(this.columns))), step.state[other.trace]
        times = as_ints(batch.columns[this.time])
        # A judged row that has closed has had its verdict. How long others stay must not show in results.
        oldest = plus(watermark, -(self._kept_for if other.unmatched is None else other.reach))
        done = 0
        while done < len(keys):
            rows, starts = trace.lookup(keys.slice(done, len(keys)), max_rows=step.pace.rows_allowed())
            found = other.layout.decode(rows, range(len(other.columns)))
            found_times, met = as_ints(found.columns[other.time]), np.zeros(len(found), np.bool_)
            candidates = pair_up(groups, done, starts, step.pace.rows_allowed()) if rows else ()
            for mine, theirs in (
                (ones[part], others[part])
                for ones, others in candidates
                for part in taken_in_parts((batch, ones), (found, others))
            ):
                step.pace.spend(len(mine))
                their_times = found_times[theirs]
                apart = their_times - times[mine]
                near = (apart >= this.nearest) & (apart <= this.furthest) & (their_times >= oldest)
                if not len(mine := mine[near]):
                    continue
                theirs = theirs[near]
                mask = self._condition.holds(step, (batch, mine), (found, theirs), this.is_left)
                mine, theirs = mine[mask], theirs[mask]
                matched[places[mine]] = met[theirs] = True
                if self._emits_pairs:
                    ours, yours = batch.take(mine), found.take(theirs)
                    yield beside(ours, yours) if this.is_left else beside(yours, ours)
            if other.unmatched is not None and met.any():
                first_met = self._no_longer_unmatched(
                    step, other.unmatched, other.by_time.encode(found.filter(met))
                )
                if not self._emits_pairs:
                    yield self._verdicts(other, other.by_time.decode(first_met), True)
            done += len(starts) - 1

    @staticmethod
    def _no_longer_unmatched(step: Step, unmatched: int, rows: Rows) -> Rows:
        rows = rows.consolidate()
        rows = rows.with_weights(step.state[unmatched].weights_of(rows))
        step.state.add(unmatched, rows.negated())
        return rows

    def _verdicts(self, side: _Side, rows: ZSet, matched: bool) -> ZSet:
        other = self._right if side.is_left else self._left
        return verdicts(self._node.kind, rows, np.full(len(rows), matched), other.by_time.kinds, side.is_left)
