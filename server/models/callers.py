"""One caller for each model and async function, so that its limits hold across all views and statements."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ivm.batches.layout import layout
from ivm.batches.zset import Vector, ZSet, as_list, take
from ivm.catalog import Catalog, Model, Routine
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate_rows import Bindings
from ivm.operators.remember import exactly_grouped
from ivm.python.columns import Failures
from ivm.python.keys import Callee
from ivm.types import SqlType, definition
from server.models.caller import Caller
from server.models.schedule import Item, Order
from server.models.services import function_service, model_service

_CHECK_SECONDS = 0.05


def rows_of(batch: ZSet) -> list[tuple[Any, ...]]:
    columns = map(as_list, batch.columns, batch.kinds)
    return list(zip(*columns, strict=True)) if batch.columns else [()] * len(batch)


class Callers:
    def __init__(self, secrets: Path, paused: bool) -> None:
        self._secrets = secrets
        self._paused = paused
        self._lock = threading.Lock()
        self._callers: dict[tuple[Hashable, ...], Caller] = {}  # By model, or by code and types.

    def of_model(self, model: Model) -> Caller | None:
        return self._callers.get((model,))

    def get(self, callee: Callee, types: tuple[SqlType, ...], result: SqlType, catalog: Catalog) -> Caller:
        model = catalog.models.get(callee.model)
        if callee.model and model is None:
            raise SqlError(SqlState.UNDEFINED_OBJECT, f'model "{callee.code.name}" does not exist')
        key = (model,) if model else (callee.code, types, result)
        with self._lock:
            if key not in self._callers:
                service = (
                    model_service(model, self._secrets)
                    if model
                    else function_service(callee.code, types, result)
                )
                self._callers[key] = Caller(service)
            return self._callers[key]

    def follow(self, catalog: Catalog) -> None:
        """Lets go of those that have been dropped or changed."""
        if self._callers:
            known = {*catalog.models.values(), *(each.code for each in catalog.of_type(Routine).values())}
            with self._lock:
                for key in [key for key in self._callers if key[0] not in known]:
                    self._callers.pop(key).retire()

    def call(
        self,
        callee: Callee,
        types: tuple[SqlType, ...],
        result: SqlType,
        bindings: Bindings,
        args: Sequence[Vector],
        count: int,
    ) -> tuple[Vector, Failures]:
        """For a statement, which waits. The first row that fails for good ends it."""
        bindings.expect_delay()
        name, session = callee.code.name, bindings.environment.session
        if session is None:
            message = f'"{name}" runs outside the tick, so only a query, a view or a job can call it'
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, message)
        if self._paused:
            message = f'"{name}" cannot be called, because the server was started with --paused'
            raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        caller, form = self.get(callee, types, result, session.namespace.catalog), layout(types)
        batch = ZSet.of(args, form.kinds, count)
        _, places, firsts = exactly_grouped(form.encode(batch))
        values: list[Any] = [None] * len(firsts)
        waiting, arrived = enumerate(rows_of(batch.take(firsts))), threading.Event()
        order = Order(arrived.set)
        try:
            while True:
                items = [Item(order, *each) for each in islice(waiting, caller.window - len(order.wanted))]
                order.wanted.update(each.token for each in items)
                if items:
                    caller.submit(items)
                if not order.wanted:
                    return take(values, places, definition(result).kind), {}
                arrived.wait(_CHECK_SECONDS)
                arrived.clear()
                bindings.expect_delay()
                if order.broken:
                    return [None] * count, dict.fromkeys(range(count), order.broken)
                while order.finished:
                    place, value = order.finished.popleft()
                    if isinstance(value, SqlError):
                        return [None] * count, dict.fromkeys(range(count), value)
                    values[place] = value
                    order.wanted.remove(place)
        finally:
            order.wanted.clear()
