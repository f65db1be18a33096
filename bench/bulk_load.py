"""COPY of Nexmark events with a view kept current, against PostgreSQL's COPY with no view."""

from bench import nexmark
from bench.harness import check, copy_in, new_tidewell, seconds, settle
from bench.results import Result, at_least
from tests.support.postgres import empty

COMMITS = 10


def load(connection, commits):
    for files in commits:
        with connection.transaction():
            for table, csv in files.items():
                copy_in(connection, table, csv)


def copy_under_view(bench, name, query):
    per_commit = bench.size(100_000, 5_000)
    events = per_commit * COMMITS
    commits = [nexmark.Events(first, per_commit).csv() for first in range(0, events, per_commit)]
    ours, theirs = [], []
    for _ in range(bench.repeats):
        with new_tidewell() as server, server.connect() as tidewell, bench.postgres.connect() as postgres:
            empty(postgres)
            postgres.execute(nexmark.SCHEMA)
            theirs.append(events / seconds(load, postgres, commits))
            settle(postgres)

            tidewell.execute(f"{nexmark.SCHEMA}; CREATE MATERIALIZED VIEW {name} AS {query}")
            ours.append(events / seconds(load, tidewell, commits))
            check(tidewell, f"SELECT * FROM {name}", postgres, query)
            for table in commits[0]:
                stored = f"SELECT count(*), max(extra), min(date_time) FROM {table}"
                check(tidewell, stored, postgres, stored)
    work = f"COPY {events:,} Nexmark events under {name}"
    yield Result(work, "events/s", ours, "PostgreSQL, no view", theirs, at_least(1))


def copy_q4(bench):
    return copy_under_view(bench, "q4", nexmark.Q4)


def copy_q17(bench):
    return copy_under_view(bench, "q17", nexmark.Q17)
