"""Nexmark from CSV files: Tidewell, Apache Flink with RocksDB and in memory, and DuckDB as the limit."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

from bench import nexmark
from bench.harness import new_tidewell, seconds
from bench.nexmark_queries import QUERIES
from bench.one_shot import OneShot
from bench.results import Grid, Result, at_least, at_most, number
from tests.support.flink import Flink
from tests.support.memory import kilobytes

PEER = "Flink with RocksDB"
PARALLELISM = 2
JVM_OPTIONS = "-Xms8g -Xmx8g -Xmn1g -XX:+UseParallelGC"
TUNING = {
    "parallelism.default": str(PARALLELISM),
    "pipeline.object-reuse": "true",
    "state.backend.type": "rocksdb",
    "taskmanager.memory.managed.size": "3g",  # RocksDB gets too little otherwise.
    # As the Nexmark suite sets them.
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": "50000",
    "table.optimizer.distinct-agg.split.enabled": "true",
}
CHECKPOINTS = {
    "execution.checkpointing.incremental": "true",
    "execution.checkpointing.mode": "EXACTLY_ONCE",
    "execution.checkpointing.interval": "30s",
    # Otherwise a job that is done may sit waiting for its next checkpoint, on the clock.
    "execution.checkpointing.checkpoints-after-tasks-finish": "false",
}
IN_MEMORY = TUNING | {"state.backend.type": "hashmap"}
JOB, STORED, HEAP, LIMIT = "Tidewell", "Tidewell, all stored", "Flink in memory", "DuckDB, once"
WINDOWED = ("q5", "q7", "q8")
AT_A_TIME = 100_000
WARM_UP_EVENTS = 500_000


def write_events(directory, events):
    """A directory for each table, with its rows dealt out to a file for each of Flink's tasks.

    Flink reads a CSV file in one task, so with one file its other tasks would have nothing to read.
    """
    with ExitStack() as stack:
        files = {}
        for table in nexmark.COLUMNS:
            (directory / table).mkdir(parents=True)
            paths = (directory / table / f"{part}.csv" for part in range(PARALLELISM))
            files[table] = [stack.enter_context(path.open("wb")) for path in paths]
        for first in range(0, events, AT_A_TIME):
            for table, csv in nexmark.Events(first, AT_A_TIME).csv().items():
                lines = csv.splitlines(keepends=True)
                for part, file in enumerate(files[table]):
                    file.writelines(lines[part::PARALLELISM])
    return directory


def sources(query, inputs, kind="TEMPORARY TABLE"):
    return [
        f"""CREATE {kind} {table} ({nexmark.STREAMS[table]})
        WITH ('connector' = 'filesystem', 'path' = '{(inputs / table).as_uri()}', 'format' = 'csv')"""
        for table in query.tables
    ]


def into_nothing(text):
    return f"CREATE TABLE answer WITH ('connector' = 'blackhole') AS {text}"


def peak_megabytes(pid):
    return kilobytes(pid, "VmHWM") * 1024 / 1e6


def run_to_end(tidewell, tables, start):
    for statement in tables:
        tidewell.execute(statement)
    taken = seconds(tidewell.execute, start) + seconds(tidewell.execute, "FLUSH")
    if error := tidewell.execute("SELECT * FROM tidewell.errors LIMIT 1").fetchone():
        raise AssertionError(f"a row was left out: {error}")
    return taken


def as_a_job(query, inputs):
    """The seconds, and the peak memory."""
    with new_tidewell() as server, server.connect() as tidewell:
        taken = run_to_end(tidewell, sources(query, inputs), into_nothing(query.tidewell))
        return taken, peak_megabytes(server.process.pid)


def as_a_view(query, inputs, answer):
    with new_tidewell() as server, server.connect() as tidewell:
        view = f"CREATE MATERIALIZED VIEW answer AS {query.tidewell}"
        taken = run_to_end(tidewell, sources(query, inputs, "TABLE"), view)
        answer.check(tidewell, "answer")
        return taken


def on_flink(query, inputs, repeats):
    """The seconds with RocksDB, those in memory, and the peak memory with RocksDB. Deploying is left out."""

    def run(directory, settings):
        return flink.run([*sources(query, inputs / directory), into_nothing(query.flink)], settings)[
            "seconds"
        ]

    with Flink(JVM_OPTIONS) as flink, OneShot(query, inputs / "warm") as answer:
        summary = f"SELECT count(*), sum({query.summed}) FROM ({query.flink})"
        (row,) = flink.run([*sources(query, inputs / "warm"), summary], TUNING)["rows"]  # This warms it up.
        if tuple(map(int, row)) != answer.summary():
            raise AssertionError(f"Flink gave {row}, not {answer.summary()}")
        deployment = run("empty", IN_MEMORY)
        durable = TUNING | CHECKPOINTS | {"execution.checkpointing.dir": flink.directory.as_uri()}
        rocks = [max(run("dealt", durable) - deployment, 0.001) for _ in range(repeats)]
        peak = peak_megabytes(flink.run(["SELECT 1"], IN_MEMORY)["process"])
        return rocks, [max(run("dealt", IN_MEMORY) - deployment, 0.001) for _ in range(repeats)], peak


def measure(query, inputs, events, repeats):
    """Each engine's events a second at each repeat, and the peak memory of Tidewell and of Flink."""
    taken = {}
    taken[JOB], peaks = zip(*(as_a_job(query, inputs / "dealt") for _ in range(repeats)), strict=True)
    with OneShot(query, inputs / "dealt") as answer:
        taken[STORED] = [as_a_view(query, inputs / "dealt", answer)]
    taken[PEER], taken[HEAP], flink_peak = on_flink(query, inputs, repeats)
    taken[LIMIT] = [answer.seconds]
    return {engine: median(events / each for each in times) for engine, times in taken.items()}, (
        max(peaks),
        flink_peak,
    )


