"""GROUP BY.

Delta: for each group that the change touches, its new output minus its old one, unless they are the same.
State: one row for each group, with its accumulators; some of those keep a trace as well.
Cost:  one probe for each touched group. No group's rows are read again, except to collect them.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import pairwise

import numpy as np

from ivm.batches.layout import has_equal_forms, keys_at, layout
from ivm.batches.parts import gathered
from ivm.batches.pile import Pile, batches_of, whole_keys
from ivm.batches.zset import Ints, Sizes, Vector, ZSet, from_numbers, nulls, present, spread
from ivm.operators.accumulators import Accumulator, Change, Collect, accumulator_for
from ivm.operators.loops import has_zero, keys_found, new_counts
from ivm.operators.step import NewTrace, Operator, Step, layout_of, positions_of, without_failed
from ivm.operators.user_aggregate import UserAggregate
from ivm.plan import nodes
from ivm.types import INT8, TEXT
from storage.kernel.rows import Rows
from storage.trace import EMPTY
from storage.workspace import Workspace

_ONLY_GROUP = Rows.of([(b"", 0, 1)]).consolidate()


class Aggregate(Operator):
    def __init__(
        self, node: nodes.Aggregate, input: Operator, new_trace: NewTrace, *, insert_only: bool
    ) -> None:
        self._node = node
        self._width = len(node.columns)
        self._input = input
        self._insert_only = insert_only
        self.trace = new_trace()
        self._keys = positions_of(node.keys, node.input.columns)
        self._input_layout = layout(tuple(column.type for column in node.input.columns), keys_at(self._keys))
        self._key_layout = layout_of(node.keys, len(node.keys))
        # Of keys that are equal but not identical, the group must show one that is still there.
        self._keys_vary = any(has_equal_forms(key.type) for key in node.keys)
        self._key_forms = new_trace() if self._keys_vary and not insert_only else None
        self._accumulators = [
            UserAggregate(each, node, new_trace)
            if each.function and not each.keeps_values(insert_only)
            else accumulator_for(each, node, new_trace, insert_only)
            for each in node.accumulators
        ]
        self._collects = any(each.fold is nodes.Fold.COLLECT for each in node.accumulators)

        # A group's row: its keys, each accumulator's columns (the first is its result), and its row count.
        types = [key.type for key in node.keys]
        self._spans: dict[Accumulator, slice] = {}
        for accumulator in self._accumulators:
            self._spans[accumulator] = slice(len(types), len(types) + len(accumulator.types))
            types += accumulator.types
        self._layout = layout((*types, INT8), keys_at(range(len(node.keys))))
        failures = [span.stop - 1 for each, span in self._spans.items() if each.may_fail]
        self._shown = [*range(len(node.keys)), *(span.start for span in self._spans.values()), *failures]
        self._output_layout = layout(tuple(column.type for column in node.columns) + (TEXT,) * len(failures))

    def changes(self, step: Step) -> Iterator[ZSet]:
        output = step.pile()
        for batch in self.batches(step):
            self.absorb(step, batch, output)
        if step.first and not self._keys and not step.state[self.trace].runs:
            kinds, none = self._input_layout.kinds, np.empty(0, np.int64)
            self._update(
                step, ZSet([nulls(0, kind) for kind in kinds], kinds, none), _ONLY_GROUP, none, none, output
            )
        for rows in output:
            step.pace.spend(len(rows))
            batch = self._output_layout.decode(rows)
            if batch := without_failed(step, batch, self._width, self._node.keys):
                yield batch

    def absorb(self, step: Step, batch: ZSet, output: Pile | None) -> None:
        self._update(step, batch, *self._input_layout.encode_keys(batch).group(), output)

    def shown(self, step: Step, stored: Iterable[Rows]) -> Iterator[ZSet]:
        """The output for some rows of its trace."""
        for rows in stored:
            batch = self._layout.decode(rows, self._shown)
            if batch := without_failed(step, batch, self._width, self._node.keys):
                yield batch

    def afresh(self, step: Step, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        """The groups of these rows alone."""
        apart = copy(step)
        apart.state = Workspace({}, step.state.spill)
        for batch in batches:
            self.absorb(apart, batch, None)
        return self.shown(step, batches_of(apart.state[self.trace]))

    def rows_of(self, step: Step, keys: Rows) -> Iterator[ZSet]:
        batch, width = self._layout.decode(step.state[self.trace].lookup(keys)[0], self._shown), self._width
        for failures in batch.columns[width:]:
            if (failed := present(failures)) is None or failed.any():
                batch = batch.with_weights(batch.weights * (False if failed is None else ~failed))
        yield batch.select(range(width)).filter(batch.weights != 0)

    def batches(self, step: Step) -> Iterable[ZSet]:
        if not self._collects:
            return gathered(self._input.changes(step))
        pile = step.pile()  # In key order, so that each group is collected only once.
        for batch in self._input.changes(step):
            pile.add(self._input_layout.encode(batch))
        parts = (part for rows in whole_keys(iter(pile)) for part in self._few_groups(step, rows))
        return map(self._input_layout.decode, parts)

    def _few_groups(self, step: Step, rows: Rows) -> Iterable[Rows]:
        """Cuts a change by the size of its groups, since all their stored rows are read together."""
        if len(rows) <= 2 or step.first:
            return (rows,)
        stored = (step.state[each.rows] for each in self._accumulators if isinstance(each, Collect))
        largest = max(stored, key=lambda trace: trace.size, default=EMPTY)
        if largest.size <= Sizes.batch_bytes:
            return (rows,)
        keys, _, firsts = rows.group()
        found = largest.find(keys, whole_keys=True, max_rows=Sizes.batch_rows, max_bytes=Sizes.batch_bytes)
        cuts = sorted({0, len(rows), *(int(firsts[key]) for _, key, _ in found)})
        return [rows.slice(start, stop) for start, stop in pairwise(cuts)]

    def _update(
        self, step: Step, batch: ZSet, keys: Rows, groups: Ints, firsts: Ints, output: Pile | None
    ) -> None:
        count = len(keys)
        old_rows, starts = step.state[self.trace].lookup(keys)
        old, old_groups = self._layout.decode(old_rows), keys_found(starts)
        change = Change(batch, groups, keys, old_groups)
        columns = self._group_keys(step, change, firsts, old)
        for accumulator, span in self._spans.items():
            columns += accumulator.update(step, change, old.columns[span])
        sizes = new_counts(count, old.columns[-1], old_groups, groups, batch.weights, (), ())
        new = ZSet.of([*columns, from_numbers(sizes)], self._layout.kinds, count)
        if self._keys and has_zero(sizes):
            # While an update is only half seen, a group with no rows may still have something in its sums.
            alive = sizes != 0
            for accumulator, span in self._spans.items():
                alive |= accumulator.holds_anything(new.columns[span])
            new = new.filter(alive)
        step.state.add(self.trace, Rows.concat([old_rows.negated(), self._layout.encode(new)]))
        if output is None:
            return
        if old_rows:
            output.add(self._output_layout.encode(old.select(self._shown)).negated())
        output.add(self._output_layout.encode(new.select(self._shown)))

    def _group_keys(self, step: Step, change: Change, firsts: Ints, old: ZSet) -> list[Vector]:
        if not self._keys_vary:
            return list(change.batch.select(self._keys).take(firsts).columns)
        given = change.batch.select(self._keys)
        newest = given.take(firsts)
        if self._key_forms is None:
            shown, groups = old.select(range(len(self._keys))), change.old_groups
        else:
            step.state.add(self._key_forms, self._key_layout.encode(given))
            rows, starts = step.state[self._key_forms].lookup(change.keys, limit=1)
            shown, groups = self._key_layout.decode(rows), keys_found(starts)
        return [
            spread(vector, groups, len(newest), kind, otherwise)
            for vector, kind, otherwise in zip(shown.columns, shown.kinds, newest.columns, strict=True)
        ]
