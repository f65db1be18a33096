"""Creating views, and filling, rebuilding and altering materialized ones."""

from __future__ import annotations

from functools import partial
from graphlib import TopologicalSorter

from msgspec.structs import replace

from ivm.catalog import Attribute, Catalog, Index, Maintenance, Relation, RelationKind
from ivm.environment import Environment, Locale
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.functions.session import session_of
from ivm.operators.circuit import Circuit
from ivm.operators.remember import RememberLater
from ivm.options import check_known, duration, invalid_option, switch
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Lifetime, Process, Query, Remember
from ivm.plan.optimize import optimize
from ivm.plan.properties import insert_only
from ivm.plan.time.frontiers import NEVER
from ivm.plan.time.growth import WAITING, windows_over_waiting_rows
from ivm.plan.time.progress import Watermarked
from ivm.plan.tree import nodes
from ivm.plan.views import inlined
from ivm.sql.bound.definitions import CreateView, Refresh
from ivm.sql.bound.tables import Options
from ivm.types import describe
from ivm.views.dataflow import dataflow_of
from ivm.views.view import scanned
from server.definitions.draft import Draft, Workshop
from server.definitions.filling import start_fill
from server.definitions.indexes import drop_unused_indexes
from server.definitions.names import claim, settled
from server.definitions.replacing import outdate_timed_readers, require_force, take_over
from server.definitions.storage_parameters import (
    STORAGE_PARAMETERS,
    VIEW_PARAMETERS,
    ignore_storage_parameters,
    refuse_view_parameters,
)
from server.definitions.wording import wording_of
from server.settings.flink import STATE_TTL
from server.ticks.retention import filling_from

_OPTIONS = ("on_error", "history", "state_ttl", *STORAGE_PARAMETERS)


def create_view(statement: CreateView, draft: Draft) -> str:
    kind = RelationKind.MATERIALIZED_VIEW if statement.materialized else RelationKind.VIEW
    place = settled(draft, statement.place)
    if statement.became_temporary:
        draft.notice(f'view "{place.name}" will be a temporary view')
        if not draft.catalog.schemas[place.schema].temporary:
            message = "cannot create temporary relation in non-temporary schema"
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
    found = draft.catalog.named.get(("relation", *place)) if statement.replace else None
    old = found if isinstance(found, Relation) and found.name == place.name else None
    if found is not None and (old is None or old.kind is not kind):
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{place.name}" is not a {kind}')
    if old is None and not claim(draft, place, statement.if_not_exists, has_rows=True):
        return f"CREATE {kind.upper()}"
    view = Relation(
        old.id if old else draft.new_id(),
        place.name,
        kind,
        tuple(Attribute(column.name, column.type) for column in statement.query.columns),
        sql=statement.sql,
        wording=wording_of(statement.depends_on, draft),
        query=statement.query,
        depends_on=statement.depends_on,
        comment=old.comment if old else None,
        schema=place.schema,
    )
    if not statement.materialized:
        if old is not None:
            _check_replacement(old, view, draft)
        draft.put(with_options(view, statement.options, draft))
    elif old is None:
        put_materialized(view, statement.options, draft)
    else:
        _replace_materialized(old, view, statement.options, draft)
    return f"CREATE {kind.upper()}"


def _check_replacement(old: Relation, new: Relation, draft: Draft) -> None:
    if len(new.attributes) < len(old.attributes):
        raise SqlError(SqlState.INVALID_TABLE_DEFINITION, "cannot drop columns from view")
    for was, now in zip(old.attributes, new.attributes, strict=False):
        if was.name != now.name:
            message = f'cannot change name of view column "{was.name}" to "{now.name}"'
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
        if was.type != now.type:
            change = f"from {describe(was.type)} to {describe(now.type)}"
            message = f'cannot change data type of view column "{was.name}" {change}'
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
    for reader in _lock_readers(old, new, draft):
        if old.id in reader.depends_on and reader.query and old.id not in scanned(reader.query):
            hint = "Drop the view with CASCADE, and create both again."
            raise unsupported(f"replacing a view with ORDER BY that {reader.describe()} reads", hint=hint)
    draft.weakened.add(old.id)


