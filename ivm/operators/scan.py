"""Where rows enter a circuit: a relation's changes, a part of one of its indexes, or constants."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace

from ivm.batches.fresh import Fresh
from ivm.batches.layout import Key, Layout, index_layout, kinds_of, layout
from ivm.batches.zset import Sizes, Vector, ZSet, as_array, as_list, repeat
from ivm.catalog import Relation
from ivm.errors import SqlError
from ivm.expr.evaluate import Evaluator
from ivm.expr.evaluate_arrays import physical_values
from ivm.expr.evaluate_rows import compile_physical, compile_working
from ivm.expr.nodes import Const, Expr
from ivm.operators.loops import count_copies
from ivm.operators.step import Operator, Step, without
from ivm.plan import nodes
from ivm.types import SqlType, definition
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import Trace, after_prefix

UNIT = ZSet.of((), (), 1)
_FIRST_BATCH = 16  # Of a walk along an index.
_FEW = 32  # Rows under one key. More are read a batch at a time.
_MANY_CANCELLED = 100_000
_BYTES_AS_A_ROW = 256  # Long rows are charged as several.


class Scan(Operator):
    def __init__(self, node: nodes.Scan, relation: Relation) -> None:
        wanted = node.seek.index if node.seek else relation.indexes[0].id
        self._index = next(index for index in relation.all_indexes if index.id == wanted)
        self._layout = index_layout(relation, self._index)
        self._positions = node.positions
        # A row that leaves by retention is not retracted, but comparing two versions would show it as that.
        self._insertions_only = relation.retention is not None
        self._versions = relation.versions if node.overwritten or node.restating else None
        self._restating = node.restating

    def changes(self, step: Step) -> Iterator[ZSet]:
        if isinstance(found := self._rows(step), Fresh):
            for batch in found.columns(self._positions):
                step.pace.spend(len(batch))
                yield batch
            return
        for rows in found:
            if self._insertions_only and not (rows := rows.signed(+1)):
                continue
            step.pace.spend(len(rows) + rows.size // _BYTES_AS_A_ROW)
            yield self._layout.decode(rows, self._positions)

    def _rows(self, step: Step) -> Iterable[Rows]:
        inputs, most = step.inputs, step.pace.rows_allowed()
        if step.first:
            _allow_for_cancelled_rows(inputs.after[self._index.id], step)
        if (versions := self._versions) is None:
            return inputs.delta(self._index.id, most)
        others = inputs.after[versions].since(
            inputs.earlier(versions), max_rows=most, max_bytes=Sizes.batch_bytes
        )
        if not self._restating:
            return others
        present = (inputs.after[self._index.id].lookup(rows.keys())[0] for rows in others)
        unchanged = (rows.with_weights(inputs.earlier(self._index.id).weights_of(rows)) for rows in present)
        return chain(inputs.delta(self._index.id, most), filter(None, unchanged))


def is_in_order(relation: Relation, step: Step) -> bool:
    """Whether all of a keyed table's change, if it has any, has row numbers."""
    found = step.inputs.delta(relation.indexes[0].id, 1)
    if isinstance(found, Fresh):
        return found.is_wider_than(len(relation.attributes))
    return next(iter(found), None) is None


class ScanInOrder(Operator):
    """Of a keyed table, with row numbers. They are zero unless the change is nothing but insertions."""

    def __init__(self, node: nodes.Scan, relation: Relation) -> None:
        self._relation = relation
        self._place = node.positions.index(nodes.ROW_NUMBER)
        self._numbered = Scan(node, relation)
        stored = tuple(at for at in node.positions if at != nodes.ROW_NUMBER)
        self._plain = Scan(replace(node, positions=stored), relation)

    def changes(self, step: Step) -> Iterator[ZSet]:
        if is_in_order(self._relation, step):
            yield from self._numbered.changes(step)
            return
        for batch in self._plain.changes(step):
            order = list(range(width := len(batch.columns)))
            order.insert(self._place, width)
            yield batch.extend([repeat(0, len(batch), Kind.INT64)], [Kind.INT64]).select(order)


class Seek(Scan):
    """Only in one-shot queries, so it reads what the index holds rather than what changed."""

    def __init__(self, node: nodes.Scan, relation: Relation, seek: nodes.Seek) -> None:
        super().__init__(node, relation)
        self._equal = _KeyPrefix(seek.equal, self._layout.key)
        self._whole_key = len(seek.equal) == len(self._index.keys)
        self._among = seek.among and _KeyList(seek.equal, seek.among, self._layout.key)
        self._walk = seek.walk
        bounds = [
            (_KeyPrefix((*seek.equal, bound.value), self._layout.key), bound.inclusive) if bound else None
            for bound in (seek.lower, seek.upper)
        ]
        descending = any(bounds) and self._layout.key[len(seek.equal)].descending
        self._from, self._to = reversed(bounds) if descending else bounds

    def _rows(self, step: Step) -> Iterable[Rows]:
        trace = step.inputs.after[self._index.id]
        if self._among:
            return self._among.lookup(trace, step)
        if (key := self._equal.encode(step)) is None:
            return ()
        if self._whole_key:  # The filters then spare most runs a search.
            rows, _ = trace.lookup(key.consolidate(), limit=_FEW)
            if count_copies(rows.weights) < _FEW:
                return (rows,) if rows else ()
        _allow_for_cancelled_rows(trace, step)
        start = prefix = key[0][0]
        stop = after_prefix(prefix)
        if self._from or self._to:
            start, stop = prefix + b"\x01", prefix + b"\xff"  # Between the two places for nulls.
        if self._from:
            if (key := self._from[0].encode(step)) is None:
                return ()
            start = key[0][0] if self._from[1] else after_prefix(key[0][0]) or b""
        if self._to:
            if (key := self._to[0].encode(step)) is None:
                return ()
            stop = after_prefix(key[0][0]) if self._to[1] else key[0][0]
        if self._walk is nodes.Walk.FORWARD:
            return _forward(trace, start, stop, step)
        if self._walk is nodes.Walk.BACKWARD:
            # Each field of a row adds at most one to the 0xFF bytes at its start.
            return _backward(trace, start, stop or b"\xff" * (2 * len(self._layout.kinds) + 1), step)
        return trace.scan(start, stop, max_rows=step.pace.rows_allowed(), max_bytes=Sizes.batch_bytes)


