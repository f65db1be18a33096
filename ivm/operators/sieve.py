"""Picks the pairs that a join's condition might hold for, by sorting rather than by trying them all.

It reads `a BETWEEN lo AND hi`, single inequalities, `a = ANY (array)`, and an OR of ranges or equalities.
The condition still decides. A pair is only left out if the condition could not have failed for it, so errors
do not depend on whether a batch was large enough to be sifted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.zset import Ints, Mask, Sizes, Vector, ZSet, as_array, from_numbers, present
from ivm.errors import SqlError
from ivm.expr.evaluate import Evaluator, can_raise
from ivm.expr.nodes import Expr, Or, columns_in
from ivm.operators.step import Step
from ivm.plan import nodes
from ivm.plan.scalars import NOT_DISTINCT, comparison, is_volatile, membership, of_one_type, operands
from ivm.types import INT8, SqlType, definition
from ivm.types.array_columns import Elements
from storage.kernel.rows import Rows


class _Band(NamedTuple):
    """One side's value lies between two of the other's, inclusive."""

    side: int  # Of the value: 0 is the left.
    value: Expr
    low: Expr | None = None
    high: Expr | None = None
    spread: bool = False  # The value is each element of an array.

    @property
    def tightness(self) -> int:
        return (self.low is not None) + (self.high is not None) + (self.low == self.high)


class _Half(NamedTuple):
    """Some rows of one side."""

    groups: Ints  # Rows with the same join key have the same number.
    values: dict[Expr, Vector]


class _Ranges(NamedTuple):
    """A band's values in order, and the stretch of them that each row of the other side may match."""

    side: int
    owners: Ints
    starts: Ints
    stops: Ints

    def pairs(self, most: int) -> Iterator[tuple[Ints, Ints]]:
        ends = np.maximum(self.stops - self.starts, 0).cumsum()
        for first in range(0, int(ends[-1]), most):
            numbers = np.arange(first, min(first + most, ends[-1]))
            others = ends.searchsorted(numbers, "right")
            owners = self.owners[self.stops[others] - (ends[others] - numbers)]
            yield (others, owners) if self.side else (owners, others)

    def has(self, pairs: tuple[Ints, Ints], places: Ints) -> Mask:
        found, others = places[pairs[self.side]], pairs[1 - self.side]
        within: Mask = (self.starts[others] <= found) & (found < self.stops[others])
        return within


