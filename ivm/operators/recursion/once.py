"""WITH RECURSIVE in a one-shot query. Rows come round by round, so a LIMIT can stop an endless recursion."""

from collections.abc import Iterable, Iterator

import numpy as np

from ivm.batches.zset import Sizes, ZSet
from ivm.errors import SqlError
from ivm.operators.recursion.loop import Limits, Loop, in_round, size_of, too_large, too_many_rounds
from ivm.operators.step import NewTrace, Operator, Step, layout_of
from ivm.plan import nodes

# Small rounds are passed on together, but only so many that a reader who stops early has wasted little.
_SHARE_AHEAD = 32


class RecursionOnce(Operator):
    def __init__(self, node: nodes.Recursive, loop: Loop, new_trace: NewTrace, *, insert_only: bool) -> None:
        self._loop = loop
        self._width = len(node.columns)
        self._insert_only = insert_only
        self._layout = layout_of(node.columns)
        self._key_layout = layout_of(node.columns, self._width)
        self._seen = new_trace() if node.distinct else None

    def changes(self, step: Step) -> Iterator[ZSet]:
        held: list[ZSet] = []
        held_rows = 0
        try:
            for number, batch in self._rounds(step):
                if held and held_rows + len(batch) > Sizes.batch_rows:
                    yield ZSet.concat(held)
                    held, held_rows = [], 0
                held.append(batch)
                held_rows += len(batch)
                if len(held) > number // _SHARE_AHEAD:
                    yield ZSet.concat(held)
                    held, held_rows = [], 0
        except SqlError:
            if held:  # They may be all that the reader wants.
                yield ZSet.concat(held)
            raise
        if held:
            yield ZSet.concat(held)

    def _rounds(self, step: Step) -> Iterator[tuple[int, ZSet]]:
        loop, number, size = self._loop, 0, 0
        batches: Iterable[ZSet] = loop.base.changes(step)
        settled = loop.settled(step)
        while True:
            current = []
            for batch in self._new_rows(step, batches):
                if number >= Limits.query_rounds:
                    raise too_many_rounds(Limits.query_rounds)
                if not loop.allows(step, size := size + size_of(self._layout.encode(batch))):
                    raise too_large()
                current.append(in_round(batch, self._width, number))
                yield number, batch
            if number and not current:
                return
            batches = loop.run(settled, current) if number else loop.begin(step, current)
            number += 1

    def _new_rows(self, step: Step, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        if not self._insert_only:
            pile = step.pile()
            for batch in batches:
                pile.add(self._layout.encode(batch))
            batches = map(self._layout.decode, pile)
        for batch in batches:
            batch = batch.select(range(self._width))
            if self._seen is not None:
                keys, _, firsts = self._key_layout.encode_keys(batch).group()
                new = (step.state[self._seen].weights_of(keys) == 0).nonzero()[0]
                step.state.add(self._seen, keys.take(new))
                batch = batch.take(np.sort(firsts[new])).with_weights(np.ones(len(new), np.int64))
            if batch:
                yield batch
