"""Nexmark's windowed queries, as the same SQL on Tidewell and on Apache Flink with RocksDB.

Both read CSV, keep none of it, and are given only the tables that the query names. Flink writes to a black
hole and checkpoints every 30 seconds; Tidewell keeps the view, and syncs it after each 100,000 events.
"""

import csv
import re
from collections import Counter
from datetime import datetime
from statistics import geometric_mean

from bench import nexmark
from bench.bulk_load import load
from bench.harness import new_tidewell, seconds
from bench.results import Result, at_least
from tests.support.flink import Flink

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


def tumbling(table):
    return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(date_time), INTERVAL '10' SECOND))"


# Each with the columns of its result.
QUERIES = {
    # The auctions with the most bids in the last ten seconds, every two seconds.
    "q5": (
        "auction BIGINT, bids BIGINT",
        """WITH tally AS (
            SELECT window_start, window_end, auction, count(*) AS bids
            FROM TABLE(HOP(TABLE bid, DESCRIPTOR(date_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
            GROUP BY window_start, window_end, auction)
        SELECT tally.auction, tally.bids FROM tally
        JOIN (SELECT window_start, window_end, max(bids) AS bids FROM tally
              GROUP BY window_start, window_end) best
        ON best.window_start = tally.window_start AND best.window_end = tally.window_end
        AND tally.bids >= best.bids""",
    ),
    # The highest bids of each ten seconds.
    "q7": (
        "auction BIGINT, price BIGINT, bidder BIGINT, date_time TIMESTAMP(3), extra STRING",
        f"""SELECT bid.auction, bid.price, bid.bidder, bid.date_time, bid.extra FROM bid
        JOIN (SELECT window_end, max(price) AS price FROM {tumbling("bid")}
              GROUP BY window_start, window_end) best
        ON bid.price = best.price
        WHERE bid.date_time BETWEEN best.window_end - INTERVAL '10' SECOND AND best.window_end""",
    ),
    # The people who opened an auction within the ten seconds in which they joined.
    "q8": (
        "id BIGINT, name STRING, joined TIMESTAMP(3)",
        f"""SELECT joiner.id, joiner.name, joiner.window_start
        FROM (SELECT id, name, window_start, window_end FROM {tumbling("person")}
              GROUP BY id, name, window_start, window_end) joiner
        JOIN (SELECT seller, window_start, window_end FROM {tumbling("auction")}
              GROUP BY seller, window_start, window_end) opener
        ON opener.seller = joiner.id
        AND opener.window_start = joiner.window_start AND opener.window_end = joiner.window_end""",
    ),
}


def write_inputs(directory, commits):
    """A task reads a whole file, so the rows are dealt out to one file for each."""
    for table in nexmark.STREAMS:
        lines = b"".join(files[table] for files in commits).splitlines(keepends=True)
        (directory / table).mkdir(parents=True)
        for task in range(PARALLELISM):
            (directory / table / f"{task}.csv").write_bytes(b"".join(lines[task::PARALLELISM]))


def flink_seconds(flink, name, inputs, output=None):
    columns, query = QUERIES[name]
    sources = [flink.csv_table(table, schema, inputs / table) for table, schema in nexmark.STREAMS.items()]
    settings = TUNING | {"execution.checkpointing.dir": (flink.directory / "checkpoints").as_uri()}
    if output is None:
        sink = "'connector' = 'blackhole'"
        settings |= CHECKPOINTS
    else:
        sink = f"'connector' = 'filesystem', 'format' = 'csv', 'path' = '{output.as_uri()}'"
    statements = [*sources, f"CREATE TABLE answer ({columns}) WITH ({sink})", f"INSERT INTO answer {query}"]
    return flink.run(statements, settings)["seconds"]


def flink_answer(flink, name, inputs):
    """This also warms the JVM up."""
    flink_seconds(flink, name, inputs, output := flink.directory / name)
    rows = (row for part in output.glob("part-*") for row in csv.reader(part.read_text().splitlines()))
    readers = [
        {"BIGINT": int, "STRING": str}.get(column.split()[1], datetime.fromisoformat)
        for column in QUERIES[name][0].split(", ")
    ]
    return Counter(tuple(read(text) for read, text in zip(readers, row, strict=True)) for row in rows)


def tidewell_run(name, commits):
    """The seconds, and the answer."""
    query = QUERIES[name][1]
    tables = [table for table in nexmark.STREAMS if re.search(rf"\b(TABLE|FROM) {table}\b", query)]

    def run():
        load(tidewell, [{table: files[table] for table in tables} for files in commits])
        nexmark.end_streams(tidewell)

    with new_tidewell() as server, server.connect() as tidewell:
        nexmark.create_streams(tidewell)
        tidewell.execute(f"CREATE MATERIALIZED VIEW answer AS {query}")
        return seconds(run), Counter(tidewell.execute("TABLE answer"))


def windowed_queries(bench):
    events, per_commit = bench.size(2_000_000, 200_000), 100_000
    commits = [nexmark.Events(first, per_commit).csv() for first in range(0, events, per_commit)]
    ours, theirs = {name: [] for name in QUERIES}, {name: [] for name in QUERIES}
    with Flink(JVM_OPTIONS) as flink:
        write_inputs(full := flink.directory / "full", commits)
        write_inputs(empty := flink.directory / "empty", [])
        for name in QUERIES:
            wanted = flink_answer(flink, name, full)
            deployment = flink_seconds(flink, name, empty)
            for _ in range(bench.repeats):
                theirs[name].append(events / max(flink_seconds(flink, name, full) - deployment, 0.001))
                taken, answer = tidewell_run(name, commits)
                if answer != wanted or not wanted:
                    extra, missing = list(answer - wanted)[:3], list(wanted - answer)[:3]
                    raise AssertionError(f"wrong answer to {name}: extra {extra}, missing {missing}")
                ours[name].append(events / taken)
            yield Result(f"Nexmark {name}, {events:,} events", "events/s", ours[name], PEER, theirs[name])
    means = (
        [geometric_mean(repeat) for repeat in zip(*side.values(), strict=True)] for side in (ours, theirs)
    )
    yield Result("Their geometric mean", "events/s", next(means), PEER, next(means), at_least(2))
