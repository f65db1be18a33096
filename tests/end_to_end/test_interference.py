"""One session's work must neither corrupt nor starve another's."""

import threading
import time
from concurrent.futures import wait

import pytest
from psycopg import errors

from tests.end_to_end.test_concurrency import on_each_client, start_blocked, value
from tests.end_to_end.test_feeds import feed, now
from tests.support.waiting import eventually, in_background


@pytest.mark.parametrize("giving_up", ["UPDATE t SET k = 2", "DELETE FROM t"])
def test_key_that_a_savepoint_can_bring_back_stays_taken(giving_up, tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (id int PRIMARY KEY, k int UNIQUE)")
    tidewell.execute(f"BEGIN; INSERT INTO t VALUES (1, 1); SAVEPOINT s; {giving_up}")
    with tidewell_server.connect() as other:
        rival = start_blocked(other, "INSERT INTO t VALUES (2, 1)")
        tidewell.execute("ROLLBACK TO s; COMMIT")
        assert isinstance(rival.exception(), errors.UniqueViolation)


@pytest.mark.parametrize(
    "statement", ["UPDATE t SET k = -k WHERE id = 1", "INSERT INTO t VALUES (2, 2, 0) ON CONFLICT DO NOTHING"]
)
def test_repeatable_read_is_told_of_a_row_that_it_cannot_see(statement, tidewell_server, tidewell):
    tidewell.execute(
        "CREATE TABLE t (id int PRIMARY KEY, k int UNIQUE, n int); INSERT INTO t VALUES (1, 1, 0)"
    )
    with tidewell_server.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t")
        tidewell.execute("UPDATE t SET n = 1; INSERT INTO t VALUES (2, 2, 0)")
        with pytest.raises(errors.SerializationFailure):
            old.execute(statement)


def test_failure_frees_the_locks_taken_since_the_last_savepoint(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with tidewell_server.connect() as failed:
        with pytest.raises(errors.DivisionByZero):
            failed.execute(
                "BEGIN; INSERT INTO t VALUES (1); SAVEPOINT s; INSERT INTO t VALUES (2); SELECT 1 / 0"
            )
        tidewell.execute("SET lock_timeout = '10s'; INSERT INTO t VALUES (2)")
        failed.execute("ROLLBACK TO s; COMMIT")
    assert tidewell.execute("TABLE t").fetchall() == [(1,), (2,)]


def test_deadlock_is_found_although_an_idle_transaction_shares_the_lock(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    with tidewell_server.connect() as idle, tidewell_server.connect() as sharer:
        for each in (idle, sharer):
            each.execute("BEGIN; SELECT FROM t WHERE id = 1 FOR SHARE")
        tidewell.execute("BEGIN; DELETE FROM t WHERE id = 2")
        first = start_blocked(tidewell, "DELETE FROM t WHERE id = 1")
        sharer.execute("SET lock_timeout = '30s'; DELETE FROM t WHERE id = 2")
        assert isinstance(first.exception(), errors.DeadlockDetected)


def test_row_that_refused_an_insert_is_there_to_be_read(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (id int PRIMARY KEY)")

    def get_or_create(client, _):
        for id in range(25):
            try:
                client.execute("INSERT INTO t VALUES (%s)", (id,))
            except errors.UniqueViolation:
                assert client.execute("SELECT FROM t WHERE id = %s", (id,)).rowcount == 1

    on_each_client(tidewell_server, get_or_create)


@pytest.mark.parametrize("retention", ["0", "10 ms"])
def test_new_view_catches_up_with_rows_past_their_retention(retention, tidewell_server, tidewell):
    tidewell.execute(f"CREATE TABLE t (n int) WITH (append_only = true, retention = '{retention}')")
    tidewell.execute("BEGIN; CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t")
    with tidewell_server.connect() as other:
        other.execute("INSERT INTO t VALUES (1), (2)")
        time.sleep(0.4)
        tidewell.execute("COMMIT")
    eventually(lambda: value(tidewell, "SELECT count(*) FROM t") == 0)
    assert value(tidewell, "TABLE v") == 2


def test_named_subscription_has_no_snapshot_of_rows_that_have_left(tidewell):
    tidewell.execute("CREATE TABLE t (n int) WITH (append_only = true, retention = '0')")
    tidewell.execute("CREATE SUBSCRIPTION s FROM t")
    tidewell.execute("INSERT INTO t VALUES (7)")
    assert feed(tidewell, f"s UP TO {now(tidewell, 't')}") == [(1, 7)]


def test_steady_definitions_hold_up_no_other_statement(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (0)")
    done = threading.Event()

    def churn(client, number):
        while not done.is_set():
            client.execute(f"CREATE TABLE passing{number} ()")
            client.execute(f"DROP TABLE passing{number}")

    def work():
        numbers = ", ".join(f"({n} + 0)" for n in range(500))  # Long enough to be planned on a thread.
        tidewell.execute(f"CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t WHERE n IN ({numbers})")
        tidewell.execute("CREATE INDEX ON t (n)")
        tidewell.execute(f"INSERT INTO t VALUES {numbers}")
        return value(tidewell, "TABLE v")

    churning, working = in_background(on_each_client, tidewell_server, churn), in_background(work)
    finished = wait([working], timeout=60).done
    done.set()
    churning.result()
    assert finished and working.result() == 501