def _lock_readers(old: Relation, new: Relation, draft: Draft) -> list[Relation]:
    """No view may be made over them meanwhile, which could close a circle."""
    readers = [old]
    for reader in readers:
        readers += [
            each
            for each in draft.catalog.relations.values()
            if reader.id in each.depends_on and each not in readers
        ]
        if reader.id in new.depends_on:
            raise SqlError(SqlState.INVALID_RECURSION, f'view "{old.name}" cannot read itself')
    draft.locks.update((reader.id, True) for reader in readers)
    return readers[1:]


def planned(query: Query, catalog: Catalog, locale: Locale, ttl: int | None) -> Query:
    return optimize(inlined(query, catalog, ColumnIds()), catalog, maintained=True, locale=locale, ttl=ttl)


def state_ttl(options: Options, environment: Environment) -> int | None:
    return duration({"state_ttl": session_of(environment).get_setting(STATE_TTL), **options}, "state_ttl")


def _running(view: Relation, maintenance: Maintenance, draft: Draft) -> Relation:
    """With new traces for the plan's state, and what its readers may know of its watermarks."""
    query, catalog = maintenance.query, draft.catalog
    state: list[int] = []

    def new_trace() -> int:
        state.append(draft.new_id())
        return state[-1]

    Circuit(query, catalog, maintained=True, new_trace=new_trace)
    draft.share(scanned(query))
    draft.share(map(filling_from, scanned(query)))
    known = Watermarked(catalog, maintenance.locale, followed=True)(query.plan)
    progress = tuple(map(known.get, query.columns)) if not known.keys().isdisjoint(query.columns) else ()
    moving = [each for each in progress if each and each.frontier != NEVER]
    # Other views do not promise it, so that they can be replaced under their jobs.
    is_stream = bool(moving) or any(
        isinstance(node, Process) or (isinstance(node, Remember) and node.arguments)
        for node in nodes(query.plan)
    )
    has_timed_input = any(
        each.watermarks or (each.maintenance and each.maintenance.progress)
        for each in map(catalog.relations.__getitem__, scanned(query))
    )
    return replace(
        view,
        append_only=is_stream and insert_only(query.plan, catalog, maintained=True),
        stragglers=None if all(each.strict for each in moving) else draft.new_id(),
        maintenance=replace(
            maintenance,
            state=tuple(state),
            progress=progress,
            late=draft.new_id() if has_timed_input else None,
        ),
    )


def put_materialized(view: Relation, options: Options, draft: Draft) -> None:
    draft.put(view := _materialized(view, options, draft))
    start_fill(draft, view)


def _replace_materialized(old: Relation, new: Relation, options: Options, draft: Draft) -> None:
    for reader in _lock_readers(old, new, draft):
        if reader.maintenance and not reader.owner:  # It may take the difference in ahead of the commit.
            draft.share(scanned(reader.maintenance.query))
    new = _materialized(new, options, draft)
    if not switch(options, "force"):
        require_force(old, new, draft.catalog)
    take_over(draft, old, new)
    drop_unused_indexes(draft)
    _refill(draft, draft.catalog.relations[new.id])


def _materialized(view: Relation, options: Options, draft: Draft) -> Relation:
    assert view.query is not None
    check_known(options, (*_OPTIONS, "force"))
    switch(options, "force")
    ttl = state_ttl(options, draft.environment)
    query = planned(view.query, draft.catalog, draft.locale, ttl)
    for table in map(draft.catalog.relations.__getitem__, scanned(query)):
        if table.retention is not None and table.id in draft.published.catalog.entries:
            detail = "Rows that have already left the table will never be in the view."
            draft.warn(f'table "{table.name}" has a retention', detail)
    forgets = any(isinstance(node, Lifetime | Process) for node in nodes(query.plan))
    if ttl and "state_ttl" in options and not forgets:
        detail = "It frees only the state of joins, groups and rankings whose input is append-only."
        draft.warn("state_ttl has no effect on this query", detail)
    if windows_over_waiting_rows(query.plan, draft.catalog):
        draft.warn(f'the windows of "{view.name}" never close, so their state is never freed', WAITING)
    view = replace(view, indexes=(Index(draft.new_id(), None, ()),), changelog=draft.new_id())
    view = _running(
        view, Maintenance(query, draft.locale, (), draft.new_id(), draft.new_id(), ttl=ttl), draft
    )
    return with_options(
        view, {name: options[name] for name in options if name not in ("state_ttl", "force")}, draft
    )


