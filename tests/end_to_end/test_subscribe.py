import asyncio
import random
import time
from collections import Counter
from contextlib import closing, contextmanager

import asyncpg
import pytest
from psycopg import errors

from tests.support.compare import outcome
from tests.support.server import Server, outlast_a_heartbeat
from tests.support.waiting import in_background

WORDS = """
CREATE TABLE words (word text);
CREATE MATERIALIZED VIEW frequencies AS
SELECT times, count(*) AS words FROM (SELECT count(*) AS times FROM words GROUP BY word) w GROUP BY times"""


def directly(connection, subscription):
    """libpq hands over a row at a time, as text."""
    connection.pgconn.send_query(subscription.encode())
    connection.pgconn.set_single_row_mode()
    while True:
        result = connection.pgconn.get_result()
        assert result.ntuples == 1, result.error_message
        values = (result.get_value(0, field) for field in range(result.nfields))
        yield tuple(None if value is None else value.decode() for value in values)


def through_copy(connection, subscription):
    connection.pgconn.send_query(f"COPY ({subscription}) TO STDOUT".encode())
    connection.pgconn.get_result()
    while True:
        _, line = connection.pgconn.get_copy_data(0)
        yield tuple(None if value == r"\N" else value for value in bytes(line).decode()[:-1].split("\t"))


def through_a_cursor(connection, subscription):
    connection.execute(f"BEGIN; DECLARE feed CURSOR FOR {subscription}")
    while True:
        yield from outcome(connection, "FETCH 2 feed").rows


class Feed:
    """Reads a subscription with progress rows."""

    def __init__(self, rows):
        self.rows = rows
        self.time = 0  # Of the last progress row.

    def until_progress(self):
        """The (diff, *row) changes before the next progress row."""
        changes, times = [], []
        while True:
            time, progress, diff, *row = next(self.rows)
            if progress == "t":
                assert diff is None and set(row) == {None}
                assert all(self.time < seen <= int(time) for seen in times) and int(time) >= self.time
                self.time = int(time)
                return changes
            times.append(int(time))
            changes.append((int(diff), *row))

    def next_changes(self):
        while not (changes := self.until_progress()):
            pass
        return changes


@pytest.fixture(params=[directly, through_copy, through_a_cursor])
def subscribe(request, tidewell_server):
    @contextmanager
    def start(subject, options="PROGRESS"):
        with closing(tidewell_server.connect()) as connection:
            yield Feed(request.param(connection, f"SUBSCRIBE {subject} WITH ({options})"))

    return start


@pytest.mark.both_profiles
def test_counts_of_counts_retract_each_old_row(subscribe, tidewell):
    tidewell.execute(WORDS)
    with subscribe("frequencies") as feed:
        assert feed.until_progress() == []
        for word, retracted, inserted, contents in [
            ("hello", [], [("1", "1")], [(1, 1)]),
            ("word", [("1", "1")], [("1", "2")], [(1, 2)]),
            ("bob", [("1", "2")], [("1", "3")], [(1, 3)]),
            ("hello", [("1", "3")], [("1", "2"), ("2", "1")], [(1, 2), (2, 1)]),
        ]:
            tidewell.execute("INSERT INTO words VALUES (%s)", (word,))
            assert sorted(tidewell.execute("SELECT * FROM frequencies")) == contents
            changes = feed.next_changes()
            assert changes[: len(retracted)] == [(-1, *row) for row in retracted]
            assert sorted(changes[len(retracted) :]) == [(1, *row) for row in inserted]


def net(changes):
    contents = Counter()
    for diff, *row in changes:
        contents[tuple(row)] += diff
    return {row: count for row, count in contents.items() if count}


def test_table_gives_a_snapshot_then_net_changes(subscribe, tidewell):
    tidewell.execute("CREATE TABLE t (n int, note text); INSERT INTO t VALUES (1, 'a'), (1, 'a'), (2, NULL)")
    with subscribe("TO t") as feed:
        assert net(feed.until_progress()) == {("1", "a"): 2, ("2", None): 1}
        tidewell.execute("BEGIN; INSERT INTO t VALUES (9, 'rolled back'); ROLLBACK")
        tidewell.execute("UPDATE t SET n = n")
        tidewell.execute("""
            INSERT INTO t VALUES (3, 'brief'); DELETE FROM t WHERE n > 1;
            INSERT INTO t VALUES (2, NULL), (0, 'z'); UPDATE t SET note = 'b' WHERE n = 1""")
        changes = feed.next_changes()
        assert net(changes) == {("1", "a"): -2, ("1", "b"): 2, ("0", "z"): 1}
        assert {change[1:] for change in changes} == set(net(changes))
        assert [diff > 0 for diff, *_ in changes] == sorted(diff > 0 for diff, *_ in changes)


def test_query_without_a_snapshot(subscribe, tidewell):
    tidewell.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (5), (6)")
    with subscribe("(SELECT sum(n) FROM t WHERE n > 0)", "SNAPSHOT = false, PROGRESS = true") as feed:
        assert feed.until_progress() == []
        tidewell.execute("INSERT INTO t VALUES (-1)")
        tidewell.execute("INSERT INTO t VALUES (1)")
        assert feed.next_changes() == [(-1, "11"), (1, "12")]


def test_progress_goes_on_while_nothing_happens(subscribe, tidewell):
    tidewell.execute("CREATE TABLE t (n int)")
    with subscribe("t") as feed:
        feed.until_progress()
        first = feed.time
        assert feed.until_progress() == []
        assert feed.time > first


