"""The first rows of each partition. DISTINCT is the first row of each partition by all columns.

Delta: for each partition that the change touches, its first rows after, minus its first rows before.
State: the input in order, so deleting a winner only needs a seek. If nothing is retracted, only the winners.
Cost:  a sort of the change, and reading the first rows of each touched partition twice.
"""

from collections.abc import Iterator

import numpy as np

from ivm.batches.layout import Key, Layout, keys_at, layout
from ivm.batches.zset import Ints, Sizes, ZSet, as_list, from_numbers
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator
from ivm.expr.nodes import Const
from ivm.operators.loops import add_weights
from ivm.operators.scan import UNIT
from ivm.operators.step import NewTrace, Operator, Step, layout_of, positions_of
from ivm.plan import nodes
from ivm.types import INT8
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY, Trace

_NO_LIMIT = (1 << 63) - 1
_DEEP = 20_000


def sort_keys(order: tuple[nodes.SortKey, ...], columns: nodes.Columns) -> tuple[Key, ...]:
    positions = positions_of([key.column for key in order], columns)
    return tuple(Key(at, key.descending, key.nulls_first) for at, key in zip(positions, order, strict=True))


class _Range:
    """LIMIT and OFFSET, which may be parameters."""

    def __init__(self, node: nodes.TopN) -> None:
        self._exprs = Evaluator([node.limit or Const(INT8, None), node.offset or Const(INT8, None)], ())

    def __call__(self, step: Step) -> tuple[int, int]:
        (limit,), (offset,) = (as_list(each, Kind.INT64) for each in self._exprs(UNIT, step))
        if offset is not None and offset < 0:
            raise SqlError(SqlState.INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE, "OFFSET must not be negative")
        if limit is not None and limit < 0:
            raise SqlError(SqlState.INVALID_ROW_COUNT_IN_LIMIT_CLAUSE, "LIMIT must not be negative")
        return offset or 0, _NO_LIMIT if limit is None else min(limit + (offset or 0), _NO_LIMIT)


def is_deep(node: nodes.TopN) -> bool:
    """Whether it is known to reach so far that a sort, which spills, beats keeping the first rows in hand."""
    known = (each.stored or 0 for each in (node.limit, node.offset) if isinstance(each, Const))
    return node.limit is None or sum(known) > _DEEP


def _between(weights: Ints, before: Ints, start: int, stop: int) -> Ints:
    """How much of each weight lies from `start` up to `stop`, if `before` comes ahead of it."""
    kept: Ints = np.maximum(np.minimum(before + weights, stop) - np.maximum(before, start), 0)
    return kept


