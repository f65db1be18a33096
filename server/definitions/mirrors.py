"""CREATE SOURCE without columns: a schema with one table for each that the connector finds."""

from __future__ import annotations

from functools import partial

from ivm.catalog import Attribute, Schema
from ivm.errors import SqlState
from ivm.sql.bound.definitions import CreateMirror
from ivm.sql.bound.tables import AddColumn, AddKey, CreateTable, Place
from server.connectors.base import Mirrored
from server.connectors.options import Options
from server.connectors.registry import connector_for
from server.connectors.tables import check_options, explained
from server.definitions.draft import Draft, run_draft
from server.definitions.links import follow_links, require_superuser
from server.definitions.names import refuse_duplicate
from server.definitions.objects import claim_schema
from server.definitions.tables import create_table
from server.transactions.transaction import Transaction

_TAG = "CREATE SOURCE"


def create_mirror(statement: CreateMirror, draft: Draft) -> str:
    require_superuser(draft, "create a source")
    if statement.name in draft.catalog.schemas_by_name:
        refuse_duplicate(
            draft, SqlState.DUPLICATE_SCHEMA, f'schema "{statement.name}"', statement.if_not_exists
        )
    else:
        draft.follow_up = partial(_discover, statement, draft)
    return _TAG


async def _discover(statement: CreateMirror, draft: Draft, transaction: Transaction) -> str:
    options = Options(statement.options, transaction.database.connectors.site.secrets)
    try:
        check_options(connector := connector_for(options), options)
        found = await transaction.database.workers.call(partial(connector.discover, options))
    except Exception as error:
        raise explained(error, options) from None
    await run_draft(transaction, None, partial(_create_tables, statement, found), draft.invocation)
    return _TAG


def _create_tables(statement: CreateMirror, found: list[Mirrored], draft: Draft) -> str:
    claim_schema(draft, statement.name)
    draft.put(schema := Schema(draft.new_id(), statement.name, mirror=True))
    for name, fields, key, own in found:
        columns = (Attribute(each.name, each.type, each.not_null, spelling=each.name) for each in fields)
        keys = [AddKey(None, tuple(fields[at].name for at in key), primary=True)] if key else []
        options = {
            option: value for option, value in {**statement.options, **own}.items() if value is not None
        }
        table = CreateTable(
            Place(schema.id, name), tuple(map(AddColumn, columns)), tuple(keys), options, read_only=True
        )
        create_table(table, draft)
    follow_links(draft)
    return _TAG
