"""Joins of every kind.

Delta: ΔR ⋈ L.before + ΔL ⋈ R.after. A side that is *judged* (the left of any but an inner join, both of a
       full one) also emits according to whether each row has a match, and again whenever that changes.
State: each side's rows by key, unless an index of the relation already has them. With a condition, a judged
       side also counts each row's matches; without one, it sees whether the other side has the key.
Cost:  one probe for each distinct key in the change, and the pairs that it finds and `sieve` lets by.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ivm.batches.layout import index_layout, keys_at, layout
from ivm.batches.parts import taken_in_parts
from ivm.batches.zset import Ints, Mask, Sizes, ZSet, from_numbers, is_true, nulls, present
from ivm.catalog import Catalog
from ivm.expr.evaluate import Evaluator, as_filter, can_raise
from ivm.expr.nodes import Expr, columns_in
from ivm.operators.loops import add_weights, pair_up, products
from ivm.operators.sieve import Sieve
from ivm.operators.step import FAIR_PAIRS, NewTrace, Operator, Step, positions_of
from ivm.plan import nodes
from ivm.plan.nodes import JoinKind
from ivm.plan.properties import changed_only_by
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import Trace

_UNCOUNTED = np.empty(0, np.int64)


class _Side:
    def __init__(
        self, node: nodes.Join, input: Operator, catalog: Catalog, new_trace: NewTrace, *, is_left: bool
    ) -> None:
        plan, index_id = (node.left, node.left_index) if is_left else (node.right, node.right_index)
        keys = positions_of([key.left if is_left else key.right for key in node.keys], plan.columns)
        self.input = input
        self._plan, self._catalog = plan, catalog
        self.is_left = is_left
        self.judged = node.kind is JoinKind.FULL or (is_left and node.kind is not JoinKind.INNER)
        self.strict_keys = [at for at, key in zip(keys, node.keys, strict=True) if not key.nulls_equal]
        self.layout = self.stored_layout = layout(
            tuple(column.type for column in plan.columns), keys_at(keys)
        )
        self.stored_positions: tuple[int, ...] | None = None
        self.borrowed = index_id is not None
        self.trace = new_trace() if index_id is None else index_id
        if self.borrowed:
            assert isinstance(plan, nodes.Scan)
            relation = catalog.relations[plan.relation]
            index = next(index for index in relation.indexes if index.id == index_id)
            self.stored_layout, self.stored_positions = index_layout(relation, index), plan.positions
        self.whole_keys = len(self.stored_layout.key) == len(keys)
        self.matches = new_trace() if self.judged and node.condition is not None else None

    @cached_property
    def _sources(self) -> frozenset[int] | None:
        return changed_only_by(self._plan, self._catalog)

    def may_change(self, step: Step) -> bool:
        deltas = step.inputs.deltas
        return deltas is None or self._sources is None or not self._sources.isdisjoint(deltas)

    def before(self, step: Step) -> Trace:
        """Only until this side's change is taken in."""
        return step.inputs.earlier(self.trace) if self.borrowed else step.state[self.trace]

    def after(self, step: Step) -> Trace:
        return step.inputs.after[self.trace] if self.borrowed else step.state[self.trace]

    def has(self, trace: Trace, keys: Rows) -> Mask:
        _, starts = trace.lookup(keys, limit=1, whole_keys=self.whole_keys)
        found: Mask = starts[1:] != starts[:-1]
        return found

    def find(self, step: Step, trace: Trace, keys: Rows) -> Iterator[tuple[Rows, ZSet, int, Ints]]:
        """The rows under some keys at a time: as stored, as columns, the first key, where each starts."""
        most = step.pace.rows_allowed()
        parts = trace.find(keys, whole_keys=self.whole_keys, max_rows=most, max_bytes=Sizes.batch_bytes)
        for rows, first, starts in parts:
            step.pace.spend(len(rows))
            yield rows, self.stored_layout.decode(rows, self.stored_positions), first, starts


