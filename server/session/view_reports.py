"""The rows of tidewell.errors, tidewell.watermarks and tidewell.operators, for what the role may read."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from ivm.batches.pile import batches_of
from ivm.batches.zset import as_list
from ivm.catalog import Catalog, Relation, Watermark
from ivm.operators.step import ERRORS, MAX_LATE_ROWS
from ivm.plan.explain import titles
from ivm.system.rows import Row
from ivm.types import TIMESTAMP
from ivm.types.calendar import INFINITY, MINUS_INFINITY
from ivm.types.zones import find_zone
from ivm.views.dataflow import dataflow_of
from ivm.views.late import late_rows
from ivm.views.profile import profile
from ivm.views.view import View
from ivm.watermarks import watermark_in
from server.connectors.introspection import decode_errors
from server.security.privileges import Guard
from server.session.relation_reports import as_interval
from storage.kinds import Kind
from storage.trace import EMPTY, Trace

if TYPE_CHECKING:
    from server.session.session import Session


def _name(catalog: Catalog, relation: Relation) -> str:
    return catalog.entries[relation.owner].name if relation.owner else relation.name


def _oid(view: View) -> int:
    return view.relation.owner or view.relation.id


def _readable_views(session: Session, catalog: Catalog) -> Iterator[tuple[str, View]]:
    guard = Guard(catalog, session.role)
    for id, view in dataflow_of(catalog).views.items():
        if guard.may_read(id):
            yield _name(catalog, view.relation), view


def _failures(trace: Trace) -> Iterator[tuple[str, str | None]]:
    for rows in batches_of(trace):
        batch = ERRORS.decode(rows.signed(+1), [1, 2])
        yield from zip(*(as_list(each, Kind.TEXT) for each in batch.columns), strict=True)


def errors(session: Session) -> Iterator[Row]:
    _, catalog, traces = session.shared.database.published
    for name, view in _readable_views(session, catalog):
        failure, failed, late = (
            traces.get(id or 0, EMPTY)
            for id in (view.maintenance.failure, view.maintenance.errors, view.maintenance.late)
        )
        kinds = (
            ("evaluation", _failures(failure)),
            ("evaluation", _failures(failed)),
            ("late", late_rows(late)),
        )
        # The row is one of its inputs', and may have columns that the view does not show.
        shows_rows = all(map(Guard(catalog, session.role).may_read, view.inputs))
        for kind, found in kinds:
            for message, row in islice(found, MAX_LATE_ROWS):
                yield {
                    "oid": _oid(view),
                    "relation": name,
                    "kind": kind,
                    "message": message,
                    "row": row if shows_rows else None,
                }
    if catalog.access.is_superuser(session.role):
        yield from decode_errors(session.shared.database)


def _why(table: Relation, watermark: Watermark, time: int) -> str:
    if time == INFINITY:
        return "it has ended"
    if watermark.supplied:
        return "it follows the slowest active partition of the source"
    if watermark.expr is None:
        return "it follows the clock while a view waits for it, and stays behind open transactions"
    if time == MINUS_INFINITY:
        return f"{table.name} has had no row with a time"
    return f"no row of {table.name} has had a later {table.attributes[watermark.column].name}"


def watermarks(session: Session) -> Iterator[Row]:
    """A view's is the least of those that it depends on. A timestamp is shown as it would be cast."""
    _, catalog, traces = session.shared.database.published
    guard, zone = Guard(catalog, session.role), find_zone(session.get_setting("timezone"))
    known: dict[int, tuple[int, Row]] = {}
    for table in catalog.relations.values():
        for each in table.watermarks:
            time, attribute = watermark_in(traces.get(each.trace, EMPTY)), table.attributes[each.column]
            is_local = attribute.type.oid == TIMESTAMP.oid and time not in (INFINITY, MINUS_INFINITY)
            row = {
                "column": attribute.name,
                "watermark": None if time == MINUS_INFINITY else zone.to_utc(time) if is_local else time,
                "held_by": table.name,
                "reason": _why(table, each, time),
            }
            known[each.trace] = time, row
            if guard.may_read(table.id):
                yield {"oid": table.id, "relation": table.name, **row}
    for name, view in _readable_views(session, catalog):
        if view.watermarks:
            yield {
                "oid": _oid(view),
                "relation": name,
                **min((known[id] for id in sorted(view.watermarks)), key=lambda it: it[0])[1],
            }


def operators(session: Session) -> Iterator[Row]:
    database = session.shared.database
    _, catalog, traces = database.published
    for name, view in _readable_views(session, catalog):
        query, tally = view.maintenance.query, database.statistics.tally_of(view)
        named = titles(query, catalog)
        for each in profile(query.plan, view.circuit, tally, traces):
            yield {
                "oid": _oid(view),
                "view": name,
                "id": each.id,
                "parent": each.parent,
                "depth": each.depth,
                "operator": named[each.node],
                "rows_in": each.rows_in,
                "rows_out": each.rows_out,
                "state_rows": each.state_rows,
                "state_bytes": each.state_bytes,
                "time": None if each.nanoseconds is None else as_interval(each.nanoseconds),
            }
