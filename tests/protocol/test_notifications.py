"""Notifications between sessions, feeds on channels, and clients that do not keep up."""

import json

import pytest

from server.session.notifications import MAX_UNDELIVERED_BYTES
from tests.support.compare import outcome
from tests.support.raw import FLUSH, Raw, query


@pytest.fixture
def listener(tidewell_server):
    with Raw(tidewell_server) as client:
        yield client.log_in()


def payload(message):
    kind, body = message
    assert kind == "A"
    return body.split(b"\0")[1].decode()


def test_an_idle_listener_hears_each_commit_in_order(tidewell_server, tidewell):
    with tidewell_server.connect() as listener:
        listener.execute("LISTEN news")
        tidewell.execute("BEGIN; NOTIFY news, 'undone'; ROLLBACK")
        tidewell.execute("SELECT pg_notify('news', n::text) FROM generate_series(1, 50) n")
        heard = [(each.pid, each.payload) for each in listener.notifies(timeout=60, stop_after=50)]
    assert heard == [(tidewell.info.backend_pid, str(number)) for number in range(1, 51)]


def test_a_listener_hears_nothing_within_its_transaction(listener, tidewell):
    listener.ask("LISTEN news; COMMIT; BEGIN")
    tidewell.execute("NOTIFY news, 'later'")
    assert [each[0] for each in listener.ask("SELECT 1") + listener.ask("COMMIT")] == list("TDCZCAZ")


def test_a_listener_is_still_idle_after_a_flush(listener, tidewell):
    listener.send(query("LISTEN news") + FLUSH)
    listener.until("Z")
    tidewell.execute("NOTIFY news, 'heard'")
    assert payload(listener.next()) == "heard"


def test_a_listener_that_is_far_behind_is_disconnected(listener, tidewell):
    listener.ask("LISTEN news; COMMIT; BEGIN")
    count = MAX_UNDELIVERED_BYTES // 7000 + 2
    tidewell.execute(f"SELECT pg_notify('news', n || repeat('x', 7000)) FROM generate_series(1, {count}) n")
    assert listener.until()[-1][:3] == ("E", "FATAL", "54000")


def test_a_relations_channel_carries_its_changes(listener, tidewell):
    tidewell.execute("""
        CREATE TABLE t (kind text, cents int); INSERT INTO t VALUES ('a"', 1);
        CREATE MATERIALIZED VIEW "Totals" AS SELECT kind, sum(cents) AS changed FROM t GROUP BY kind""")
    listener.ask('LISTEN "tidewell.Totals"')
    tidewell.execute("""INSERT INTO t VALUES ('a"', 2)""")
    old, new = (json.loads(payload(listener.next())) for _ in range(2))
    assert old == {"time": new["time"], "diff": -1, "row": {"kind": 'a"', "changed": 1}}
    assert new == {"time": old["time"], "diff": 1, "row": {"kind": 'a"', "changed": 3}}

    listener.ask('UNLISTEN *; LISTEN "tidewell.public.t"')
    tidewell.execute("INSERT INTO t VALUES (NULL, 3)")
    assert json.loads(payload(listener.next()))["row"] == {"kind": None, "cents": 3}
    tidewell.execute("DROP TABLE t CASCADE")
    assert listener.next()[:3] == ("N", "WARNING", "42P01")


def test_a_relations_channel_needs_the_relation_and_cannot_be_forged(tidewell):
    assert outcome(tidewell, 'LISTEN "tidewell.nope"').sqlstate == "42P01"
    assert outcome(tidewell, "NOTIFY \"tidewell.t\", '{}'").sqlstate == "42939"


@pytest.mark.parametrize(
    "statement, kind", [('LISTEN "tidewell.t"', "A"), ("COPY (SUBSCRIBE t) TO STDOUT", "d")]
)
def test_a_subscriber_that_stops_reading_holds_up_nobody_and_misses_nothing(
    statement, kind, listener, tidewell
):
    tidewell.execute("CREATE TABLE t (id int, note text)")
    listener.send(query(statement))
    listener.until("Z" if kind == "A" else "H")
    count = MAX_UNDELIVERED_BYTES // 10_000 * 2
    for first in range(0, count, 500):
        tidewell.execute(
            f"INSERT INTO t SELECT n, repeat('x', 10000) FROM generate_series({first}, {first + 499}) n"
        )
    assert {listener.next()[0] for _ in range(count)} == {kind}


def test_a_result_is_made_no_faster_than_it_is_read(listener, tidewell):
    listener.send(query("SELECT n, repeat('x', 100) FROM generate_series(1, 1e15::int8) n"))
    assert [listener.next()[0] for _ in range(3)] == list("TDD")
    assert tidewell.execute("SELECT 1").fetchone() == (1,)
