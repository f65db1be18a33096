"""One statement's writes, in the making. If the statement fails, they are simply dropped."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from ivm.batches.pile import Pile
from ivm.batches.zset import ZSet
from ivm.catalog import Catalog, ForeignKey
from ivm.changes import NO_CHANGES, Changes, Doubt
from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.operators.step import Pace
from ivm.writes.claims import Mode, slot
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace


def concurrent(what: str) -> SqlError:
    return SqlError(SqlState.SERIALIZATION_FAILURE, f"could not serialize access due to concurrent {what}")


class Edit(Struct, eq=False):
    """Also the bindings that the statement's expressions are evaluated under."""

    latest: Mapping[int, Trace]  # With every accepted commit.
    _own: Changes  # The transaction's earlier writes,
    added: Workspace  # and on top of their rows, the statement's.
    held: Workspace  # Likewise its locks.
    pace: Pace
    catalog: Catalog
    environment: Environment
    params: Any
    take_row_numbers: Callable[[int], int]
    # Raises if another open transaction has a say in these keys, so that the statement waits for it.
    yield_to_rivals: Callable[[int, Mode, Rows], None]
    doubts: tuple[Doubt, ...] = ()
    snapshot: Mapping[int, Trace] | None = None  # Under REPEATABLE READ.
    is_impatient: bool = False  # With NOWAIT or SKIP LOCKED: it starts again at once, and then sees the lock.
    has_several_parts: bool = False  # A later one may still bring the parent that a row lacks.
    locked: dict[tuple[int, Mode], Pile] = {}  # Keys of rows that it has read, by index.
    introduced: dict[int, Pile] = {}  # Keys that it found to be free, by unique index.
    # Each says whether something else that it relies on still holds of these traces.
    assumptions: list[Callable[[Mapping[int, Trace], Pace], bool]] = []
    # The keys that parents have lost, by foreign key and by whether an update took them.
    departures: dict[tuple[int, bool], list[ZSet]] = {}
    new_doubts: list[Doubt] = []

    def defers(self, key: ForeignKey) -> bool:
        deferrals = self._own.deferrals
        return key.deferrable and deferrals.get(key.id, deferrals.get(None, key.deferred))

    def expect_delay(self) -> None:
        self.pace.expect_delay()

    def pile(self) -> Pile:
        return Pile(self.added.spill)

    def current(self, index: int) -> Trace:
        """With everything written so far."""
        if self._own is NO_CHANGES and index not in self.added.changed:
            return self.latest.get(index, EMPTY)
        return self._over(self.latest, index)

    def require_visible(self, index: int, rows: Rows) -> None:
        if (
            self.snapshot is not None
            and not self._over(self.snapshot, index).weights_of(rows.consolidate()).all()
        ):
            raise concurrent("update")

    def _over(self, committed: Mapping[int, Trace], index: int) -> Trace:
        beneath = self._own.beneath(index, committed.get(index, EMPTY))
        added = self.added[index].runs
        return Trace(beneath.runs + added) if added else beneath

    def lock(self, index: int, mode: Mode, keys: Rows) -> None:
        self.held.add(slot(index, mode), keys)
        if (pile := self.locked.get((index, mode))) is None:
            pile = self.locked[index, mode] = self.pile()
        pile.add(keys)

    def give_up(self, index: int, rows: Rows) -> None:
        """Keys that cancel its own earlier writes stay claimed, since a savepoint may bring them back."""
        if index in self._own.added:
            self.held.add(slot(index, Mode.UPDATE), rows.keys())

    def introduce(self, index: int, keys: Rows) -> None:
        if (pile := self.introduced.get(index)) is None:
            pile = self.introduced[index] = Pile(self.added.spill)
        pile.add(keys)
