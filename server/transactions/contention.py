"""What happens when writers meet at the same rows.

A statement computes its writes first, and shows its claims to the others afterwards. Whoever comes later will
see them and wait. Whoever came earlier is either still open, and its claims are checked here, or has
committed, and the rows that the statement relied on are compared with what they are now.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ivm.batches.pile import Pile
from ivm.operators.step import Pace
from ivm.writes.claims import Claims, Mode, slot
from ivm.writes.edit import Edit
from server.transactions.locks import Owner
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace

K = TypeVar("K")


class Blocked(Exception):
    """Another open transaction has claimed this key."""

    def __init__(self, rival: Owner, index: int, mode: Mode, key: Rows) -> None:
        self.rival = rival
        self.index = index
        self.mode = mode
        self.key = key

    def is_like(self, other: Blocked | None) -> bool:
        return other is not None and (other.index, other.key[0]) == (self.index, self.key[0])

    def holder(self, rivals: Iterable[Owner]) -> Owner | None:
        found = first_blocked([(each, each.claims) for each in rivals], self.index, self.mode, self.key)
        return None if found is None else found[1].rival


class Conflict(NamedTuple):
    blocked: Blocked | None  # None if what it relied on has changed.
    rows_changed: bool  # Not just a key that it took to be free.
    held: Mapping[
        int, Trace
    ]  # The locks to keep for the next attempt, which makes sure that it gets further.


def first_blocked(
    rivals: Sequence[tuple[Owner, Claims]], index: int, mode: Mode, keys: Rows
) -> tuple[int, Blocked] | None:
    conflicts = [(claims.first_conflict(index, mode, keys), rival) for rival, claims in rivals]
    found = min(((at, rival) for at, rival in conflicts if at is not None), key=lambda x: x[0], default=None)
    if found is None:
        return None
    place, rival = found
    return place, Blocked(rival, index, mode, keys.slice(place, place + 1))


def find_conflict(
    edit: Edit,
    rivals: Sequence[tuple[Owner, Claims]],
    read: Mapping[int, Trace],
    now: Mapping[int, Trace],
    pace: Pace,
) -> Conflict | None:
    """`read` is what the statement's query saw of others' commits."""
    kept = Workspace(edit.held.base, edit.held.spill)
    rows_changed = keys_taken = False
    for (index, mode), keys in _batches(edit.locked, pace):
        if (found := first_blocked(rivals, index, mode, keys)) is not None:
            kept.add(slot(index, mode), keys.slice(0, found[0]))
            return Conflict(found[1], False, {**kept.base, **kept.changed})
        kept.add(slot(index, mode), keys)
        rows_changed = rows_changed or _differ(read, now, index, keys, keys_only=mode is Mode.REFER)
    for index, keys in _batches(edit.introduced, pace) if not rows_changed else ():
        if (found := first_blocked(rivals, index, Mode.UPDATE, keys)) is not None:
            return Conflict(found[1], False, {**kept.base, **kept.changed})
        keys_taken = keys_taken or _differ(edit.latest, now, index, keys, keys_only=True)
    if not rows_changed and not keys_taken:
        keys_taken = not all(holds(now, pace) for holds in edit.assumptions)
    return Conflict(None, rows_changed, {**kept.base, **kept.changed}) if rows_changed or keys_taken else None


def _batches(piles: Mapping[K, Pile], pace: Pace) -> Iterator[tuple[K, Rows]]:
    for name, pile in piles.items():
        for keys in pile:
            pace.spend(len(keys))
            yield name, keys


def _differ(
    then: Mapping[int, Trace], now: Mapping[int, Trace], index: int, keys: Rows, *, keys_only: bool
) -> bool:
    earlier, later = then.get(index, EMPTY), now.get(index, EMPTY)
    if earlier.runs == later.runs:
        return False
    (old, old_starts), (new, new_starts) = earlier.lookup(keys), later.lookup(keys)
    if keys_only:
        return bool((old_starts != new_starts).any())
    return bool(Rows.concat([old.negated(), new]).consolidate())