class Condition:
    """Reads only its own columns of a pair. One that can fail reads all, for its error to show."""

    def __init__(self, expr: Expr, left: nodes.Columns, right: nodes.Columns) -> None:
        read = {each.id for each in (left + right if can_raise(expr) else columns_in(expr))}
        self._places = [[at for at, each in enumerate(side) if each.id in read] for side in (left, right)]
        self._columns = [each for each in left + right if each.id in read]
        self._evaluator = Evaluator([as_filter(expr)], self._columns)

    def holds(self, step: Step, ours: tuple[ZSet, Ints], yours: tuple[ZSet, Ints], is_left: bool) -> Mask:
        """Each side is a batch, and the place in it of each pair's row."""
        (left, lefts), (right, rights) = (ours, yours) if is_left else (yours, ours)
        pairs = beside(left.select(self._places[0]).take(lefts), right.select(self._places[1]).take(rights))
        return is_true(step.evaluate(self._evaluator, pairs, self._columns)[0][0])


class Join(Operator):
    def __init__(
        self,
        node: nodes.Join,
        inputs: tuple[Operator, Operator],
        catalog: Catalog,
        new_trace: NewTrace,
        *,
        maintained: bool,
    ) -> None:
        self._kind = node.kind
        self._left = _Side(node, inputs[0], catalog, new_trace, is_left=True)
        self._right = _Side(node, inputs[1], catalog, new_trace, is_left=False)
        self.sides = self._left, self._right
        self._keeps_left = maintained or node.kind is JoinKind.FULL
        self._emits_pairs = node.kind in (JoinKind.INNER, JoinKind.LEFT, JoinKind.FULL)
        self._condition = node.condition and Condition(node.condition, node.left.columns, node.right.columns)
        self._sieve = node.condition and Sieve(node)

    def changes(self, step: Step) -> Iterator[ZSet]:
        left, right = self._left, self._right
        # Until the left side has rows, those of an index can match nothing.
        if right.may_change(step) and not (
            right.borrowed and not right.judged and (step.first or not self._keeps_left)
        ):
            yield from filter(None, self._absorb(step, right, left, left.before(step)))
        if left.may_change(step):
            yield from filter(None, self._absorb(step, left, right, right.after(step)))

    def _absorb(self, step: Step, this: _Side, other: _Side, others: Trace) -> Iterator[ZSet]:
        before = this.before(step)
        keeps = not this.borrowed and (self._keeps_left or not this.is_left)
        touched = step.pile() if other.judged and not self._condition and others.runs else None
        for batch in this.input.changes(step):
            for position in this.strict_keys:
                if (comparable := present(batch.columns[position])) is not None:
                    if this.judged:
                        yield self._verdicts(
                            this, lost := batch.filter(~comparable), np.zeros(len(lost), bool)
                        )
                    batch = batch.filter(comparable)
            matches = np.zeros(len(batch), np.int64) if this.judged else _UNCOUNTED
            if keeps or others.runs:
                rows = this.layout.encode(batch) if keeps else this.layout.encode_keys(batch)
            if others.runs:
                keys, groups, _ = rows.group()
                if self._emits_pairs or self._condition:
                    yield from self._probe(step, this, other, others, batch, keys, groups, matches)
                elif this.judged:
                    matches += other.has(others, keys)[groups]
                if touched:
                    touched.add(keys)
            if keeps:
                step.state.add(this.trace, rows)
                if this.matches is not None:
                    step.state.add(this.matches, rows.with_weights(batch.weights * matches))
            if this.judged:
                yield self._verdicts(this, batch, matches != 0)
        for keys in touched or ():
            now = this.has(this.after(step), keys)
            flipped = (now != this.has(before, keys)).nonzero()[0]
            for _, found, first, starts in other.find(step, others, keys.take(flipped)):
                matched = np.repeat(now[flipped[first : first + len(starts) - 1]], np.diff(starts))
                yield from self._new_verdicts(other, found, matched)

    def _probe(
        self,
        step: Step,
        this: _Side,
        other: _Side,
        others: Trace,
        batch: ZSet,
        keys: Rows,
        groups: Ints,
        matches: Ints,
    ) -> Iterator[ZSet]:
        """Pairs the batch with the other side, and adds each row's matches up."""
        for stored, found, first_key, starts in other.find(step, others, keys):
            gained = np.zeros(len(found), np.int64) if other.matches is not None else None
            for mine, theirs in self._candidates(step, this, batch, groups, found, first_key, starts):
                step.pace.spend(len(mine))
                if self._condition:
                    mask = self._condition.holds(step, (batch, mine), (found, theirs), this.is_left)
                    mine, theirs = mine[mask], theirs[mask]
                if self._emits_pairs:
                    ours, yours = batch.take(mine), found.take(theirs)
                    yield beside(ours, yours) if this.is_left else beside(yours, ours)
                if this.judged:
                    # Without a condition, having a match means that the key has a row, whatever its weight.
                    weights = found.weights[theirs]
                    add_weights(matches, mine, weights if self._condition else np.abs(weights))
                if gained is not None:
                    add_weights(gained, theirs, batch.weights[mine])
            if other.matches is not None and gained is not None:
                # A row's entry is its weight times its matches, so that it leaves with the row.
                old, change = step.state[other.matches].weights_of(stored), gained * found.weights
                step.state.add(other.matches, stored.with_weights(change))
                now = old + change != 0
                flipped = now != (old != 0)
                yield from self._new_verdicts(other, found.filter(flipped), now[flipped])

    def _candidates(
        self, step: Step, this: _Side, batch: ZSet, groups: Ints, found: ZSet, first_key: int, starts: Ints
    ) -> Iterator[tuple[Ints, Ints]]:
        """Places in the batch and in what was found, of pairs with the same key that are worth a test."""
        if len(groups) * len(found.weights) <= Sizes.small:
            return pair_up(groups, first_key, starts, step.pace.rows_allowed())
        if self._sieve and self._sieve.pays(len(batch) * len(found), len(batch) + len(found)):
            sizes = np.diff(starts)
            here = ((groups >= first_key) & (groups < first_key + len(sizes))).nonzero()[0]
            own = groups[here] - first_key
            if self._sieve.pays(int(sizes[own].sum()), len(here) + len(found)):
                sides = [(batch.take(here), own), (found, np.repeat(np.arange(len(sizes)), sizes))]
                step.pace.spend(len(here))
                if sifted := self._sieve.sift(step, sides if this.is_left else sides[::-1]):
                    pairs = ((here[pair[not this.is_left]], pair[this.is_left]) for pair in sifted)
                    return _bounded(step, batch, found, pairs)
        if len(batch) * len(found) > Sizes.surplus_pairs:  # An explosion is best seen before it starts.
            own = groups[(groups >= first_key) & (groups < first_key + len(starts) - 1)] - first_key
            if (surplus := int(np.diff(starts)[own].sum()) - _fair_pairs(batch, found)) > Sizes.surplus_pairs:
                step.note_surplus(surplus)
        return _bounded(step, batch, found, pair_up(groups, first_key, starts, step.pace.rows_allowed()))

    def _new_verdicts(self, side: _Side, rows: ZSet, matched: Mask) -> Iterator[ZSet]:
        yield self._verdicts(side, rows, matched)
        yield self._verdicts(side, rows.with_weights(-rows.weights), ~matched)

    def _verdicts(self, side: _Side, rows: ZSet, matched: Mask) -> ZSet:
        other = self._right if side.is_left else self._left
        return verdicts(self._kind, rows, matched, other.layout.kinds, side.is_left)


