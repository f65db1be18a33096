"""`tidewell check`: reads every page of a directory, and builds its indexes and views again to compare.

It opens the directory read-only and starts no tick and no connector. What it builds spills elsewhere.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from enum import StrEnum
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ivm.batches.layout import index_layout, keys_at, layout, stored_types
from ivm.batches.pile import Pile, batches_of
from ivm.catalog import Catalog, Index, Relation
from ivm.errors import SqlError
from ivm.expr.evaluate import UNBOUND
from ivm.operators.step import Inputs, Pace
from ivm.python.host import Python
from ivm.views.dataflow import dataflow_of
from ivm.views.recomputing import obstacle_to_recomputing
from ivm.views.view import View, difference
from ivm.writes.indexes import Placement
from server.operations.disk import describe_trace
from server.python.pool import Pool
from server.ticks.stored_catalog import CATALOG_TRACE, load_catalog
from storage.directory import Use
from storage.errors import Damaged
from storage.kernel.rows import Rows
from storage.store import Store
from storage.trace import EMPTY, Trace
from storage.workspace import Spill, Workspace


class Verdict(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    FAULT = "FAULT"


class Finding(NamedTuple):
    verdict: Verdict
    text: str


def verify(directory: Path) -> Iterator[Finding]:
    """Raises StoreError if the directory, or its catalog, cannot be read at all."""
    with (
        closing(Store(directory, use=Use.READ)) as store,
        TemporaryDirectory(prefix="tidewell-check-") as elsewhere,
        closing(Store(Path(elsewhere))) as scratch,
    ):
        store.describe = partial(describe_trace, Catalog())
        catalog = load_catalog(store.traces.get(CATALOG_TRACE, EMPTY))
        store.describe = partial(describe_trace, catalog)
        if store.flaw:
            yield Finding(Verdict.FAULT, f"{store.flaw}, so it can only be read")
        python = Python.host = Pool()
        try:
            yield from _Verifier(store.traces, catalog, scratch.spill).findings()
        finally:
            python.retire()


class _Verifier:
    def __init__(self, traces: dict[int, Trace], catalog: Catalog, spill: Spill) -> None:
        self._traces = Workspace(traces)
        self._catalog = catalog
        self._spill = spill

    def findings(self) -> Iterator[Finding]:
        damaged = set()
        for trace_id, trace in sorted(self._traces.base.items()):
            try:
                for segment in trace.segments():
                    segment.copy()
            except Damaged as error:
                damaged.add(trace_id)
                yield Finding(Verdict.FAULT, str(error))
        if not damaged:
            size = sum(trace.size for trace in self._traces.base.values())
            yield Finding(Verdict.OK, f"all {size:,} stored bytes match their checksums")
        views = dataflow_of(self._catalog).views
        for relation in self._catalog.relations.values():
            for index in relation.all_indexes[1:]:
                if damaged.isdisjoint((index.id, relation.indexes[0].id)):
                    yield self._index(relation, index)
            if (view := views.get(relation.id)) is not None:
                yield self._view(view, damaged)

    def _index(self, relation: Relation, index: Index) -> Finding:
        first, built = relation.indexes[0], Workspace({}, self._spill)
        source, placement = index_layout(relation, first), Placement(relation, index)
        for rows in batches_of(self._traces[first.id]):
            built.add(index.id, placement.encode(UNBOUND, source.decode(rows)))
        subject = f"{f'index {index.name}' if index.name else 'an index'} of {relation.describe()}"
        return _compared(subject, "its rows", difference(self._traces[index.id], built[index.id]))

    def _view(self, view: View, damaged: set[int]) -> Finding:
        relation, subject = view.relation, view.relation.describe()
        first = relation.indexes[0]
        obstacle = obstacle_to_recomputing(relation, self._catalog)
        if not damaged.isdisjoint((first.id, *view.input_traces())):
            obstacle = "it or its input is damaged"
        elif self._traces[view.maintenance.failure].runs:
            obstacle = "it has failed, and awaits REFRESH"
        if obstacle is not None:
            return Finding(Verdict.SKIPPED, f"{subject} is not recomputed: {obstacle}")
        built = Workspace({}, self._spill)
        try:
            for rows in view.step(Inputs(self._traces), built, Pace(), time.time_ns() // 1000):
                built.add(first.id, rows)
        except SqlError as error:
            return Finding(Verdict.FAULT, f"{subject} could not be recomputed: {error.message}")
        # Which of 1.0 and 1.00 stands for a group depends on which came first, so equal values must cancel.
        types, unequal = stored_types(relation), Pile(self._spill)
        by_value = layout(types, keys_at(range(len(types))))
        for rows in difference(self._traces[first.id], built[first.id]):
            unequal.add(by_value.encode_keys(index_layout(relation, first).decode(rows)))
        return _compared(subject, "its query", unequal)


def _compared(subject: str, standard: str, surplus: Iterable[Rows]) -> Finding:
    extra = missing = 0
    for weights in (rows.weights for rows in surplus):
        extra += int(weights[weights > 0].sum())
        missing -= int(weights[weights < 0].sum())
    if not extra and not missing:
        return Finding(Verdict.OK, f"{subject} matches {standard}")
    counts = f"rows missing: {missing:,}, rows too many: {extra:,}"
    return Finding(Verdict.FAULT, f"{subject} differs from {standard} ({counts})")
