"""Statements that change the catalog. Each kind has a handler, which works on a `Draft`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from ivm.catalog import Catalog
from ivm.sql.bound import definitions as ddl
from ivm.sql.bound import rows as dml
from ivm.sql.bound import statements
from ivm.sql.bound import tables as table_statements
from server.definitions import (
    drop,
    enums,
    indexes,
    jobs,
    links,
    mirrors,
    models,
    objects,
    restoring,
    sequences,
    subscriptions,
    tables,
    views,
)
from server.definitions.draft import Draft, run_draft
from server.statements.execution import Invocation, Outcome
from server.transactions.transaction import Compiled, Transaction

# A handler returns the command tag.
_HANDLERS: dict[type, Callable[[Any, Draft], str]] = {
    table_statements.CreateTable: tables.create_table,
    table_statements.AlterTable: tables.alter_table,
    table_statements.CreateSequence: sequences.create_sequence,
    table_statements.AlterSequence: sequences.alter_sequence,
    dml.Truncate: tables.truncate,
    ddl.CreateView: views.create_view,
    ddl.Refresh: views.refresh,
    ddl.CreateIndex: indexes.create_index,
    ddl.PutModel: models.put_model,
    ddl.CreateEnum: enums.create_enum,
    ddl.AddEnumLabel: enums.add_label,
    ddl.CreateSubscription: subscriptions.create_subscription,
    ddl.CreateJob: jobs.create_job,
    ddl.AlterJob: jobs.alter_job,
    ddl.SwitchJobs: jobs.switch_jobs,
    ddl.CreateMirror: mirrors.create_mirror,
    ddl.Drop: drop.drop,
    ddl.CreateSchema: objects.create_schema,
    ddl.Rename: objects.rename,
    ddl.SetSchema: objects.set_schema,
    ddl.Comment: objects.comment,
    ddl.Restore: restoring.restore,
    ddl.Skip: objects.skip,
}


class CompiledDefinition(Compiled):
    def __init__(self, statement: statements.Statement, catalog: Catalog) -> None:
        super().__init__(statement, catalog)
        self._handler = _HANDLERS[type(statement)]

    def run(self, transaction: Transaction, invocation: Invocation) -> Awaitable[Outcome]:
        return run_draft(transaction, self, self._make, invocation)

    def _make(self, draft: Draft) -> str:
        tag = self._handler(self.statement, draft)
        jobs.follow_targets(draft)
        views.follow_changes(draft)
        links.follow_links(draft)
        return tag
