"""Reading a whole large view, and what a long query does to short ones."""

import subprocess
from contextlib import suppress

import psycopg

from bench import shop
from bench.harness import new_tidewell, pgbench, seconds, settle
from bench.results import Result, at_least
from bench.small_statements import POINT_READ, indexed_spending
from tests.support.postgres import programs
from tests.support.waiting import in_background

ROWS = """
SELECT n AS id, 'customer ' || n % 5000 AS name, (n % 100000 / 100.0)::numeric(10, 2) AS amount,
       timestamp '2026-01-01' + n * interval '1 second' AS at
FROM numbers"""
LONG_QUERY = "SELECT count(DISTINCT a.cents * b.customer::bigint) FROM orders a, orders b"


def fetch_all(server):
    with server.connect() as connection:
        return connection.execute("SELECT * FROM large").fetchall()


def copy_all(server):
    """Through psql, because psycopg's loop over the rows would be all that was measured."""
    command = [
        programs() / "psql",
        "--no-psqlrc",
        "--command=COPY (SELECT * FROM large) TO STDOUT",
        server.dsn,
    ]
    return subprocess.run(command, capture_output=True, check=True).stdout.splitlines()


def whole_view(bench):
    count = bench.size(1_000_000, 50_000)
    with new_tidewell() as server, server.connect() as tidewell, bench.postgres.connect() as postgres:
        for connection, kind in [(tidewell, "MATERIALIZED VIEW"), (postgres, "TABLE")]:
            connection.execute(f"CREATE TABLE numbers AS SELECT generate_series(1, {count}) n")
            connection.execute(f"CREATE {kind} large AS {ROWS}")
        settle(postgres)
        for read, how in [(fetch_all, "psycopg's fetchall"), (copy_all, "COPY TO")]:
            assert sorted(read(server)) == sorted(read(bench.postgres)), f"wrong answer through {how}"
            ours, theirs = [], []
            for _ in range(bench.repeats):
                ours.append(count / seconds(read, server))
                theirs.append(count / seconds(read, bench.postgres))
            work = f"Reading a view of {count:,} rows, {how}"
            yield Result(work, "rows/s", ours, "PostgreSQL, a table", theirs, at_least(1))


def reads_during_a_long_query(bench, server):
    def run_until_cancelled():
        with suppress(psycopg.errors.QueryCanceled):
            connection.execute(LONG_QUERY)

    with server.connect() as connection:
        query = in_background(run_until_cancelled)
        rates = [pgbench(server, POINT_READ, 1, bench.size(3, 1))[1] for _ in range(bench.repeats)]
        assert not query.done(), "the long query did not last"
        connection.cancel_safe()
        query.result()
    return rates


def beside_a_long_query(bench):
    with new_tidewell() as server, server.connect() as tidewell, bench.postgres.connect() as postgres:
        indexed_spending(tidewell, postgres)
        shop.check_spending(tidewell, postgres, 0)
        alone = [pgbench(server, POINT_READ, 1, bench.size(3, 1))[1] for _ in range(bench.repeats)]
        ours, theirs = (reads_during_a_long_query(bench, each) for each in (server, bench.postgres))
    yield Result("Point reads beside a long query, 1 client", "reads/s", ours, "with no long query", alone)
    yield Result("The same", "reads/s", ours, "PostgreSQL, a table", theirs)
