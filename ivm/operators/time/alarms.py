"""Keyed timers: which keys of an operator's state to look at again, and when."""

from collections.abc import Iterator

from ivm.batches.layout import keys_at, layout
from ivm.batches.zset import Ints, ZSet, from_numbers
from ivm.operators.step import NewTrace, Step, layout_of
from ivm.operators.time.timeline import take_between, time_key
from ivm.plan.nodes import Columns
from ivm.types import INT8
from storage.kernel.rows import Rows
from storage.kinds import Kind


class Alarms:
    def __init__(self, keys: Columns, new_trace: NewTrace) -> None:
        self._trace = new_trace()
        self._layout = layout((*(key.type for key in keys), INT8), keys_at([len(keys)]))
        self._key_layout = layout_of(keys, len(keys))
        self._key_places = range(len(keys))

    def set(self, step: Step, keys: ZSet, times: Ints) -> None:
        """A negative weight cancels an alarm. No time may be one that has already rung."""
        step.state.add(self._trace, self._layout.encode(keys.extend([from_numbers(times)], [Kind.INT64])))

    def any_between(self, step: Step, start: int, stop: int) -> bool:
        found = step.state[self._trace].scan(time_key(start), time_key(stop), max_rows=1, max_bytes=1)
        return next(found, None) is not None

    def ring(self, step: Step, start: int, stop: int) -> Iterator[Rows]:
        """The keys of the alarms from one time up to another, in order and each once."""
        due = step.pile()
        for rows in take_between(step, self._trace, start, stop):
            due.add(self._key_layout.encode_keys(self._layout.decode(rows, self._key_places)).keys())
        return iter(due)
