"""CREATE TABLE, ALTER TABLE and TRUNCATE."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace

from ivm.catalog import ForeignKey, Relation, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.options import check_known, duration, switch
from ivm.plan.nodes import Query
from ivm.sql.bound import tables as sql
from ivm.sql.bound.definitions import Target
from ivm.sql.bound.rows import Insert, Truncate
from ivm.views.dataflow import dataflow_of
from ivm.views.view import scanned
from ivm.writes.integrity import ACTIVE
from ivm.writes.statements import refuse_if_append_only, refuse_if_linked
from server.definitions import columns, constraints, jobs, links, views
from server.definitions.draft import Draft
from server.definitions.drop import drop_targets
from server.definitions.indexes import row_number_index
from server.definitions.names import claim, settled
from server.definitions.sequences import reconfigure
from server.definitions.storage_parameters import STORAGE_PARAMETERS, ignore_storage_parameters
from server.definitions.watermarks import with_watermarks
from server.statements.execution import Invocation
from server.statements.writes import CompiledWrite
from server.transactions.transaction import Transaction

_OPTIONS = ("append_only", "retention", "history", *STORAGE_PARAMETERS)


def create_table(statement: sql.CreateTable, draft: Draft) -> str:
    place = settled(draft, statement.place)
    if not claim(draft, place, statement.if_not_exists, has_rows=True):
        return statement.tag
    attributes = tuple(column.attribute for column in statement.columns)
    table = Relation(
        draft.new_id(),
        place.name,
        RelationKind.TABLE,
        attributes,
        (row_number_index(draft.new_id(), len(attributes)),),
        numbered=True,
        changelog=draft.new_id(),
        on_commit=statement.on_commit,
        schema=place.schema,
        comment=statement.comment,
    )
    is_linked = "connector" in statement.options
    given = {k: v for k, v in statement.options.items() if not (statement.source and k in jobs.JOB_OPTIONS)}
    own, outside = _split_options(given, is_linked)
    draft.put(table := _with_options(table, own, draft))
    for position, column in enumerate(statement.columns):
        table = columns.with_default(draft, table, position, column)
    draft.put(table)
    _alter(draft, table.id, statement.constraints)
    if is_linked:
        if key := jobs.inferred_key(statement, draft):
            _alter(draft, table.id, [sql.AddKey(None, key, primary=True)])
        draft.put(links.with_link(draft.catalog.relations[table.id], outside, statement.read_only, draft))
    draft.put(
        table := with_watermarks(
            draft.catalog.relations[table.id], statement.watermarks, draft.new_id, draft.locale
        )
    )
    if "append_only" in own and not switch(own, "append_only"):
        _check_may_change(table, draft)
    _check_retention(table)
    if statement.source is not None and not jobs.create_filler(statement, table, draft):
        draft.share(scanned(statement.source).intersection(draft.catalog.entries))
        draft.follow_up = partial(_insert_all, table.id, statement.source, draft.invocation)
    return statement.tag


async def _insert_all(table: int, source: Query, invocation: Invocation, transaction: Transaction) -> str:
    write = CompiledWrite(Insert(table, source), transaction.catalog)
    count, _ = await write.perform(transaction, invocation, any_catalog=True)
    return f"SELECT {count}"


def _split_options(options: sql.Options, is_linked: bool) -> tuple[sql.Options, sql.Options]:
    """The table's own, and its connector's."""
    own = {name: value for name, value in options.items() if name in _OPTIONS or not is_linked}
    return own, {name: value for name, value in options.items() if name not in own}


def _with_options(table: Relation, options: sql.Options, draft: Draft, *, reset: bool = False) -> Relation:
    check_known(options, _OPTIONS)
    given = {} if reset else options
    ignore_storage_parameters(given, draft)
    if "append_only" in options:
        table = replace(table, append_only=switch(given, "append_only"))
    if "history" in options:
        table = replace(table, history=duration(given, "history"))
    if "retention" in options:
        retention = duration(given, "retention")
        if (retention is None) != (table.retention is None) and not draft.is_new(table):
            raise unsupported("giving a table a retention, or taking it away,", hint="Create a new table.")
        arrivals = None if retention is None else table.arrivals or draft.new_id()
        table = replace(table, retention=retention, arrivals=arrivals)
    return table


def _check_retention(table: Relation) -> None:
    if table.retention is not None and not table.append_only:
        message, hint = "only an append-only table can have a retention", "Add append_only = true."
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, message, hint=hint)


def _check_may_change(table: Relation, draft: Draft) -> None:
    """For a table that is asked not to be append-only, which its definition may rule out."""
    if table.link is not None and links.only_appends(table, draft):
        subject, hint = (
            "a connector in append mode",
            "Give it a primary key, or set 'changelog.mode' to 'retract'.",
        )
    elif table.numbered and any(each.expr for each in table.watermarks):
        subject, hint = "a watermark", "Give it a primary key."
    else:
        return
    raise unsupported(f"append_only = false on a table with no primary key and {subject}", hint=hint)


def _set_options(alteration: sql.SetOptions, old: Relation, draft: Draft) -> None:
    if old.kind is not RelationKind.TABLE:
        draft.put(views.with_options(old, alteration.options, draft, reset=alteration.reset))
        return
    own, outside = _split_options(alteration.options, old.link is not None)
    table = links.with_link_options(old, outside, alteration.reset, draft) if outside else old
    draft.put(table := _with_options(table, own, draft, reset=alteration.reset))
    if old.append_only and not table.append_only:
        _check_may_change(table, draft)
    _check_retention(table)
    if old.watermarks and old.append_only != table.append_only:
        raise unsupported("changing append_only on a table that has a watermark")
    if old.append_only != table.append_only:  # It decides what state a view's operators keep.
        draft.outdated.update(
            id for id, view in dataflow_of(draft.catalog).views.items() if table.id in view.inputs
        )
        draft.weaken(table)
    for key in draft.catalog.foreign_keys.values() if table.append_only else ():
        if key.table == table.id and (key.on_delete in ACTIVE or key.on_update in ACTIVE):
            raise unsupported("a foreign key whose action would change an append-only table")


def _add_column(column: sql.AddColumn, table: Relation, draft: Draft) -> None:
    if columns.add_column(column, table, draft):
        _alter(draft, table.id, column.constraints)


def _drop_column(alteration: sql.DropColumn, table: Relation, draft: Draft) -> None:
    if any(each.name == alteration.column for each in table.attributes):
        drop_targets(draft, [Target(table.id, "column", alteration.column)], alteration.cascade)
    else:
        message = f"{columns.column_of(table, alteration.column)} does not exist"
        _missing(draft, SqlError(SqlState.UNDEFINED_COLUMN, message), alteration.if_exists)


def _drop_constraint(alteration: sql.DropConstraint, table: Relation, draft: Draft) -> None:
    if (found := draft.catalog.constraint(table, alteration.name)) is None:
        _missing(draft, constraints.no_such_constraint(table, alteration.name), alteration.if_exists)
    else:
        target = (
            Target(found.id)
            if isinstance(found, ForeignKey)
            else Target(table.id, "constraint", alteration.name)
        )
        drop_targets(draft, [target], alteration.cascade)


def _missing(draft: Draft, error: SqlError, if_exists: bool) -> None:
    if not if_exists:
        raise error
    draft.notice(f"{error.message}, skipping")


_ALTERATIONS: dict[type, Callable[[Any, Relation, Draft], None]] = {
    sql.DropConstraint: _drop_constraint,
    sql.DropColumn: _drop_column,
    sql.DropGeneration: columns.drop_generation,
    sql.SetType: columns.set_type,
    sql.AddColumn: _add_column,
    sql.SetNotNull: columns.set_not_null,
    sql.SetDefault: columns.set_default,
    sql.SetIdentity: columns.set_identity,
    sql.AddKey: constraints.add_key,
    sql.CopyParts: constraints.copy_parts,
    sql.AddCheck: constraints.add_check,
    sql.AddForeignKey: constraints.add_foreign_key,
    sql.ValidateConstraint: constraints.validate,
    sql.SetDeferral: constraints.set_deferral,
    sql.SetOptions: _set_options,
}


def _turn(alteration: sql.Alteration) -> int:
    """As in PostgreSQL, whatever their order in the text: what drops comes first, and constraints late."""
    if isinstance(alteration, sql.SetDefault | sql.SetNotNull) and not (
        alteration.default if isinstance(alteration, sql.SetDefault) else alteration.not_null
    ):
        return list(_ALTERATIONS).index(sql.DropGeneration)
    return list(_ALTERATIONS).index(type(alteration))


def _alter(draft: Draft, table: int, alterations: Iterable[sql.Alteration]) -> None:
    for alteration in sorted(alterations, key=_turn):
        _ALTERATIONS[type(alteration)](alteration, draft.catalog.relations[table], draft)


def alter_table(statement: sql.AlterTable, draft: Draft) -> str:
    draft.refuse_if_in_doubt(draft.catalog.relations[statement.table], "ALTER TABLE")
    _alter(draft, statement.table, statement.alterations)
    for id in sorted(draft.unproven):
        constraints.require_parents(draft, draft.catalog.foreign_keys[id])
    return statement.tag


def truncate(statement: Truncate, draft: Draft) -> str:
    catalog = draft.catalog
    tables = [catalog.relations[id] for id in statement.tables]
    for table in tables[statement.named :]:
        draft.notice(f'truncate cascades to table "{table.name}"')
    for key in catalog.foreign_keys.values():
        if key.parent in statement.tables and key.table not in statement.tables:
            child, parent = catalog.relations[key.table].name, catalog.relations[key.parent].name
            raise SqlError(
                SqlState.FEATURE_NOT_SUPPORTED,
                "cannot truncate a table referenced in a foreign key constraint",
                detail=f'Table "{child}" references "{parent}".',
                hint=f'Truncate table "{child}" at the same time, or use TRUNCATE ... CASCADE.',
            )
    for table in tables:
        refuse_if_linked(table)
        refuse_if_append_only(table, "TRUNCATE")
        draft.refuse_if_in_doubt(table, "TRUNCATE")
        draft.locks[table.id] = True
    for sequence in catalog.sequences.values() if statement.restart_identity else ():
        if sequence.table in statement.tables:
            reconfigure(draft, sequence, {"restart": None})
    draft.jobs.append(lambda shop: shop.empty(index.id for table in tables for index in table.all_indexes))
    draft.outdated |= draft.database.disk.views_to_rebuild(statement.tables, catalog, draft.published.traces)
    return "TRUNCATE TABLE"
