"""CALL tidewell.backup, and starting a server on what it writes."""

from contextlib import closing
from threading import Event

import pytest
from psycopg import errors

from storage.backup import back_up
from storage.errors import StoreError
from storage.store import Store
from tests.support.server import Server
from tests.support.waiting import eventually, in_background

SCHEMA = """
CREATE TABLE account (id int PRIMARY KEY, balance int, pad text);
INSERT INTO account SELECT g, 0, repeat('x', 100) FROM generate_series(0, 19999) g;
CREATE TABLE transfer (serial serial PRIMARY KEY, payer int, payee int);
CREATE MATERIALIZED VIEW owing AS SELECT id, balance FROM account WHERE balance <> 0;
CREATE MATERIALIZED VIEW paid AS SELECT count(*) FROM transfer JOIN account ON id = payer"""
TRANSFER = """
UPDATE account SET balance = balance - 1 WHERE id = {0};
UPDATE account SET balance = balance + 1 WHERE id = {1};
INSERT INTO transfer (payer, payee) VALUES ({0}, {1})"""
BALANCES_AFTER = """
SELECT id, sum(change)::int FROM transfer, LATERAL (VALUES (payer, -1), (payee, 1)) AS side (id, change)
WHERE serial <= %s GROUP BY id HAVING sum(change) <> 0 ORDER BY id"""


def rows(connection, query, *params):
    return connection.execute(query, params or None).fetchall()


def test_a_backup_taken_under_writes_is_one_tick_of_the_original(tidewell_server, tidewell, tmp_path):
    tidewell.execute(SCHEMA)
    done, made = Event(), []

    def write():
        with tidewell_server.connect() as connection:
            while not done.is_set():
                connection.execute(TRANSFER.format(len(made) * 7919 % 20000, len(made) % 50))
                made.append(True)

    writing = in_background(write)
    try:
        eventually(lambda: len(made) > 10)
        before = len(made)
        tidewell.execute("CALL tidewell.backup(%s)", [str(tmp_path / "new" / "copy")])
        after = len(made)
        eventually(lambda: len(made) > after + 1)
    finally:
        done.set()
    writing.result()
    with Server(tmp_path / "new" / "copy") as restored, restored.connect() as copy:
        [(held,)] = rows(copy, "SELECT * FROM paid")
        assert before <= held <= after + 1
        query = "SELECT * FROM transfer WHERE serial <= %s ORDER BY serial"
        assert rows(copy, query, len(made)) == rows(tidewell, query, held)
        assert rows(copy, "SELECT * FROM owing ORDER BY id") == rows(tidewell, BALANCES_AFTER, held)
        copy.execute(TRANSFER.format(1, 2))
        assert rows(copy, "SELECT * FROM owing ORDER BY id") == rows(copy, BALANCES_AFTER, 1 << 30)


def test_a_paused_copy_has_the_secrets_and_starts_no_connector(tidewell_server, tidewell, tmp_path):
    (tidewell_server.directory / "secrets").mkdir()
    (tidewell_server.directory / "secrets" / "place").write_text(str(tmp_path / "out"))
    tidewell.execute("""
        CREATE TABLE t (n int) WITH (append_only = true);
        CREATE SOURCE s (n int) WITH (connector = 'datagen', 'rows-per-second' = '1000');
        CREATE SINK k FROM t WITH (connector = 'filesystem', format = 'csv', path = SECRET place)""")
    tidewell.execute(f"CALL tidewell.backup('{tmp_path / 'copy'}')")
    tidewell_server.stop()
    with Server(tmp_path / "copy", paused=True) as restored:
        with restored.connect() as copy:
            ingested = rows(copy, "SELECT count(*) FROM s")
            copy.execute("INSERT INTO t VALUES (7)")
            copy.execute("FLUSH")
            states = "SELECT state FROM tidewell.jobs UNION ALL SELECT state FROM tidewell.sources"
            assert rows(copy, states) == [("paused",), ("paused",)]
            assert rows(copy, "SELECT count(*) FROM s") == ingested
            assert not list(tmp_path.glob("out/*"))
        restored.rules["paused"] = False
        restored.restart()
        with restored.connect() as copy:
            copy.execute("DROP SOURCE s")
            copy.execute("FLUSH")
        assert [path.read_text().split()[-1] for path in tmp_path.glob("out/*.csv")] == ["7"]


def test_what_a_backup_refuses(tidewell_server, tidewell, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "file").write_text("kept")
    for target, error in [
        (tmp_path / "used", errors.DuplicateFile),
        (tmp_path / "used" / "file", errors.DuplicateFile),
        (tmp_path / "used" / "file" / "below", errors.IoError),
        (tidewell_server.directory / "inside", errors.InvalidParameterValue),
        ("", errors.InvalidParameterValue),
        (None, errors.InvalidParameterValue),
    ]:
        with pytest.raises(error):
            tidewell.execute("CALL tidewell.backup(%s)", [target and str(target)])
    assert [path.read_text() for path in (tmp_path / "used").iterdir()] == ["kept"]
    with pytest.raises(errors.ActiveSqlTransaction):
        tidewell.execute(f"CREATE TABLE t (n int); CALL tidewell.backup('{tmp_path / 'copy'}')")
    tidewell.execute("CREATE ROLE plain; SET ROLE plain")
    with pytest.raises(errors.InsufficientPrivilege):
        tidewell.execute(f"CALL tidewell.backup('{tmp_path / 'copy'}')")
    assert not (tmp_path / "copy").exists()


def test_a_half_written_copy_does_not_open_and_a_failed_one_is_removed(tmp_path):
    def crash():
        (tmp_path / "left").mkdir()
        for path in (tmp_path / "copy").iterdir():
            (tmp_path / "left" / path.name).write_bytes(path.read_bytes())
        raise InterruptedError

    (tmp_path / "copy").mkdir()
    with closing(Store(tmp_path / "data")) as store, pytest.raises(StoreError):
        back_up(store, tmp_path / "copy", [], crash)
    assert not list((tmp_path / "copy").iterdir())
    with pytest.raises(StoreError, match="a backup that was not finished"):
        Store(tmp_path / "left")
