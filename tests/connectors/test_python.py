"""A user's own source and sink, and what becomes of secrets and of sinks that are slow or broken."""

import json

import psycopg
import pytest

from tests.support.waiting import eventually

MODULE = '''
import datetime, decimal, json, os, pathlib, time

class Lines:
    def __init__(self, options):
        self.file = pathlib.Path(options["path"]) / "in"
    def read(self, position):
        position = position or 0
        while True:
            lines = self.file.read_text().splitlines()
            yield (list(map(json.loads, lines[position:])), len(lines)) if len(lines) > position else None
            position = len(lines)

class Ledger:
    """It dies after its first commit, which the job has then not heard of."""
    def __init__(self, options):
        self.file, self.pending = pathlib.Path(options["path"]) / "out", []
    def stored(self):
        return json.loads(self.file.read_text()) if self.file.exists() else [None, []]
    def delivered(self):
        return self.stored()[0]
    def write(self, changes, tick):
        self.pending += [[repr(list(row.items())), diff] for row, diff in changes]
    def commit(self, tick):
        first, earlier = not self.file.exists(), self.stored()[1]
        self.file.write_text(json.dumps([tick, earlier + self.pending]))
        self.pending = []
        if first:
            os._exit(3)

class Leaky:
    def __init__(self, options):
        raise ValueError(f"no entry with {options['login']}, {options['password']} or {options['url']}")

class Stuck:
    def __init__(self, options):
        pass
    def write(self, changes, tick):
        time.sleep(600)
'''


@pytest.fixture
def python(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    return lambda name: f"connector = 'python', path = '{tmp_path}', class = 'mine.{name}'"


def test_a_source_resumes_from_its_position_and_retracts_by_tw_diff(tidewell_server, tmp_path, python):
    lines = ['{"K": "a", "tw_diff": 2}', '{"k": "b", "tw_diff": 1}', '{"k": "c", "tw_diff": "x"}']
    (tmp_path / "in").write_text("\n".join(lines))
    tidewell_server.connect().execute(
        f"CREATE SOURCE s (k text) WITH ({python('Lines')}, 'changelog.mode' = 'retract'); FLUSH"
    )
    tidewell_server.kill()
    (tmp_path / "in").write_text(
        "\n".join([*lines, '{"k": "a", "tw_diff": -1}', '{"k": "z", "tw_diff": -1}'])
    )
    tidewell_server.start()
    db = tidewell_server.connect()
    db.execute("FLUSH")
    assert sorted(db.execute("TABLE s")) == [("a",), ("b",)]
    assert db.execute("SELECT position, rejected FROM tidewell.sources").fetchall() == [("5", 1)]


def test_a_sink_that_stores_its_tick_gets_each_change_once(tidewell, tmp_path, python):
    tidewell.execute(f"""
        CREATE TABLE t (id int PRIMARY KEY, price numeric, day date); INSERT INTO t VALUES (1, 1.50,
            '2027-01-02');
        CREATE SINK k AS SELECT id, price AS unitPrice, day FROM t WITH ({python("Ledger")},
            'changelog.mode' = 'upsert')""")
    tidewell.execute("FLUSH; UPDATE t SET day = NULL; FLUSH; DELETE FROM t; FLUSH")
    row = "[('id', 1), ('unitPrice', Decimal('1.50')), ('day', {})]".format
    changes = [[row("datetime.date(2027, 1, 2)"), 1], [row(None), 1], [row(None), -1]]
    assert json.loads((tmp_path / "out").read_text())[1] == changes
    health = tidewell.execute("SELECT state, last_error FROM tidewell.jobs").fetchall()
    assert health == [("running", "its process ended with status 3")]


def test_secrets_never_show(tidewell, tidewell_server, python):
    (tidewell_server.directory / "secrets").mkdir()
    (tidewell_server.directory / "secrets" / "key").write_text("hush-one\n")
    options = (
        f"{python('Leaky')}, login = SECRET key, password = 'hush-two', url = 'db://ann:hush-three@host/x'"
    )
    tidewell.execute(f"CREATE SOURCE s (n int) WITH ({options}); CREATE SINK k FROM s WITH ({options})")
    shown = """SELECT j::text || s::text || c::text FROM tidewell.jobs j, tidewell.sources s,
        pg_class c WHERE relname = 'k'"""
    eventually(lambda: tidewell.execute(shown).fetchone()[0].count("no entry with ********") == 2)
    text = tidewell.execute(shown).fetchone()[0]
    assert "login=SECRET key" in text
    eventually(lambda: "no entry" in tidewell_server.output)
    assert "hush" not in text + tidewell_server.output


def test_a_stuck_sink_blocks_no_statement(tidewell, python):
    tidewell.execute(
        f"CREATE TABLE t (n int) WITH (append_only); CREATE SINK k FROM t WITH ({python('Stuck')})"
    )
    for n in range(20):
        tidewell.execute("INSERT INTO t VALUES (%s)", [n])
    assert tidewell.execute("SELECT delivered_rows, lag > '0' FROM tidewell.jobs").fetchall() == [(0, True)]
    tidewell.execute("SET statement_timeout = 100")
    with pytest.raises(psycopg.errors.QueryCanceled):
        tidewell.execute("FLUSH")
    tidewell.execute("DROP SINK k")
    assert tidewell.execute("SHOW JOBS").fetchall() == []
