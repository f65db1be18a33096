"""The settings that scripts for Flink carry."""

from ivm.errors import unsupported
from ivm.options import duration, in_milliseconds

STATE_TTL = "table.exec.state.ttl"
ALIASES = {"table.local-time-zone": "timezone"}

_ONE_PROCESS = "Tidewell is one process, which `tidewell serve --memory` bounds."
_DURABLE = "Every commit is a checkpoint, and all state is in the data directory."
_PLANNED = "Tidewell chooses its plans and batches by itself."
# What applies instead, by how a name begins.
_WITHOUT_EFFECT = {
    **dict.fromkeys(
        ("taskmanager.", "jobmanager.", "parallelism.", "pipeline.max-parallelism"), _ONE_PROCESS
    ),
    **dict.fromkeys(
        ("execution.checkpointing.", "execution.savepoint.", "state.backend", "state.checkpoint"), _DURABLE
    ),
    **dict.fromkeys(("state.savepoints.", "restart-strategy"), _DURABLE),
    **dict.fromkeys(
        ("table.exec.mini-batch.", "table.optimizer.", "pipeline.object-reuse", "pipeline.operator-chaining"),
        _PLANNED,
    ),
    "pipeline.auto-watermark-interval": "A watermark advances with each commit.",
    "table.dml-sync": "A statement returns when its rows are on disk and in every view.",
    "pipeline.jars": "Connectors are built in, and no Java runs.",
    "pipeline.name": "A job is named by CREATE JOB, or after its target.",
    "execution.runtime-mode": "A SELECT runs once, and a materialized view or a job runs continuously.",
    "table.exec.resource.default-parallelism": _ONE_PROCESS,
    "table.dynamic-table-options.": "Options are given when a table is made, or by ALTER TABLE.",
    "sql-client.": "The client decides how results are shown.",
}
_ELSEWHERE = {
    "table.exec.source.idle-timeout": "Give each source the option 'scan.watermark.idle-timeout'.",
    "table.exec.sink.upsert-materialize": "Leave it out: a job keeps the rows where its sink needs that.",
}


def state_ttl(name: str, text: str) -> str:
    duration({name: (spelled := in_milliseconds(text))}, name)
    return spelled


def instead_of(name: str) -> str | None:
    """For one of Flink's cluster settings: what applies here."""
    return next((advice for start, advice in _WITHOUT_EFFECT.items() if name.startswith(start)), None)


def refuse_others(name: str) -> None:
    """These would change results in Flink, so they cannot pass for an application's own."""
    if name.startswith("table.exec."):
        raise unsupported(f'Flink\'s setting "{name}"', hint=_ELSEWHERE.get(name))