def nexmark_queries(bench):
    events = bench.size(bench.events, 200_000)
    rates, peaks = {}, {}
    with tempfile.TemporaryDirectory(prefix="tidewell-nexmark-") as scratch:
        inputs = Path(scratch)
        write_events(inputs / "dealt", events)
        write_events(inputs / "warm", min(events, WARM_UP_EVENTS))
        write_events(inputs / "empty", 0)
        for name in [f"q{each}" for each in bench.queries] or QUERIES:
            rates[name], peaks[name] = measure(QUERIES[name], inputs, events, bench.repeats)
            print(f"  {name}: {rates[name]}, MB {peaks[name]}", flush=True)
    yield from judged(rates, peaks, events)


def judged(rates, peaks, events):
    def mean(engine, names=rates):
        return geometric_mean(rates[name][engine] for name in names)

    engines = list(next(iter(rates.values())))
    rows = [
        [name, *(number(rates[name][engine] / 1000) for engine in engines), *map(number, peaks[name])]
        for name in rates
    ]
    rows.append(["Geometric mean", *(number(mean(engine) / 1000) for engine in engines), "", ""])
    heading = ["Thousand events/s", *engines, "Tidewell's MB", "Flink's MB"]
    yield Grid([heading, *rows], chart=rates)
    work = f"{len(rates)} queries on {events:,} events: geometric mean"
    yield Result(work, "events/s", [mean(JOB)], PEER, [mean(PEER)], at_least(4))
    yield Result("The same", "events/s", [mean(JOB)], HEAP, [mean(HEAP)], at_least(2))
    if set(WINDOWED) <= set(rates):
        ours, theirs = mean(JOB, WINDOWED), mean(PEER, WINDOWED)
        yield Result("Of the windowed q5, q7 and q8", "events/s", [ours], PEER, [theirs], at_least(2))
    name = min(rates, key=lambda each: rates[each][JOB] / rates[each][PEER])
    yield Result(
        f"Least lead: {name}", "events/s", [rates[name][JOB]], PEER, [rates[name][PEER]], at_least(1)
    )
    name = max(peaks, key=lambda each: peaks[each][0] / peaks[each][1])
    yield Result(
        f"Most memory for Flink's: {name}", "MB", [peaks[name][0]], PEER, [peaks[name][1]], at_most(0.333)
    )


def long_stream(bench):
    few, many = bench.size((5_000_000, 50_000_000), (200_000, 400_000))
    names, rates = [f"q{each}" for each in bench.queries] or ["q4", "q17", "q20"], {}
    for events in (few, many):
        with tempfile.TemporaryDirectory(prefix="tidewell-nexmark-") as scratch:
            inputs = write_events(Path(scratch), events)
            rates[events] = [events / as_a_job(QUERIES[name], inputs)[0] for name in names]
    for name, late, early in zip(names, rates[many], rates[few], strict=True):
        yield Result(f"{name} on {many:,} events", "events/s", [late], f"On {few:,}", [early], at_least(0.7))
