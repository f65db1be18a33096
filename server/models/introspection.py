"""The rows of tidewell.models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from ivm.catalog import Catalog, RoutineParameter
from ivm.identifiers import quoted
from ivm.secrets import shown_value
from ivm.system.rows import Row
from ivm.types import describe
from server.models.callers import Callers
from server.models.schedule import Totals


def _columns(columns: Sequence[RoutineParameter]) -> str:
    return ", ".join(f"{quoted(each.name or '')} {describe(each.type)}" for each in columns)


def models(catalog: Catalog, callers: Callers) -> Iterator[Row]:
    for model in catalog.models.values():
        options, caller = dict(model.options), callers.of_model(model)
        yield {
            "name": model.name,
            "schema": catalog.schemas[model.schema].name,
            "provider": shown_value("provider", options.pop("provider")),
            "input": _columns(model.inputs),
            "output": _columns(model.outputs),
            "options": ", ".join(f"{name}={shown_value(name, value)}" for name, value in options.items()),
            "running_calls": len(caller.schedule.running) if caller else 0,
            **asdict(caller.schedule.totals if caller else Totals()),
            "oid": model.id,
        }
