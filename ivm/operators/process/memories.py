"""Each key's state and timers, and an alarm for the first of its timers of each kind."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.pile import Pile
from ivm.batches.zset import Ints, Vector, ZSet, as_ints, from_numbers, present, spread
from ivm.operators.step import NewTrace, Step, layout_of
from ivm.operators.time.alarms import Alarms
from ivm.operators.time.lifetimes import expiry
from ivm.operators.time.timeline import rows_under
from ivm.plan import nodes
from ivm.python.batches import Reply
from ivm.types import BYTEA, INT8
from ivm.types.calendar import INFINITY
from ivm.watermarks import holding, watermark_in
from storage.kernel.rows import Rows
from storage.kinds import Kind

_STATE, _TIMERS, _BY_WATERMARK, _BY_CLOCK, _EXPIRES = range(-5, 0)  # After the key.


class Recalled(NamedTuple):
    """Some distinct keys, with nulls for what they do not have."""

    keys: ZSet
    states: Vector
    timers: Vector
    stored: Rows
    records: ZSet  # Those, decoded.


class Rung(NamedTuple):
    """Every alarm up to these times has rung. A timer that is set for one of them goes to `overdue`."""

    watermark: int
    now: int
    overdue: Pile


class Memories:
    def __init__(self, node: nodes.Process, new_trace: NewTrace) -> None:
        self._ttl = node.ttl
        self._trace, self._clock = new_trace(), new_trace()  # The second says when the clock last rang.
        self._by_watermark, self._by_clock = Alarms(node.keys, new_trace), Alarms(node.keys, new_trace)
        self._key_places = range(len(node.keys))
        self._key_layout = layout_of(node.keys, len(node.keys))
        types = (*(key.type for key in node.keys), BYTEA, BYTEA, INT8, INT8, INT8)
        self._layout = layout(types, keys_at(self._key_places))

    def last_rung(self, step: Step) -> int:
        return watermark_in(step.state[self._clock])

    def is_due(self, step: Step, now: int) -> bool:
        return self._by_clock.any_between(step, self.last_rung(step) + 1, now + 1)

    def recall(self, step: Step, keys: ZSet) -> tuple[Recalled, Ints]:
        """Also each row's place among the distinct keys."""
        distinct, groups, firsts = self._key_layout.encode_keys(keys).group()
        stored, starts = step.state[self._trace].lookup(distinct)
        records, known = self._layout.decode(stored), np.diff(starts).nonzero()[0]
        states, timers = (
            spread(records.columns[at], known, len(distinct), Kind.BYTES) for at in (_STATE, _TIMERS)
        )
        return Recalled(keys.take(firsts), states, timers, stored, records), groups

    def ring_clock(self, step: Step, rung: Rung) -> Iterator[Recalled]:
        """Forgets the keys that have expired, and gives those that have a timer before that."""
        if not self.is_due(step, rung.now):
            return
        due = self._by_clock.ring(step, self.last_rung(step) + 1, rung.now + 1)
        step.state.changed[self._clock] = holding(rung.now)
        for stored in (rows for keys in due for rows in rows_under(step, self._trace, keys)):
            timer, expires = map(as_ints, self._layout.decode(stored, [_BY_CLOCK, _EXPIRES]).columns)
            if expired := stored.take((expires < timer).nonzero()[0]).negated():
                step.state.add(self._trace, expired)
                self._set_alarms(step, self._layout.decode(expired), rung)
            if living := stored.take((expires >= timer).nonzero()[0]):
                yield self._recalled(living)

    def ring_watermark(self, step: Step, before: int, rung: Rung) -> Iterator[Recalled]:
        """With the keys that are overdue."""
        for keys in self._by_watermark.ring(step, before + 1, rung.watermark + 1):
            rung.overdue.add(keys)
        for keys in rung.overdue:
            yield from map(self._recalled, rows_under(step, self._trace, keys))

    def _recalled(self, stored: Rows) -> Recalled:
        records = self._layout.decode(stored)
        states, timers = records.columns[_STATE], records.columns[_TIMERS]
        return Recalled(records.select(self._key_places), states, timers, stored, records)

    def replace(self, step: Step, old: Recalled, reply: Reply, rung: Rung) -> None:
        """A key with neither state nor timers leaves nothing behind."""
        count = len(old.keys)
        expires = from_numbers(np.full(count, expiry(rung.now, self._ttl) if self._ttl else INFINITY))
        columns = [
            *old.keys.columns,
            reply.states,
            reply.timers,
            reply.next_by_watermark,
            reply.next_by_clock,
        ]
        new = ZSet.of([*columns, expires], self._layout.kinds, count)
        has_state, has_timers = present(reply.states), present(reply.timers)
        if has_state is not None and has_timers is not None:
            new = new.filter(has_state | has_timers)
        step.state.add(self._trace, Rows.concat([old.stored.negated(), self._layout.encode(new)]))
        if changed := [each for each in (old.records.with_weights(-old.records.weights), new) if each]:
            self._set_alarms(step, ZSet.concat(changed), rung)

    def _set_alarms(self, step: Step, records: ZSet, rung: Rung) -> None:
        keys = records.select(self._key_places)
        by_watermark, by_clock, expires = map(as_ints, records.columns[_BY_WATERMARK:])
        for alarms, times, reached in (
            (self._by_watermark, by_watermark, rung.watermark),
            (self._by_clock, np.minimum(by_clock, expires), rung.now),
        ):
            if not (wanted := times != INFINITY).any():
                continue
            if (ahead := wanted & (times > reached)).any():
                alarms.set(step, keys.filter(ahead), times[ahead])
            if (behind := wanted & ~ahead & (keys.weights > 0)).any():
                rung.overdue.add(self._key_layout.encode_keys(keys.filter(behind)).keys())
