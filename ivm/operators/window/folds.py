"""Aggregates over frames. A row carries the fold of all up to it, which an anchor takes as its term."""

from collections.abc import Sequence
from decimal import Decimal, localcontext
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ivm.batches.layout import Key, layout
from ivm.batches.zset import (
    Ints,
    Mask,
    Vector,
    ZSet,
    as_array,
    as_ints,
    as_list,
    from_numbers,
    is_true,
    present,
    take,
)
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator
from ivm.expr.evaluate_arrays import physical_values, working_values
from ivm.expr.nodes import Case, Expr
from ivm.expr.registry import implementation
from ivm.operators.step import Step, positions_of
from ivm.operators.window.frames import Pieces
from ivm.operators.window.functions import Failures, Framed, fail_where, from_optional_numbers
from ivm.operators.window.loops import add_in_order
from ivm.operators.window.stretches import Stretches, running_totals
from ivm.plan import nodes
from ivm.plan.nodes import Fold
from ivm.plan.scalars import bigint, cast, connect, is_null, negate, null
from ivm.types import INT8
from ivm.types.numeric import EXACT, ZERO, rescale, scale_of, to_text
from ivm.types.scaled import Scaled, is_scaled
from storage.kinds import Kind

_NOTHING = np.iinfo(np.int64).max
_ADDITIONS_AS_A_ROW = 64


def _totals(terms: NDArray[Any], pieces: Pieces) -> NDArray[Any]:
    """Integers may wrap round on the way: a total that fits is still right."""
    prefix = np.concatenate([[0], terms.cumsum()])
    first, *others = (prefix[stop] - prefix[start] for start, stop in pieces)
    totals: NDArray[Any] = sum(others, first)
    return totals


def _least(terms: Ints, pieces: Pieces) -> Ints:
    """Each range is covered by two that are a power of two long. Those are built one length at a time."""
    least = np.full(len(pieces[0][0]), _NOTHING)
    for start, stop in pieces:
        sizes, table, length = stop - start, terms, 1
        longest = sizes.max(initial=0)
        while length <= longest:
            rows = ((length <= sizes) & (sizes < 2 * length)).nonzero()[0]
            least[rows] = np.minimum(least[rows], np.minimum(table[start[rows]], table[stop[rows] - length]))
            table, length = np.minimum(table[:-length], table[length:]), 2 * length
    return least


def _known(vector: Vector) -> Mask:
    found = present(vector)
    return np.ones(len(vector), np.bool_) if found is None else found


def _numbers(vector: Vector, for_null: float) -> NDArray[Any]:
    if isinstance(vector, list):
        return np.array([for_null if each is None else each for each in vector])
    numbers: NDArray[Any] = (vector.fill_null(for_null) if vector.null_count else vector).to_numpy()
    return numbers


class _Fold(Framed):
    def __init__(self, call: nodes.WindowCall, node: nodes.Window) -> None:
        super().__init__(call, node)
        self._type = call.output.type
        self.carry_types = (self._type,)
        self._term = Evaluator([self._term_of(call)], node.input.columns)

    def _term_of(self, call: nodes.WindowCall) -> Expr:
        term = cast(call.args[-1], self._type) if call.function == Fold.SUM else call.args[0]
        return Case(term.type, (call.filter, term, null(term.type))) if call.filter else term

    def _terms(self, over: Stretches, carried: Sequence[Vector]) -> Vector:
        (terms,) = self._term(over.rows, over.step)
        return over.with_anchors(terms, carried[0], self.kind) if carried else terms

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        return self._fold(over, self._terms(over, carried), self.frame.pieces(over, wanted))

    def carries(self, over: Stretches, carried: Sequence[Vector], wanted: Ints) -> list[Vector]:
        return [self._fold(over, self._terms(over, carried), [(over.start[wanted], wanted + 1)])]

    def _fold(self, over: Stretches, terms: Vector, pieces: Pieces) -> Vector:
        raise NotImplementedError


class Count(_Fold):
    def _term_of(self, call: nodes.WindowCall) -> Expr:
        counted = connect([*filter(None, [call.filter]), *(negate(is_null(arg)) for arg in call.args)])
        return Case(INT8, (counted, bigint(1), bigint(0))) if counted else bigint(1)

    def _fold(self, over: Stretches, terms: Vector, pieces: Pieces) -> Vector:
        return from_numbers(_totals(as_ints(terms), pieces))


class ExactSum(_Fold):
    def _fold(self, over: Stretches, terms: Vector, pieces: Pieces) -> Vector:
        any_terms = _totals(_known(terms), pieces) > 0
        if self.kind is not Kind.NUMERIC:
            return from_optional_numbers(_totals(_numbers(terms, 0), pieces), any_terms)
        array = as_array(terms, self.kind)
        if is_scaled(array):
            units, scale = Scaled.of(array)
            units = _numbers(units, 0)
            if _totals(np.abs(units).astype(np.float64), pieces).max(initial=0) < 2.0**62:
                return Scaled(pa.array(_totals(units, pieces), mask=~any_terms), scale).array()
        return self._add_decimals(as_list(terms, self.kind), pieces, any_terms)

    @staticmethod
    def _add_decimals(texts: list[str | None], pieces: Pieces, any_terms: Mask) -> Vector:
        """A sum has the greatest scale among its terms."""
        specials = ("NaN", "Infinity", "-Infinity")
        finite = [ZERO if text is None or text in specials else Decimal(text) for text in texts]
        scales = -_least(-np.array([scale_of(each) for each in finite], np.int64), pieces)
        with localcontext(EXACT):
            totals = _totals(np.array(finite, object), pieces)
        sums = np.full(len(totals), None)
        sums[any_terms] = [*map(to_text, map(rescale, totals[any_terms], scales[any_terms].tolist()))]
        given = np.array(texts, object)
        nan, above, below = (_totals(given == special, pieces) > 0 for special in specials)
        sums[above], sums[below], sums[nan | (above & below)] = "Infinity", "-Infinity", "NaN"
        return list(sums)


