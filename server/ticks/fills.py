"""The views that open transactions are filling: how far each has got, and who must slow down for it."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING

from ivm.catalog import Catalog, Relation
from ivm.changes import Changes

if TYPE_CHECKING:
    from server.transactions.transaction import Transaction

_BULK_BYTES = 16 << 10  # Smaller commits cannot outrun a view, which takes many of them in one batch.


class Phase(StrEnum):
    FILLING = "filling"
    FILLED = "filled"  # Its transaction has yet to commit.
    CATCHING_UP = "catching up"


@dataclass(slots=True)
class Fill:
    """Only the worker that fills the view changes it."""

    view: Relation
    catalog: Catalog  # Its transaction's.
    pid: int | None
    role: int | None
    phase: Phase = Phase.FILLING
    rows_read: int = 0
    rows_total: int = 0

    @property
    def progress(self) -> float:
        """Groups and sorts still have work to do once all of their input is read."""
        return min(self.rows_read / max(self.rows_total, 1), 0.99) if self.phase is Phase.FILLING else 1.0


class Brake:
    """Delays the answers to bulk writes, where a view could otherwise never catch up with them."""

    def __init__(self) -> None:
        self.traces: Collection[int] = ()  # Of the tables that the view depends on.
        self.strength = 0  # An answer waits this many times as long as its commit took.
        self._held: set[asyncio.Future[None]] = set()

    def applies_to(self, changes: Changes) -> bool:
        return self.strength > 0 and bytes_added(changes, self.traces) > _BULK_BYTES

    def delayed(self, durable: asyncio.Future[None]) -> asyncio.Future[None]:
        loop = durable.get_loop()
        answer = loop.create_future()
        durable.add_done_callback(partial(self._hold, answer, loop.time()))
        return answer

    def _hold(self, answer: asyncio.Future[None], accepted: float, durable: asyncio.Future[None]) -> None:
        if answer.cancelled():
            return
        if (error := durable.exception()) is not None:
            answer.set_exception(error)
            return
        loop = answer.get_loop()
        self._held.add(answer)
        loop.call_later((loop.time() - accepted) * self.strength, self._let_go, answer)

    def _let_go(self, answer: asyncio.Future[None]) -> None:
        self._held.discard(answer)
        if not answer.done():
            answer.set_result(None)

    def release(self) -> None:
        self.strength = 0
        for answer in list(self._held):
            self._let_go(answer)


class Fills:
    def __init__(self) -> None:
        self.transactions: set[Transaction] = set()
        self.brakes: list[Brake] = []

    def current(self) -> list[Fill]:
        """Any thread may ask. Of a view that one transaction has filled twice, the last fill counts."""
        latest = {
            fill.view.id: fill
            for transaction in list(self.transactions)
            for fill in transaction.fills
            if transaction.changes.entries.get(fill.view.id, fill.view) is not None
        }
        return list(latest.values())

    @contextmanager
    def brake(self) -> Iterator[Brake]:
        self.brakes.append(brake := Brake())
        try:
            yield brake
        finally:
            self.brakes.remove(brake)
            brake.release()

    def paced(self, changes: Changes, durable: asyncio.Future[None]) -> asyncio.Future[None]:
        brake = next((each for each in self.brakes if changes.only_rows and each.applies_to(changes)), None)
        return durable if brake is None else brake.delayed(durable)


def bytes_added(changes: Changes, traces: Collection[int]) -> int:
    return sum(trace.size for id, trace in changes.added.items() if id in traces)
