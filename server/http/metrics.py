"""GET /metrics, /healthz and /readyz. What is said of each relation comes from the tidewell relations."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from ivm.system.rows import Row
from ivm.types import Interval
from server.connectors import introspection as connectors
from server.database import Database
from server.http.logins import authenticate
from server.http.requests import CONNECTIONS
from server.operations.statistics import TICK_BUCKETS, Statistics
from server.security.privileges import Guard
from server.session import relation_reports
from server.session.introspection import session_state
from server.session.session import Shared
from storage import memory

# For each column: the end of its metric's name, and what it means. A counter's name ends in _total.
Figures = Mapping[str, tuple[str, str]]

_STORED: Figures = {
    "rows": ("rows", "Rows that it holds."),
    "bytes": ("bytes", "Bytes of its rows and indexes."),
    "changelog_bytes": ("changelog_bytes", "Bytes of changes that are kept for subscribers."),
    "subscribers": ("subscribers", "Open subscriptions that read it."),
}
_TABLES: Figures = {
    **_STORED,
    "rows_written": ("rows_written_total", "Rows inserted and deleted. An update is one of each."),
}
_VIEWS: Figures = {
    **_STORED,
    "state_bytes": ("state_bytes", "Bytes of its operators' state."),
    "rows_in": ("rows_in_total", "Changed rows that it has read."),
    "rows_out": ("rows_out_total", "Changed rows that it has produced."),
    "time": ("seconds_total", "Time spent computing its changes."),
    "errors": ("errors", "Rows that it cannot compute."),
    "fill_progress": ("fill_progress", "From 0 to 1, while it fills."),
}
_SOURCES: Figures = {
    "rows": ("rows_total", "Rows that it has taken in."),
    "rejected": ("rejected_total", "Messages that it could not decode."),
    "lag": ("lag", "How far it is behind, in its connector's unit."),
}
_LAG: Figures = {"lag": ("lag_seconds", "The age of the oldest change that it is owed.")}
_JOBS: Figures = {**_LAG, "delivered_rows": ("delivered_rows_total", "Rows that it has delivered.")}


def _metric(name: str, meaning: str, labels: Sequence[str] = ()) -> CounterMetricFamily | GaugeMetricFamily:
    family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return family(f"tidewell_{name}", meaning, labels=labels)


def _single(name: str, meaning: str, value: float) -> Metric:
    metric = _metric(name, meaning)
    metric.add_metric((), value)
    return metric


def _by(label: str, name: str, meaning: str, values: Mapping[str, int]) -> Metric:
    metric = _metric(name, meaning, [label])
    for key, value in sorted(values.items()):
        metric.add_metric([str(key)], value)
    return metric


def _number(value: Any) -> float:
    return value[-1] / 1e6 if isinstance(value, Interval) else float(value)


def _of_rows(noun: str, rows: Iterable[Row], figures: Figures, *others: str) -> Iterator[Metric]:
    """A row's name is its label `noun`, and its `others` are labels too."""
    by_labels = {tuple(str(row.get(column) or "") for column in ("name", *others)): row for row in rows}
    for column, (ending, meaning) in figures.items():
        metric = _metric(f"{noun}_{ending}", meaning, (noun, *others))
        for labels, row in by_labels.items():
            if row.get(column) is not None:
                metric.add_metric(labels, _number(row[column]))
        yield metric
    if any("state" in row for row in by_labels.values()):
        metric = _metric(f"{noun}_state", "1 for the state that it is in.", (noun, *others, "state"))
        for labels, row in by_labels.items():
            metric.add_metric((*labels, str(row["state"])), 1)
        yield metric


def _of_relations(database: Database, role: int) -> Iterator[Metric]:
    """`job` is a label that Prometheus sets itself, so a job's name goes by `sink`."""
    catalog = database.catalog
    guard = Guard(catalog, role)
    targets = {id: job.target for id, job in catalog.jobs.items()}
    sources = [
        {**row, "sink": row["job"]} for row in connectors.sources(database) if guard.may_read(row["oid"])
    ]
    jobs = [
        row
        for row in connectors.jobs(database)
        if row["oid"] in targets and guard.may_read(targets[row["oid"]])
    ]
    yield from _of_rows("table", relation_reports.tables(database, role), _TABLES, "schema")
    yield from _of_rows("view", relation_reports.views(database, role), _VIEWS, "schema")
    yield from _of_rows("source", sources, _SOURCES, "schema", "sink")
    yield from _of_rows("sink", jobs, _JOBS)
    yield from _of_rows("subscription", connectors.subscriptions(database, role), _LAG)


def _of_ticks(statistics: Statistics) -> Iterator[Metric]:
    buckets = list(zip((*map(str, TICK_BUCKETS), "+Inf"), accumulate(statistics.ticks), strict=True))
    meaning = "The time to compute and store each tick that changed anything."
    yield HistogramMetricFamily("tidewell_tick_seconds", meaning, buckets, statistics.tick_seconds)
    yield _single("failed_ticks_total", "Ticks that could not be stored.", statistics.failed_ticks)


def _of_resources(database: Database) -> Iterator[Metric]:
    usage = database.disk.usage()
    yield _single("memory_bytes", "Memory that counts towards the limit.", memory.used())
    yield _single("memory_limit_bytes", "The value of --memory.", memory.Budget.limit)
    yield _single("disk_allocated_bytes", "The size of the data file.", usage.allocated)
    yield _single("disk_used_bytes", "The part of the data file that is in use.", usage.used)
    yield _single("disk_reclaimable_bytes", "What only old snapshots still hold.", usage.reclaimable)
    yield _single("disk_full", "1 while writes are refused for lack of room.", database.disk.store.is_full())
    if usage.limit is not None:
        yield _single("disk_limit_bytes", "The value of --max-disk.", usage.limit)


class _Server(Collector):
    def __init__(self, shared: Shared, role: int) -> None:
        self._shared = shared
        self._role = role

    def collect(self) -> Iterator[Metric]:
        database, statistics = self._shared.database, self._shared.database.statistics
        states = Counter({"active": 0, "idle": 0})
        states.update(map(session_state, list(self._shared.sessions.values())))
        yield _by("state", "sessions", "Open sessions, of SQL and of HTTP.", states)
        yield _single("sessions_opened_total", "Sessions that have begun.", statistics.sessions)
        yield _by("sqlstate", "errors_total", "Errors that clients were sent.", dict(statistics.errors))
        yield from _of_ticks(statistics)
        yield from _of_resources(database)
        yield from _of_relations(database, self._role)


async def metrics(request: web.Request) -> web.Response:
    identity = await authenticate(request)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Server(request.app[CONNECTIONS].shared, identity.role.id))
    body = await asyncio.to_thread(generate_latest, registry)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


async def healthz(request: web.Request) -> web.Response:
    """An answer shows that the event loop turns. Nothing that a restart would not cure makes it fail."""
    return web.Response(text="ok\n")


async def readyz(request: web.Request) -> web.Response:
    connections = request.app[CONNECTIONS]
    if connections.closing:
        return web.Response(status=503, text="the server is stopping\n")
    if connections.shared.database.disk.is_full():
        return web.Response(status=503, text="the disk is full, and writes are refused\n")
    return web.Response(text="ok\n")
