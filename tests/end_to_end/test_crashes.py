"""kill -9 at random moments. TIDEWELL_TEST_KILLS sets how many times."""

import itertools
import os
import random
import time
from collections import Counter, defaultdict

import psycopg
import pytest

from tests.support.waiting import eventually, in_background

KILLS = int(os.environ.get("TIDEWELL_TEST_KILLS", 20))
WRITERS = 4
SCHEMA = """
CREATE TABLE receipt (writer int, serial int, lines int, PRIMARY KEY (writer, serial));
CREATE TABLE line (writer int, serial int, amount int);
CREATE TABLE till (id int PRIMARY KEY, receipts int);
CREATE INDEX ON line (writer, serial);
INSERT INTO till VALUES (1, 0)"""
VIEWS = {
    "joined": """
        SELECT r.writer, count(*), sum(amount), max(amount), count(DISTINCT lines) AS sizes
        FROM receipt r LEFT JOIN line l ON l.writer = r.writer AND l.serial = r.serial GROUP BY r.writer""",
    "largest": "SELECT * FROM line ORDER BY amount DESC, writer, serial LIMIT 5",
    "above": "SELECT sum(count), min(max) FROM joined",
}
KEPT = 4  # Each writer deletes the lines of its older receipts, so that retractions are in flight too.


def line_count(serial):
    return 40 if serial % 7 == 0 else 1 + serial % 3


def amounts(serial):
    return [serial * 31 % 100 + number for number in range(line_count(serial))]


def write_until_killed(server, writer, first, acknowledged):
    try:
        with server.connect() as connection:
            for serial in itertools.count(first):
                with connection.transaction():
                    connection.execute(
                        f"INSERT INTO receipt VALUES ({writer}, {serial}, {line_count(serial)})"
                    )
                    with connection.cursor().copy("COPY line FROM STDIN") as copy:
                        copy.write("".join(f"{writer}\t{serial}\t{amount}\n" for amount in amounts(serial)))
                    connection.execute(
                        f"DELETE FROM line WHERE writer = {writer} AND serial = {serial - KEPT}"
                    )
                    connection.execute("UPDATE till SET receipts = receipts + 1")
                acknowledged[writer] = serial + 1
    except psycopg.OperationalError as error:
        assert error.sqlstate is None, error  # The connection broke, and the server reported nothing.


def check_recovery(connection, acknowledged):
    """Returns how many receipts each writer has."""
    serials = defaultdict(list)
    for writer, serial in connection.execute("SELECT writer, serial FROM receipt ORDER BY 1, 2"):
        serials[writer].append(serial)
    for writer, count in enumerate(acknowledged):
        # The commit that was in flight may have made it, or not.
        assert serials[writer] in (list(range(count)), list(range(count + 1)))

    whole = [
        (w, serial, amount) for w in serials for serial in serials[w][-KEPT:] for amount in amounts(serial)
    ]
    assert Counter(connection.execute("SELECT * FROM line")) == Counter(whole)
    assert connection.execute("SELECT receipts FROM till").fetchall() == [(sum(map(len, serials.values())),)]
    for name, query in VIEWS.items():
        assert Counter(connection.execute(f"SELECT * FROM {name}")) == Counter(connection.execute(query)), (
            name
        )
    return [len(serials[writer]) for writer in range(WRITERS)]


@pytest.mark.both_profiles
@pytest.mark.timeout(KILLS * 10)
def test_kill_loses_no_acknowledged_write_and_applies_none_by_half(tidewell_server, tidewell):
    tidewell.execute(SCHEMA)
    for name, query in VIEWS.items():
        tidewell.execute(f"CREATE MATERIALIZED VIEW {name} AS {query}")
    stored = [0] * WRITERS
    for _ in range(KILLS):
        acknowledged = list(stored)
        writers = [
            in_background(write_until_killed, tidewell_server, writer, first, acknowledged)
            for writer, first in enumerate(stored)
        ]
        eventually(
            lambda now=acknowledged, then=stored, ran=writers: now != then or any(w.done() for w in ran)
        )
        time.sleep(random.uniform(0, 0.2))
        assert tidewell_server.running
        tidewell_server.kill()
        for writer in writers:
            writer.result()
        tidewell_server.start()
        with tidewell_server.connect() as connection:
            stored = check_recovery(connection, acknowledged)
    assert sum(stored) >= KILLS


@pytest.mark.both_profiles
def test_kill_discards_an_open_transaction_however_large(tidewell_server, tidewell, profile):
    tidewell.execute("CREATE TABLE t (n int PRIMARY KEY, pad text); INSERT INTO t VALUES (0, '')")
    count = 300 if profile == "stressed" else 100_000
    tidewell.execute(f"""
        BEGIN;
        INSERT INTO t SELECT n, repeat('x', 200) FROM generate_series(1, {count}) n;
        CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t""")
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as connection:
        connection.execute("CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t")
        connection.execute("INSERT INTO t VALUES (1, '')")
        assert connection.execute("SELECT * FROM v").fetchall() == [(2,)]
