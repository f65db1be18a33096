"""CREATE OR REPLACE MATERIALIZED VIEW, under views, indexes, subscribers and sinks."""

import random
import threading
from collections import Counter
from contextlib import closing

import pytest
from psycopg import errors

from tests.support.waiting import eventually, in_background

TOTALS = "SELECT shelf, sum(amount) AS total, count(*) AS items FROM stock GROUP BY shelf"
STOCK = f"""
CREATE TABLE stock (item int PRIMARY KEY, shelf int, amount int);
INSERT INTO stock VALUES (1, 1, 5), (2, 1, 200), (3, 2, 7), (4, 3, 300);
CREATE MATERIALIZED VIEW totals AS {TOTALS}"""
SMALL_TOTALS = TOTALS.replace("GROUP", "WHERE amount < 100 GROUP")
DIFFERENCE = Counter([(-1, 1, 205, 2), (1, 1, 5, 1), (-1, 3, 300, 1)])


def replace(connection, query, options=""):
    return connection.execute(f"CREATE OR REPLACE MATERIALIZED VIEW totals {options} AS {query}")


def rows(connection, query):
    return Counter(connection.execute(query))


def subscriber(server, what):
    connection = server.connect(autocommit=False)
    connection.execute(f"DECLARE c CURSOR FOR SUBSCRIBE {what} WITH (SNAPSHOT = false, PROGRESS)")
    connection.execute("FETCH 1 c")
    return closing(connection)


def next_tick(connection):
    """The rows between two progress rows, which all have one time."""
    found = []
    while not (row := connection.execute("FETCH 1 c").fetchone())[1] or not found:
        found += [] if row[1] else [row]
    assert len({row[0] for row in found}) == 1
    return Counter(row[2:] for row in found)


def now(server):
    with subscriber(server, "stock") as connection:
        server.connect().execute("UPDATE stock SET item = item + 100")
        return connection.execute("FETCH 1 c").fetchone()[0]


@pytest.mark.both_profiles
def test_all_that_is_downstream_gets_just_the_difference(tidewell_server, tidewell):
    tidewell.execute(STOCK)
    tidewell.execute("""
        CREATE UNIQUE INDEX by_shelf ON totals (shelf);
        COMMENT ON COLUMN totals.total IS 'kept';
        CREATE MATERIALIZED VIEW placed AS SELECT item, total FROM stock JOIN totals USING (shelf);
        CREATE TABLE copied (shelf int PRIMARY KEY, total bigint, items bigint);
        CREATE JOB copying AS INSERT INTO copied TABLE totals""")
    with subscriber(tidewell_server, "totals") as direct, subscriber(tidewell_server, "placed") as further:
        assert replace(tidewell, SMALL_TOTALS).statusmessage == "CREATE MATERIALIZED VIEW"
        assert next_tick(direct) == DIFFERENCE
        assert next_tick(further) == Counter([(-1, 1, 205), (-1, 2, 205), (1, 1, 5), (1, 2, 5), (-1, 4, 300)])
        tidewell.execute("INSERT INTO stock VALUES (5, 2, 1), (6, 2, 500)")
        assert next_tick(direct) == Counter([(-1, 2, 7, 1), (1, 2, 8, 2)])
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as tidewell:
        tidewell.execute("DELETE FROM stock WHERE item = 1")
        tidewell.execute("FLUSH")
        assert rows(tidewell, "TABLE copied") == rows(tidewell, "TABLE totals") == Counter([(2, 8, 2)])
        assert rows(tidewell, "SELECT total FROM totals WHERE shelf = 2") == Counter([(8,)])
        assert rows(tidewell, "TABLE placed") == Counter([(3, 8), (5, 8), (6, 8)])
        assert tidewell.execute("SELECT col_description('totals'::regclass, 2)").fetchone() == ("kept",)


