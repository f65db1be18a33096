"""How each Fold keeps its value for a group up to date."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from ivm.batches.layout import Key, has_equal_forms, keys_at, layout
from ivm.batches.pile import afford_rows
from ivm.batches.zset import (
    Ints,
    Mask,
    Sizes,
    Vector,
    ZSet,
    as_ints,
    as_list,
    concat,
    from_numbers,
    is_true,
    nulls,
    present,
    spread,
    take,
)
from ivm.errors import SqlError, SqlState, error_text
from ivm.expr.evaluate_arrays import physical_values, working_values
from ivm.expr.registry import implementation
from ivm.operators.loops import add_floats, add_weights, first_values, keys_found, new_counts
from ivm.operators.numeric_sum import add_numerics, float_total_text
from ivm.operators.step import NewTrace, Step, layout_of, positions_of
from ivm.plan import nodes
from ivm.plan.nodes import Fold
from ivm.types import BYTEA, INT8, NUMERIC, TEXT, SqlType, definition
from storage.kernel.rows import Rows
from storage.kinds import Kind


class Change(Struct):
    """A batch of an aggregate's input. Groups are numbered by their place in `keys`."""

    batch: ZSet
    groups: Ints  # Each row's.
    keys: Rows
    old_groups: Ints  # Those that had a row before. An accumulator's old columns have a value for each.


class Accumulator:
    """Its columns in a group's row. The first is the result; if it may fail, the last says how it did."""

    types: tuple[SqlType, ...]
    may_fail = False

    def __init__(self, spec: nodes.Accumulator, node: nodes.Aggregate, new_trace: NewTrace) -> None:
        columns = node.input.columns
        # What it reads of each row: the keys, its arguments, then what it orders by.
        self._columns = (*node.keys, *spec.args, *(key.column for key in spec.order))
        self._positions = positions_of(self._columns, columns)
        self._first_arg = len(node.keys)
        self._filter = positions_of([spec.filter], columns)[0] if spec.filter else None
        self._seen: int | None = None
        if spec.distinct and spec.fold not in (Fold.MIN, Fold.MAX):
            self._seen = new_trace()
            self._seen_layout = layout_of(self._columns, len(node.keys) + len(spec.args))
            self._form_matters = spec.fold is not Fold.COUNT and any(
                has_equal_forms(a.type) for a in spec.args
            )

    def update(self, step: Step, change: Change, old: Sequence[Vector]) -> list[Vector]:
        """The columns for all the change's groups."""
        rows, groups = change.batch.select(self._positions), change.groups
        if self._filter is not None:
            wanted = is_true(change.batch.columns[self._filter])
            rows, groups = rows.filter(wanted), groups[wanted]
        if self._seen is not None:
            rows, groups = self._first_and_last(step, self._seen, rows, groups)
        return self._fold(step, change, rows, groups, old)

    def holds_anything(self, columns: Sequence[Vector]) -> Mask | bool:
        found = present(columns[0])
        return True if found is None else found

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        raise NotImplementedError

    def _first_and_last(self, step: Step, seen: int, rows: ZSet, groups: Ints) -> tuple[ZSet, Ints]:
        """For DISTINCT: the values that have just come into their group, or gone from it."""
        before = step.state[seen]
        encoded = (
            self._seen_layout.encode(rows) if self._form_matters else self._seen_layout.encode_keys(rows)
        )
        values, numbers, firsts = encoded.group()
        if self._form_matters:
            step.state.add(seen, encoded)
            parts, owners = [], []
            for sign, trace in ((-1, before), (1, step.state[seen])):
                found, starts = trace.lookup(values, limit=1)
                parts.append(self._seen_layout.decode(found).with_weights(np.full(len(found), sign)))
                owners.append(groups[firsts[np.diff(starts) > 0]])
            return ZSet.concat(parts), np.concatenate(owners)
        old, gained = before.weights_of(values), np.zeros(len(values), np.int64)
        add_weights(gained, numbers, rows.weights)
        step.state.add(seen, values.with_weights(gained))
        crossed = (old + gained != 0).astype(np.int64) - (old != 0)
        changed = crossed.nonzero()[0]
        return rows.take(firsts[changed]).with_weights(crossed[changed]), groups[firsts[changed]]

    def _counts(self, change: Change, rows: ZSet, groups: Ints, old: Vector) -> Ints:
        """Of the rows in which no argument is null."""
        args, kinds = rows.columns[self._first_arg :], rows.kinds[self._first_arg :]
        return new_counts(len(change.keys), old, change.old_groups, groups, rows.weights, args, kinds)


