"""What a transaction has changed, and how traces look through such changes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ivm.batches.zset import ZSet
from ivm.catalog import Edits
from storage.trace import EMPTY, Trace


class Doubt(NamedTuple):
    """Values of a foreign key that may have children and no parent. By its check, none must."""

    key: int
    values: ZSet
    departed: bool  # They left the parent's table. Otherwise they came to the child's.


class Net(NamedTuple):
    """The difference between a rebuilt view and the one that it replaces, worked out ahead of the tick."""

    later: Trace
    earlier: Trace
    rows: Trace

    def rest(self, later: Trace, earlier: Trace) -> tuple[Trace, Trace]:
        """Two traces whose difference is what `rows` lacks for newer versions."""
        (gained, lost), (old_gained, old_lost) = later.unshared(self.later), earlier.unshared(self.earlier)
        return Trace(gained + old_lost), Trace(lost + old_gained)


class Changes(Struct, frozen=True):
    """Its dicts are never changed, so a savepoint is a reference to one of these."""

    added: Mapping[int, Trace] = {}  # Rows inserted and retracted. All of a new view or index is here too.
    emptied: frozenset[int] = frozenset()  # All that these held is retracted, before `added` applies.
    # These stand in for what was committed, and no view hears of it: the same rows, laid out anew.
    bases: Mapping[int, Trace] = {}
    # For each index of a materialized view that was just filled: the versions of the traces that it was
    # filled from. It still has to catch up with what has happened to them since.
    fills: Mapping[int, Mapping[int, Trace]] = {}
    nets: Mapping[int, Net] = {}  # By the first index of a view that was filled again.
    entries: Edits = {}
    doubts: tuple[Doubt, ...] = ()
    deferrals: Mapping[int | None, bool] = {}  # SET CONSTRAINTS, by foreign key. None is ALL.

    @property
    def only_rows(self) -> bool:
        return not (self.entries or self.emptied)

    def plus_rows(self, other: Changes) -> Changes:
        added = dict(self.added)
        for trace_id, trace in other.added.items():
            added[trace_id] = added[trace_id].plus(trace) if trace_id in added else trace
        return replace(self, added=added)

    def beneath(self, trace_id: int, committed: Trace) -> Trace:
        """What `added` applies to."""
        return EMPTY if trace_id in self.emptied else self.bases.get(trace_id, committed)


NO_CHANGES = Changes()


class Layers(Mapping[int, Trace]):
    """Traces as they will be once these changes are applied, in order. Reading one merges nothing."""

    __slots__ = ("_base", "_layers")

    def __init__(self, base: Mapping[int, Trace], layers: Sequence[Changes]) -> None:
        self._base = base
        self._layers = layers

    def get(self, trace_id: int, default: Any = EMPTY) -> Trace:
        trace = self._base.get(trace_id, EMPTY)
        for changes in self._layers:
            if changes.emptied or changes.bases:
                trace = changes.beneath(trace_id, trace)
            if (added := changes.added.get(trace_id)) is not None:
                trace = Trace(trace.runs + added.runs)
        return trace

    def __getitem__(self, trace_id: int) -> Trace:
        return self.get(trace_id)

    def __iter__(self) -> Iterator[int]:
        return iter(set(self._base).union(*({*each.added, *each.bases} for each in self._layers)))

    def __len__(self) -> int:
        return sum(1 for _ in self)