@pytest.mark.both_profiles
def test_readers_of_the_old_columns_do_not_notice_new_ones(tidewell_server, tidewell):
    tidewell.execute(STOCK)
    tidewell.execute("""
        CREATE INDEX ON totals (shelf);
        CREATE MATERIALIZED VIEW placed AS SELECT item, total FROM stock JOIN totals USING (shelf);
        CREATE SUBSCRIPTION kept FROM totals""")
    with subscriber(tidewell_server, "totals") as direct:
        replace(tidewell, SMALL_TOTALS.replace(" FROM", ", max(amount) AS most FROM"))
        assert next_tick(direct) == DIFFERENCE
    assert rows(tidewell, "TABLE placed") == Counter([(1, 5), (2, 5), (3, 7)])
    resumed = tidewell.execute(f"SUBSCRIBE kept UP TO {now(tidewell_server)}").fetchall()
    assert (1, 2, 7, 1, None) in [row[1:] for row in resumed]
    held = Counter()
    for _, diff, *row in resumed:
        held[tuple(row)] += diff
    assert held == rows(tidewell, "TABLE totals") == Counter([(1, 5, 1, 5), (2, 7, 1, 7)])


@pytest.mark.both_profiles
def test_views_and_indexes_follow_columns_that_move(tidewell_server, tidewell):
    tidewell.execute(STOCK)
    tidewell.execute("""
        CREATE INDEX ON totals (total);
        CREATE VIEW plain AS SELECT shelf, total FROM totals;
        CREATE MATERIALIZED VIEW overall AS SELECT sum(total)::int FROM plain""")
    with subscriber(tidewell_server, "totals") as direct, subscriber(tidewell_server, "overall") as further:
        replace(
            tidewell, "SELECT 'a' AS tag, sum(amount) AS total, shelf FROM stock WHERE item < 4 GROUP BY 3"
        )
        assert next_tick(further) == Counter([(-1, 512), (1, 212)])
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="totals was altered"):
            next_tick(direct)
    tidewell.execute("UPDATE stock SET amount = 8 WHERE item = 3")
    assert rows(tidewell, "TABLE overall") == Counter([(213,)])
    assert rows(tidewell, "SELECT * FROM plain WHERE total = 8") == Counter([(2, 8)])


def test_what_would_break_a_dependant_is_refused_by_its_name(tidewell):
    tidewell.execute(STOCK)
    retyped, dropped = TOTALS.replace("sum(amount)", "sum(amount)::text"), "SELECT 1 AS shelf"
    moved = "SELECT sum(amount) AS total, shelf, count(*) AS items FROM stock GROUP BY shelf"
    ungrouped = "SELECT shelf, amount::bigint AS total, 1::bigint AS items FROM stock"
    job = "CREATE TABLE t (a int PRIMARY KEY, b bigint, c bigint); CREATE JOB j AS INSERT INTO t TABLE totals"
    for dependant, query, message in [
        ("CREATE MATERIALIZED VIEW m AS SELECT total FROM totals", dropped, 'drop column "total".* view m '),
        ("CREATE VIEW v AS SELECT 1 FROM totals WHERE total > 1", retyped, "bigint to text because view v "),
        ("CREATE INDEX i ON totals (total)", dropped, "because index i depends"),
        ("CREATE UNIQUE INDEX u ON totals (shelf)", ungrouped, "index u depends on a unique key"),
        ("CREATE SUBSCRIPTION s FROM totals", moved, 'move column "shelf".* subscription s '),
        (job, retyped, "because job j depends"),
        (job, ungrouped, "job j depends on a unique key"),
    ]:
        with pytest.raises(errors.DependentObjectsStillExist, match=message), tidewell.transaction():
            tidewell.execute(dependant)
            replace(tidewell, query)
    tidewell.execute("CREATE MATERIALIZED VIEW above AS TABLE totals")
    with pytest.raises(errors.InvalidRecursion):
        replace(tidewell, "TABLE above")
    tidewell.execute("DROP MATERIALIZED VIEW above")
    replace(tidewell, "SELECT 'any' AS shape")
    assert rows(tidewell, "TABLE totals") == Counter([("any",)])


def test_a_subscriber_that_trusted_a_key_ends_when_it_is_lost(tidewell_server, tidewell):
    tidewell.execute(STOCK)
    with subscriber(tidewell_server, "totals ENVELOPE UPSERT") as upserts:
        replace(tidewell, SMALL_TOTALS)
        assert next_tick(upserts) == Counter([("upsert", 1, 5, 1), ("delete", 3, None, None)])
        replace(tidewell, "SELECT shelf, amount::bigint AS total, 1::bigint AS items FROM stock")
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="was replaced"):
            next_tick(upserts)


