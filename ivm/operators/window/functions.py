"""The window functions that rank rows, or that pick another row's value."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ivm.batches.zset import Ints, Mask, Sizes, Vector, as_ints, concat, from_numbers, nulls, present, take
from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Column, Const, Expr
from ivm.operators.step import positions_of
from ivm.operators.window.frames import Frame, Pieces
from ivm.operators.window.stretches import Stretches
from ivm.plan import nodes
from ivm.plan.tree import nodes as walk
from ivm.types import INT8, SqlType, definition

Failures: TypeAlias = dict[int, SqlError]  # By place among the wanted rows.


class Function:
    """One call. `carried` is always the anchors' carries, and is empty if this call keeps none."""

    span = 0  # About how many neighbouring rows a result reads.
    from_start = False  # A result depends on all the rows before it,
    to_end = False  # or on all after it.
    # What a row can store to stand for itself and all before it. None if nothing can.
    carry_types: tuple[SqlType, ...] | None = None
    may_fail = False

    def __init__(self, call: nodes.WindowCall, node: nodes.Window) -> None:
        self.name = call.function
        self.kind = definition(call.output.type).kind
        self._args = positions_of(call.args, node.input.columns)

    def reach(self, over: Stretches, *, carrying: bool) -> tuple[Ints, Ints]:
        """The range of rows that each row's result is read from. Neither edge ever moves back."""
        return (
            over.start if self.from_start and not carrying else over.place,
            over.stop if self.to_end else over.place,
        )

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        raise NotImplementedError

    def carries(self, over: Stretches, carried: Sequence[Vector], wanted: Ints) -> list[Vector]:
        return []

    def _integers(self, over: Stretches, arg: int, rows: Ints) -> tuple[Ints, Mask]:
        """An integer argument, with 1 for null, and where it is not null."""
        vector = over.rows.columns[self._args[arg]]
        known = present(vector)
        if known is None:
            return as_ints(vector)[rows].astype(np.int64), np.ones(len(rows), np.bool_)
        if isinstance(vector, list):
            return as_ints([1 if each is None else each for each in vector])[rows], known[rows]
        return as_ints(vector.fill_null(1))[rows].astype(np.int64), known[rows]

    def _pick(self, values: Vector, places: Ints, found: Mask) -> Vector:
        if found.all():
            return take(values, places, self.kind)
        padded = concat([values, nulls(1, self.kind)], self.kind)
        return take(padded, np.where(found, places, len(values)), self.kind)


def from_optional_numbers(numbers: NDArray[Any], known: Mask) -> Vector:
    if len(numbers) > Sizes.small:
        return pa.array(numbers, mask=~known)
    return [number if is_known else None for number, is_known in zip(numbers.tolist(), known, strict=True)]


def fail_where(failures: Failures, failed: Mask, state: SqlState, message: str) -> None:
    if failed.any():
        failures.update(dict.fromkeys(failed.nonzero()[0].tolist(), SqlError(state, message)))


def _constant(column: Column, plan: nodes.Plan) -> int | None:
    """The value of an integer column that a projection fills with a constant."""
    expr: Expr = column
    for node in walk(plan):
        if isinstance(node, nodes.Project) and expr in node.columns:
            expr = node.exprs[node.columns.index(expr)]
        if not isinstance(expr, Column):
            break
    return expr.stored if isinstance(expr, Const) else None


def _row_numbers(over: Stretches, carried: Sequence[Vector], rows: Ints) -> Ints:
    return rows - over.start[rows] + (over.from_anchor(as_ints(carried[0]), rows, 1) if carried else 1)


class RowNumber(Function):
    from_start = True
    carry_types: tuple[SqlType, ...] = (INT8,)

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        return from_numbers(_row_numbers(over, carried, wanted))

    def carries(self, over: Stretches, carried: Sequence[Vector], wanted: Ints) -> list[Vector]:
        return [self.results(over, carried, wanted, {})]


class DenseRank(RowNumber):
    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        first = over.from_anchor(as_ints(carried[0]), wanted, 1) if carried else 1
        return from_numbers(over.group[wanted] - over.group[over.start[wanted]] + first)


class Rank(Function):
    from_start = True
    carry_types = (INT8, INT8)  # The row number, and the rank.

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        leaders = over.first_peer[wanted]
        ranks = _row_numbers(over, carried, leaders)
        if carried:
            inherited = over.from_anchor(as_ints(carried[1]), wanted, 1)
            ranks = np.where(leaders == over.start[wanted], inherited, ranks)
        return from_numbers(ranks)

    def carries(self, over: Stretches, carried: Sequence[Vector], wanted: Ints) -> list[Vector]:
        return [from_numbers(_row_numbers(over, carried, wanted)), self.results(over, carried, wanted, {})]


class Share(Function):
    """percent_rank and cume_dist."""

    from_start = to_end = True

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        start, size = over.start, over.stop - over.start
        if self.name == "cume_dist":
            return from_numbers(((over.after_peers - start) / size)[wanted])
        return from_numbers(((over.first_peer - start) / np.maximum(size - 1, 1))[wanted])