class Count(Accumulator):
    types = (INT8,)

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        return [from_numbers(self._counts(change, rows, groups, old[0]))]

    def holds_anything(self, columns: Sequence[Vector]) -> Mask:
        found: Mask = as_ints(columns[0]) != 0
        return found


class ExactSum(Accumulator):
    """Of integers or numerics: the total, the count of values, and their scales if those differ."""

    def __init__(self, spec: nodes.Accumulator, node: nodes.Aggregate, new_trace: NewTrace) -> None:
        super().__init__(spec, node, new_trace)
        self._kind = definition(spec.output.type).kind
        self.types = (NUMERIC if self._kind is Kind.NUMERIC else INT8, INT8, TEXT)

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        counts = self._counts(change, rows, groups, old[1])
        totals, scales = add_numerics(rows.select([-1]), groups, old, change.old_groups, counts, self._kind)
        return [totals, from_numbers(counts), scales]

    def holds_anything(self, columns: Sequence[Vector]) -> Mask | bool:
        mixed = present(columns[2])
        return super().holds_anything(columns) | (True if mixed is None else mixed)


class FloatSum(Accumulator):
    """The total is kept exactly, as a long integer, and rounded once. So a deleted row leaves no residue."""

    may_fail = True
    _OVERFLOW = f"{SqlState.NUMERIC_VALUE_OUT_OF_RANGE}value out of range: overflow"

    def __init__(self, spec: nodes.Accumulator, node: nodes.Aggregate, new_trace: NewTrace) -> None:
        super().__init__(spec, node, new_trace)
        self.types = (spec.output.type, BYTEA, TEXT)

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        count = len(change.keys)
        values, of_sums = (rows.columns[-1], rows.weights, groups), rows.kinds[-1] is Kind.BYTES
        rounded, exact, overflowed = add_floats(
            *values, old[1], change.old_groups, count, count <= Sizes.small, of_sums
        )
        if not overflowed:
            return [rounded, exact, nulls(count, Kind.TEXT)]
        return [
            rounded,
            exact,
            spread([self._OVERFLOW] * len(overflowed), np.array(overflowed), count, Kind.TEXT),
        ]

    def holds_anything(self, columns: Sequence[Vector]) -> Mask | bool:
        return super().holds_anything(columns[1:])


class PartOfSum(FloatSum):
    """The total of floats in its exact form, for another sum to add to."""

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        _, exact, _ = super()._fold(step, change, rows, groups, [old[0], old[0]])
        return [exact, nulls(len(exact), Kind.BYTES), nulls(len(exact), Kind.TEXT)]


class UnroundedSum(FloatSum):
    """The total of floats as a numeric, for the statistics, which take one large sum from another."""

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        _, exact, _ = super()._fold(step, change, rows, groups, old)
        totals = [each and float_total_text(each) for each in as_list(exact, Kind.BYTES)]
        return [totals, exact, nulls(len(totals), Kind.TEXT)]


class Extreme(Accumulator):
    """min or max. Every value is kept in order, so that deleting the winner takes one seek."""

    def __init__(self, spec: nodes.Accumulator, node: nodes.Aggregate, new_trace: NewTrace) -> None:
        super().__init__(spec, node, new_trace)
        self.types = (spec.args[0].type,)
        self._values = new_trace()
        order = (Key(self._first_arg, descending=spec.fold is Fold.MAX),)  # Nulls come last either way.
        self._layout = layout(
            tuple(each.type for each in self._columns), keys_at(range(self._first_arg)), order
        )

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        step.state.add(self._values, self._layout.encode(rows))
        found, starts = step.state[self._values].lookup(change.keys, limit=1)
        (values,) = self._layout.decode(found, [self._first_arg]).columns
        if len(found) == len(change.keys):
            return [values]
        return [spread(values, keys_found(starts), len(change.keys), rows.kinds[-1])]

    def holds_anything(self, columns: Sequence[Vector]) -> bool:
        return False  # It is read from its trace each time.


