"""Locks on catalog entries and names, and who waits for whom. Row locks are in `ivm.writes.claims`.

Only writers lock. A reader has a snapshot, and waits for nobody.
"""

from __future__ import annotations

import math
import time
from collections.abc import Hashable, Iterable

from msgspec import Struct, field

from ivm.errors import SqlError, SqlState
from ivm.writes.claims import Claims
from server.statements.execution import Invocation
from server.waiting import Signal

NO_CLAIMS = Claims({}, {})
_RECHECK_SECONDS = 1.0


class Owner(Struct, eq=False):
    """A transaction, to the extent that others can see it."""

    began: int = 0  # Microseconds since 1970. It has written nothing earlier.
    claims: Claims = NO_CLAIMS  # Replaced whole, because workers read it.
    resources: dict[Hashable, bool] = {}  # True where it is exclusive.
    awaited: Owner | None = None
    gives_way: bool = False  # It waits only to let the other go first.
    waiters: list[Owner] = []
    signal: Signal = field(default_factory=Signal)

    def wake_waiters(self) -> None:
        waiters, self.waiters = self.waiters, []
        for waiter in waiters:
            if waiter.awaited is self:
                waiter.awaited = None
                waiter.signal.wake()

    def chain(self) -> list[Owner]:
        """Itself, the one that it waits for, and so on. No wait that would close a circle ever starts."""
        owners = [self]
        while (awaited := owners[-1].awaited) is not None:
            owners.append(awaited)
        return owners

    def its_waiters_first(self, rivals: list[Owner]) -> list[Owner]:
        """It waits for one rival at a time, and a deadlock must not hide behind another that is idle."""
        return sorted(rivals, key=lambda rival: rival.awaited is None or self not in rival.chain())


class Locks:
    def __init__(self) -> None:
        self._holders: dict[Hashable, dict[Owner, bool]] = {}
        self._queued: dict[Hashable, list[Owner]] = {}  # Those that wait for an exclusive lock.

    def holders(self, resource: Hashable) -> list[Owner]:
        return list(self._holders.get(resource, ()))

    def is_exclusive(self, resource: Hashable) -> bool:
        return True in self._holders.get(resource, {}).values()

    def are_shared(self, resources: Iterable[Hashable]) -> bool:
        """Whether any of these, which are held, has more than one holder."""
        for resource in resources:  # noqa: SIM110 - A generator would cost each write twice as much.
            if len(self._holders[resource]) > 1:
                return True
        return False

    def try_share(self, owner: Owner, resource: Hashable) -> bool:
        if resource in owner.resources:
            return True
        if resource in self._queued or True in (holders := self._holders.setdefault(resource, {})).values():
            return False
        owner.resources[resource] = holders[owner] = False
        return True

    def would_wait(self, owner: Owner, resource: Hashable, exclusive: bool) -> bool:
        return bool(self._rivals(owner, resource, exclusive))

    def _rivals(self, owner: Owner, resource: Hashable, exclusive: bool) -> list[Owner]:
        holders = self._holders.get(resource, {}).items()
        return [other for other, alone in holders if other is not owner and (alone or exclusive)]

    async def acquire(
        self, owner: Owner, resource: Hashable, exclusive: bool, invocation: Invocation
    ) -> None:
        if (held := owner.resources.get(resource)) is not None and held >= exclusive:
            return
        started = time.monotonic()
        if exclusive:
            self._queued.setdefault(resource, []).append(owner)
        try:
            while True:
                rivals = owner.its_waiters_first(self._rivals(owner, resource, exclusive))
                # A steady flow of writers must not keep a DROP waiting for ever.
                ahead = [] if exclusive else self._queued.get(resource, [])
                ahead = [other for other in ahead if owner not in other.chain()]
                if not rivals and not ahead:
                    break
                await self.wait(owner, (rivals or ahead)[0], invocation, started, gives_way=not rivals)
            owner.resources[resource] = self._holders.setdefault(resource, {})[owner] = exclusive
        finally:
            if exclusive:
                self._queued[resource].remove(owner)
                if not self._queued[resource]:
                    del self._queued[resource]
                owner.wake_waiters()

    async def wait(
        self, owner: Owner, other: Owner, invocation: Invocation, started: float, *, gives_way: bool = False
    ) -> None:
        """Until the other has released something, or it is time to look again at who else is in the way."""
        if owner in (chain := other.chain()):
            polite = next((each for each in chain if each.gives_way and each.awaited), None)
            if polite is None:
                detail = f"{len(chain)} transactions are each waiting for a lock that another of them holds."
                raise SqlError(SqlState.DEADLOCK_DETECTED, "deadlock detected", detail=detail)
            polite.awaited = None
            polite.signal.wake()
        owner.awaited, owner.gives_way = other, gives_way
        other.waiters.append(owner)
        limit = invocation.lock_timeout
        left = max(started + limit - time.monotonic(), 0) if limit else math.inf
        try:
            woken = await owner.signal.wait(invocation.interrupt, min(left, _RECHECK_SECONDS))
            if not woken and left <= _RECHECK_SECONDS:
                raise SqlError(SqlState.LOCK_NOT_AVAILABLE, "canceling statement due to lock timeout")
        finally:
            owner.awaited = None
            if owner in other.waiters:
                other.waiters.remove(owner)

    def release(self, owner: Owner, keep: dict[Hashable, bool] | None = None) -> None:
        """All its locks, or all but those that it had at a savepoint."""
        for resource in owner.resources:
            holders = self._holders[resource]
            if keep and resource in keep:
                holders[owner] = keep[resource]
            elif len(holders) == 1:
                del self._holders[resource]
            else:
                del holders[owner]
        owner.resources = dict(keep) if keep else {}
        if owner.waiters:
            owner.wake_waiters()
