"""The rows of tidewell.tables, tidewell.views and tidewell.dependencies. None of them reads a trace."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from ivm.catalog import Catalog, Relation, RelationKind
from ivm.catalog.namespace import Namespace
from ivm.operators.gauges import STEPS, TIME
from ivm.sql.parsing.respelling import query_text
from ivm.system.rows import Row
from ivm.types import Interval
from ivm.views.dataflow import dataflow_of
from ivm.views.profile import rows_given, rows_read
from ivm.views.view import View, scanned
from server.connectors.records import load_bookmark
from server.security.privileges import Guard
from storage.trace import EMPTY, Trace

if TYPE_CHECKING:
    from server.database import Database


def as_interval(nanoseconds: int) -> Interval:
    return Interval(0, 0, (nanoseconds + 999) // 1000)


def _rows(traces: Mapping[int, Trace], id: int | None) -> int:
    return traces.get(id or 0, EMPTY).weight


def _bytes(traces: Mapping[int, Trace], ids: Iterable[int]) -> int:
    return sum(traces[id].size for id in ids if id in traces)


def _named(catalog: Catalog, relation: Relation) -> Row:
    return {"oid": relation.id, "schema": catalog.schemas[relation.schema].name, "name": relation.name}


def _stored(database: Database, relation: Relation, traces: Mapping[int, Trace]) -> Row:
    return {
        "rows": _rows(traces, relation.indexes[0].id),
        "bytes": _bytes(traces, (index.id for index in relation.all_indexes)),
        "changelog_bytes": _bytes(traces, [relation.changelog or 0]),
        "subscribers": database.changelogs.subscribers(relation),
    }


def tables(database: Database, role: int) -> Iterator[Row]:
    _, catalog, traces = database.published
    guard = Guard(catalog, role)
    for table in catalog.relations.values():
        if table.kind is RelationKind.TABLE and not table.owner and guard.may_read(table.id):
            link = table.link
            yield {
                **_named(catalog, table),
                **_stored(database, table, traces),
                "connector": link and dict(link.options)["connector"],
                "rows_written": database.statistics.rows_written.get(table.indexes[0].id, 0),
                "errors": load_bookmark(traces.get(link.position or 0, EMPTY)).rejected if link else 0,
            }


def _state(catalog: Catalog, view: View, traces: Mapping[int, Trace]) -> str:
    if _rows(traces, view.maintenance.failure):
        return "failed"
    alarms = dataflow_of(catalog).sources([view.relation.id]).alarms
    return "error" if any(_rows(traces, id) for id in alarms) else "ready"


def _view(database: Database, catalog: Catalog, view: View, traces: Mapping[int, Trace]) -> Row:
    maintenance, tally = view.maintenance, database.statistics.tally_of(view)
    return {
        **_named(catalog, view.relation),
        **_stored(database, view.relation, traces),
        "state": _state(catalog, view, traces),
        "state_bytes": _bytes(traces, maintenance.state),
        "rows_in": rows_read(maintenance.query.plan, view.circuit, tally),
        "rows_out": rows_given(maintenance.query.plan, view.circuit, tally),
        "steps": tally[STEPS],
        "time": as_interval(tally[TIME]),
        "errors": _rows(traces, maintenance.errors),
        "late_rows": _rows(traces, maintenance.late),
        "definition": query_text(view.relation, Namespace(catalog)),
    }


def views(database: Database, role: int) -> Iterable[Row]:
    """One that is being replaced or rebuilt shows its present figures, and the progress of its successor."""
    fills = database.fills.current()
    _, catalog, traces = database.published
    guard = Guard(catalog, role)
    found = {
        id: _view(database, catalog, view, traces)
        for id, view in dataflow_of(catalog).views.items()
        if not view.relation.owner and guard.may_read(id)
    }
    for fill in fills:
        id = fill.view.id
        if id in found or (not fill.view.owner and Guard(fill.catalog, role).may_read(id)):
            known = found.get(id) or {**_named(fill.catalog, fill.view), "definition": fill.view.sql}
            found[id] = {**known, "state": str(fill.phase), "fill_progress": fill.progress, "pid": fill.pid}
    return found.values()


def _edges(catalog: Catalog) -> Iterator[tuple[int, int]]:
    """Each reader and its input. A job stands for its hidden view."""
    for id, view in dataflow_of(catalog).views.items():
        yield from ((view.relation.owner or id, input) for input in sorted(view.inputs))
    yield from ((job.target, job.id) for job in catalog.jobs.values())


def dependencies(database: Database, role: int) -> Iterator[Row]:
    """A new view has its inputs while it fills."""
    fills, catalog = database.fills.current(), database.published.catalog
    yield from _dependencies(catalog, _edges(catalog), role)
    for fill in fills:
        view = fill.view
        if view.maintenance and not view.owner and view.id not in catalog.relations:
            inputs = sorted(scanned(view.maintenance.query) & catalog.relations.keys())
            if view.id in fill.catalog.relations:
                yield from _dependencies(fill.catalog, ((view.id, input) for input in inputs), role)


def _dependencies(catalog: Catalog, edges: Iterable[tuple[int, int]], role: int) -> Iterator[Row]:
    guard, is_superuser = Guard(catalog, role), catalog.access.is_superuser(role)

    def described(id: int) -> tuple[str, str] | None:
        if (relation := catalog.relations.get(id)) is None:
            return (catalog.entries[id].name, "job") if is_superuser else None
        is_visible = is_superuser if relation.owner else guard.may_read(id)
        return (relation.name, str(relation.kind)) if is_visible else None

    for id, input_id in edges:
        if (reader := described(id)) and (input := described(input_id)):
            columns = ("oid", "name", "kind", "input_oid", "input", "input_kind")
            yield dict(zip(columns, (id, *reader, input_id, *input), strict=True))
