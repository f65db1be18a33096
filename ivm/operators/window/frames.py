"""Where each row's frame starts and stops, as places among the stretches' rows."""

from functools import lru_cache
from math import inf, nan
from typing import Any, TypeAlias

import numpy as np

from ivm.batches.layout import Key, Layout, layout
from ivm.batches.zset import Ints, ZSet
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator
from ivm.expr.evaluate_rows import compile_working
from ivm.expr.nodes import Case, Const, Expr, Relabel
from ivm.operators.step import Step
from ivm.operators.window.loops import search
from ivm.operators.window.stretches import Stretches
from ivm.plan import nodes
from ivm.plan.nodes import FrameBound, FrameEdge, FrameExclusion, FrameUnit
from ivm.plan.scalars import INTEGERS, bigint, cast, operate
from ivm.types import FLOAT8, INT8, TIME, Interval, SqlType
from ivm.types.calendar import DAY
from storage.kernel.rows import Rows

ALL_ROWS = 1 << 48  # More than any partition has.
Pieces: TypeAlias = list[tuple[Ints, Ints]]  # Ranges that follow one another. None stops before it starts.

# Every encoded value lies between these, and both kinds of null outside them.
_LIMITS_OF_VALUES = Rows.of([(b"\x01", 1, 1), (b"\xff", 1, 1)])


class Frame:
    def __init__(self, spec: nodes.Frame, node: nodes.Window) -> None:
        self._spec = spec
        self._order = node.order
        self._columns = node.input.columns
        self.from_start = spec.start.edge is FrameEdge.UNBOUNDED_PRECEDING
        self.to_end = spec.end.edge is FrameEdge.UNBOUNDED_FOLLOWING or (
            not node.order and spec.unit is FrameUnit.RANGE
        )
        # About how many rows it spans, apart from an unbounded side.
        offsets = (bound.offset for bound in (spec.start, spec.end) if spec.unit is not FrameUnit.RANGE)
        self.span = sum(abs(offset.stored or 0) for offset in offsets if isinstance(offset, Const))

    def check_offsets(self, step: Step) -> None:
        for side, bound in (("starting", self._spec.start), ("ending", self._spec.end)):
            if bound.offset is None:
                continue
            size = self._offset(step, bound.offset)
            if size is None:
                raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, f"frame {side} offset must not be null")
            if isinstance(size, Interval):
                size = (size.months * 30 + size.days) * DAY + size.microseconds
            if size != size or size < 0:
                message = f"frame {side} offset must not be negative"
                if self._spec.unit is FrameUnit.RANGE:
                    message = "invalid preceding or following size in window function"
                raise SqlError(SqlState.INVALID_PRECEDING_OR_FOLLOWING_SIZE, message)

    def reach(self, over: Stretches, *, carried: bool) -> tuple[Ints, Ints]:
        """What decides each row's frame. If all up to some row is `carried`, it starts at that row."""
        start, stop = self._bounds(over)
        if not carried:
            return np.minimum(start, stop), np.maximum(start, stop)
        if self._spec.exclusion is FrameExclusion.NO_OTHERS:
            return np.maximum(stop - 1, start), stop
        return np.maximum(np.minimum(stop, self._excluded(over)[0]) - 1, start), stop

    def pieces(self, over: Stretches, wanted: Ints) -> Pieces:
        start, stop = (edge[wanted] for edge in self._bounds(over))
        stop = np.maximum(start, stop)
        if self._spec.exclusion is FrameExclusion.NO_OTHERS:
            return [(start, stop)]
        cuts = [edge[wanted] for edge in self._excluded(over)]
        if self._spec.exclusion is FrameExclusion.TIES:
            cuts[1:1] = wanted, wanted + 1
        edges = [start, *(cut.clip(start, stop) for cut in cuts), stop]
        return list(zip(edges[::2], edges[1::2], strict=True))

    def _excluded(self, over: Stretches) -> tuple[Ints, Ints]:
        if self._spec.exclusion is FrameExclusion.CURRENT_ROW:
            return over.place, over.place + 1
        return over.first_peer, over.after_peers

    def _bounds(self, over: Stretches) -> tuple[Ints, Ints]:
        spec = self._spec
        if spec not in over.frames:
            over.frames[spec] = self._edge(over, spec.start, False), self._edge(over, spec.end, True)
        return over.frames[spec]

    @staticmethod
    def _offset(step: Step, offset: Expr) -> Any:
        if isinstance(offset, Const):
            return offset.value
        return compile_working(offset, {})((), step)

    def _edge(self, over: Stretches, bound: FrameBound, is_stop: bool) -> Ints:
        if bound.edge is FrameEdge.UNBOUNDED_PRECEDING:
            return over.start
        if bound.edge is FrameEdge.UNBOUNDED_FOLLOWING:
            return over.stop
        backwards, shift = bound.edge is FrameEdge.PRECEDING, int(is_stop)
        if bound.offset is not None:
            size = self._offset(over.step, bound.offset)
            if self._spec.unit is FrameUnit.RANGE:
                return self._at_distance(over, Const.of(size, bound.offset.type), backwards, is_stop)
            shift += -min(size, ALL_ROWS) if backwards else min(size, ALL_ROWS)
        if self._spec.unit is FrameUnit.ROWS:
            places = over.place + shift
        else:
            places = over.group_bounds.take(over.group + shift, mode="clip")
        return np.minimum(np.maximum(places, over.start), over.stop)

    def _at_distance(self, over: Stretches, distance: Const, backwards: bool, is_stop: bool) -> Ints:
        evaluator, keys = _shifted_key(self._order[0], self._columns, distance, backwards)
        overflowed: dict[int, SqlError] = {}
        vectors = evaluator(over.rows, over.step, overflowed.__setitem__)
        own, shifted = (keys.encode_keys(ZSet([each], keys.kinds, over.rows.weights)) for each in vectors)
        places = search(own, shifted, over.start, over.stop, is_stop)
        if overflowed:
            rows = np.fromiter(overflowed, np.int64)
            limits = _LIMITS_OF_VALUES.take(np.full(len(rows), int(not backwards)))
            places[rows] = search(own, limits, over.start[rows], over.stop[rows], False)
        # Adding months does not keep the order of times of day. As in PostgreSQL, an edge never moves back.
        return np.maximum.accumulate(places)


@lru_cache(maxsize=256)
def _shifted_key(
    key: nodes.SortKey, columns: nodes.Columns, distance: Const, backwards: bool
) -> tuple[Evaluator, Layout]:
    """Computes the sort key, and the value at that distance from it, in one type."""
    own: Expr = key.column
    operator = "-" if backwards != key.descending else "+"
    if own.type.oid == TIME.oid:  # It does not wrap round at midnight.
        own, distance = Relabel(INT8, (own,)), bigint(distance.value.microseconds)
    elif own.type.oid in INTEGERS:
        own = cast(own, INT8)
    shifted = operate(operator, own, distance)
    own = cast(own, shifted.type)
    if distance.value == inf:  # Even from an infinite key, this reaches every number.
        farthest = _number(-inf if operator == "-" else inf, own.type)
        shifted = Case(own.type, (operate("<>", own, _number(nan, own.type)), farthest, own))
    keys = layout((own.type,), (Key(0, key.descending, key.nulls_first),))
    return Evaluator([own, shifted], columns), keys


def _number(value: float, type: SqlType) -> Expr:
    return cast(Const.of(value, FLOAT8), type)