def _allow_for_cancelled_rows(trace: Trace, step: Step) -> None:
    """Until they are merged away, a scan may step over all of them to find a single row."""
    if sum([run.retractions for run in trace.runs]) > _MANY_CANCELLED:
        step.expect_delay()


def _growing_counts(step: Step) -> Iterator[int]:
    count = _FIRST_BATCH
    while True:
        yield (count := min(count, step.pace.rows_allowed()))
        count *= 4


def _forward(trace: Trace, start: bytes, stop: bytes | None, step: Step) -> Iterator[Rows]:
    for count in _growing_counts(step):
        if not (rows := next(trace.scan(start, stop, max_rows=count, max_bytes=Sizes.batch_bytes), None)):
            return
        yield rows
        start = rows[len(rows) - 1][0] + b"\0"


def _backward(trace: Trace, start: bytes, stop: bytes, step: Step) -> Iterator[Rows]:
    for count in _growing_counts(step):
        point = Rows.of([(stop, 0, 1)]).consolidate()
        rows, bounds = trace.around(point, np.array([count]), np.array([0]), count)
        first = bisect_left(rows, (start,), hi=int(bounds[1]))
        if first == bounds[1]:
            return
        yield rows.take(np.arange(first, bounds[1])[::-1].copy())
        stop = rows[first][0]


class _KeyPrefix:
    def __init__(self, exprs: Sequence[Expr], key: tuple[Key, ...]) -> None:
        self._functions = [compile_physical(expr, {}) for expr in exprs]
        self._layout = _prefix_layout(tuple(expr.type for expr in exprs), key)

    def encode(self, step: Step) -> Rows | None:
        """None if a value is null, since nothing then matches."""
        values = []
        for function in self._functions:
            if (value := function((), step)) is None:
                return None
            values.append([value])
        return self._layout.encode_keys(ZSet(values, self._layout.kinds, UNIT.weights))


class _KeyList:
    """Some key columns' values, and an array of values for the next."""

    def __init__(self, equal: Sequence[Expr], among: Expr, key: tuple[Key, ...]) -> None:
        self._equal = Evaluator(equal, ())
        self._among = compile_working(among, {})
        element = definition(among.type).element
        assert element is not None
        self._types = (*(expr.type for expr in equal), element)
        self._layout = _prefix_layout(self._types, key)
        self._whole_keys = len(self._types) == len(key)

    def lookup(self, trace: Trace, step: Step) -> Iterator[Rows]:
        fixed, array = list(map(as_list, self._equal(UNIT, step), self._layout.kinds)), self._among((), step)
        if array is None or [None] in fixed:
            return
        listed = physical_values([item for item in array.items if item is not None], self._types[-1])
        step.pace.spend(len(listed))
        batch = ZSet.of([*(value * len(listed) for value in fixed), listed], self._layout.kinds, len(listed))
        keys = self._layout.encode_keys(batch).consolidate()
        most = step.pace.rows_allowed()
        for rows, _, _ in trace.find(
            keys, whole_keys=self._whole_keys, max_rows=most, max_bytes=Sizes.batch_bytes
        ):
            yield rows


def _prefix_layout(types: tuple[SqlType, ...], key: tuple[Key, ...]) -> Layout:
    return layout(types, tuple(key[at]._replace(position=at) for at in range(len(types))))


class Values(Operator):
    """Emits its rows in the first step, and nothing after."""

    def __init__(self, node: nodes.Values) -> None:
        self._kinds = kinds_of([column.type for column in node.columns])
        self._count = len(node.rows)
        self._constants = [
            [expr.physical if isinstance(expr, Const) else None for expr in column]
            for column in zip(*node.rows, strict=True)
        ]
        self._computed = [
            (index, at, compile_physical(expr, {}))
            for index, row in enumerate(node.rows)
            for at, expr in enumerate(row)
            if not isinstance(expr, Const)
        ]

    def changes(self, step: Step) -> Iterator[ZSet]:
        if not step.first or not self._count:
            return
        step.pace.spend(self._count)
        columns: list[Vector] = list(map(list.copy, self._constants))
        failed: dict[int, SqlError] = {}
        for index, at, function in self._computed:
            try:
                columns[at][index] = function((), step)
            except SqlError as error:
                if failed.setdefault(index, error) is error:
                    step.fail(UNIT, (), {0: error})
        if self._count > Sizes.small:
            columns = list(map(as_array, columns, self._kinds))
        batch = ZSet.of(columns, self._kinds, self._count)
        if not failed or (batch := without(batch, failed)):
            yield batch
