"""One statement's writes, in the making. If the statement fails, they are simply dropped."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ivm.batches.pile import Pile
from ivm.batches.zset import ZSet
from ivm.catalog import Catalog, ForeignKey
from ivm.changes import Changes, Doubt
from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.operators.step import Pace
from ivm.writes.claims import Mode, slot
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Spill, Workspace


def concurrent(what: str) -> SqlError:
    return SqlError(SqlState.SERIALIZATION_FAILURE, f"could not serialize access due to concurrent {what}")


class Edit:
    """Also the bindings that the statement's expressions are evaluated under."""

    is_impatient = False  # With NOWAIT or SKIP LOCKED: it starts again at once, and then sees the lock.
    has_several_parts = False  # A later one may still bring the parent that a row lacks.
    snapshot: Mapping[int, Trace] | None = None  # Under REPEATABLE READ.

    def __init__(
        self,
        latest: Mapping[int, Trace],
        own: Changes,
        held: Mapping[int, Trace],
        spill: Spill | None,
        pace: Pace,
        catalog: Catalog,
        environment: Environment,
        params: Any,
        take_row_numbers: Callable[[int], int],
        yield_to_rivals: Callable[[int, Mode, Rows], None],
    ) -> None:
        """`latest` has every accepted commit, and `own` the transaction's earlier writes."""
        self.latest = latest
        self.added = Workspace(own.added, spill, passing=catalog.passing)
        self.held = Workspace(held, spill)
        self.pace = pace
        self.catalog = catalog
        self.environment = environment
        self.params = params
        self.take_row_numbers = take_row_numbers
        # Raises if another open transaction has a say in these keys, so that the statement waits for it.
        self.yield_to_rivals = yield_to_rivals
        self.locked: dict[tuple[int, Mode], Pile] = {}  # Keys of rows that it has read, by index.
        self.introduced: dict[int, Pile] = {}  # Keys that it found to be free, by unique index.
        # Each says whether something else that it relies on still holds of these traces.
        self.assumptions: list[Callable[[Mapping[int, Trace], Pace], bool]] = []
        # The keys that parents have lost, by foreign key and by whether an update took them.
        self.departures: dict[tuple[int, bool], list[ZSet]] = {}
        self.doubts = own.doubts
        self.new_doubts: list[Doubt] = []
        self._own = own

    def defers(self, key: ForeignKey) -> bool:
        deferrals = self._own.deferrals
        return key.deferrable and deferrals.get(key.id, deferrals.get(None, key.deferred))

    def expect_delay(self) -> None:
        self.pace.expect_delay()

    def pile(self) -> Pile:
        return Pile(self.added.spill)

    def current(self, index: int) -> Trace:
        """With everything written so far."""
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
            pile = self.introduced[index] = self.pile()
        pile.add(keys)
