import random
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import psycopg
import pytest
from psycopg import errors

from tests.support.waiting import eventually, in_background

CLIENTS = 6


@pytest.fixture
def accounts(tidewell):
    tidewell.execute("""
        CREATE TABLE account (id int PRIMARY KEY, balance int NOT NULL);
        INSERT INTO account SELECT n, 0 FROM generate_series(1, 5) n;
        CREATE MATERIALIZED VIEW total AS SELECT sum(balance) FROM account""")
    return tidewell


def value(connection, query):
    return connection.execute(query).fetchone()[0]


def on_each_client(server, work):
    def run(number):
        with server.connect() as connection:
            return work(connection, number)

    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(run, range(CLIENTS)))


def start_blocked(connection, statement):
    """Starts a statement that has to wait for a lock."""
    future = in_background(connection.execute, statement)
    assert not wait([future], timeout=0.2).done
    return future


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE account SET balance = balance + 1 WHERE id = 1 RETURNING balance",
        "UPDATE account SET balance = balance + 1 WHERE id + 0 = 1 RETURNING balance",
        "INSERT INTO account VALUES (9, 1) ON CONFLICT (id) DO UPDATE SET balance = account.balance + 1 "
        "RETURNING balance",
    ],
    ids=["by key", "by scan", "upsert"],
)
def test_concurrent_updates_of_one_row_lose_nothing(statement, tidewell_server, accounts):
    seen = on_each_client(tidewell_server, lambda client, _: [value(client, statement) for _ in range(30)])
    assert sorted(balance for balances in seen for balance in balances) == list(range(1, CLIENTS * 30 + 1))
    assert value(accounts, "SELECT * FROM total") == CLIENTS * 30


def test_only_one_of_many_inserts_of_a_key_succeeds(tidewell_server, accounts):
    def claim(client, _):
        won = []
        for key in range(100, 130):
            try:
                client.execute("INSERT INTO account VALUES (%s, 1)", (key,))
            except errors.UniqueViolation:
                continue
            won.append(key)
        return won

    assert sorted(key for won in on_each_client(tidewell_server, claim) for key in won) == list(
        range(100, 130)
    )
    assert value(accounts, "SELECT * FROM total") == 30


def test_one_read_sees_tables_and_views_at_one_instant(tidewell_server, accounts):
    def transfer_and_read(client, number):
        dice = random.Random(number)
        for _ in range(20):
            with client.transaction():
                for key, amount in zip(sorted(dice.sample(range(1, 6), 2)), (7, -6), strict=True):
                    client.execute("UPDATE account SET balance = balance + %s WHERE id = %s", (amount, key))
            assert (
                value(client, "SELECT total.sum - t.sum FROM total, (SELECT sum(balance) FROM account) t")
                == 0
            )

    on_each_client(tidewell_server, transfer_and_read)
    assert value(accounts, "SELECT * FROM total") == CLIENTS * 20


@pytest.mark.parametrize(("ending", "changed"), [("COMMIT", 0), ("ROLLBACK", 1)])
def test_waiting_update_checks_its_condition_again(ending, changed, tidewell_server, accounts):
    with tidewell_server.connect() as other:
        accounts.execute("BEGIN; UPDATE account SET balance = 5 WHERE id = 1")
        waiting = start_blocked(other, "UPDATE account SET balance = 9 WHERE id = 1 AND balance = 0")
        accounts.execute(ending)
        assert waiting.result().rowcount == changed
    assert value(accounts, "SELECT * FROM total") == (9 if changed else 5)


def test_disconnecting_rolls_back_and_releases_locks(tidewell_server, accounts):
    other = tidewell_server.connect()
    other.execute("BEGIN; INSERT INTO account VALUES (9, 100)")
    waiting = start_blocked(accounts, "INSERT INTO account VALUES (9, 1)")
    other.close()
    waiting.result()
    assert value(accounts, "SELECT * FROM total") == 1


def test_deadlock_fails_one_of_the_two(tidewell_server, accounts):
    both_hold_a_row = threading.Barrier(2)

    def cross(first, second):
        with tidewell_server.connect() as client:
            try:
                with client.transaction():
                    client.execute("UPDATE account SET balance = balance + 1 WHERE id = %s", (first,))
                    both_hold_a_row.wait(30)
                    client.execute("UPDATE account SET balance = balance + 1 WHERE id = %s", (second,))
            except psycopg.Error as error:
                return error.sqlstate
        return "committed"

    futures = [in_background(cross, 1, 2), in_background(cross, 2, 1)]
    assert sorted(future.result() for future in futures) == ["40P01", "committed"]
    assert value(accounts, "SELECT * FROM total") == 2


def test_repeatable_read_keeps_its_snapshot_and_refuses_a_stale_update(tidewell_server, accounts):
    accounts.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM total")
    with tidewell_server.connect() as other:
        other.execute("UPDATE account SET balance = 5 WHERE id = 1")
    assert value(accounts, "SELECT * FROM total") == 0
    with pytest.raises(errors.SerializationFailure):
        accounts.execute("UPDATE account SET balance = balance + 1 WHERE id = 1")


@pytest.mark.both_profiles
def test_views_and_indexes_made_while_writes_go_on(tidewell_server, tidewell):
    tidewell.execute("""
        CREATE TABLE item (id int PRIMARY KEY, bin int, n int);
        INSERT INTO item SELECT id, id % 7, id FROM generate_series(1, 300) id""")
    query = (
        "SELECT a.bin, count(*), sum(b.n), max(a.n) FROM item a JOIN item b ON b.id = a.bin GROUP BY a.bin"
    )
    finished, written = threading.Event(), []

    def write(seed):
        dice = random.Random(seed)
        with tidewell_server.connect() as client:
            while not finished.is_set():
                key = dice.randrange(1, 10) if dice.random() < 0.3 else dice.randrange(400)
                statement = dice.choice(
                    [
                        f"DELETE FROM item WHERE id = {key + 10}",
                        f"INSERT INTO item VALUES ({key}, {dice.randrange(7)}, {dice.randrange(999)}) "
                        "ON CONFLICT (id) DO UPDATE SET bin = excluded.bin, n = excluded.n",
                    ]
                )
                written.append(client.execute(statement).rowcount)

    writers = [in_background(write, seed) for seed in range(2)]
    try:
        for number in range(4):
            goal = len(written) + 5
            eventually(lambda goal=goal: len(written) > goal or any(writer.done() for writer in writers))
            tidewell.execute(f"CREATE MATERIALIZED VIEW v{number} AS {query}")
        tidewell.execute("CREATE INDEX ON item (bin, n)")
    finally:
        finished.set()
    for writer in writers:
        writer.result()

    expected = sorted(tidewell.execute(query))
    for number in range(4):
        assert sorted(tidewell.execute(f"SELECT * FROM v{number}")) == expected
    in_bin = sorted(row for row in tidewell.execute("SELECT * FROM item") if row[1] == 3)
    assert sorted(tidewell.execute("SELECT * FROM item WHERE bin = 3")) == in_bin
