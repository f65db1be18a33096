"""The last rows that came too late for a view."""

from collections.abc import Iterator, Sequence

from ivm.batches.layout import keys_at, layout
from ivm.batches.pile import batches_of
from ivm.batches.zset import Sizes, ZSet, as_list
from ivm.operators.step import MAX_LATE_ROWS
from ivm.types import INT8, TEXT
from storage.kinds import Kind
from storage.trace import Trace
from storage.workspace import Workspace

_LAYOUT = layout((INT8, INT8, TEXT, TEXT), keys_at([0, 1]))  # The tick's time, a number, why, and the row.
_SHOWN_CHARACTERS = 1000


def note_late(state: Workspace, trace_id: int, late: Sequence[tuple[str, str]], time: int) -> None:
    reasons, rows = [reason for reason, _ in late], [row[:_SHOWN_CHARACTERS] for _, row in late]
    columns = [[time] * len(late), list(range(len(late))), reasons, rows]
    state.add(trace_id, _LAYOUT.encode(ZSet.of(columns, _LAYOUT.kinds, len(late))))
    trace = state[trace_id]
    if (excess := sum(run.rows - 2 * run.retractions for run in trace.runs) - MAX_LATE_ROWS) > 0:
        state.add(trace_id, next(trace.scan(max_rows=excess, max_bytes=Sizes.batch_bytes)).negated())


def late_rows(trace: Trace) -> Iterator[tuple[str, str]]:
    for rows in batches_of(trace):
        reasons, texts = (as_list(each, Kind.TEXT) for each in _LAYOUT.decode(rows, [2, 3]).columns)
        yield from zip(reasons, texts, strict=True)
