"""Rows that were just inserted in bulk keep their columns, which spares views the decoding of them.

So do all that come to a keyed table whose order of writing a view needs. They have a row number as one more
column, which is never stored.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ivm.batches.pile import batches_of
from ivm.batches.zset import Sizes, ZSet
from storage.kernel.rows import Rows
from storage.memory import Budget
from storage.trace import Trace

_MOST_BATCHES = 64


class Fresh(Trace):
    """A transaction's writes to a table's first index. Any other change gives a plain trace."""

    batches: tuple[ZSet, ...] = ()

    def plus(self, other: Trace) -> Trace:
        total = super().plus(other)
        return Fresh(total.runs, self.batches + other.batches) if isinstance(other, Fresh) else total

    def __iter__(self) -> Iterator[Rows]:
        return batches_of(self)

    def is_wider_than(self, width: int) -> bool:
        return all(len(each.columns) > width for each in self.batches)

    def columns(self, positions: Sequence[int]) -> Iterator[ZSet]:
        """In batches that are about as large as a scan's."""
        rows = sum(map(len, self.batches))
        most = max(min(Sizes.batch_rows, Sizes.batch_bytes * rows // self.size), 1)
        held: list[ZSet] = []
        for batch in self.batches:
            for start in range(0, len(batch), most):
                part = batch.select(positions).slice(start, start + most)
                if sum(map(len, held)) + len(part) > most:
                    yield ZSet.concat(held)
                    held = []
                held.append(part)
        yield ZSet.concat(held)


def with_columns(before: Trace, after: Trace, batch: ZSet) -> Trace:
    """`after` is `before` with the batch added."""
    if (before.runs and not isinstance(before, Fresh)) or after.size > 2 * Sizes.batch_bytes:
        return after
    if Budget.haste > 1:  # Columns cannot spill.
        return after
    batches = (*getattr(before, "batches", ()), batch)
    last = batches[-_MOST_BATCHES:]
    if len(last) == _MOST_BATCHES and all(len(it) <= Sizes.small and it.kinds == batch.kinds for it in last):
        batches = (*batches[:-_MOST_BATCHES], ZSet.concat(last))
    return Fresh(after.runs, batches)