def _fair_pairs(batch: ZSet, found: ZSet) -> int:
    return FAIR_PAIRS * (len(batch) + len(found))


def _bounded(
    step: Step, batch: ZSet, found: ZSet, pairs: Iterator[tuple[Ints, Ints]]
) -> Iterator[tuple[Ints, Ints]]:
    """Cuts them by the bytes of their rows, and looks out for an explosion."""
    fair = _fair_pairs(batch, found)
    for mine, theirs in pairs:
        if (fair := fair - len(mine)) < 0:
            step.note_surplus(min(-fair, len(mine)))
        for part in taken_in_parts((batch, mine), (found, theirs)):
            yield mine[part], theirs[part]


def beside(left: ZSet, right: ZSet) -> ZSet:
    weights = products(left.weights, right.weights)
    return ZSet([*left.columns, *right.columns], [*left.kinds, *right.kinds], weights)


def verdicts(join: JoinKind, rows: ZSet, matched: Mask, other_kinds: Sequence[Kind], is_left: bool) -> ZSet:
    """What a judged side's rows put in the output, apart from their pairs."""
    if join is JoinKind.MARK:
        return rows.extend([from_numbers(matched)], [Kind.BOOL])
    rows = rows.filter(matched if join is JoinKind.SEMI else ~matched)
    if join in (JoinKind.SEMI, JoinKind.ANTI) or not rows:
        return rows
    padding = ZSet([nulls(len(rows), kind) for kind in other_kinds], other_kinds, rows.weights)
    return rows.extend(padding.columns, other_kinds) if is_left else padding.extend(rows.columns, rows.kinds)
