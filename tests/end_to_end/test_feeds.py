"""Upserts, resuming, named subscriptions and filtered subscriptions."""

import random
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import psycopg
import pytest
from psycopg import errors

from tests.support.waiting import eventually, in_background

STOCK = """
CREATE TABLE stock (item text PRIMARY KEY, shelf int, amount int) WITH (history = '1 hour');
CREATE MATERIALIZED VIEW shelves WITH (history = '1 hour') AS
SELECT shelf, sum(amount) AS total FROM stock GROUP BY shelf"""


def now(connection, relation="stock"):
    """A time after every commit so far."""
    with connection.transaction():
        connection.execute(f"DECLARE c CURSOR FOR SUBSCRIBE {relation} WITH (SNAPSHOT = false, PROGRESS)")
        return connection.execute("FETCH 1 c").fetchone()[0]


def feed(connection, subscription, *params):
    """The rows of a subscription that ends, without their times."""
    return [row[1:] for row in connection.execute(f"SUBSCRIBE {subscription}", params or None)]


@pytest.mark.both_profiles
def test_after_and_up_to_give_exactly_the_changes_between(tidewell_server, tidewell):
    tidewell.execute(STOCK)
    times = []
    for statement in [
        "INSERT INTO stock VALUES ('rope', 1, 5), ('sail', 1, 2)",
        "UPDATE stock SET amount = 6 WHERE item = 'rope'",
        "INSERT INTO stock VALUES ('oar', 2, 1)",
        "TRUNCATE stock",
    ]:
        tidewell.execute(statement)
        times.append(now(tidewell))
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as client:
        assert feed(client, "shelves AFTER %s UP TO %s", *times[:2]) == [(-1, 1, 7), (1, 1, 8)]
        assert feed(client, f"shelves AFTER {times[1]} UP TO {times[3]}") == [
            (1, 2, 1),
            (-1, 1, 8),
            (-1, 2, 1),
        ]
        assert feed(client, f"shelves UP TO {times[1]}") == [(1, 1, 8)]
        assert feed(client, f"shelves AFTER {times[2]} UP TO {times[2]}") == []
        filtered = "(SELECT item FROM stock WHERE shelf = 2)"
        assert feed(client, f"{filtered} AFTER {times[0]} UP TO {times[3]}") == [(1, "oar"), (-1, "oar")]
        counted = "(SELECT count(*) FROM stock)"
        assert feed(client, f"{counted} AFTER {times[0]} UP TO {times[2]}") == [(-1, 2), (1, 3)]
        last = client.execute(
            f"SUBSCRIBE shelves WITH (PROGRESS) AFTER {times[0]} UP TO {times[1]}"
        ).fetchall()[-1]
        assert last == (times[1], True, None, None, None)


def test_up_to_a_future_time_ends_when_it_comes(tidewell):
    tidewell.execute(STOCK)
    tidewell.execute("INSERT INTO stock VALUES ('rope', 1, 5)")
    end = now(tidewell) + 200_000
    assert feed(tidewell, f"shelves UP TO {end}") == [(1, 1, 5)]
    assert now(tidewell) >= end


def test_after_fails_unless_every_later_change_is_kept(tidewell):
    tidewell.execute(STOCK)
    tidewell.execute("CREATE TABLE plain (n int); CREATE TABLE brief (n int) WITH (history = '100 ms')")
    start = now(tidewell)
    tidewell.execute("INSERT INTO plain VALUES (1); INSERT INTO brief VALUES (1)")
    time.sleep(0.15)
    for relation in ("plain", "brief"):
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no longer kept"):
            tidewell.execute(f"SUBSCRIBE {relation} AFTER {start}")
    with pytest.raises(errors.InvalidParameterValue, match="not been reached"):
        tidewell.execute(f"SUBSCRIBE stock AFTER {start * 2}")
    # A first subscriber starts a history.
    start = now(tidewell, "plain")
    tidewell.execute("INSERT INTO plain VALUES (2)")
    assert feed(tidewell, f"plain AFTER {start} UP TO {now(tidewell)}") == [(1, 2)]


