"""Statements that change the catalog. Each kind has a handler, which works on a `Draft`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from ivm.catalog import Catalog
from ivm.sql import statements as sql
from ivm.sql import table_statements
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
from server.execution import Invocation, Outcome
from server.transaction import Compiled, Transaction

# A handler returns the command tag.
_HANDLERS: dict[type, Callable[[Any, Draft], str]] = {
    table_statements.CreateTable: tables.create_table,
    table_statements.AlterTable: tables.alter_table,
    table_statements.CreateSequence: sequences.create_sequence,
    table_statements.AlterSequence: sequences.alter_sequence,
    sql.Truncate: tables.truncate,
    sql.CreateView: views.create_view,
    sql.Refresh: views.refresh,
    sql.CreateIndex: indexes.create_index,
    sql.PutModel: models.put_model,
    sql.CreateEnum: enums.create_enum,
    sql.AddEnumLabel: enums.add_label,
    sql.CreateSubscription: subscriptions.create_subscription,
    sql.CreateJob: jobs.create_job,
    sql.AlterJob: jobs.alter_job,
    sql.SwitchJobs: jobs.switch_jobs,
    sql.CreateMirror: mirrors.create_mirror,
    sql.Drop: drop.drop,
    sql.CreateSchema: objects.create_schema,
    sql.Rename: objects.rename,
    sql.SetSchema: objects.set_schema,
    sql.Comment: objects.comment,
    sql.Restore: restoring.restore,
    sql.Skip: objects.skip,
}


class CompiledDefinition(Compiled):
    def __init__(self, statement: sql.Statement, catalog: Catalog) -> None:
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
