"""Statements that change the catalog. Each kind has a handler, which works on a `Draft`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from ivm.catalog import Catalog
from ivm.sql import statements as sql
from server.definitions import drop, enums, indexes, routines, subscriptions, tables, views
from server.definitions.draft import Draft, run_draft
from server.execution import Invocation, Outcome
from server.transaction import Compiled, Transaction

# A handler returns the command tag.
_HANDLERS: dict[type, Callable[[Any, Draft], str]] = {
    sql.CreateTable: tables.create_table,
    sql.Truncate: tables.truncate,
    sql.CreateView: views.create_view,
    sql.Refresh: views.refresh,
    sql.SetOptions: views.set_options,
    sql.CreateIndex: indexes.create_index,
    sql.CreateFunction: routines.create_function,
    sql.CreateEnum: enums.create_enum,
    sql.AddEnumLabel: enums.add_label,
    sql.CreateSubscription: subscriptions.create_subscription,
    sql.Drop: drop.drop,
    sql.DropObjects: drop.drop_objects,
}


class CompiledDefinition(Compiled):
    def __init__(self, statement: sql.Statement, catalog: Catalog) -> None:
        super().__init__(statement, catalog)
        self._handler = _HANDLERS[type(statement)]

    def run(self, transaction: Transaction, invocation: Invocation) -> Awaitable[Outcome]:
        return run_draft(transaction, self, lambda draft: self._handler(self.statement, draft), invocation)