@pytest.mark.both_profiles
def test_upserts_by_key(tidewell):
    tidewell.execute(STOCK)
    tidewell.execute("INSERT INTO stock VALUES ('rope', 1, 5), ('oar', 2, 1)")
    start = now(tidewell)
    tidewell.execute("UPDATE stock SET shelf = 1 WHERE item = 'oar'")
    span = f"AFTER {start} UP TO {now(tidewell)}"
    assert feed(tidewell, f"shelves ENVELOPE UPSERT {span}") == [("delete", 2, None), ("upsert", 1, 6)]
    assert feed(tidewell, f"stock ENVELOPE UPSERT {span}") == [("upsert", "oar", 1, 1)]
    assert feed(tidewell, f"stock ENVELOPE UPSERT (KEY (amount)) {span}") == [("upsert", "oar", 1, 1)]
    assert tidewell.execute(f"SUBSCRIBE stock ENVELOPE UPSERT {span}").description[1].name == "tw_op"
    with pytest.raises(errors.CardinalityViolation):
        feed(tidewell, f"stock ENVELOPE UPSERT (KEY (shelf)) {span}")
    with pytest.raises(errors.InvalidColumnReference, match="needs a key"):
        feed(tidewell, "(SELECT amount FROM stock) ENVELOPE UPSERT")
    with pytest.raises(errors.UndefinedColumn):
        feed(tidewell, "stock ENVELOPE UPSERT (KEY (missing))")


def test_resuming_over_an_error_gives_the_net_change(tidewell):
    tidewell.execute("""
        CREATE TABLE stock (n int);
        CREATE MATERIALIZED VIEW v WITH (history = '1 hour') AS SELECT sum(12 / n) FROM stock""")
    start = now(tidewell)
    for statement in ("INSERT INTO stock VALUES (0), (1)", "INSERT INTO stock VALUES (2)"):
        tidewell.execute(statement)
    tidewell.execute("DELETE FROM stock WHERE n = 0")
    assert feed(tidewell, f"v AFTER {start} UP TO {now(tidewell)}") == [(-1, None), (1, 18)]


def test_named_subscription_goes_on_from_what_was_acknowledged(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE stock (n int) WITH (history = '0'); INSERT INTO stock VALUES (1)")
    tidewell.execute("CREATE SUBSCRIPTION audit FROM stock")
    tidewell.execute("UPDATE stock SET n = 2")
    middle = now(tidewell)
    tidewell.execute("INSERT INTO stock VALUES (3)")
    assert feed(tidewell, f"audit UP TO {middle}") == [(1, 1), (-1, 1), (1, 2)]
    tidewell.execute("ACKNOWLEDGE audit UP TO %s", (middle,))
    tidewell.execute("ACKNOWLEDGE audit UP TO 5")
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as client:
        assert feed(client, f"audit UP TO {now(client)}") == [(1, 3)]
        for statement, error in [
            (f"ACKNOWLEDGE audit UP TO {middle * 2}", errors.InvalidParameterValue),
            ("ACKNOWLEDGE other UP TO 1", errors.UndefinedObject),
            ("CREATE SUBSCRIPTION audit FROM stock", errors.DuplicateObject),
            ("CREATE SUBSCRIPTION other FROM stock WITH (max_lg = '1 day')", errors.SyntaxError),
            ("DROP TABLE stock", errors.DependentObjectsStillExist),
        ]:
            with pytest.raises(error):
                client.execute(statement)
        client.execute("DROP SUBSCRIPTION audit; DROP SUBSCRIPTION IF EXISTS audit; DROP TABLE stock")


def test_consumer_beyond_its_max_lag_fails(tidewell_server, tidewell):
    tidewell.execute(
        "CREATE TABLE stock (n int); CREATE SUBSCRIPTION slow FROM stock WITH (max_lag = '100 ms')"
    )
    with tidewell_server.connect() as reader:
        reader.execute("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE stock WITH (max_lag = '100 ms')")
        tidewell.execute("INSERT INTO stock VALUES (1)")
        time.sleep(0.15)
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="max_lag"):
            reader.execute("FETCH 1 c")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="max_lag"):
        tidewell.execute("SUBSCRIBE slow")
    # Acknowledging what it has missed lets it go on.
    tidewell.execute(f"ACKNOWLEDGE slow UP TO {now(tidewell)}")
    assert feed(tidewell, f"slow UP TO {now(tidewell)}") == []


