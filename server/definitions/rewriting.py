"""Laying a table's rows out anew, in such a way that the views over it go on from the state that they have.

The committed rows are converted into `Changes.bases`, and the transaction's own writes apart from them, so
that at the commit the views hear of just those writes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from ivm.batches.layout import index_layout
from ivm.batches.pile import batches_of
from ivm.batches.zset import ZSet, from_numbers
from ivm.catalog import Relation
from ivm.changes import Layers
from ivm.errors import unsupported
from ivm.expr.evaluate import Evaluator
from ivm.expr.nodes import Column, Const, Expr
from ivm.views.view import difference
from ivm.watermarks import stragglers_in
from ivm.writes.indexes import Placement
from server.definitions.draft import Draft, Workshop
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY
from storage.workspace import Workspace


def rewrite(draft: Draft, old: Relation, new: Relation, values: Sequence[Expr]) -> Relation:
    """`values` are the new attributes, over the old row. The first index keeps its id."""
    if draft.is_new(old):
        draft.put(new)
        return new
    if old.retention is not None and _key(old, old.row) != _key(new, values):
        raise unsupported("changing the primary key of a table that has a retention")
    new = replace(new, changelog=draft.new_id())
    draft.put(new)
    draft.rewritten.add(new.id)
    draft.jobs.append(partial(_rewrite, old, new, values))
    return new


def _key(table: Relation, values: Sequence[Expr]) -> list[Expr]:
    return [] if table.numbered else [values[key.position] for key in table.indexes[0].keys]


def _rewrite(old: Relation, new: Relation, values: Sequence[Expr], shop: Workshop) -> None:
    changes, first = shop.changes, old.indexes[0].id
    committed = changes.bases.get(first) or Layers(shop.instant.traces, shop.instant.pending)[first]
    own, emptied = changes.added.get(first, EMPTY), first in changes.emptied
    source, indexes = index_layout(old, old.indexes[0]), [Placement(new, index) for index in new.all_indexes]
    bases, added, removed = shop.scratch(), shop.scratch(), shop.scratch()

    def converted(batches: Iterable[Rows], exprs: Sequence[Expr]) -> Iterable[ZSet]:
        evaluator = Evaluator(exprs, old.row)
        for rows in filter(None, batches):
            shop.pace.spend(len(rows))
            stored = source.decode(rows)
            batch = ZSet(evaluator(stored, shop), evaluator.kinds, stored.weights)
            if new.numbered and old.numbered:
                batch = batch.extend(stored.columns[-1:], [Kind.INT64])
            elif new.numbered:
                numbers = np.arange(len(batch)) + shop.take_row_numbers(len(batch))
                batch = batch.extend([from_numbers(numbers)], [Kind.INT64])
            yield batch

    def store(batches: Iterable[Rows], target: Workspace) -> None:
        for batch in converted(batches, values):
            for index in indexes:
                target.add(index.id, index.encode(shop, batch))

    for rows in batches_of(own):
        removed.add(first, rows.signed(-1).negated())
    gone = committed if emptied else removed[first]
    store(difference(committed, gone), bases)
    # A row that the transaction has deleted need not fit the new definition, and no view reads what is new.
    for batch in converted(
        batches_of(gone), [v if isinstance(v, Column) else Const(v.type, None) for v in values]
    ):
        for index in indexes[: len(new.indexes)]:
            bases.add(index.id, rows := index.encode(shop, batch))
            if not emptied:
                added.add(index.id, rows.negated())
    store((rows.signed(+1) for rows in batches_of(own)), added)
    stragglers = {}
    if (trace_id := old.stragglers) is not None:
        former = changes.bases.get(trace_id) or shop.instant.traces.get(trace_id, EMPTY)
        for stamp, batches in stragglers_in(former):
            for batch in converted(batches, values):
                stamp.record(bases, trace_id, indexes[0].encode(shop, batch))
        stragglers[trace_id] = bases[trace_id]
    shop.changes = replace(
        changes,
        bases={**changes.bases, **stragglers, **{index.id: bases[index.id] for index in indexes}},
        added={**changes.added, **{index.id: added[index.id] for index in indexes}},
        emptied=changes.emptied.union(index.id for index in indexes if emptied),
    )