class RunningExtreme(Accumulator):
    """min or max of an input that retracts nothing: only the winner is kept."""

    def __init__(self, spec: nodes.Accumulator, node: nodes.Aggregate, new_trace: NewTrace) -> None:
        super().__init__(spec, node, new_trace)
        self.types = (spec.args[0].type,)
        self._layout = layout(self.types, (Key(0, descending=spec.fold is Fold.MAX),))

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        kind, count = rows.kinds[-1], len(change.keys)
        values = concat([old[0], rows.columns[-1]], kind)
        ordered = self._layout.encode_keys(ZSet.of([values], [kind], len(values)))
        winners = first_values(ordered, np.concatenate([change.old_groups, groups]), count)
        won = (winners >= 0).nonzero()[0]
        return [spread(take(values, winners[won], kind), won, count, kind)]


class Collect(Accumulator):
    """A function of all of a group's rows, such as string_agg. Computed again when the group changes."""

    may_fail = True

    def __init__(self, spec: nodes.Accumulator, node: nodes.Aggregate, new_trace: NewTrace) -> None:
        super().__init__(spec, node, new_trace)
        assert spec.function is not None
        self.types = (spec.output.type, TEXT)
        self._args = spec.args
        self._function = implementation(spec.function, tuple(arg.type for arg in spec.args), spec.output.type)
        self.rows = new_trace()
        ordered_from = self._first_arg + len(spec.args)
        order = tuple(
            Key(at, key.descending, key.nulls_first) for at, key in enumerate(spec.order, ordered_from)
        )
        if spec.distinct:  # PostgreSQL finds distinct values by sorting them, and that shows.
            order += keys_at(range(self._first_arg, ordered_from))
        self._layout = layout(
            tuple(each.type for each in self._columns), keys_at(range(self._first_arg)), order
        )

    def _fold(
        self, step: Step, change: Change, rows: ZSet, groups: Ints, old: Sequence[Vector]
    ) -> list[Vector]:
        step.state.add(self.rows, self._layout.encode(rows))
        found, starts = step.state[self.rows].lookup(change.keys)
        weights = found.weights
        step.pace.spend(count := int(weights.sum()))
        if count > Sizes.small:
            afford_rows(int(found.sizes @ weights), count)
        copies = found.take(np.repeat(np.arange(len(found)), weights))
        batch = self._layout.decode(copies, range(self._first_arg, self._first_arg + len(self._args)))
        bounds = np.concatenate([[0], weights.cumsum()])[starts].tolist()
        if self._function.batch is not None:
            values, errors = self._function.batch(step, batch.columns, list(pairwise(bounds)))
            return [values, [error_text(errors[at]) if at in errors else None for at in range(len(values))]]
        args = [
            working_values(vector, arg.type) for vector, arg in zip(batch.columns, self._args, strict=True)
        ]
        leading = [step.environment] if self._function.uses_environment else []
        results: list[Any] = [None] * len(change.keys)
        failures: list[str | None] = [None] * len(change.keys)
        for group, (start, stop) in enumerate(pairwise(bounds)):
            try:
                if start < stop:
                    results[group] = self._function.row(*leading, *(values[start:stop] for values in args))
            except SqlError as error:
                failures[group] = error_text(error)
        return [physical_values(results, self.types[0]), failures]

    def holds_anything(self, columns: Sequence[Vector]) -> bool:
        return False


def accumulator_for(
    spec: nodes.Accumulator, node: nodes.Aggregate, new_trace: NewTrace, insert_only: bool
) -> Accumulator:
    match spec.fold:
        case Fold.COUNT:
            return Count(spec, node, new_trace)
        case Fold.SUM if definition(spec.output.type).kind is Kind.FLOAT64:
            return FloatSum(spec, node, new_trace)
        case Fold.SUM if spec.output.type == BYTEA:
            return PartOfSum(spec, node, new_trace)
        case Fold.SUM if definition(spec.args[-1].type).kind in (Kind.FLOAT64, Kind.BYTES):
            return UnroundedSum(spec, node, new_trace)
        case Fold.SUM:
            return ExactSum(spec, node, new_trace)
        case Fold.MIN | Fold.MAX:
            return (RunningExtreme if insert_only else Extreme)(spec, node, new_trace)
        case Fold.COLLECT:
            return Collect(spec, node, new_trace)
