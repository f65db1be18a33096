"""The server's side of the disk: which commits go on when it is full, and what a damaged trace is called."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Mapping

from ivm.catalog import Catalog, Leftover, Relation
from ivm.changes import NO_CHANGES, Changes
from ivm.views.dataflow import dataflow_of
from ivm.views.recomputing import obstacle_to_recomputing
from server.ticks.stored_catalog import CATALOG_TRACE
from server.ticks.tick import Tick
from storage.errors import DiskFull
from storage.kernel.segment import Segment
from storage.space import Purpose
from storage.store import Store
from storage.trace import Sizes, Trace
from storage.workspace import Spill

logger = logging.getLogger(__name__)


class Disk:
    def __init__(self, store: Store, catalog: Callable[[], Catalog]) -> None:
        self.store = store
        self.usage = store.usage
        self._was_full = False
        store.describe = lambda trace_id: describe_trace(catalog(), trace_id)

    def is_full(self) -> bool:
        full = self.store.is_full()
        if full is not self._was_full:
            self._was_full = full
            if full:
                logger.error("writes are refused and sources are paused", extra={"error": self.store.refusal})
            else:
                logger.warning("the disk has room again")
        return full

    def views_to_rebuild(
        self, emptied: Collection[int], catalog: Catalog, traces: Mapping[int, Trace]
    ) -> set[int]:
        """The views that start afresh after a TRUNCATE, for want of room to retract their rows one by one."""

        def size(relations: Iterable[int]) -> int:
            held = (trace for id in relations for trace in catalog.relations[id].traces())
            return sum(traces[id].size for id in held if id in traces)

        gone = set(emptied)
        for id, view in dataflow_of(catalog).views.items():
            is_plain = not view.watermarks and not view.maintenance.progress
            shrinks = size(view.inputs & gone) > size(view.inputs - gone)
            if shrinks and is_plain and obstacle_to_recomputing(view.relation, catalog) is None:
                gone.add(id)
        views = gone.difference(emptied)
        is_cramped = views and (self.store.refusal or 2 * size(views) > self.store.room(Purpose.GROWTH))
        return views if is_cramped else set()


def describe_trace(catalog: Catalog, trace_id: int) -> str:
    if trace_id == CATALOG_TRACE:
        return "the catalog"
    entry = next((each for each in catalog.entries.values() if trace_id in each.traces()), None)
    if entry is None:
        return "a relation that has been dropped or rebuilt"
    if isinstance(entry, Relation):
        if trace_id == entry.changelog:
            return f"the changelog of {entry.describe()}"
        for place, index in enumerate(entry.all_indexes):
            if index.id == trace_id:
                return (
                    f"index {index.name} of {entry.describe()}" if place and index.name else entry.describe()
                )
    return f"the state of {entry.describe()}"


def relieves(changes: Changes, catalog: Catalog) -> bool:
    """Whether it only drops, truncates or alters in place, and so may use the reserve."""
    if changes.only_rows or changes.bases or (changes.added and not changes.emptied):
        return False
    made = (entry for id, entry in changes.entries.items() if entry and id not in catalog.entries)
    if not all(isinstance(entry, Leftover) for entry in made):
        return False
    tables = (each for each in catalog.relations.values() if each.indexes and each.maintenance is None)
    return not any(table.indexes[0].id in changes.added for table in tables)


def purpose_of(tick: Tick) -> Purpose:
    if tick.changes is not NO_CHANGES:
        return Purpose.RELIEF if relieves(tick.changes, tick.before.catalog) else Purpose.GROWTH
    return Purpose.GROWTH if tick.timers else Purpose.UPKEEP if tick.expiring else Purpose.RELIEF


def spill_or_keep(spill: Spill) -> Spill:
    """For one read. What a full disk will not take stays in memory, up to a point."""
    kept: dict[int, int] = {}

    def try_to_spill(segments: Iterable[Segment]) -> None:
        wanted = list(segments)
        try:
            spill(wanted)
        except DiskFull:
            kept.update((id(each), each.size) for each in wanted if each.data is not None)
            if sum(kept.values()) > 2 * Sizes.passing_bytes:
                raise

    return try_to_spill