@pytest.mark.both_profiles
@pytest.mark.parametrize("subject", ["frequencies", "(SELECT word, count(*) FROM words GROUP BY word)"])
def test_subscriber_that_joins_among_writes_misses_and_repeats_nothing(subject, tidewell_server, tidewell):
    tidewell.execute(WORDS)

    def write():
        dice = random.Random(1)
        with tidewell_server.connect() as client:
            for _ in range(80):
                statement = dice.choice(
                    ["INSERT INTO words VALUES (%s)"] * 4 + ["DELETE FROM words WHERE word = %s"]
                )
                client.execute(statement, (dice.choice("abcdef"),))

    writer = in_background(write)
    with closing(tidewell_server.connect()) as connection:
        feed = Feed(directly(connection, f"SUBSCRIBE {subject} WITH (PROGRESS)"))
        changes = feed.until_progress()
        writer.result()
        tidewell.execute("INSERT INTO words SELECT 'last' FROM generate_series(1, 100)")
        while not any("100" in change for change in changes):
            changes += feed.until_progress()
            assert all(count > 0 for count in net(changes).values())
    assert net(changes) == Counter(outcome(tidewell, f"SELECT * FROM {subject} s").rows)


def test_fetch_describes_its_columns_and_heeds_its_timeout(tidewell):
    tidewell.execute(WORDS)
    tidewell.execute("INSERT INTO words VALUES ('tide')")
    tidewell.execute("BEGIN; DECLARE feed CURSOR FOR SUBSCRIBE words")
    snapshot = outcome(tidewell, "FETCH ALL feed")
    assert (snapshot.names, snapshot.oids) == (("tw_time", "tw_diff", "word"), (20, 20, 25))
    assert [row[1:] for row in snapshot.rows] == [("1", "tide")]
    assert outcome(tidewell, "FETCH ALL feed WITH (TIMEOUT = '50ms')").tag == "FETCH 0"
    tidewell.execute("CLOSE feed; COMMIT")


def test_times_keep_rising_across_a_kill(tidewell_server, tidewell):
    tidewell.execute(WORDS)
    times = []
    for _ in range(2):
        with closing(tidewell_server.connect()) as connection:
            feed = Feed(directly(connection, "SUBSCRIBE words WITH (PROGRESS)"))
            feed.until_progress()
            times.append(feed.time)
        tidewell_server.restart(kill=True)
    assert times[0] < times[1]


def test_cancel_ends_a_subscription_and_keeps_the_connection(tidewell_server, tidewell):
    tidewell.execute(WORDS)
    tidewell.execute("INSERT INTO words VALUES ('tide')")
    with closing(tidewell.cursor().stream("SUBSCRIBE words")) as rows:
        assert next(rows)[1:] == (1, "tide")
        tidewell.cancel_safe()
        with pytest.raises(errors.QueryCanceled):
            next(rows)
    assert tidewell.execute("SELECT count(*) FROM words").fetchall() == [(1,)]


def test_failing_row_ends_a_subscription_with_its_error(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (n int); CREATE MATERIALIZED VIEW v AS SELECT 6 / n FROM t")
    tidewell.execute("INSERT INTO t VALUES (2)")
    with tidewell_server.connect() as connection:
        rows = connection.cursor().stream("SUBSCRIBE v")
        assert next(rows)[1:] == (1, 3)
        tidewell.execute("INSERT INTO t VALUES (0)")
        with pytest.raises(errors.DivisionByZero):
            next(rows)
        with pytest.raises(errors.DivisionByZero):
            next(connection.cursor().stream("SUBSCRIBE v"))


def test_dropping_a_relation_ends_its_subscriptions(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
    with tidewell_server.connect() as connection:
        rows = connection.cursor().stream("SUBSCRIBE t")
        next(rows)
        tidewell.execute("DROP TABLE t")
        with pytest.raises(errors.DatabaseError, match="dropped"):
            next(rows)


def test_asyncpg_follows_a_query_with_a_parameter(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (7)")

    async def follow():
        connection = await asyncpg.connect(tidewell_server.dsn)
        async with connection.transaction():
            cursor = await connection.cursor("SUBSCRIBE (SELECT n FROM t WHERE n > $1)", 5)
            first = await cursor.fetchrow()
            tidewell.execute("DELETE FROM t")
            second = await cursor.fetchrow()
        await connection.close()
        return [(row["tw_diff"], row["n"]) for row in (first, second)]

    assert asyncio.run(follow()) == [(1, 7), (-1, 7)]


def test_a_definition_that_commits_slowly_keeps_changes_from_its_own_tick(tmp_path):
    with Server(tmp_path / "data", prepare=outlast_a_heartbeat) as server, server.connect() as db:
        db.execute("CREATE TABLE named (n int); CREATE TABLE kept (n int)")
        db.execute("CREATE SUBSCRIPTION s FROM named; ALTER TABLE kept SET (history = '1 hour')")
        before = time.time_ns() // 1000
        db.execute("INSERT INTO named VALUES (1); INSERT INTO kept VALUES (1)")
        after = time.time_ns() // 1000
        for feed in ("s", f"kept AFTER {before}"):
            assert [row[1:] for row in db.execute(f"SUBSCRIBE {feed} UP TO {after}")] == [(1, 1)]