@pytest.mark.both_profiles
def test_filtered_subscriptions_each_get_their_own_key(tidewell_server, tidewell):
    tidewell.execute(STOCK)
    tidewell.execute("INSERT INTO stock VALUES ('old', 3, 1)")
    with tidewell_server.connect() as reader:
        reader.execute("BEGIN")
        for shelf in range(5):
            query = "SELECT item FROM stock WHERE shelf = %s AND amount > 0"
            reader.execute(f"DECLARE c{shelf} CURSOR FOR SUBSCRIBE ({query})", (shelf,))
        tidewell.execute("INSERT INTO stock VALUES ('a', 1, 1), ('b', 2, 1), ('c', 2, 0), ('d', NULL, 1)")
        tidewell.execute("UPDATE stock SET shelf = 4 WHERE item = 'a'")
        got = [
            [row[1:] for row in reader.execute(f"FETCH ALL c{n} WITH (TIMEOUT = '10ms')")] for n in range(5)
        ]
    assert got == [[], [(1, "a"), (-1, "a")], [(1, "b")], [(1, "old")], [(1, "a")]]


def test_dropping_a_plain_view_ends_its_feed_after_the_last_change(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (n int); CREATE VIEW v AS SELECT n FROM t")
    with tidewell_server.connect() as reader:
        reader.execute("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE v")
        tidewell.execute("INSERT INTO t VALUES (1)")
        tidewell.execute("DROP VIEW v")
        assert reader.execute("FETCH 1 c").fetchone()[1:] == (1, 1)
        with pytest.raises(errors.UndefinedTable, match="view v was dropped"):
            reader.execute("FETCH 1 c")


@pytest.mark.both_profiles
def test_copy_folded_across_disconnects_and_kills_equals_the_view(tidewell_server, tidewell):
    tidewell.execute(STOCK)
    dice, finished = random.Random(4), threading.Event()

    def write():
        dice = random.Random(5)
        while not finished.is_set():
            with suppress(psycopg.OperationalError), tidewell_server.connect() as client:
                while not finished.is_set():
                    client.execute(
                        "INSERT INTO stock VALUES (%s, %s, %s) "
                        "ON CONFLICT (item) DO UPDATE SET shelf = excluded.shelf, amount = excluded.amount",
                        (f"item {dice.randrange(12)}", dice.randrange(6), dice.randrange(99)),
                    )
            time.sleep(0.01)

    copy, reached = Counter(), None

    def fold(clause, most_rows):
        """Changes count once a progress row has said that their tick is whole."""
        nonlocal reached
        resume = "" if reached is None else f"AFTER {reached}"
        with closing(tidewell_server.connect()) as client:
            client.execute(f"BEGIN; DECLARE c CURSOR FOR SUBSCRIBE shelves WITH (PROGRESS) {resume} {clause}")
            unconfirmed = Counter()
            while most_rows > 0 and (rows := client.execute(f"FETCH {most_rows} c").fetchall()):
                most_rows -= len(rows)
                for at, progress, diff, *row in rows:
                    if progress:
                        copy.update(unconfirmed)
                        unconfirmed, reached = Counter(), at
                        assert set(copy.values()) <= {0, 1}
                    else:
                        unconfirmed[tuple(row)] += diff

    writer = in_background(write)
    try:
        for turn in range(12):
            fold("", dice.randrange(1, 40))
            if turn % 4 == 3:
                tidewell_server.restart(kill=True)
    finally:
        finished.set()
    writer.result()
    with tidewell_server.connect() as client:
        fold(f"UP TO {now(client)}", 10**9)
        assert +copy == Counter(client.execute("SELECT * FROM shelves")) != Counter()


def test_history_that_has_passed_is_freed(tidewell):
    tidewell.execute("""
        CREATE TABLE stock (n int);
        CREATE MATERIALIZED VIEW v WITH (history = '100 ms') AS SELECT n FROM stock""")
    start = now(tidewell)
    tidewell.execute("INSERT INTO stock SELECT generate_series(1, 50)")

    def gone_for_good():
        time.sleep(0.3)
        tidewell.execute("ALTER MATERIALIZED VIEW v SET (history = '1 day')")
        with suppress(errors.ObjectNotInPrerequisiteState):
            assert len(feed(tidewell, f"v AFTER {start} UP TO {now(tidewell)}")) == 50
            tidewell.execute("ALTER MATERIALIZED VIEW v SET (history = '100 ms')")
            return False
        return True

    eventually(gone_for_good)