class Ntile(Function):
    from_start = to_end = may_fail = True

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        start = over.start[wanted]
        tiles, known = self._integers(over, 0, start)
        message = "argument of ntile must be greater than zero"
        fail_where(failures, tiles <= 0, SqlState.INVALID_ARGUMENT_FOR_NTILE, message)
        # The first `longer` tiles have one row more than `size`.
        size, longer = np.divmod(over.stop[wanted] - start, np.maximum(tiles, 1))
        ahead = wanted - start
        tile = np.where(
            ahead < longer * (size + 1), ahead // (size + 1), (ahead - longer) // np.maximum(size, 1)
        )
        return from_optional_numbers((tile + 1).astype(np.int32), known)


class Neighbour(Function):
    """lag and lead."""

    def __init__(self, call: nodes.WindowCall, node: nodes.Window) -> None:
        super().__init__(call, node)
        self._direction = -1 if self.name == "lag" else 1
        offset = _constant(call.args[1], node.input) if len(call.args) > 1 else 1
        self._shift = (offset or 0) * self._direction
        self.span = abs(self._shift)
        self.from_start = self.to_end = offset is None

    def reach(self, over: Stretches, *, carrying: bool) -> tuple[Ints, Ints]:
        if self.from_start:
            return over.start, over.stop
        other = over.place + self._shift
        return np.maximum(other, over.start), np.minimum(other + 1, over.stop)

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        values = over.rows.columns[self._args[0]]
        offsets, known = self._integers(over, 1, wanted) if len(self._args) > 1 else (1, np.True_)
        places = wanted + self._direction * offsets
        inside = (over.start[wanted] <= places) & (places < over.stop[wanted])
        if len(self._args) < 3:
            return self._pick(values, places, inside & known)
        with_defaults = concat([values, over.rows.columns[self._args[2]]], self.kind)
        return self._pick(with_defaults, np.where(inside, places, len(values) + wanted), np.asarray(known))


class Framed(Function):
    def __init__(self, call: nodes.WindowCall, node: nodes.Window) -> None:
        super().__init__(call, node)
        self.frame = Frame(call.frame, node)
        self.span, self.from_start, self.to_end = self.frame.span, self.frame.from_start, self.frame.to_end

    def reach(self, over: Stretches, *, carrying: bool) -> tuple[Ints, Ints]:
        return self.frame.reach(over, carried=carrying and self.from_start)


def _nth_place(pieces: Pieces, skipped: Ints) -> tuple[Ints, Mask]:
    """The row of each frame that comes after `skipped` others, and whether there is one."""
    places, found = pieces[0][0], np.zeros(len(skipped), np.bool_)
    for start, stop in pieces:
        here = (skipped >= 0) & (skipped < stop - start)
        places, found, skipped = np.where(here, start + skipped, places), found | here, skipped - stop + start
    return places, found


class LastValue(Framed):
    carry_types = ()

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        pieces = self.frame.pieces(over, wanted)
        sizes = np.sum([stop - start for start, stop in pieces], axis=0)
        return self._pick(over.rows.columns[self._args[0]], *_nth_place(pieces, sizes - 1))


class NthValue(Framed):
    """nth_value and first_value. A row carries its number, up to n, and the nth value if it has come."""

    def __init__(self, call: nodes.WindowCall, node: nodes.Window) -> None:
        super().__init__(call, node)
        self._nth = (_constant(call.args[1], node.input) or 0) if len(call.args) > 1 else 1
        self.may_fail = self._nth <= 0
        if not self.may_fail:
            self.carry_types = (INT8, call.output.type)

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        nth, known = (
            self._integers(over, 1, wanted) if self.may_fail else (np.full(len(wanted), self._nth), True)
        )
        message = "argument of nth_value must be greater than zero"
        fail_where(failures, nth <= 0, SqlState.INVALID_ARGUMENT_FOR_NTH_VALUE, message)
        return self._nth_of(over, carried, wanted, self.frame.pieces(over, wanted), np.where(known, nth, 0))

    def carries(self, over: Stretches, carried: Sequence[Vector], wanted: Ints) -> list[Vector]:
        numbers = np.minimum(_row_numbers(over, carried, wanted), self._nth)
        so_far = [(over.start[wanted], wanted + 1)]
        return [
            from_numbers(numbers),
            self._nth_of(over, carried, wanted, so_far, np.full(len(wanted), self._nth)),
        ]

    def _nth_of(
        self, over: Stretches, carried: Sequence[Vector], wanted: Ints, pieces: Pieces, nth: Ints
    ) -> Vector:
        values, start = over.rows.columns[self._args[0]], over.start[wanted]
        if carried:
            values = over.with_anchors(values, carried[1], self.kind)
        return self._pick(values, *_nth_place(pieces, nth - _row_numbers(over, carried, start)))
