"""Settings, transaction blocks, cursors, timeouts and cancelling."""

import time
from pathlib import Path

import psycopg
import pytest

from tests.support.compare import outcome
from tests.support.raw import Raw, query
from tests.support.scripts import assert_same_answers, scripts_in
from tests.support.waiting import eventually, in_background


@scripts_in(Path(__file__).with_name("sessions.toml"))
def test_answers(script, tidewell_server, postgres, postgres_cluster):
    assert_same_answers(tidewell_server, postgres_cluster, script)


@pytest.mark.parametrize(
    "statement, construct",
    [
        ("BEGIN ISOLATION LEVEL SERIALIZABLE", "SERIALIZABLE"),
        ("SET default_transaction_isolation = serializable", "SERIALIZABLE"),
        ("SET client_encoding = latin1", "client_encoding"),
        ("SET DateStyle = German", "DateStyle"),
        ("SET standard_conforming_strings = off", "standard_conforming_strings"),
        ("BEGIN; DECLARE c CURSOR FOR SELECT 1; FETCH 0 c", "FETCH 0"),
    ],
)
def test_what_would_have_no_effect_is_refused(statement, construct, tidewell):
    refusal = outcome(tidewell, statement)
    assert refusal.sqlstate == "0A000" and construct in refusal.message


WAITS = [
    "SELECT pg_sleep(600)",
    "UPDATE t SET a = 3",
    "SUBSCRIBE t",
    "SELECT count(*) FROM generate_series(1, 1e15::int8)",
]


@pytest.fixture
def waiter(tidewell_server, tidewell):
    """A connection for which t's row is locked."""
    tidewell.execute("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    tidewell.execute("BEGIN; UPDATE t SET a = 2")
    with tidewell_server.connect() as connection:
        yield connection


def test_a_statement_timeout_ends_every_kind_of_wait(waiter):
    for statement in WAITS:
        waiter.execute("SET statement_timeout = '50ms'")
        assert outcome(waiter, statement).message == "canceling statement due to statement timeout"


def test_a_cancel_request_ends_every_kind_of_wait(waiter):
    for statement in WAITS:
        running = in_background(outcome, waiter, statement)
        eventually(lambda running=running: running.done() or waiter.cancel_safe())
        assert running.result().message == "canceling statement due to user request"
        assert waiter.execute("SELECT a FROM t").fetchall() == [(1,)]


def test_a_lock_timeout_ends_a_wait_for_a_row(waiter):
    waiter.execute("SET lock_timeout = '20ms'")
    assert outcome(waiter, "UPDATE t SET a = 3").sqlstate == "55P03"


@pytest.mark.parametrize(
    "start, sqlstate",
    [
        ("SET idle_session_timeout = 20", "57P05"),
        ("SET idle_in_transaction_session_timeout = 20; BEGIN; UPDATE t SET a = 2", "25P03"),
        ("BEGIN; UPDATE t SET a = 2; SELECT pg_terminate_backend(pg_backend_pid())", "57P01"),
    ],
)
def test_a_session_that_is_ended_is_told_why_and_frees_its_locks(start, sqlstate, tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    with Raw(tidewell_server) as client:
        client.log_in().send(query(start))
        assert client.until()[-1][:3] == ("E", "FATAL", sqlstate)
    assert tidewell.execute("UPDATE t SET a = a + 10 RETURNING a").fetchall() == [(11,)]


def test_a_busy_session_is_not_idle(tidewell):
    tidewell.execute("SET idle_in_transaction_session_timeout = 20")
    time.sleep(0.05)
    assert outcome(tidewell, "BEGIN; SELECT pg_sleep(0.05); COMMIT").tag == "COMMIT"


def test_a_client_that_vanishes_frees_its_locks(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    with Raw(tidewell_server) as client:
        client.log_in().ask("BEGIN; UPDATE t SET a = 2")
        client.send(query("SELECT pg_sleep(600)"))
    assert tidewell.execute("UPDATE t SET a = a + 10 RETURNING a").fetchall() == [(11,)]


def test_a_stopping_server_tells_its_clients(tidewell_server, tidewell):
    sleeping = in_background(tidewell.execute, "SELECT pg_sleep(600)")
    with Raw(tidewell_server) as idle:
        idle.log_in()
        tidewell_server.stop()
        assert idle.until()[-1][:3] == ("E", "FATAL", "57P01")
    assert isinstance(sleeping.exception(), psycopg.OperationalError)
