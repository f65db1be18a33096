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


def change_one_value(rows, number):
    return f"UPDATE readings SET value = value + 1 WHERE id = {number * 7919 % rows + 1}"


def change_under_lag(bench):
    return against_a_small_group(
        bench,
        "Change one row under lag() in a partition of {} rows",
        "SELECT id, value - lag(value) OVER (PARTITION BY sensor ORDER BY id) AS rise FROM readings",
        change_one_value,
    )


def change_under_a_moving_average(bench):
    return against_a_small_group(
        bench,
        "Change one row under a moving average in a partition of {} rows",
        "SELECT id, avg(value) OVER (PARTITION BY sensor ORDER BY id RANGE 20 PRECEDING) FROM readings",
        change_one_value,
    )


def append_to_a_running_sum(bench):
    return against_a_small_group(
        bench,
        "Append to a running sum and rank in a partition of {} rows",
        """SELECT id, sum(value) OVER w, rank() OVER w FROM readings
        WINDOW w AS (PARTITION BY sensor ORDER BY id)""",
        lambda rows, number: f"INSERT INTO readings VALUES ({rows + number + 1}, 1, {number})",
    )


def move_a_leaf(bench):
    """A reading's parent is a ninth of its value, which makes a tree with three branches at each node."""
    return against_a_small_group(
        bench,
        "Move one leaf of a recursively walked tree of {} rows",
        """WITH RECURSIVE tree(id, depth) AS (
            SELECT 0, 0 UNION SELECT readings.id, depth + 1 FROM tree JOIN readings ON value / 9 = tree.id)
        SELECT * FROM tree""",
        lambda rows, number: f"UPDATE readings SET value = {number * 9} WHERE id = {rows - number}",
    )
