"""Where rows enter a circuit: a relation's changes, a part of one of its indexes, or constants."""

from collections.abc import Iterable, Iterator, Sequence

from ivm.catalog import Relation
from ivm.errors import SqlError
from ivm.expr.evaluate import Evaluator
from ivm.expr.nodes import Const, Expr
from ivm.layout import Key, index_layout, kinds_of, layout
from ivm.operators.step import Operator, Step, without
from ivm.plan import nodes
from ivm.zset import Sizes, Vector, ZSet, as_array, as_list
from storage.kernel.rows import Rows

UNIT = ZSet.of((), (), 1)
_BYTES_AS_A_ROW = 256  # Long rows are charged as several.


class Scan(Operator):
    def __init__(self, node: nodes.Scan, relation: Relation) -> None:
        wanted = node.seek.index if node.seek else relation.indexes[0].id
        self._index = next(index for index in relation.indexes if index.id == wanted)
        self._layout = index_layout(relation, self._index)
        self._positions = node.positions
        # A row that leaves by retention is not retracted, but comparing two versions would show it as that.
        self._insertions_only = relation.retention is not None

    def changes(self, step: Step) -> Iterator[ZSet]:
        for rows in self._rows(step):
            if self._insertions_only and not (rows := rows.signed(+1)):
                continue
            step.pace.spend(len(rows) + rows.size // _BYTES_AS_A_ROW)
            yield self._layout.decode(rows, self._positions)

    def _rows(self, step: Step) -> Iterable[Rows]:
        return step.inputs.delta(self._index.id, step.pace.rows_allowed())


class Seek(Scan):
    """Only in one-shot queries, so it reads what the index holds rather than what changed."""

    def __init__(self, node: nodes.Scan, relation: Relation, seek: nodes.Seek) -> None:
        super().__init__(node, relation)
        self._equal = _KeyPrefix(seek.equal, self._layout.key)
        self._is_point = self._index.unique and len(seek.equal) == len(self._index.keys)
        bounds = [
            bound and (_KeyPrefix((*seek.equal, bound.value), self._layout.key), bound.inclusive)
            for bound in (seek.lower, seek.upper)
        ]
        descending = any(bounds) and self._layout.key[len(seek.equal)].descending
        self._from, self._to = reversed(bounds) if descending else bounds

    def _rows(self, step: Step) -> Iterable[Rows]:
        trace = step.inputs.after[self._index.id]
        if (key := self._equal.encode(step)) is None:
            return ()
        if self._is_point:
            rows, _ = trace.lookup(key.consolidate())
            return (rows,) if rows else ()
        start = prefix = key[0][0]
        stop = _after(prefix)
        if self._from or self._to:
            start, stop = prefix + b"\x01", prefix + b"\xff"  # Between the two places for nulls.
        if self._from:
            if (key := self._from[0].encode(step)) is None:
                return ()
            start = key[0][0] if self._from[1] else _after(key[0][0]) or b""
        if self._to:
            if (key := self._to[0].encode(step)) is None:
                return ()
            stop = _after(key[0][0]) if self._to[1] else key[0][0]
        return trace.scan(start, stop, max_rows=step.pace.rows_allowed(), max_bytes=Sizes.batch_bytes)


class _KeyPrefix:
    def __init__(self, exprs: Sequence[Expr], key: tuple[Key, ...]) -> None:
        self._evaluator = Evaluator(exprs, ())
        prefix = tuple(key[at]._replace(position=at) for at in range(len(exprs)))
        self._layout = layout(tuple(expr.type for expr in exprs), prefix)

    def encode(self, step: Step) -> Rows | None:
        """None if a value is null, since nothing then matches."""
        kinds = self._layout.kinds
        values = list(map(as_list, self._evaluator(UNIT, step), kinds))
        return None if [None] in values else self._layout.encode_keys(ZSet(values, kinds, UNIT.weights))


def _after(prefix: bytes) -> bytes | None:
    """The first bytes past all that start with the prefix."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else None


class Values(Operator):
    """Emits its rows in the first step, and nothing after."""

    def __init__(self, node: nodes.Values) -> None:
        self._kinds = kinds_of([column.type for column in node.columns])
        self._count = len(node.rows)
        self._constants = [
            [expr.physical if isinstance(expr, Const) else None for expr in column]
            for column in zip(*node.rows, strict=True)
        ]
        self._computed: list[tuple[int, list[int], Evaluator]] = []
        for index, row in enumerate(node.rows):
            if places := [at for at, expr in enumerate(row) if not isinstance(expr, Const)]:
                self._computed.append((index, places, Evaluator([row[at] for at in places], ())))

    def changes(self, step: Step) -> Iterator[ZSet]:
        if not step.first or not self._count:
            return
        step.pace.spend(self._count)
        columns: list[Vector] = [values[:] for values in self._constants]
        failed: dict[int, SqlError] = {}
        for index, places, evaluator in self._computed:
            results, failures = step.evaluate(evaluator, UNIT, ())
            if failures:
                failed[index] = failures[0]
            for at, result in zip(places, results, strict=True):
                columns[at][index] = as_list(result, self._kinds[at])[0]
        if self._count > Sizes.small:
            columns = list(map(as_array, columns, self._kinds))
        batch = ZSet.of(columns, self._kinds, self._count)
        if batch := without(batch, failed) if failed else batch:
            yield batch