class FloatSum(_Fold):
    """Added in the frame's order, which gives PostgreSQL's rounding.

    A row also carries a count of the terms that are not finite, to tell their sum from an overflow.
    """

    may_fail = True

    def __init__(self, call: nodes.WindowCall, node: nodes.Window) -> None:
        super().__init__(call, node)
        self.carry_types = (self._type, INT8)

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        sums = super().results(over, carried, wanted, failures)
        if not (finite := np.isfinite(_numbers(sums, 0.0))).all():
            overflowed = ~finite & (self._specials(over, carried, self.frame.pieces(over, wanted)) == 0)
            fail_where(
                failures, overflowed, SqlState.NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow"
            )
        return sums

    def carries(self, over: Stretches, carried: Sequence[Vector], wanted: Ints) -> list[Vector]:
        specials = self._specials(over, carried, [(over.start[wanted], wanted + 1)])
        return [*super().carries(over, carried, wanted), from_numbers(specials)]

    def _specials(self, over: Stretches, carried: Sequence[Vector], pieces: Pieces) -> Ints:
        counts = (~np.isfinite(_numbers(self._terms(over, ()), 0.0))).astype(np.int64)
        if carried:
            counts[over.anchors] = as_ints(carried[1])
        return _totals(counts, pieces)

    def _fold(self, over: Stretches, terms: Vector, pieces: Pieces) -> Vector:
        numbers, sums = _numbers(terms, -0.0), np.full(len(pieces[0][0]), -0.0)  # Adding -0 changes nothing.
        pace = over.step.pace
        for start, stop in pieces:
            done = 0
            while done < len(sums):
                allowed = pace.rows_allowed()
                done += add_in_order(
                    numbers, start[done:], stop[done:], sums[done:], allowed * _ADDITIONS_AS_A_ROW
                )
                pace.spend(allowed if done < len(sums) else 0)
        return from_optional_numbers(sums, _totals(_known(terms), pieces) > 0)


class Extreme(_Fold):
    """min and max. Of values that are equal but not identical, the last wins."""

    def _fold(self, over: Stretches, terms: Vector, pieces: Pieces) -> Vector:
        count = len(terms)
        order = layout(
            (self._type,), (Key(0, descending=self.name == Fold.MAX),)
        )  # Nulls come last either way.
        _, ranks, _ = order.encode_keys(ZSet([terms], order.kinds, over.rows.weights)).group()
        winners = _least(ranks * count + over.place[::-1], pieces)
        return self._pick(terms, count - 1 - winners % count, winners != _NOTHING)


class Collect(Framed):
    """A function of all of a frame's rows, such as string_agg. Neighbours with one frame share a call."""

    may_fail = True

    def __init__(self, call: nodes.WindowCall, node: nodes.Window) -> None:
        super().__init__(call, node)
        assert call.collect is not None
        self._call = call
        self._function = implementation(call.collect, tuple(arg.type for arg in call.args), call.output.type)
        self._filter = positions_of([call.filter], node.input.columns)[0] if call.filter else None

    def results(self, over: Stretches, carried: Sequence[Vector], wanted: Ints, failures: Failures) -> Vector:
        rows, edges = over.rows.select(self._args), np.concatenate(self.frame.pieces(over, wanted)).T
        if self._filter is not None:
            passes = is_true(over.rows.columns[self._filter])
            rows, edges = rows.filter(passes), running_totals(passes)[edges]
        differs = np.concatenate([[True], (edges[1:] != edges[:-1]).any(axis=1)])
        frames, compute = differs.cumsum() - 1, self._function.batch or self._each_frame
        results, errors = compute(over.step, rows.columns, edges[differs].tolist())
        if errors:
            failures.update(
                (at, errors[frame]) for at, frame in enumerate(frames.tolist()) if frame in errors
            )
        return take(results, frames, self.kind)

    def _each_frame(
        self, step: Step, columns: Sequence[Vector], frames: list[list[int]]
    ) -> tuple[Vector, Failures]:
        args = list(map(working_values, columns, (arg.type for arg in self._call.args)))
        leading = [step.environment] if self._function.uses_environment else []
        results: list[Any] = [None] * len(frames)
        errors: Failures = {}
        for frame, bounds in enumerate(frames):
            slices = list(map(slice, bounds[::2], bounds[1::2]))
            step.pace.spend(size := sum(bounds[1::2]) - sum(bounds[::2]))
            try:
                if size:
                    lists = ([value for piece in slices for value in values[piece]] for values in args)
                    results[frame] = self._function.row(*leading, *lists)
            except SqlError as error:
                errors[frame] = error
        return physical_values(results, self._call.output.type), errors
