"""CREATE TABLE and TRUNCATE."""

from __future__ import annotations

from functools import partial

from ivm.catalog import Index, IndexKey, Relation, RelationKind
from ivm.errors import SqlError, SqlState
from ivm.options import check_known, duration, invalid_option, switch
from ivm.plan.nodes import Query
from ivm.sql.statements import CreateTable, Insert, Options, Truncate
from ivm.writes.statements import refuse_if_append_only
from server.definitions.draft import Draft
from server.definitions.names import already_exists, claim, free_name, is_taken
from server.definitions.watermarks import with_watermarks
from server.execution import Invocation
from server.transaction import Transaction
from server.writes import CompiledWrite


def create_table(statement: CreateTable, draft: Draft) -> str:
    tag = "CREATE TABLE" if statement.source is None else "CREATE TABLE AS"
    if not claim(draft, statement.name, statement.if_not_exists):
        return tag
    options = statement.options
    check_known(options, ("append_only", "retention", "history", "fillfactor"))
    _check_fill_factor(options, draft)
    append_only, retention = switch(options, "append_only"), duration(options, "retention")
    table = Relation(
        draft.new_id(),
        statement.name,
        RelationKind.TABLE,
        statement.attributes,
        _indexes(statement, draft),
        numbered=not any(key.primary for key in statement.keys),
        append_only=append_only,
        retention=retention,
        arrivals=draft.new_id() if retention is not None else None,
        changelog=draft.new_id(),
        history=duration(options, "history"),
        depends_on=statement.depends_on,
    )
    table = with_watermarks(table, statement.watermarks, draft.new_id)
    if retention is not None and not table.append_only:
        raise SqlError(
            SqlState.INVALID_PARAMETER_VALUE,
            "only an append-only table can have a retention",
            hint="Add append_only = true.",
        )
    draft.put(table)
    if statement.source is not None:
        draft.follow_up = partial(_insert_all, table.id, statement.source, draft.invocation)
    return tag


def _check_fill_factor(options: Options, draft: Draft) -> None:
    percent = options.get("fillfactor", "100")
    if not (percent.isascii() and percent.isdigit() and 10 <= int(percent[:9]) <= 100):
        raise invalid_option("fillfactor", percent, "between 10 and 100")
    if int(percent) != 100:
        draft.notice("fillfactor has no effect: pages are never updated in place, so they are always full")


def _indexes(statement: CreateTable, draft: Draft) -> tuple[Index, ...]:
    indexes: list[Index] = []
    if not any(key.primary for key in statement.keys):
        indexes.append(Index(draft.new_id(), None, (IndexKey(len(statement.attributes)),), unique=True))
    names = {statement.name}
    for key in sorted(statement.keys, key=lambda key: not key.primary):
        columns = [] if key.primary else [statement.attributes[at].name for at in key.positions]
        name = key.name or free_name(draft, statement.name, columns, "pkey" if key.primary else "key", names)
        if name in names or is_taken(draft, name):
            raise already_exists(name)
        names.add(name)
        keys = tuple(map(IndexKey, key.positions))
        indexes.append(Index(draft.new_id(), name, keys, True, "PRIMARY KEY" if key.primary else "UNIQUE"))
    return tuple(indexes)


async def _insert_all(table: int, source: Query, invocation: Invocation, transaction: Transaction) -> str:
    write = CompiledWrite(Insert(table, source), transaction.catalog)
    count, _ = await transaction.write(None, (table,), write.write, invocation, may_be_small=False)
    return f"SELECT {count}"


def truncate(statement: Truncate, draft: Draft) -> str:
    tables = [draft.catalog.relations[id] for id in statement.tables]
    for table in tables:
        refuse_if_append_only(table, "TRUNCATE")
        draft.locks[table.id] = True
    draft.jobs.append(lambda shop: shop.empty(index.id for table in tables for index in table.indexes))
    return "TRUNCATE TABLE"
