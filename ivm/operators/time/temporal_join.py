"""FOR SYSTEM_TIME AS OF a row's own time.

Delta: each left row that the frontier has just passed, with the version of its key that was then in force.
State: the left rows that it has not, by time. Each key's versions in order, from the one that is in force
       at the frontier, and an alarm for when each takes over. A deletion is a version that matches nothing.
Cost:  one probe for each distinct key, which reads all its versions.
"""

from collections.abc import Iterator

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.pile import whole_keys
from ivm.batches.zset import Ints, Mask, ZSet, as_ints, from_numbers, is_true, present
from ivm.expr.evaluate import Evaluator, as_filter
from ivm.operators.join import beside, verdicts
from ivm.operators.step import NewTrace, Operator, Step, positions_of
from ivm.operators.time.alarms import Alarms
from ivm.operators.time.timeline import BEHIND, NO_TIME, rows_under, take_between, times_of
from ivm.plan import nodes
from ivm.plan.nodes import JoinKind
from ivm.plan.time.frontiers import NEVER, value_of
from ivm.types import BOOL, INT8
from ivm.types.calendar import INFINITY
from storage.kernel.rows import Rows
from storage.kinds import Kind


class TemporalJoin(Operator):
    def __init__(
        self, node: nodes.TemporalJoin, inputs: tuple[Operator, Operator], new_trace: NewTrace
    ) -> None:
        assert node.time is not None and node.version is not None
        left, right = node.left.columns, node.right.columns
        self._node = node
        self._left, self._right = inputs
        self._waiting, self._versions = new_trace(), new_trace()
        self._alarms = Alarms(tuple(key.right for key in node.keys), new_trace)
        (self._time,), (self._version,) = positions_of([node.time], left), positions_of([node.version], right)
        self._overwritten = None if node.overwritten is None else right.index(node.overwritten)
        self._left_keys = positions_of([key.left for key in node.keys], left)
        self._right_keys = positions_of([key.right for key in node.keys], right)
        left_types, right_types = (tuple(column.type for column in side) for side in (left, right))
        self._by_time = layout(left_types, keys_at([self._time]))
        self._by_key = layout(left_types, keys_at(self._left_keys))
        self._right_layout = layout(right_types, keys_at(self._right_keys))
        # A version is a right row, the time from which it is in force, and whether it is a deletion.
        self._since, self._deleted = len(right), len(right) + 1
        order = keys_at([self._since, self._deleted])
        self._layout = layout((*right_types, INT8, BOOL), keys_at(self._right_keys), order)
        self._condition = node.condition and Evaluator([as_filter(node.condition)], left + right)

    def changes(self, step: Step) -> Iterator[ZSet]:
        before, after = step.clock.span(self._node.frontier or NEVER)
        changed = step.pile()
        for batch in self._right.changes(step):
            changed.add(self._right_layout.encode(batch))
        for rows in whole_keys(iter(changed)):
            self._add_versions(step, rows, before)
        for batch in self._left.changes(step):
            yield from filter(None, self._arrive(step, batch, before, after))
        for rows in take_between(step, self._waiting, before, after):
            yield from filter(None, self._join(step, self._by_time.decode(rows)))
        for keys in self._alarms.ring(step, before, after):
            for rows in rows_under(step, self._versions, keys):
                step.state.add(self._versions, self._outdated(rows, after).negated())

    def _add_versions(self, step: Step, rows: Rows, frontier: int) -> None:
        batch, (keys, groups, _) = self._right_layout.decode(rows), rows.group()
        times, real = times_of(batch.columns[self._version])
        if real is not None:
            step.reject(batch.filter(~real), self._node.right.columns, NO_TIME)
        usable = np.ones(len(batch), np.bool_) if real is None else real
        inserted = left = batch.weights > 0
        if self._overwritten is not None:
            left = inserted & ~is_true(batch.columns[self._overwritten])
        left_at = np.full(len(keys), INFINITY)
        left_at[groups[left]] = times[left]
        places = (usable & (left | (inserted & (times != left_at[groups])))).nonzero()[0]
        since, count = times[places], len(places)
        if self._node.deletions is not None:
            self._remove_replaced(step, keys, groups[places], since)
            # A key that is left with no row is deleted: at the right side's watermark, or after its last row.
            gone = (usable & (left_at[groups] == INFINITY)).nonzero()[0]
            gone = gone[np.lexsort((times[gone], groups[gone]))]
            gone = gone[np.diff(groups[gone], append=-1) != 0]
            watermark = value_of(self._node.deletions, step.clock.before)
            places, since = np.append(places, gone), np.append(since, np.maximum(times[gone], watermark))
        added = batch.take(places).with_weights(np.ones(len(places), np.int64))
        timing = [from_numbers(since), from_numbers(np.arange(len(places)) >= count)]
        step.state.add(self._versions, self._layout.encode(added.extend(timing, [Kind.INT64, Kind.BOOL])))
        self._alarms.set(step, added.select(self._right_keys), np.maximum(since, frontier))

    def _remove_replaced(self, step: Step, keys: Rows, groups: Ints, times: Ints) -> None:
        """A new version takes the place of its key's at the same time, and undoes a later deletion."""
        old, starts = step.state[self._versions].lookup(keys)
        if not old or not len(times):
            return
        (since, deleted), owners = self._timing(old), np.arange(len(keys)).repeat(np.diff(starts))
        earliest = np.full(len(keys), INFINITY)
        np.minimum.at(earliest, groups, times)
        known = np.unique(np.append(since, times))
        stored, new = (
            owners * len(known) + known.searchsorted(since),
            groups * len(known) + known.searchsorted(times),
        )
        replaced = np.isin(stored, new) | (deleted & (since > earliest[owners]))
        step.state.add(self._versions, old.take(replaced.nonzero()[0]).negated())

    def _timing(self, versions: Rows) -> tuple[Ints, Mask]:
        since, deleted = self._layout.decode(versions, [self._since, self._deleted]).columns
        return as_ints(since), is_true(deleted)

    def _outdated(self, versions: Rows, frontier: int) -> Rows:
        (since, deleted), groups = self._timing(versions), versions.group()[1]
        begun = since < frontier
        followed = np.append(begun[1:] & (groups[1:] == groups[:-1]), False)
        return versions.take((followed | (begun & deleted)).nonzero()[0])

    def _arrive(self, step: Step, batch: ZSet, before: int, after: int) -> Iterator[ZSet]:
        times, real = times_of(batch.columns[self._time])
        if real is not None:
            step.reject(batch.filter(~real), self._node.left.columns, NO_TIME)
            batch, times = batch.filter(real), times[real]
        step.reject(batch.filter(times < before), self._node.left.columns, BEHIND)
        step.state.add(self._waiting, self._by_time.encode(batch.filter(times >= after)))
        if ready := batch.filter((times >= before) & (times < after)):
            yield from self._join(step, ready)

    def _join(self, step: Step, batch: ZSet) -> Iterator[ZSet]:
        keys, groups, _ = self._by_key.encode_keys(batch).group()
        versions, starts = step.state[self._versions].lookup(keys)
        step.pace.spend(len(versions))
        matched = np.zeros(len(batch), np.bool_)
        if versions:
            since, deleted = self._timing(versions)
            # With times as ranks, a key and a time fit one number, and one search finds every row's version.
            known = np.unique(since)
            span, owners = len(known) + 1, np.arange(len(keys)).repeat(np.diff(starts))
            codes = owners * span + known.searchsorted(since, side="right")
            wanted = groups * span + known.searchsorted(as_ints(batch.columns[self._time]), side="right")
            found = codes.searchsorted(wanted, side="right") - 1
            matched = (found >= starts[groups]) & ~deleted[found]
            for position in self._left_keys:
                if (given := present(batch.columns[position])) is not None:
                    matched &= given
            right = self._layout.decode(versions.take(found[matched]), range(self._since))
            pairs = beside(batch.filter(matched), right.with_weights(np.ones(len(right), np.int64)))
            if self._condition and pairs:
                (holds,), _ = step.evaluate(self._condition, pairs, self._node.columns)
                matched[matched.copy()] = mask = is_true(holds)
                pairs = pairs.filter(mask)
            yield pairs
        if self._node.kind is JoinKind.LEFT:
            yield verdicts(JoinKind.LEFT, batch, matched, self._right_layout.kinds, True)
