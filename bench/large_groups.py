"""A change costs the rows that it affects, however large their group or partition is."""

from statistics import mean

from bench.harness import check, new_tidewell, seconds
from bench.results import Result, at_most
from tests.support.postgres import empty

FEW = 1000
CHANGES = 50  # In each repeat.


def milliseconds(bench, rows, query, change):
    """The mean time of `change(rows, number)` in each repeat, with the view over one group of `rows`."""
    readings = f"""
        CREATE TABLE readings (id int PRIMARY KEY, sensor int, value int);
        INSERT INTO readings SELECT n, 1, n * 3 FROM generate_series(1, {rows}) n"""
    with new_tidewell() as server, server.connect() as tidewell, bench.postgres.connect() as postgres:
        tidewell.execute(readings)
        tidewell.execute(f"CREATE MATERIALIZED VIEW v AS {query}")
        changes = [change(rows, number) for number in range(CHANGES * bench.repeats)]
        times = [seconds(tidewell.execute, statement) for statement in changes]

        empty(postgres)
        postgres.execute("; ".join([readings, *changes]))
        check(tidewell, "SELECT * FROM v", postgres, query)
    return [1000 * mean(times[first : first + CHANGES]) for first in range(0, len(times), CHANGES)]


def against_a_small_group(bench, work, query, change):
    many = bench.size(1_000_000, 20_000)
    small, large = (milliseconds(bench, rows, query, change) for rows in (FEW, many))
    yield Result(work.format(f"{many:,}"), "ms", large, f"{FEW:,} rows", small, at_most(3))


def delete_the_maximum(bench):
    return against_a_small_group(
        bench,
        "Delete the maximum of a group of {} rows",
        "SELECT sensor, max(value) FROM readings GROUP BY sensor",
        lambda rows, number: f"DELETE FROM readings WHERE id = {rows - number}",
    )


def change_under_lag(bench):
    return against_a_small_group(
        bench,
        "Change one row under lag() in a partition of {} rows",
        "SELECT id, value - lag(value) OVER (PARTITION BY sensor ORDER BY id) AS rise FROM readings",
        lambda rows, number: f"UPDATE readings SET value = value + 1 WHERE id = {number * 7919 % rows + 1}",
    )
