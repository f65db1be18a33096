"""Connector tables: making them, starting to ingest them, and what cannot be done to them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from ivm.catalog import Catalog, Index, IndexKey, Link, Relation
from ivm.errors import SqlError, SqlState, unsupported
from ivm.plan.time.lookups import only_looked_up
from ivm.sql.bound.tables import Options
from ivm.sql.limits import MAX_KEY_COLUMNS
from ivm.types import definition
from ivm.views.view import scanned
from ivm.writes.replay import identifying
from server.connectors.base import Mode
from server.connectors.intake import Intake
from server.connectors.preview import Preview
from server.connectors.tables import WITHOUT_EFFECT, Linked, explained
from server.definitions.draft import Draft, Workshop
from server.definitions.indexes import add_index
from server.definitions.names import free_name


def require_superuser(draft: Draft, action: str, hint: str | None = None) -> None:
    session = draft.environment.session
    if session is not None and session.get_setting("is_superuser") != "on":
        raise SqlError(SqlState.INSUFFICIENT_PRIVILEGE, f"must be superuser to {action}", hint=hint)


def linked(draft: Draft, table: Relation) -> Linked:
    return Linked(table, draft.database.connectors.site)


def with_link(table: Relation, options: Options, read_only: bool, draft: Draft) -> Relation:
    """For a new table that has its key."""
    require_superuser(draft, "create a connector table")
    table = _with_access(replace(table, link=Link(tuple(options.items()), draft.locale, read_only)), draft)
    for name in filter(options.__contains__, WITHOUT_EFFECT):
        draft.notice(f"{name} has no effect: {WITHOUT_EFFECT[name]}")
    return replace(table, append_only=table.append_only or only_appends(table, draft))


def only_appends(table: Relation, draft: Draft) -> bool:
    return linked(draft, table).mode is Mode.APPEND and table.numbered


def with_link_options(table: Relation, options: Options, reset: bool, draft: Draft) -> Relation:
    assert table.link is not None
    require_superuser(draft, "change a connector's options")
    merged = dict(table.link.options) | options
    kept = tuple(each for each in merged.items() if not (reset and each[0] in options))
    changed = replace(table, link=replace(table.link, options=kept))
    if "connector" in options or linked(draft, changed).mode is not linked(draft, table).mode:
        raise unsupported("changing a table's connector or changelog mode", hint="Create a new table.")
    return _with_access(changed, draft)


def _with_access(table: Relation, draft: Draft) -> Relation:
    assert table.link is not None
    source = linked(draft, table)
    return replace(table, link=replace(table.link, by_key=source.connector.looks_up(source.options)))


def index_whole_rows(draft: Draft, table: Relation) -> None:
    """Without a key, this is how a retraction finds its row."""
    sortable = [at for at in identifying(table) if definition(table.attributes[at].type).sortable]
    keys = tuple(map(IndexKey, sortable[:MAX_KEY_COLUMNS]))
    if keys and all(index.keys != keys for index in table.indexes):
        add_index(draft, table, Index(draft.new_id(), free_name(draft, table, ["row"], "idx"), keys))


def tables_to_start(catalog: Catalog, read: Iterable[int]) -> list[int]:
    return [id for id in read if id in catalog.linked and catalog.linked[id].position is None]


def start_ingesting(draft: Draft, ids: Sequence[int]) -> None:
    for id in ids:
        source = linked(draft, draft.catalog.relations[id])
        source.check_readable()
        table, link = source.relation, draft.catalog.linked[id]
        draft.put(
            table := replace(table, link=replace(link, position=draft.new_id(), rejected=draft.new_id()))
        )
        if table.numbered and not table.append_only:
            index_whole_rows(draft, table)
        if source.connector.preloads(source.options):
            draft.jobs.insert(0, partial(_preload, id, draft))


def _preload(id: int, draft: Draft, shop: Workshop) -> None:
    preview = Preview(linked(draft, draft.catalog.relations[id]), draft.catalog, draft.take_row_numbers)
    built = shop.scratch()
    built.changed.update(preview.read(shop.pace, shop.spill))
    shop.keep(built)


def follow_links(draft: Draft) -> None:
    """After any definition: checks the connector tables that it touched, and starts those now read."""
    read: set[int] = set()
    for id in list(draft.edits):
        if (relation := draft.catalog.relations.get(id)) is None:
            subscription = draft.catalog.subscriptions.get(id)
            read.update([subscription.relation] if subscription else ())
        elif relation.maintenance is not None:
            read |= scanned(relation.maintenance.query) - only_looked_up(relation.maintenance.query.plan)
        elif relation.link is not None:
            _check(draft, relation)
            read.update([id] if relation.link.read_only and not draft.catalog.is_temporary(relation) else ())
    start_ingesting(draft, tables_to_start(draft.catalog, sorted(read)))


def _check(draft: Draft, table: Relation) -> None:
    if any(table.id in key.needs() for key in draft.catalog.foreign_keys.values()):
        raise unsupported("a foreign key from or to a connector table")
    if any(index.unique and index.name for index in table.all_indexes[1:]):
        raise unsupported("a unique index on a connector table, besides its primary key,")
    if any(
        each.default and not each.generated for each in table.attributes if table.link and table.link.position
    ):
        draft.notice(f'the defaults of "{table.name}" do not apply to the rows that it ingests')
    source = linked(draft, table)
    try:
        source.check()
        Intake(source, draft.catalog)
    except SqlError as error:
        raise explained(error, source.options) from None
    if table.append_only and source.mode is not Mode.APPEND and table.link and table.link.read_only:
        message = f"a source in {source.mode} mode cannot be append-only"
        raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message, hint="A watermark needs it to have a key.")
