"""Clients that send the same INSERT at once may share a transaction, and none can tell."""

import os
import signal
from contextlib import ExitStack

import pytest

from tests.support import raw

CLIENTS = 8
INSERTED = "INSERT 0 1"


@pytest.fixture
def clients(tidewell_server):
    with ExitStack() as stack:
        yield [stack.enter_context(raw.Raw(tidewell_server)).log_in() for _ in range(CLIENTS)]


@pytest.fixture
def send_at_once(tidewell_server, clients):
    """The server finds all the requests in one turn of its loop."""

    def send(text, values, ending=raw.SYNC):
        os.kill(tidewell_server.pid, signal.SIGSTOP)
        for client, each in zip(clients, values, strict=True):
            client.send(raw.run(text, *map(str, each)) + ending)
        os.kill(tidewell_server.pid, signal.SIGCONT)

    return send


def outcome(client):
    """The first SQLSTATE, or else the last tag."""
    answers = client.until("Z")
    errors = [answer[2] for answer in answers if answer[0] == "E"]
    return errors[0] if errors else [body for kind, body, *_ in answers if kind == "C"][-1][:-1].decode()


def column(connection, query):
    return [row[0] for row in connection.execute(query)]


def numbers(start=0):
    return [(start + number,) for number in range(CLIENTS)]


def test_all_are_durable_and_in_views_with_their_own_sessions_values(
    tidewell_server, tidewell, clients, send_at_once
):
    tidewell.execute("""
        CREATE TABLE t (n int PRIMARY KEY, id serial, who text DEFAULT current_setting('application_name'));
        CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t""")
    for number, client in enumerate(clients):
        client.ask(f"SET application_name = '{number}'")
    for round in range(3):
        send_at_once("INSERT INTO t (n) VALUES ($1)", numbers(round * CLIENTS))
        assert list(map(outcome, clients)) == [INSERTED] * CLIENTS
        assert column(tidewell, "TABLE total") == [(round + 1) * CLIENTS]
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as connection:
        assert column(connection, "SELECT who::int FROM t ORDER BY n") == [*range(CLIENTS)] * 3
        assert column(connection, "SELECT nextval('t_id_seq') > max(id) FROM t") == [True]


@pytest.mark.parametrize(
    ("bad", "state"), [((-1, 1), "23505"), ((99, -1), "23514"), ((99, 2), "23503"), ((99, "x"), "22P02")]
)
def test_only_the_client_at_fault_fails_and_no_number_is_drawn_twice(
    tidewell, clients, send_at_once, bad, state
):
    tidewell.execute("""
        CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE t (n int PRIMARY KEY, parent int CHECK (parent > 0) REFERENCES parent, id serial);
        INSERT INTO parent VALUES (1);
        INSERT INTO t VALUES (-1, 1, 0)""")
    values = [(number, 1) for number in range(CLIENTS)]
    values[5] = bad
    send_at_once("INSERT INTO t VALUES ($1, $2)", values)
    assert list(map(outcome, clients)) == [state if at == 5 else INSERTED for at in range(CLIENTS)]
    assert column(tidewell, "SELECT n FROM t ORDER BY n") == [-1, 0, 1, 2, 3, 4, 6, 7]
    assert column(tidewell, "SELECT max(id) FROM t")[0] <= CLIENTS


def test_one_of_those_with_the_same_key_gets_it(tidewell, clients, send_at_once):
    tidewell.execute("CREATE TABLE t (n int PRIMARY KEY)")
    send_at_once("INSERT INTO t VALUES ($1)", [(0,), (1,), (2,), (3,), (4,), (4,), (4,), (5,)])
    assert sorted(map(outcome, clients)) == ["23505"] * 2 + [INSERTED] * 6


def test_nobody_waits_for_another_clients_lock(tidewell, clients, send_at_once):
    tidewell.execute("CREATE TABLE t (n int PRIMARY KEY)")
    tidewell.execute("BEGIN; INSERT INTO t VALUES (7)")
    send_at_once("INSERT INTO t VALUES ($1)", numbers())
    assert list(map(outcome, clients[:7])) == [INSERTED] * 7
    tidewell.execute("ROLLBACK")
    assert outcome(clients[7]) == INSERTED


def test_a_statement_that_is_not_the_whole_transaction_is_rolled_back_with_it(
    tidewell, clients, send_at_once
):
    tidewell.execute("CREATE TABLE t (n int)")
    send_at_once("INSERT INTO t VALUES ($1)", numbers(), raw.run("SELECT 1 / 0") + raw.SYNC)
    assert list(map(outcome, clients)) == ["22012"] * CLIENTS
    for client in clients:
        client.ask("BEGIN")
    send_at_once("INSERT INTO t VALUES ($1)", numbers())
    assert list(map(outcome, clients)) == [INSERTED] * CLIENTS
    assert column(tidewell, "TABLE t") == []


@pytest.mark.parametrize(
    ("table", "states"),
    [
        ("(n int PRIMARY KEY, other int REFERENCES t)", {"23503"}),
        ("(n int, other int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)", {"23503"}),
        ("(n int CHECK (n::text = current_setting('application_name')), other int)", {INSERTED}),
    ],
    ids=["rows that refer to each other", "a deferred key", "a check of the session"],
)
def test_a_constraint_judges_each_row_by_itself(tidewell, clients, send_at_once, table, states):
    tidewell.execute(f"CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE t {table}")
    for number, client in enumerate(clients):
        client.ask(f"SET application_name = '{number}'")
    send_at_once("INSERT INTO t VALUES ($1, $2)", [(number, number ^ 1) for number in range(CLIENTS)])
    assert set(map(outcome, clients)) == states


def test_rows_that_wait_for_a_truncate_draw_from_the_restarted_sequence(tidewell, clients, send_at_once):
    tidewell.execute("CREATE TABLE t (n int, id serial); SELECT setval('t_id_seq', 1000)")
    tidewell.execute("BEGIN; TRUNCATE t RESTART IDENTITY")
    send_at_once("INSERT INTO t VALUES ($1)", numbers())
    tidewell.execute("SELECT pg_sleep(0.05); COMMIT")
    assert list(map(outcome, clients)) == [INSERTED] * CLIENTS
    assert column(tidewell, "SELECT id FROM t ORDER BY id") == [*range(1, CLIENTS + 1)]
