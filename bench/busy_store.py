"""Writes to a store that has much else to do: random changes, its largest merge, and many other views."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np

from bench import shop
from bench.harness import check, copy_in, new_tidewell, seconds, settle, take_turns
from bench.results import Result, at_least, at_most

INSERTED, UPDATED, DELETED = 4000, 3000, 3000  # In each commit.
UPDATE = """UPDATE orders SET customer = new.customer, cents = new.cents
            FROM unnest(%b::bigint[], %b::int[], %b::int[]) new (id, customer, cents)
            WHERE orders.id = new.id"""
OTHER_VIEWS = 200


def random_commits(stored, commits):
    """No loaded order is picked twice, and the new ones have the ids that further loading would give."""
    random = np.random.default_rng(1)
    picked = shop.loaded_id(random.choice(stored, (commits, UPDATED + DELETED), replace=False))
    for place, ids in enumerate(picked):
        customers = random.integers(1, shop.CUSTOMERS + 1, INSERTED + UPDATED).tolist()
        cents = random.integers(100_000, size=INSERTED + UPDATED).tolist()
        new = zip(
            shop.loaded_id(stored + place * INSERTED + np.arange(INSERTED)), customers, cents, strict=False
        )
        csv = "".join(f"{id},{customer},{amount}\n" for id, customer, amount in new)
        yield csv, (ids[:UPDATED].tolist(), customers[INSERTED:], cents[INSERTED:]), ids[UPDATED:].tolist()


def write(connection, commits):
    for csv, updates, deletions in commits:
        with connection.transaction():
            copy_in(connection, "orders", csv)
            connection.execute(UPDATE, updates)
            connection.execute("DELETE FROM orders WHERE id = ANY(%b::bigint[])", (deletions,))


def random_changes(bench):
    stored, each_repeat = bench.size((5_000_000, 40), (100_000, 3))
    commits = list(random_commits(stored, each_repeat * bench.repeats))
    rows, ours, theirs = each_repeat * (INSERTED + UPDATED + DELETED), [], []
    with new_tidewell() as server, server.connect() as tidewell, bench.postgres.connect() as postgres:
        shop.create(tidewell, stored, view=True)
        shop.create(postgres, stored, view=False)
        for first in range(0, len(commits), each_repeat):
            settle(postgres)
            theirs.append(rows / seconds(write, postgres, commits[first : first + each_repeat]))
            settle(postgres)
            ours.append(rows / seconds(write, tidewell, commits[first : first + each_repeat]))
        check(tidewell, "TABLE spending", postgres, shop.SPENDING)
    work = f"Random inserts, updates and deletes under a join and GROUP BY, {stored:,} stored"
    yield Result(work, "rows/s", ours, "PostgreSQL, no view", theirs, at_least(1))


def until_smaller(connection, size):
    deadline = time.monotonic() + 120
    while connection.execute("SELECT pg_relation_size('orders')").fetchone()[0] > size:
        if time.monotonic() > deadline:
            raise AssertionError("the merge did not happen")
        time.sleep(0.2)


def during_a_merge(bench):
    """Deleting two fifths of a table makes all of its runs merge, which shows when it shrinks."""
    stored, taken = bench.size(5_000_000, 500_000), []
    with new_tidewell() as server, server.connect() as tidewell, server.connect() as watcher:
        shop.create(tidewell, stored, view=True)
        (size,) = watcher.execute("SELECT pg_relation_size('orders')").fetchone()
        kept = stored - tidewell.execute("DELETE FROM orders WHERE cents % 5 < 2").rowcount
        with ThreadPoolExecutor(1) as pool:
            merge = pool.submit(until_smaller, watcher, size)
            for id in count(shop.LOADED_IDS):
                row = id, id % shop.CUSTOMERS + 1
                taken.append(1000 * seconds(tidewell.execute, "INSERT INTO orders VALUES (%s, %s, 1)", row))
                if merge.done():
                    break
            merge.result()
        if tidewell.execute("SELECT sum(orders) FROM spending").fetchone() != (kept + len(taken),):
            raise AssertionError("the view has the wrong number of orders")
    work = f"p99.9 of {len(taken):,} one-row writes while {stored:,} rows merge"
    yield Result(work, "ms", [np.percentile(taken, 99.9)], "Their median", [np.median(taken)], at_most(20))


def beside_other_views(bench):
    with new_tidewell() as alone, new_tidewell() as crowded:
        for server, views in ((alone, 0), (crowded, OTHER_VIEWS)):
            with server.connect() as tidewell:
                shop.create(tidewell, 50_000, view=True)
                for number in range(views):
                    query = f"SELECT region, count(*) FROM customers WHERE id > {number} GROUP BY region"
                    tidewell.execute(f"CREATE MATERIALIZED VIEW other_{number} AS {query}")
        beside, without, _ = take_turns(bench, crowded, alone, shop.INSERT_ONE, 1)
    work = f"One-row INSERT beside {OTHER_VIEWS} views that it does not touch"
    yield Result(work, "rows/s", beside, "Without them", without, at_least(0.95))
