"""The rows of tidewell.models."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from ivm.catalog import Catalog, RoutineParameter
from ivm.identifiers import quoted
from ivm.operators.remember import RememberLater
from ivm.python.keys import callee_of
from ivm.secrets import shown_value
from ivm.system.rows import Row
from ivm.types import describe
from ivm.views.dataflow import dataflow_of
from server.database import Database
from server.models.schedule import Totals
from server.snapshot import Snapshot
from storage.trace import EMPTY


def _columns(columns: Sequence[RoutineParameter]) -> str:
    return ", ".join(f"{quoted(each.name or '')} {describe(each.type)}" for each in columns)


def _waiting(snapshot: Snapshot) -> Counter[int]:
    """By model."""
    counts = Counter[int]()
    for view in dataflow_of(snapshot.catalog).views.values():
        for each in view.askers:
            if isinstance(each, RememberLater):
                waiting = snapshot.traces.get(each.pending, EMPTY)
                counts[callee_of(each.node.call.function).model] += waiting.weight
    return counts


def models(catalog: Catalog, database: Database) -> Iterator[Row]:
    callers, waiting = database.connectors.callers, _waiting(database.published)
    for model in catalog.models.values():
        options, caller = dict(model.options), callers.of_model(model)
        yield {
            "name": model.name,
            "schema": catalog.schemas[model.schema].name,
            "provider": shown_value("provider", options.pop("provider")),
            "input": _columns(model.inputs),
            "output": _columns(model.outputs),
            "options": ", ".join(f"{name}={shown_value(name, value)}" for name, value in options.items()),
            "waiting_rows": waiting[model.id],
            "running_calls": len(caller.schedule.running) if caller else 0,
            **asdict(caller.schedule.totals if caller else Totals()),
            "oid": model.id,
        }
