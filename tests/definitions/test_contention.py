"""Constraints, locks and definitions, while other sessions are at work."""

import random
import re
import subprocess
from concurrent.futures import wait

import pytest
from psycopg import errors

from tests.end_to_end.test_concurrency import CLIENTS, on_each_client, value
from tests.end_to_end.test_subscribe import directly
from tests.support.compare import outcome
from tests.support.postgres import programs
from tests.support.waiting import in_background

FAMILY = """
CREATE TABLE p (id int PRIMARY KEY, n int);
CREATE TABLE c (p int REFERENCES p);
CREATE TABLE follower (p int REFERENCES p ON DELETE CASCADE);
CREATE TABLE late (p int REFERENCES p DEFERRABLE INITIALLY DEFERRED);
INSERT INTO p VALUES (1, 0), (2, 0), (3, 0);
INSERT INTO c VALUES (3)"""
EVERYTHING = "SELECT *, ARRAY(TABLE c), ARRAY(TABLE follower), ARRAY(TABLE late) FROM p"
WAITS, GOES_ON = True, False
# What an open transaction has done, what a second then does, and whether that has to wait.
MEETINGS = [
    ("INSERT INTO c VALUES (1)", "DELETE FROM p WHERE id = 1", WAITS),
    ("INSERT INTO c VALUES (1)", "UPDATE p SET id = 9 WHERE id = 1", WAITS),
    ("INSERT INTO c VALUES (1)", "UPDATE p SET n = 9", GOES_ON),
    ("INSERT INTO c VALUES (1)", "INSERT INTO c VALUES (1)", GOES_ON),
    ("INSERT INTO follower VALUES (1)", "DELETE FROM p WHERE id = 1", WAITS),
    ("INSERT INTO p VALUES (4)", "INSERT INTO c VALUES (4)", GOES_ON),
    ("DELETE FROM p WHERE id = 1", "INSERT INTO c VALUES (1)", WAITS),
    ("DELETE FROM p WHERE id = 1", "INSERT INTO late VALUES (1)", WAITS),
    ("DELETE FROM c", "DELETE FROM p", WAITS),
    ("UPDATE p SET n = 1", "INSERT INTO c VALUES (1)", GOES_ON),
    ("UPDATE p SET n = 1 WHERE id = 1", "SELECT * FROM p WHERE n = 0 ORDER BY id LIMIT 1 FOR UPDATE", WAITS),
    ("SELECT FROM p FOR UPDATE", "INSERT INTO c VALUES (1)", WAITS),
    ("SELECT FROM p FOR NO KEY UPDATE", "INSERT INTO c VALUES (1)", GOES_ON),
    ("SELECT FROM p FOR SHARE", "UPDATE p SET n = 1", WAITS),
    ("SELECT FROM p FOR SHARE", "SELECT * FROM p FOR SHARE", GOES_ON),
    ("SELECT FROM c FOR UPDATE", "SELECT * FROM c FOR SHARE NOWAIT", GOES_ON),
    ("SELECT FROM p WHERE id = 1 FOR UPDATE", "TABLE p ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED", GOES_ON),
    ("SELECT FROM p FOR UPDATE", "INSERT INTO p VALUES (1) ON CONFLICT DO NOTHING", GOES_ON),
    ("SELECT FROM p FOR SHARE", "INSERT INTO p VALUES (1)", GOES_ON),
    ("DELETE FROM p WHERE id = 1", "UPDATE p SET id = 2 WHERE id = 1", WAITS),
    ("DELETE FROM c", "UPDATE c SET p = 9", WAITS),
    ("LOCK p IN EXCLUSIVE MODE", "UPDATE p SET n = 1", WAITS),
    ("UPDATE p SET n = 1", "SELECT 1; LOCK p NOWAIT", GOES_ON),
    ("INSERT INTO p VALUES (4, 4)", "ALTER TABLE p ADD CHECK (n = 0)", WAITS),
    ("INSERT INTO p VALUES (4, 4)", "ALTER TABLE p ADD more int DEFAULT 7", WAITS),
    ("ALTER TABLE p ADD CHECK (n = 0)", "INSERT INTO p VALUES (4, 4)", WAITS),
    ("ALTER TABLE p DROP n", "INSERT INTO p (id) VALUES (4) RETURNING *", WAITS),
    (
        "CREATE TABLE new (p int REFERENCES p); INSERT INTO new VALUES (2)",
        "DELETE FROM p WHERE id = 2",
        WAITS,
    ),
]


def meet(server, first, second, waits, ending):
    with server.connect() as one, server.connect() as other:
        one.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {FAMILY}")
        one.execute(f"BEGIN; {first}")
        running = in_background(outcome, other, second)
        assert bool(wait([running], timeout=0.05 if waits else 30).done) != waits
        one.execute(ending)
        return running.result(), sorted(outcome(one, EVERYTHING).rows)


@pytest.mark.parametrize(("first", "second", "waits"), MEETINGS)
def test_two_transactions_meet_as_in_postgres(first, second, waits, tidewell_server, postgres_cluster):
    for ending in ("COMMIT", "ROLLBACK"):
        got, want = (meet(each, first, second, waits, ending) for each in (tidewell_server, postgres_cluster))
        assert got == want


