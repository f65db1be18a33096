"""state_ttl: state that nothing has touched for that long is forgotten, and no output changes for it.

State: what was touched, under the time at which it expires. That is rounded up to an eighth of the lifetime,
       so a busy key is noted at most nine times, and each eighth goes as a range.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from ivm.batches.layout import Layout, keys_at, layout
from ivm.batches.zset import ZSet
from ivm.operators.step import NewTrace, Operator, Step, Timed, layout_of, positions_of
from ivm.operators.time.timeline import drop_before, read_range, rows_under
from ivm.plan.nodes import Columns
from storage.kernel.rows import Rows

_TIME = struct.Struct(">Q")
_PARTS = 8


def expiry(now: int, ttl: int) -> int:
    part = -(-ttl // _PARTS)
    return -(-(now + ttl) // part) * part


class Lifetime(Timed):
    """Stands between an operator and its input, and notes what passes."""

    def __init__(self, input: Operator, ttl: int, new_trace: NewTrace) -> None:
        self._input = input
        self._ttl = ttl
        self._notes = new_trace()

    def is_due(self, step: Step) -> bool:
        return (first := self._next_deadline(step, 0)) is not None and first <= step.clock.now

    def changes(self, step: Step) -> Iterator[ZSet]:
        deadline = _TIME.pack(expiry(step.clock.now, self._ttl))
        for batch in self._input.changes(step):
            step.state.add(self._notes, self._touch(step, batch).under(deadline))
            yield batch

    def expire(self, step: Step) -> None:
        if not self.is_due(step):
            return
        stop = _TIME.pack(step.clock.now + 1)
        for rows in read_range(step, self._notes, b"", stop):
            self._forget(step, rows.after_key().consolidate())
        drop_before(step, [self._notes], stop, exactly=True)

    def _next_deadline(self, step: Step, least: int) -> int | None:
        rows = next(step.state[self._notes].scan(_TIME.pack(least), max_rows=1, max_bytes=1), None)
        return None if rows is None else int(_TIME.unpack_from(rows[0][0])[0])

    def _touch(self, step: Step, batch: ZSet) -> Rows:
        raise NotImplementedError

    def _forget(self, step: Step, noted: Rows) -> None:
        raise NotImplementedError


class Grouped(Protocol):
    def rows_of(self, step: Step, keys: Rows) -> Iterator[ZSet]:
        """Its present output for these groups."""


class GroupLifetime(Lifetime):
    """A forgotten group keeps its last output, which is retracted if the group returns."""

    groups: Grouped
    traces: Sequence[int]  # The operator's. Each starts with the group's key.

    def __init__(
        self, input: Operator, ttl: int, new_trace: NewTrace, keys: Columns, rows: Columns, output: Columns
    ) -> None:
        super().__init__(input, ttl, new_trace)
        self.retired = new_trace()
        self._keys, self._key_layout = positions_of(keys, rows), layout_of(keys, len(keys))
        self._layout = layout(tuple(column.type for column in output), keys_at(positions_of(keys, output)))

    def _touch(self, step: Step, batch: ZSet) -> Rows:
        keys = self._key_layout.encode_keys(batch.select(self._keys)).keys()
        for rows in rows_under(step, self.retired, keys):
            step.state.add(self.retired, rows.negated())
            step.shared.setdefault(self, step.pile()).add(rows.negated())
        return keys

    def retractions(self, step: Step) -> Iterator[ZSet]:
        return map(self._layout.decode, step.shared.pop(self, ()))

    def _forget(self, step: Step, noted: Rows) -> None:
        keys, deadline = noted.keys(), self._next_deadline(step, step.clock.now + 1)
        while keys and deadline is not None:
            touched_again = step.state[self._notes].weights_of(keys.under(_TIME.pack(deadline)))
            keys, deadline = (
                keys.take((touched_again == 0).nonzero()[0]),
                self._next_deadline(step, deadline + 1),
            )
        for batch in self.groups.rows_of(step, keys):
            step.state.add(self.retired, self._layout.encode(batch))
        for trace_id in self.traces:
            for rows in rows_under(step, trace_id, keys, whole_keys=False):
                step.state.add(trace_id, rows.negated())


class JoinSide(Protocol):
    layout: Layout
    trace: int
    matches: int | None


class RowLifetime(Lifetime):
    """Each row of a join's side goes by the time of its own arrival."""

    side: JoinSide

    def _touch(self, step: Step, batch: ZSet) -> Rows:
        return self.side.layout.encode(batch)

    def _forget(self, step: Step, noted: Rows) -> None:
        side = self.side
        rows = side.layout.encode(side.layout.decode(noted)).consolidate()  # This restores the keys.
        held = step.state[side.trace].weights_of(rows)  # A row with a null key was never stored.
        gone = np.minimum(rows.weights, held)
        step.state.add(side.trace, rows.with_weights(-gone))
        if side.matches is not None:
            share = step.state[side.matches].weights_of(rows) * gone // np.maximum(held, 1)
            step.state.add(side.matches, rows.with_weights(-share))


class Forgetful(Operator):
    """An operator whose inputs have lifetimes. What has expired goes before it sees anything new."""

    def __init__(self, inner: Operator, lifetimes: Sequence[Lifetime]) -> None:
        self._inner = inner
        self._lifetimes = lifetimes

    def changes(self, step: Step) -> Iterator[ZSet]:
        for lifetime in self._lifetimes:
            lifetime.expire(step)
        yield from self._inner.changes(step)
        for lifetime in self._lifetimes:
            if isinstance(lifetime, GroupLifetime):
                yield from lifetime.retractions(step)
