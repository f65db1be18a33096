"""The rows of tidewell.jobs, tidewell.sources and tidewell.subscriptions, and the decode errors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ivm.catalog import Catalog, Job, Relation
from ivm.catalog.namespace import Namespace
from ivm.sql.parsing.respelling import query_text
from ivm.system.rows import Row
from ivm.types import Interval
from ivm.types.calendar import UNIX_EPOCH
from ivm.views.view import scanned
from server.connectors.answerer import Answerer
from server.connectors.base import Mode
from server.connectors.delivery import Deliverer, changelog_of
from server.connectors.ingestion import Ingestion
from server.connectors.records import load_bookmark, load_rejected
from server.connectors.runner import Runner, State
from server.connectors.runtime import is_stopped
from server.connectors.tables import Linked
from server.feeds import entries
from server.security.privileges import Guard
from storage.trace import EMPTY, Trace

if TYPE_CHECKING:
    from server.database import Database


def _health(database: Database, runner: Runner | None, stopped: bool) -> dict[str, Any]:
    idle = State.STOPPED if stopped else State.PAUSED if database.connectors.paused else State.STARTING
    if runner is None or runner.error is None or runner.error_time is None:
        return {"state": str(runner.state if runner else idle)}
    when = runner.error_time + UNIX_EPOCH
    return {"state": str(runner.state), "last_error": runner.error.message, "last_error_at": when}


def _lag(database: Database, log: Trace, position: int) -> Interval:
    """The age of the oldest change that is still owed."""
    oldest = entries.first_time(log, position)
    return Interval(0, 0, 0 if oldest is None else max(database.now() - oldest, 0))


def jobs(database: Database) -> Iterator[Row]:
    snapshot, runtime = database.published, database.connectors
    for job in snapshot.catalog.jobs.values():
        runner, target = runtime.runners.get(job.id), snapshot.catalog.relations[job.target]
        position = runner.position if isinstance(runner, Deliverer) else database.changelogs.position(job)
        lag = _lag(database, changelog_of(job, snapshot), position)
        health = _health(database, runner, job.stopped)
        if runner is not None and runner.state is State.RUNNING:
            health |= _by_inputs(database, job, snapshot.catalog, drained=not any(lag))
        yield {
            "oid": job.id,
            "name": job.name,
            "target": target.name,
            "connector": target.link and dict(target.link.options)["connector"],
            "mode": str(Linked(target, runtime.site).mode if target.link else Mode.of_table(target)),
            "delivered_rows": runner.rows if isinstance(runner, Deliverer) else 0,
            "position": position,
            "lag": lag,
            "definition": query_text(snapshot.catalog.relations[job.relation], Namespace(snapshot.catalog))
            or None,
            **health,
        }


def _by_inputs(database: Database, job: Job, catalog: Catalog, drained: bool) -> dict[str, Any]:
    """A job is only as well as its own sources, and has finished when they all have."""
    query, runners = catalog.relations[job.relation].query, database.connectors.runners
    inputs = {id: runners.get(id) for id in scanned(query)} if query else {}
    if isinstance(answerer := runners.get(job.relation), Answerer):
        if answerer.state in (State.RETRYING, State.PAUSED):
            return _health(database, answerer, False)
        drained = drained and not answerer.has_rows()
        inputs = {id: runner for id, runner in inputs.items() if runner or id not in answerer.tables}
    for id, runner in inputs.items():
        if runner and runner.state in (State.FAILED, State.RETRYING) and catalog.relations[id].owner:
            return _health(database, runner, False)
    ended = bool(inputs) and all(each and each.state is State.FINISHED for each in inputs.values())
    return {"state": str(State.FINISHED)} if ended and drained else {}


def _ingesting(catalog: Catalog) -> Iterator[tuple[Relation, int, int]]:
    for id, link in catalog.linked.items():
        if link.position and link.rejected:
            yield catalog.relations[id], link.position, link.rejected


def _source(table: Relation, catalog: Catalog) -> Row:
    return {
        "oid": table.id,
        "name": table.name,
        "schema": None if table.owner else catalog.schemas[table.schema].name,
        "job": catalog.jobs[table.owner].name if table.owner else None,
        "connector": dict(catalog.linked[table.id].options)["connector"],
    }


def sources(database: Database) -> Iterator[Row]:
    _, catalog, traces = database.published
    for table, position, _ in _ingesting(catalog):
        runner, bookmark = (
            database.connectors.runners.get(table.id),
            load_bookmark(traces.get(position, EMPTY)),
        )
        running = runner if isinstance(runner, Ingestion) else None
        yield {
            **_source(table, catalog),
            "position": running and running.position,
            "lag": running and running.lag,
            "rows": bookmark.rows,
            "rejected": bookmark.rejected,
            **_health(database, runner, is_stopped(table, catalog)),
        }
    for answerer in database.connectors.answerers:
        for table in answerer.tables.values():
            yield {
                **_source(table, catalog),
                "position": f"looked up by {answerer.view.relation.name}",
                **_health(database, answerer, False),
            }


def subscriptions(database: Database, role: int) -> Iterator[Row]:
    (_, catalog, traces), changelogs = database.published, database.changelogs
    for each in catalog.subscriptions.values():
        if not isinstance(each, Job) and Guard(catalog, role).may_read(each.relation):
            relation = catalog.relations[each.relation]
            yield {
                "oid": each.id,
                "name": each.name,
                "relation": relation.name,
                "acknowledged": changelogs.acknowledged(each),
                "lag": _lag(database, traces.get(relation.changelog or 0, EMPTY), changelogs.position(each)),
                "max_lag": Interval(0, 0, each.max_lag),
            }


def decode_errors(database: Database) -> Iterator[Row]:
    _, catalog, traces = database.published
    for table, _, rejected in _ingesting(catalog):
        for problem, place, data in load_rejected(traces.get(rejected, EMPTY)):
            yield {
                "oid": table.id,
                "relation": table.name,
                "kind": "decode",
                "message": f"{place}: {problem}" if place else problem,
                "row": data.decode(errors="backslashreplace").replace("\0", "\\x00"),
            }