@pytest.mark.both_profiles
def test_no_child_outlives_its_parent(tidewell_server, tidewell):
    tidewell.execute(FAMILY)
    orphans = "SELECT count(*) FROM (TABLE c UNION ALL TABLE follower UNION ALL TABLE late) x"
    tidewell.execute(f"CREATE MATERIALIZED VIEW orphans AS {orphans} WHERE p NOT IN (SELECT id FROM p)")
    statements = [
        "INSERT INTO p VALUES ({}) ON CONFLICT DO NOTHING",
        "DELETE FROM p WHERE id = {} AND pg_sleep(0.001) IS NOT NULL",
        *(
            f"INSERT INTO {table} SELECT {{}} FROM generate_series(1, 2)"
            for table in ("c", "follower", "late")
        ),
        "DELETE FROM c WHERE p = {0}; DELETE FROM late WHERE p = {0}",
    ]

    def work(client, number):
        dice = random.Random(number)
        for _ in range(50):
            state = outcome(client, dice.choice(statements).format(dice.randint(1, 2))).sqlstate
            assert state in (None, "23503", "40P01")
            assert value(client, "TABLE orphans") == 0

    on_each_client(tidewell_server, work)


@pytest.mark.both_profiles
def test_each_job_of_a_queue_is_taken_once(tidewell_server, tidewell):
    tidewell.execute(
        "CREATE TABLE job (id serial PRIMARY KEY); INSERT INTO job SELECT FROM generate_series(1, 90)"
    )

    def work(client, _):
        taken = []
        while True:
            with client.transaction():
                job = client.execute(
                    "SELECT id FROM job ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED"
                ).fetchone()
                if job is None:
                    return taken
                assert client.execute("DELETE FROM job WHERE id = %s", job).rowcount == 1
                taken += job

    assert sorted(id for ids in on_each_client(tidewell_server, work) for id in ids) == list(range(1, 91))


def test_repeatable_read_cannot_miss_a_new_foreign_key(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1)")
    with tidewell_server.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE p")
        tidewell.execute("CREATE TABLE c (p int REFERENCES p); INSERT INTO c VALUES (1)")
        with pytest.raises(errors.SerializationFailure):
            old.execute("DELETE FROM p")


@pytest.mark.both_profiles
def test_transfers_never_change_the_total(tidewell_server, tidewell):
    tidewell.execute("""
        CREATE TABLE account (id int PRIMARY KEY, balance int CHECK (balance >= 0));
        INSERT INTO account SELECT n, 100 FROM generate_series(1, 5) n;
        CREATE TABLE transfer (id serial, source int REFERENCES account);
        CREATE MATERIALIZED VIEW books AS
        SELECT sum(balance), (SELECT count(*) FROM transfer) FROM account""")

    def transfer(client, number):
        dice, done = random.Random(number), 0
        for turn in range(20):
            (source, target), amount = dice.sample(range(1, 6), 2), dice.randint(1, 90)
            moved = f"UPDATE account SET balance = balance - {amount} WHERE id = {source};"
            moved += f"UPDATE account SET balance = balance + {amount} WHERE id = {target};"
            state = outcome(client, f"{moved} INSERT INTO transfer (source) VALUES ({source})").sqlstate
            assert state in (None, "23514", "40P01")
            done += state is None
            if turn == 3 * number:
                client.execute(f"ALTER TABLE account ADD note{number} text DEFAULT 'new'")
            assert value(client, "SELECT sum FROM books") == 500
        return done

    with tidewell_server.connect() as subscriber:
        feed = directly(subscriber, "SUBSCRIBE books")
        assert next(feed)[1:] == ("1", "500", "0")
        done = sum(on_each_client(tidewell_server, transfer))
        for _, _, total, count in feed:
            assert total == "500"
            if int(count) == done:
                break
        subscriber.close()


def test_pgbench_runs_and_its_books_balance(tidewell_server, tidewell):
    def pgbench(*arguments):
        command = [programs() / "pgbench", *arguments, tidewell_server.dsn]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    pgbench("--initialize", "--foreign-keys")
    sums = {"accounts": "abalance", "tellers": "tbalance", "branches": "bbalance", "history": "delta"}
    for table, column in sums.items():
        tidewell.execute(f"CREATE MATERIALIZED VIEW {table} AS SELECT sum({column}) FROM pgbench_{table}")
    report = pgbench("--client=8", "--transactions=30", "--random-seed=1")
    assert "processed: 240/240" in report and not re.search(r"failed transactions: [1-9]", report)
    totals = tidewell.execute(f"SELECT * FROM {', '.join(sums)}").fetchone()
    assert set(totals) == {value(tidewell, "SELECT sum(abalance) FROM pgbench_accounts")}


def test_sequence_repeats_nothing_across_sessions_or_a_crash(tidewell_server, tidewell):
    tidewell.execute("CREATE SEQUENCE s")

    def draw(client, _):
        return [value(client, "SELECT nextval('s')") for _ in range(25)]

    drawn = sorted(each for values in on_each_client(tidewell_server, draw) for each in values)
    assert drawn == list(range(1, 25 * CLIENTS + 1))
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as client:
        assert drawn[-1] < value(client, "SELECT nextval('s')") <= drawn[-1] + 33


def test_roles_create_objects_side_by_side(tidewell_server, tidewell):
    tidewell.execute("CREATE ROLE ann; CREATE ROLE bob; GRANT CREATE ON SCHEMA public TO PUBLIC")
    with tidewell_server.connect() as ann, tidewell_server.connect() as bob:
        ann.execute("BEGIN; SET ROLE ann; CREATE TABLE hers (n serial)")
        bob.execute("SET lock_timeout = '5s'; SET ROLE bob; CREATE TABLE his (); GRANT ALL ON his TO PUBLIC")
        dropping = in_background(outcome, tidewell, "DROP ROLE ann")
        assert not wait([dropping], timeout=0.05).done
        ann.execute("COMMIT; INSERT INTO hers DEFAULT VALUES")
        assert dropping.result().sqlstate == "2BP01"
        assert outcome(bob, "TABLE hers").sqlstate == "42501"