class TopN(Operator):
    def __init__(self, node: nodes.TopN, input: Operator, new_trace: NewTrace, *, insert_only: bool) -> None:
        columns = node.input.columns
        self._input = input
        self._range = _Range(node)
        self._numbered = node.number is not None
        self._insert_only = insert_only
        self._trace = new_trace()
        partition = keys_at(positions_of(node.partition, columns))
        self._layout = layout(
            tuple(column.type for column in columns), partition, sort_keys(node.order, columns)
        )
        self._numbered_layout = layout_of(node.columns)
        # Without retractions, the first sort key alone rules most rows out before the rest is encoded.
        leading = partition + sort_keys(node.order[:1], columns)
        pays = insert_only and node.order and len(columns) > len(leading) + 1
        self._leading = layout(tuple(column.type for column in columns), leading) if pays else None

    def changes(self, step: Step) -> Iterator[ZSet]:
        start, stop = self._range(step)
        before, touched = step.state[self._trace], step.pile()
        for batch in self._input.changes(step):
            if self._leading and len(batch) > max(stop, Sizes.small):
                batch = self._contenders(self._leading, batch, stop)
            rows = self._layout.encode(batch).consolidate()
            keys = rows.keys()
            if self._insert_only and stop != _NO_LIMIT:
                rows = self._displacements(step.state[self._trace], rows, keys, stop)
                keys = rows.keys()
            touched.add(keys)
            step.state.add(self._trace, rows)
        after = step.state[self._trace]
        for keys in touched:
            while keys:
                new, new_starts = after.lookup(keys, limit=stop, max_rows=step.pace.rows_allowed())
                done = len(new_starts) - 1
                old, old_starts = before.lookup(keys.slice(0, done), limit=stop)
                step.pace.spend(len(old) + len(new))
                if output := self._difference((old, old_starts), (new, new_starts), start):
                    yield output
                keys = keys.slice(done, len(keys))

    def rows_of(self, step: Step, keys: Rows) -> Iterator[ZSet]:
        start, stop = self._range(step)
        yield self._difference(EMPTY.lookup(keys), step.state[self._trace].lookup(keys, limit=stop), start)

    def _contenders(self, leading: Layout, batch: ZSet, stop: int) -> ZSet:
        """The rows that have fewer than `stop` others surely ahead of them."""
        _, places, firsts = leading.encode_keys(batch).group()
        partitions = self._layout.encode_keys(batch).take(firsts).group()[2]
        weights = np.zeros(len(firsts), np.int64)
        add_weights(weights, places, batch.weights)
        return batch.filter((self._ahead(weights, np.append(partitions, len(firsts))) < stop)[places])

    @staticmethod
    def _displacements(winners: Trace, rows: Rows, keys: Rows, stop: int) -> Rows:
        old, _ = winners.lookup(keys)
        new, _ = EMPTY.add(Rows.concat([old, rows])).lookup(keys, limit=stop)
        return Rows.concat([old.negated(), new]).consolidate()

    def _difference(self, old: tuple[Rows, Ints], new: tuple[Rows, Ints], start: int) -> ZSet:
        if self._numbered:
            parts = [self._with_places(*old, start).negated(), self._with_places(*new, start)]
            return self._numbered_layout.decode(Rows.concat(parts).consolidate())
        parts = [self._skip(*old, start).negated(), self._skip(*new, start)]
        return self._layout.decode(Rows.concat(parts).consolidate())

    @staticmethod
    def _ahead(weights: Ints, starts: Ints) -> Ints:
        """The weight that comes before each row in its partition."""
        totals = np.concatenate([[0], weights.cumsum()])
        ahead: Ints = totals[:-1] - np.repeat(totals[starts[:-1]], np.diff(starts))
        return ahead

    def _skip(self, rows: Rows, starts: Ints, start: int) -> Rows:
        if not start:
            return rows
        return rows.with_weights(_between(rows.weights, self._ahead(rows.weights, starts), start, _NO_LIMIT))

    def _with_places(self, rows: Rows, starts: Ints, start: int) -> Rows:
        weights = rows.weights
        copies = np.repeat(np.arange(len(rows)), weights)
        places = (
            np.arange(1, len(copies) + 1)
            + (self._ahead(weights, starts) - weights.cumsum() + weights)[copies]
        )
        wanted = places > start
        batch = self._layout.decode(rows.take(copies[wanted])).extend(
            [from_numbers(places[wanted])], [Kind.INT64]
        )
        return self._numbered_layout.encode(ZSet.of(batch.columns, batch.kinds, len(batch)))


class Limit(Operator):
    """LIMIT in a one-shot query, over an input that is in order and retracts nothing. It stops at enough."""

    def __init__(self, node: nodes.TopN, input: Operator) -> None:
        self._input = input
        self._range = _Range(node)

    def changes(self, step: Step) -> Iterator[ZSet]:
        start, stop = self._range(step)
        seen = 0
        for batch in self._input.changes(step) if stop else ():
            ends = batch.weights.cumsum() + seen
            weights = _between(batch.weights, ends - batch.weights, start, stop)
            if kept := batch.with_weights(weights).filter(weights > 0):
                yield kept
            if (seen := int(ends[-1])) >= stop:
                return
