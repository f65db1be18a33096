"""Making a large view: writes go on beside it, and its state need not fit in memory."""

import itertools
import threading
import time
from contextlib import contextmanager

import numpy as np

from bench.harness import check, new_tidewell
from bench.results import Result, at_least, at_most, under
from tests.support.memory import kilobytes
from tests.support.waiting import in_background

CUSTOMERS = 100_000
CUSTOMER_ROWS = f"SELECT n AS id, n % 1000 AS region FROM generate_series(0, {CUSTOMERS - 1}) n"
# Customers come in no order, so no part of the state can simply be appended.
ORDER_ROWS = f"""
    SELECT n AS id, n * 7919 % {CUSTOMERS} AS customer, n * 104729 % 999983 AS cents {{}}
    FROM generate_series(1::bigint, {{}}) n"""
BY_REGION = """
    SELECT region, count(*) AS orders, sum(cents) AS cents, {} AS most
    FROM {} orders JOIN {} customers ON customers.id = customer GROUP BY region"""
WRITE = "INSERT INTO orders VALUES (%s, %s, %s)"


def scaled(bench, full, quick):
    """The default --scale, 0.1, is the full size."""
    return bench.size(round(full * bench.scale * 10), quick)


def create(tidewell, orders, columns=""):
    tidewell.execute(f"""
        CREATE TABLE customers (id bigint PRIMARY KEY, region int);
        CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint, cents bigint {columns});
        INSERT INTO customers {CUSTOMER_ROWS}""")
    tidewell.execute(f"INSERT INTO orders {orders}")


def check_view(bench, tidewell, columns, most, orders):
    with bench.postgres.connect() as postgres:
        reference = BY_REGION.format(most, f"({orders})", f"({CUSTOMER_ROWS})")
        check(tidewell, f"SELECT {columns} FROM by_region", postgres, reference)


def latencies(writer, numbers, is_over):
    """In milliseconds, of one write after another."""
    taken = []
    while not is_over():
        n, start = next(numbers), time.perf_counter()
        writer.execute(WRITE, (n, n * 7919 % CUSTOMERS, n * 104729 % 999983), prepare=True)
        taken.append(1000 * (time.perf_counter() - start))
    return taken


def writes_beside_a_fill(bench):
    rows, idle, beside = scaled(bench, 10_000_000, 200_000), [], []
    with new_tidewell() as server, server.connect() as tidewell, server.connect() as writer:
        create(tidewell, ORDER_ROWS.format("", rows))
        tidewell.execute("CREATE MATERIALIZED VIEW takings AS SELECT count(*), sum(cents) FROM orders")
        numbers = itertools.count(rows + 1)
        for _ in range(bench.repeats):
            tidewell.execute("DROP MATERIALIZED VIEW IF EXISTS by_region")
            for seconds in bench.size((3, 3), (0.1, 0.5)):  # The first lets merging and freeing die down.
                until = time.monotonic() + seconds
                quiet = latencies(writer, numbers, lambda until=until: time.monotonic() > until)
            query = BY_REGION.format("max(cents)", "", "")
            filling = in_background(tidewell.execute, f"CREATE MATERIALIZED VIEW by_region AS {query}")
            idle.append(quiet)
            beside.append(latencies(writer, numbers, filling.done))
            filling.result()
        check_view(bench, tidewell, "*", "max(cents)", ORDER_ROWS.format("", next(numbers) - 1))
    work = f"one-row INSERT while a view fills over {rows:,} rows"
    for name, percentile, target in [("p99", 99, at_most(5)), ("Slowest", 100, None)]:
        ours, theirs = ([np.percentile(each, percentile) for each in runs] for runs in (beside, idle))
        yield Result(f"{name} {work}", "ms", ours, "idle", theirs, target)


@contextmanager
def watched_memory(server):
    """Gives a list that grows by the anonymous megabytes of each moment."""
    samples, done = [], threading.Event()

    def watch():
        while not done.wait(0.005):
            samples.append(kilobytes(server.process.pid, "RssAnon") * 1024 / 1e6)

    watching = in_background(watch)
    try:
        yield samples
    finally:
        done.set()
        watching.result()


def state_beyond_memory(bench):
    """The join keeps each order's note, and so does max(), in case the greatest is deleted."""
    rows = scaled(bench, 3_000_000, 50_000)
    with new_tidewell(memory="256MB") as server, server.connect() as tidewell, watched_memory(server) as used:
        create(tidewell, ORDER_ROWS.format(", repeat(md5(n::text), 16) AS note", rows), ", note text")
        tidewell.execute(f"CREATE MATERIALIZED VIEW by_region AS {BY_REGION.format('max(note)', '', '')}")
        (state,) = tidewell.execute("SELECT state_bytes FROM tidewell.views").fetchone()
        tidewell.execute("DELETE FROM orders WHERE id % 100 = 0")
        left = ORDER_ROWS.format("", rows) + " WHERE n % 100 <> 0"
        most = 'max(md5(orders.id::text) COLLATE "C")'
        check_view(bench, tidewell, "region, orders, cents, left(most, 32) AS most", most, left)
    limit = [256 * 2**20 / 1e6]
    work = f"a join and aggregate over {rows:,} rows"
    yield Result(f"State of {work}", "MB", [state / 1e6], "--memory", limit, at_least(3000 / limit[0]))
    yield Result(f"Peak anonymous memory of {work}", "MB", [max(used)], "--memory", limit, under(600))
