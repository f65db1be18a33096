"""What does not grow with the rows stored: a write, a start, and idle memory."""

import time
from pathlib import Path

from bench import shop
from bench.harness import check, new_tidewell, pgbench, seconds, settle
from bench.results import Result, at_most, under
from tests.support.memory import kilobytes
from tests.support.postgres import empty

FIRST_QUERY = "SELECT * FROM orders WHERE id = 15485863"
IDLE_SECONDS = 1


def write_milliseconds(bench, server, orders):
    """Loads both servers, then times one-row inserts on Tidewell and on PostgreSQL."""
    with server.connect() as tidewell, bench.postgres.connect() as postgres:
        empty(postgres)
        shop.create(postgres, orders, view=False)
        settle(postgres)
        shop.create(tidewell, orders, view=True)
        ours, theirs = (
            [pgbench(timed, shop.INSERT_ONE, 1, bench.size(3, 1)) for _ in range(bench.repeats)]
            for timed in (server, bench.postgres)
        )
        shop.check_spending(tidewell, postgres, sum(count for count, _ in ours))
    return [1000 / rate for _, rate in ours], [1000 / rate for _, rate in theirs]


def resident_megabytes(pid):
    """All that the process has resident, mapped files included, and its children's own memory."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return (kilobytes(pid, "VmRSS") + sum(kilobytes(child, "RssAnon") for child in children)) * 1024 / 1e6


def restarts(bench, server):
    """Seconds from the start of the process to its first answer, and its memory once idle."""

    def start_and_ask():
        server.start()
        with server.connect() as connection:
            connection.execute(FIRST_QUERY).fetchall()

    times, memory = [], []
    for _ in range(bench.repeats):
        server.stop()
        times.append(seconds(start_and_ask))
        time.sleep(IDLE_SECONDS)
        memory.append(resident_megabytes(server.process.pid))
    return times, memory


def writes_and_start(bench):
    few, many = bench.size((50_000, 5_000_000), (1_000, 100_000))
    with new_tidewell() as server:
        ours_few, theirs_few = write_milliseconds(bench, server, few)
    with new_tidewell() as server:
        ours_many, theirs_many = write_milliseconds(bench, server, many)
        work, peer = f"One-row write, {many:,} rows stored", f"{few:,} stored"
        yield Result(work, "ms", ours_many, peer, ours_few, at_most(2))
        yield Result("The same in PostgreSQL, no view", "ms", theirs_many, peer, theirs_few)

        our_times, our_memory = restarts(bench, server)
        their_times, their_memory = restarts(bench, bench.postgres)
        with server.connect() as tidewell, bench.postgres.connect() as postgres:
            check(tidewell, FIRST_QUERY, postgres, FIRST_QUERY)
            check(tidewell, "SELECT * FROM spending", postgres, shop.SPENDING)
    work = f"Start to first answer, {many:,} rows stored"
    yield Result(work, "s", our_times, "PostgreSQL", their_times, under(2))
    yield Result("Idle memory after that start", "MB", our_memory, "PostgreSQL", their_memory, under(200))