def test_a_retention_calls_for_force(tidewell):
    tidewell.execute("""
        CREATE TABLE events (n int) WITH (append_only = true, retention = '0');
        CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM events""")
    tidewell.execute("INSERT INTO events VALUES (1)")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=r"force = true"):
        replace(tidewell, "SELECT count(n) FROM events")
    with pytest.raises(errors.InvalidParameterValue):
        replace(tidewell, "SELECT count(n) FROM events", "WITH (force = perhaps)")
    assert rows(tidewell, "TABLE totals") == Counter([(1,)])
    replace(tidewell, "SELECT count(n) FROM events", "WITH (force = true)")
    assert rows(tidewell, "TABLE totals") == Counter([(0,)])


def test_a_view_over_windows_is_filled_again_with_them(tidewell):
    windows = "SELECT window_end, {}(n) AS n FROM TUMBLE(e, ts, INTERVAL '1' HOUR) GROUP BY window_start, 1"
    tidewell.execute(f"""
        CREATE TABLE e (n int, ts timestamp, WATERMARK FOR ts AS ts);
        CREATE MATERIALIZED VIEW totals AS {windows.format("max")} EMIT ON WINDOW CLOSE;
        CREATE MATERIALIZED VIEW best AS SELECT max(n) FROM totals""")
    tidewell.execute("INSERT INTO e VALUES (1, '2020-01-01'), (9, '2020-01-01'), (5, '2020-01-02')")
    assert rows(tidewell, "TABLE best") == Counter([(9,)])
    replace(tidewell, f"{windows.format('min')} EMIT ON WINDOW CLOSE")
    assert rows(tidewell, "TABLE best") == Counter([(1,)])
    tidewell.execute("INSERT INTO e VALUES (0, '2020-01-03')")
    assert rows(tidewell, "TABLE best") == Counter([(5,)])


def test_others_see_the_old_view_until_the_commit(tidewell_server, tidewell):
    tidewell.execute(STOCK)
    tidewell.execute("CREATE MATERIALIZED VIEW overall AS SELECT sum(total)::int FROM totals")
    with tidewell_server.connect(autocommit=False) as other:
        for ending, total in [(other.rollback, 513), (other.commit, 14)]:
            replace(other, SMALL_TOTALS)
            tidewell.execute("UPDATE stock SET amount = amount + 1 WHERE item = 1")
            assert rows(other, "TABLE overall") < rows(other, "VALUES (13), (14)")
            assert tidewell.execute("TABLE overall").fetchone()[0] > 500
            ending()
            assert rows(tidewell, "TABLE overall") == Counter([(total,)])


@pytest.mark.both_profiles
def test_replacements_beside_writes_never_show_a_wrong_view(tidewell_server, tidewell):
    tidewell.execute(STOCK)
    tidewell.execute("CREATE INDEX ON totals (shelf)")
    above = "SELECT item, total FROM stock LEFT JOIN {} USING (shelf)"
    tidewell.execute(f"CREATE MATERIALIZED VIEW above AS {above.format('totals')}")
    done, written = threading.Event(), []

    def write():
        choose = random.Random(1).randrange
        with tidewell_server.connect() as writer:
            while not done.is_set():
                values = choose(20), choose(5), choose(200)
                upsert = "ON CONFLICT (item) DO UPDATE SET shelf = excluded.shelf, amount = excluded.amount"
                writer.execute(f"INSERT INTO stock VALUES (%s, %s, %s) {upsert}", values)
                written.append(values)

    writing = in_background(write)
    try:
        for query in [SMALL_TOTALS, TOTALS.replace(" FROM", ", 1 AS one FROM"), TOTALS, SMALL_TOTALS]:
            with tidewell.transaction():
                replace(tidewell, query)
                written.clear()
                eventually(lambda: len(written) > 5)
            for view, meant in [("totals", query), ("above", above.format(f"({query}) t"))]:
                either = f"(TABLE {view} EXCEPT ALL {meant}) UNION ALL ({meant} EXCEPT ALL TABLE {view})"
                assert not rows(tidewell, either)
    finally:
        done.set()
    writing.result()
