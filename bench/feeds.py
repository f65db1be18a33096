"""How soon a subscriber gets a change, and what many subscribers cost a write."""

import resource
import select
import time
from contextlib import ExitStack, closing

import numpy as np

from bench import shop
from bench.harness import new_tidewell, pgbench, settle
from bench.results import Result, at_most

WRITES_A_SECOND = 100
INBOX = "CREATE TABLE inbox (recipient int, body text); CREATE INDEX ON inbox (recipient)"


def subscribe(connection, subscription):
    """Returns a function that waits for its next row."""
    libpq = connection.pgconn
    libpq.send_query(f"SUBSCRIBE {subscription}".encode())
    libpq.set_single_row_mode()

    def next_row():
        result = libpq.get_result()
        assert result.ntuples == 1, result.error_message
        return [result.get_value(0, field) for field in range(result.nfields)]

    return next_row


def next_notification(connection):
    libpq = connection.pgconn
    while (notification := libpq.notifies()) is None:
        select.select([libpq.socket], [], [])
        libpq.consume_input()
    return notification.extra


def p99_milliseconds(writer, first, count, statement, receive):
    """From sending COMMIT to having its change. Each order is a new customer's, so it adds one row."""
    delays, start = [], time.perf_counter()
    for number in range(count):
        key = first + number
        writer.execute(f"BEGIN; {statement.format(key)}")
        time.sleep(max(start + number / WRITES_A_SECOND - time.perf_counter(), 0))
        sent = time.perf_counter()
        writer.pgconn.send_query(b"COMMIT")
        received = receive()
        delays.append(time.perf_counter() - sent)
        assert int(received) == key, f"expected the change of {key}, and got that of {received}"
        while writer.pgconn.get_result() is not None:
            pass
    return 1000 * float(np.percentile(delays, 99))


def latency(bench):
    count = bench.size(500, 50)
    keys = range(shop.CUSTOMERS + 1, shop.CUSTOMERS + 1 + count * bench.repeats)
    order = f"INSERT INTO orders VALUES ({shop.LOADED_IDS} + {{0}}, {{0}}, 1)"
    with new_tidewell() as server, server.connect() as tidewell, bench.postgres.connect() as postgres:
        for connection in (tidewell, postgres):
            shop.create(connection, 50_000, view=connection is tidewell)
            connection.execute(f"INSERT INTO customers SELECT generate_series({keys[0]}, {keys[-1]}), 'new'")
        settle(postgres)
        with closing(server.connect()) as subscriber, bench.postgres.connect() as listener:
            listener.execute("LISTEN orders")
            next_row = subscribe(subscriber, "spending WITH (SNAPSHOT = false)")
            time.sleep(0.2)
            ours, theirs = [], []
            for first in keys[::count]:
                ours.append(p99_milliseconds(tidewell, first, count, order, lambda: next_row()[2]))
                notifying = order + "; NOTIFY orders, '{0}'"
                theirs.append(
                    p99_milliseconds(postgres, first, count, notifying, lambda: next_notification(listener))
                )
    work = "COMMIT to a view's change received, p99 at 100 writes/s"
    yield Result(work, "ms", ours, "PostgreSQL, NOTIFY", theirs, at_most(10))


def write_milliseconds(bench, subscribers):
    """Each write concerns one subscriber."""
    with new_tidewell() as server, server.connect() as tidewell, ExitStack() as stack:
        tidewell.execute(f"{INBOX}; INSERT INTO inbox SELECT generate_series(1, {subscribers}), 'welcome'")
        feeds = {}
        for recipient in range(1, subscribers + 1):
            connection = stack.enter_context(closing(server.connect()))
            feeds[recipient] = subscribe(connection, f"(SELECT * FROM inbox WHERE recipient = {recipient})")
            assert feeds[recipient]()[2:] == [b"%d" % recipient, b"welcome"]
        script = f"\\set recipient random(1, {subscribers})\nINSERT INTO inbox VALUES (:recipient, 'news');"
        runs = [pgbench(server, script, 1, bench.size(3, 1)) for _ in range(bench.repeats)]
        for recipient, count in tidewell.execute("SELECT recipient, count(*) - 1 FROM inbox GROUP BY 1"):
            for _ in range(count):
                assert feeds[recipient]()[1:] == [b"1", b"%d" % recipient, b"news"]
    return [1000 / rate for _, rate in runs]


def many_subscribers(bench):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    many = bench.size(1000, 100)
    few_figures, many_figures = write_milliseconds(bench, 10), write_milliseconds(bench, many)
    work = f"One-row write with {many:,} filtered subscribers"
    yield Result(work, "ms", many_figures, "10 subscribers", few_figures, at_most(2))
