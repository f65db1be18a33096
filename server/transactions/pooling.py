"""Clients that send the same INSERT at once, each as a whole transaction, share one transaction.

Each computes its own rows. The keys are then checked, and the locks taken, once for them all. If anything
fails or would wait, nothing is written and each writes its rows alone, so nobody meets another's trouble.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ivm.batches.zset import ZSet
from ivm.catalog import Catalog
from ivm.expr.analysis import volatility
from ivm.expr.implementation import Volatility
from ivm.sql.bound.rows import Insert
from ivm.views.dataflow import dataflow_of
from server.statements.execution import Interrupt, Invocation
from server.transactions.transaction import Compiled, Transaction

if TYPE_CHECKING:
    from server.database import Database

_CROWD = 3  # Runs of one statement from one tick to the next. Fewer would not pay for a turn of the loop.
_TURNS = 4
_NO_WAIT = 1e-9  # As a lock timeout, where zero is no limit.

Write = Callable[[Transaction, ZSet, Invocation], Awaitable[object]]


def may_be_pooled(insert: Insert, catalog: Catalog) -> bool:
    """Whether it makes no difference to a row which session writes it, and beside which others."""
    table = catalog.relations[insert.table]
    return not (
        insert.on_conflict
        or insert.returning
        or table.watermarks
        or catalog.is_temporary(table)
        or table.indexes[0].id in dataflow_of(catalog).versioned
        or any(index.replaces for index in table.indexes)
        or any(volatility(check.condition) is not Volatility.IMMUTABLE for check in table.checks)
        or any(key.table == table.id == key.parent for key in catalog.foreign_keys.values())
    )


class Pools:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.open: dict[Compiled, tuple[list[ZSet], asyncio.Future[bool]]] = {}
        self._since = 0  # The time of a tick.
        self._runs: dict[int, int] = {}  # Since then, by a statement's identity.
        self._earlier_runs: dict[int, int] = {}

    def is_crowded(self, statement: Compiled) -> bool:
        """Counts a run of it."""
        if self._since != (time := self._database.published.time):
            self._since, self._earlier_runs, self._runs = time, self._runs, {}
        key = id(statement)
        runs = self._runs[key] = self._runs.get(key, 0) + 1
        return runs >= _CROWD or self._earlier_runs.get(key, 0) >= _CROWD

    def commit(
        self, statement: Compiled, rows: ZSet, write: Write, invocation: Invocation
    ) -> Awaitable[bool]:
        """True once the rows are durable, and False if they were not written."""
        if (pool := self.open.get(statement)) is None:
            return self._lead(statement, [rows], write, invocation)
        pool[0].append(rows)
        return pool[1]

    async def _lead(
        self, statement: Compiled, rows: list[ZSet], write: Write, invocation: Invocation
    ) -> bool:
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self.open[statement] = rows, done
        for _ in range(_TURNS):  # For as long as each turn of the loop brings another client.
            joined = len(rows)
            await asyncio.sleep(0)
            if len(rows) == joined:
                break
        del self.open[statement]
        transaction, committed = self._database.begin(), False
        with suppress(Exception):  # Whoever it concerns will meet it again.
            await write(
                transaction,
                ZSet.concat(rows),
                replace(invocation, interrupt=Interrupt(), lock_timeout=_NO_WAIT),
            )
            if not transaction.changes.doubts and (durable := transaction.commit()) is not None:
                await durable
                committed = True
        transaction.rollback()
        done.set_result(committed)
        await asyncio.sleep(0)  # Answered before the others, it would start the next pool by itself.
        return committed