class Sieve:
    def __init__(self, node: nodes.Join) -> None:
        self._columns = set(node.left.columns), set(node.right.columns)
        self._exprs: tuple[dict[Expr, None], ...] = {}, {}
        condition = node.condition
        self._bands = self._alternatives(condition) if condition and not is_volatile(condition) else []
        self._evaluators = [
            Evaluator(list(exprs), plan.columns)
            for exprs, plan in zip(self._exprs, (node.left, node.right), strict=True)
        ]

    def pays(self, pairs: int, rows: int) -> bool:
        return bool(self._bands) and pairs > max(2 * rows, Sizes.small**2)

    def sift(self, step: Step, sides: Sequence[tuple[ZSet, Ints]]) -> Iterator[tuple[Ints, Ints]] | None:
        """Takes the left and right rows with their keys' numbers. None if all pairs must be tried."""
        try:
            halves = [
                _Half(groups, dict(zip(exprs, evaluate(rows, step), strict=True)))
                for (rows, groups), exprs, evaluate in zip(sides, self._exprs, self._evaluators, strict=True)
            ]
        except SqlError:
            return None
        return self._pairs(halves, step.pace.rows_allowed())

    def _pairs(self, halves: Sequence[_Half], most: int) -> Iterator[tuple[Ints, Ints]]:
        earlier: list[tuple[_Ranges, Ints]] = []
        for band in self._bands:
            ranges = _ranges(band, halves[band.side], halves[1 - band.side])
            for pairs in ranges.pairs(max(most, 1)):
                for given, places in earlier:
                    new = ~given.has(pairs, places)
                    pairs = pairs[0][new], pairs[1][new]
                if len(pairs[0]):
                    yield pairs
            places = np.full(len(halves[band.side].groups), -1)
            places[ranges.owners] = np.arange(len(ranges.owners))
            earlier.append((ranges, places))

    def _alternatives(self, condition: Expr) -> list[_Band]:
        """Bands, one of which has each pair that the condition holds or fails for."""
        tests = self._harmless(operands(condition))
        choices = [[band] for band in self._bands_of(tests)]
        for either in (test for test in tests if isinstance(test, Or)):
            branches = [self._bands_of(operands(each)) for each in operands(either, Or)]
            if all(branches):
                best = [max(bands, key=lambda band: band.tightness) for bands in branches]
                choices += [] if any(band.spread for band in best) else [best]
        return max(choices, key=lambda bands: min(band.tightness for band in bands), default=[])

    def _harmless(self, tests: Sequence[Expr]) -> Sequence[Expr]:
        """The leading tests that cannot fail, once the parts that are computed ahead have not."""
        for place, test in enumerate(tests):
            if not can_raise(test):
                continue
            if isinstance(test, Or):
                branches = [operands(each) for each in operands(test, Or)]
                if all(len(self._harmless(each)) == len(each) for each in branches):
                    continue
            elif ((found := comparison(test)) and (pair := of_one_type(found)) and self._computes(*pair)) or (
                (member := membership(test)) and self._computes(*member)
            ):
                continue
            return tests[:place]
        return tests

    def _side_of(self, expr: Expr) -> int | None:
        read = columns_in(expr)
        return next((side for side, columns in enumerate(self._columns) if read <= columns), None)

    def _computes(self, *exprs: Expr) -> bool:
        """Arranges to compute them ahead, if each reads only one side."""
        sides = [side for side in map(self._side_of, exprs) if side is not None]
        if len(sides) < len(exprs):
            return False
        for expr, side in zip(exprs, sides, strict=True):
            self._exprs[side][expr] = None
        return True

    def _links(self, one: Expr, other: Expr) -> bool:
        apart = columns_in(one) and columns_in(other) and self._side_of(one) != self._side_of(other)
        return bool(apart) and self._computes(one, other)

    def _bands_of(self, tests: Sequence[Expr]) -> list[_Band]:
        bands: list[_Band] = []
        lows, highs = defaultdict[Expr, list[Expr]](list), defaultdict[Expr, list[Expr]](list)
        for test in tests:
            if (member := membership(test)) and self._links(*member):
                value, array = member
                bands.append(_Band(self._side_of(array) or 0, array, value, value, spread=True))
            found = comparison(test)
            pair = found and found.operator != NOT_DISTINCT and of_one_type(found)
            if not found or not pair or not self._links(*pair):
                continue
            less, more = reversed(pair) if found.operator in (">", ">=") else pair
            if found.operator == "=":
                bands.append(_Band(self._side_of(less) or 0, less, more, more))
            else:
                highs[less].append(more)
                lows[more].append(less)
        for value in [*lows, *highs]:
            low, high = (next(iter(bounds.get(value, ())), None) for bounds in (lows, highs))
            bands.append(_Band(self._side_of(value) or 0, value, low, high))
        return bands


def _keys(groups: Ints, values: Vector, type: SqlType) -> Rows:
    form = layout((INT8, type), keys_at((0, 1)))
    return form.encode_keys(ZSet.of([from_numbers(groups), values], form.kinds, len(groups)))


def _ranges(band: _Band, own: _Half, other: _Half) -> _Ranges:
    values, type, owners = own.values[band.value], band.value.type, np.arange(len(own.groups))
    if band.spread:
        array = definition(type)
        assert array.element is not None
        type = array.element
        elements = Elements.of(as_array(values, array.kind), definition(type).kind)
        values, owners = elements.items, np.repeat(owners, elements.lengths)
    bounds = {bound: other.values[bound] for bound in (band.low, band.high) if bound is not None}
    parts = [_keys(own.groups[owners], values, type)]
    parts += [_keys(other.groups, vector, bound.type) for bound, vector in bounds.items()]
    _, all_ranks, _ = Rows.concat(parts).group()
    ranks, *bound_ranks = np.split(all_ranks, np.cumsum([len(part) for part in parts])[:-1])
    rank_of = dict(zip(bounds, bound_ranks, strict=True))
    if (known := present(values)) is not None:
        ranks, owners = ranks[known], owners[known]
    # In order, and an element only once however often its array has it.
    ranks, owners = np.divmod(np.unique(ranks * len(own.groups) + owners), len(own.groups))

    def cut(bound: Expr | None, after: bool) -> Ints:
        among, wanted = (own.groups[owners], other.groups) if bound is None else (ranks, rank_of[bound])
        return among.searchsorted(wanted, "right" if after else "left")

    starts, stops = cut(band.low, False), cut(band.high, True)
    for vector in bounds.values():
        if (known := present(vector)) is not None:
            stops[~known] = 0
    return _Ranges(band.side, owners, starts, stops)