def with_options(view: Relation, options: Options, draft: Draft, *, reset: bool = False) -> Relation:
    if (maintenance := view.maintenance) is None:
        check_known(options, VIEW_PARAMETERS)
        refuse_view_parameters({} if reset else options)
        return view
    check_known(options, _OPTIONS)
    if "state_ttl" in options:
        hint = (
            "Drop the job, and create it again." if view.owner else "Use CREATE OR REPLACE MATERIALIZED VIEW."
        )
        raise unsupported("changing state_ttl", hint=hint)
    ignore_storage_parameters({} if reset else options, draft)
    if "history" in options:
        view = replace(view, history=None if reset else duration(options, "history"))
    if (choice := options.get("on_error")) is None:
        return view
    if not reset and choice.lower() not in ("skip", "raise"):
        raise invalid_option("on_error", choice, "'skip' or 'raise'")
    return replace(view, maintenance=replace(maintenance, skip_errors=choice.lower() == "skip"))


def _refill(draft: Draft, view: Relation) -> None:
    if view.owner:
        raise unsupported(f"a change that rebuilds {view.describe()}", hint="Drop the job first.")
    draft.locks[view.id] = True
    traces = [trace for trace in view.traces() if trace != view.changelog]
    draft.jobs.append(partial(Workshop.empty, traces=traces))
    start_fill(draft, view)


def repeat_failed_calls(view: int, draft: Draft) -> None:
    def ask(operator: RememberLater, shop: Workshop) -> None:
        operator.ask_again(marks := shop.scratch())
        shop.keep(marks)

    for each in dataflow_of(draft.catalog).views[view].askers:
        if isinstance(each, RememberLater) and each.failed in draft.published.traces:
            draft.share([view])
            draft.jobs.append(partial(ask, each))


def _is_broken(view: Relation, draft: Draft) -> bool:
    assert view.maintenance is not None
    traces = draft.published.traces
    own = (traces[id] for id in view.traces() if id in traces and id != view.changelog)
    return view.maintenance.failure in traces or any(run.damaged for trace in own for run in trace.runs)


def refresh(statement: Refresh, draft: Draft) -> str:
    """A view that has not failed is current already, but for the calls that have."""
    dataflow = dataflow_of(draft.catalog)
    upstream = dataflow.sources([statement.view]).views
    timed: set[int] = set()  # Their readers have closed what the net change would touch.
    unable: set[int] = set()
    for id, view in dataflow.views.items():
        if (id in upstream and _is_broken(view.relation, draft)) or timed & view.inputs or id in unable:
            _refill(draft, view.relation)
            timed.update([id] if view.maintenance.progress or view.relation.append_only else [])
            unable.update(dataflow.unable_to_retract(id))
        elif id in upstream:
            repeat_failed_calls(id, draft)
    return "REFRESH MATERIALIZED VIEW"


def follow_changes(draft: Draft) -> None:
    """Rebuilds the materialized views that cannot go on from their state. Readers get the net change."""
    if not (draft.weakened or draft.rewritten or draft.outdated):
        return
    relations = draft.catalog.relations
    for id in TopologicalSorter({id: each.depends_on for id, each in relations.items()}).static_order():
        view = relations.get(id)
        if view is None:
            continue
        affected = id in draft.outdated or not draft.weakened.isdisjoint(view.depends_on)
        if (old := view.maintenance) is None:
            if affected:
                draft.weakened.add(id)
            continue
        query = (
            planned(view.query, draft.catalog, old.locale, old.ttl) if affected and view.query else old.query
        )
        if query != old.query or id in draft.outdated:
            if any(relations[each].retention is not None for each in scanned(old.query)):
                raise unsupported(f"a change that rebuilds {view.describe()}, whose input has a retention,")
            outdate_timed_readers(draft, view)
            draft.put(view := _running(view, replace(old, query=query), draft))
            _refill(draft, view)
        elif view.indexes[0].id in draft.changes.fills and not draft.rewritten.isdisjoint(scanned(query)):
            _refill(draft, view)  # It would catch up from rows in their former layout.
    drop_unused_indexes(draft)
