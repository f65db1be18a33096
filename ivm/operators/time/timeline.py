"""Times as arrays, and traces that are keyed by a time first, so that the past is a range to drop."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.zset import Ints, Mask, Sizes, Vector, ZSet
from ivm.operators.step import Step
from ivm.plan.time.shapes import LONGEST
from ivm.types import INT8
from ivm.types.calendar import FIRST_TIMESTAMP, INFINITY, LAST_TIMESTAMP, MINUS_INFINITY
from storage.kernel.rows import Rows

_TIME = layout((INT8,), keys_at([0]))
_LATEST = LAST_TIMESTAMP - 4 * LONGEST  # So that no window's end overflows.

NO_TIME = "the row's time is null or out of range"
BEHIND = "the row arrived behind the watermark"


def times_of(vector: Vector) -> tuple[Ints, Mask | None]:
    """The times, and which are real, unless all are. A null or infinite one is given as zero."""
    if isinstance(vector, list):
        if None not in vector and FIRST_TIMESTAMP <= min(vector) <= max(vector) <= _LATEST:
            return np.array(vector, np.int64), None
        times = np.array([INFINITY if time is None else time for time in vector], np.int64)
    else:
        times = (vector.fill_null(INFINITY) if vector.null_count else vector).to_numpy()
        if FIRST_TIMESTAMP <= times.min() <= times.max() <= _LATEST:
            return times, None
    real = (times >= FIRST_TIMESTAMP) & (times <= _LATEST)
    return times * real, real


@lru_cache(maxsize=1024)
def time_key(time: int) -> bytes:
    within = max(min(time, INFINITY), MINUS_INFINITY)
    return _TIME.encode_keys(ZSet.of([[within]], _TIME.kinds, 1))[0][0]


def read_range(step: Step, trace_id: int, start: bytes, stop: bytes | None) -> Iterator[Rows]:
    trace = step.state[trace_id]
    for rows in trace.scan(start, stop, max_rows=step.pace.rows_allowed(), max_bytes=Sizes.batch_bytes):
        step.pace.spend(len(rows))
        yield rows


def drop_before(step: Step, trace_ids: Iterable[int], key: bytes, *, exactly: bool = False) -> None:
    for trace_id in trace_ids:
        trace = step.state[trace_id]
        if (rest := trace.drop_before(key, exactly=exactly)) is not trace:
            step.state.changed[trace_id] = rest


def take_between(step: Step, trace_id: int, start: int, stop: int) -> Iterator[Rows]:
    """Removes the rows from one time up to another. Nothing before `stop` may be read again."""
    if start < stop:
        yield from read_range(step, trace_id, time_key(start), time_key(stop))
        drop_before(step, [trace_id], time_key(stop))


def rows_under(step: Step, trace_id: int, keys: Rows, *, whole_keys: bool = True) -> Iterator[Rows]:
    """Some keys' rows at a time, each key's all together."""
    trace = step.state[trace_id]
    while keys and trace.runs:
        rows, starts = trace.lookup(keys, whole_keys=whole_keys, max_rows=step.pace.rows_allowed())
        if rows:
            step.pace.spend(len(rows))
            yield rows
        keys = keys.slice(len(starts) - 1, len(keys))
