import re
from collections import Counter
from pathlib import Path
from subprocess import run

import psycopg
import pytest
from click.testing import CliRunner

from tests.support.postgres import programs
from tests.support.server import Server
from tidewell.cli import main

RELATIONS = """
SELECT oid::regclass::text FROM pg_class
WHERE oid >= 16384 AND relkind IN ('r', 'v', 'm', 'S') AND relpersistence <> 't' AND relname <> 'remote'"""
# What the catalog says, by other code than the dump's.
DESCRIPTIONS = """
SELECT oid::regclass::text, relkind, relowner::regrole::text, relacl::text, reloptions::text,
    obj_description(oid)
FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't';
SELECT attrelid::regclass::text, attname, format_type(atttypid, atttypmod), attnotnull, attidentity,
    attgenerated,
    atthasdef, col_description(attrelid, attnum)
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE attrelid >= 16384 AND relpersistence <> 't';
SELECT conname, contype, convalidated, condeferrable, confdeltype, obj_description(oid) FROM pg_constraint;
SELECT oid::regprocedure::text, prosrc, provolatile, proacl::text, obj_description(oid)
    FROM pg_proc WHERE oid >= 16384;
SELECT nspname, nspowner::regrole::text, nspacl::text, obj_description(oid) FROM pg_namespace
    WHERE nspname !~ 'temp';
SELECT rolname, rolinherit, rolcreaterole, rolcanlogin, rolconnlimit, rolvaliduntil,
    rolconfig::text FROM pg_roles;
SELECT roleid::regrole::text, member::regrole::text, admin_option FROM pg_auth_members;
SELECT defaclrole::regrole::text, defaclobjtype, defaclacl::text FROM pg_default_acl;
SELECT datacl::text FROM pg_database;
SELECT * FROM pg_sequences;
SELECT relation, watermark::text FROM tidewell.watermarks WHERE "column" = 'ts';
SELECT name, relation, max_lag FROM tidewell.subscriptions
"""


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result


def dump(server):
    return command("dump", "--dsn", server.dsn)


def psql(server, script):
    arguments = [programs() / "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=on", server.dsn]
    done = run(arguments, input=script, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


def rows(server, query):
    with server.connect() as connection, connection.cursor().copy(f"COPY ({query}) TO STDOUT") as lines:
        return Counter(map(bytes, lines))


def contents(server):
    with server.connect() as connection:
        names = [name for (name,) in connection.execute(RELATIONS)]
    return {name: rows(server, f"TABLE {name}") for name in names}


@pytest.fixture
def restored(tmp_path, profile):
    with Server(tmp_path / "restored", profile) as server:
        yield server


def test_every_kind_of_object_comes_back(tidewell_server, tidewell, restored, tmp_path):
    psql(tidewell_server, Path(__file__).with_name("everything.sql").read_text())
    tidewell.execute("CREATE TEMPORARY TABLE passing (n int); CREATE VIEW briefly AS TABLE passing")
    (script := tmp_path / "deploy.sql").write_text("CREATE TABLE d (n int); INSERT INTO d VALUES (1)")
    command("run", script, "--dsn", tidewell_server.dsn)
    first = dump(tidewell_server)
    assert "hunter2" not in first.output and "SCRAM" not in first.output and "passing" not in first.output
    assert first.stderr.count("is left out") == 3 and "rows that have left public.brief" in first.stderr
    psql(restored, first.stdout)
    assert dump(restored).stdout == first.stdout
    assert contents(restored) == contents(tidewell_server)
    for query in DESCRIPTIONS.split(";"):
        assert (expected := rows(tidewell_server, query)) and rows(restored, query) == expected, query
    assert command("run", script, "--dsn", restored.dsn).stdout.count("unchanged") == 2
    for server in tidewell_server, restored:
        psql(
            server,
            """INSERT INTO "my app".folk (name) VALUES ('Cy'); INSERT INTO orders (person,
                cents) VALUES (9, 1);
            INSERT INTO derived VALUES ('{"n": 4}', '{"a": 1}', '2027-01-01');
            INSERT INTO hits VALUES ('/', 3000), ('/x', 200000); ALTER TABLE hits RENAME TO again""",
        )
    theirs, ours = contents(tidewell_server), contents(restored)
    assert theirs.pop("again").total() == ours.pop("again").total() and ours == theirs  # But for PROCTIME().


@pytest.mark.both_profiles
def test_sources_and_jobs_go_on_where_they_were(tidewell_server, tidewell, restored, tmp_path):
    (incoming := tmp_path / "in").mkdir()
    (incoming / "1.json").write_text('{"userId": 1}\n{"userId": 1}\n{"userId": 2}\n')
    files = (
        f"connector = 'filesystem', path = '{incoming}', format = 'json', 'source.monitor-interval' = '20 ms'"
    )
    script = f"""
        CREATE SOURCE kept (userId int) WITH ({files});
        CREATE TABLE counts (id int PRIMARY KEY, n int);
        CREATE JOB counting WITH (max_lag = '1 day') AS INSERT INTO counts (n, id)
            SELECT count(*), userId FROM kept GROUP BY 2;
        CREATE TEMPORARY TABLE passing (userId int) WITH ({files});
        CREATE TEMPORARY VIEW doubled AS SELECT userId * 2 AS n FROM passing;
        CREATE TABLE copied AS TABLE doubled;
        CREATE TABLE forgetful AS SELECT count(*) FROM passing;
        CREATE SOURCE timed (ts timestamp, WATERMARK FOR ts AS ts)
        WITH (connector = 'datagen', 'number-of-rows' = '5');
        CREATE TEMPORARY TABLE ten (n int) WITH (connector = 'datagen', 'number-of-rows' = '10');
        CREATE TABLE ended AS SELECT count(*) FROM ten;
        CREATE TABLE events (n int, ts timestamp, WATERMARK FOR ts AS ts);
        CREATE TABLE behind AS SELECT n FROM events;
        CREATE TABLE recent AS SELECT count(*) FROM events WHERE ts > now() - interval '1 day';
        CREATE TABLE most AS SELECT max(n) FROM events;
        CREATE SINK closed AS SELECT window_start, sum(n) FROM TUMBLE(events, ts, '1 day')
        GROUP BY window_start, window_end WITH (connector = 'filesystem', path = '{tmp_path}/out',
            format = 'csv');
        INSERT INTO events VALUES (1, '2027-01-01'), (2, '2027-01-02');
        FLUSH; STOP JOB behind; STOP JOB most;
        INSERT INTO events VALUES (4, '2027-01-02 01:00'), (3, '2027-01-02 02:00');
        ALTER TABLE counts RENAME n TO total; ALTER TABLE events RENAME n TO amount; FLUSH"""
    psql(tidewell_server, script)
    tidewell_server.restart()
    first, before = dump(tidewell_server), rows(tidewell_server, "TABLE counts")
    tidewell_server.stop()
    assert re.findall(r"job (\w+) is dumped as stopped", first.stderr) == ["forgetful", "recent"]
    psql(restored, first.stdout + "FLUSH")
    assert dump(restored).stdout == first.stdout and rows(restored, "TABLE counts") == before
    (incoming / "2.json").write_text('{"userId": 2}\n')
    psql(restored, "INSERT INTO events VALUES (0, '2027-01-03'); START JOB behind; START JOB most; FLUSH")
    with restored.connect() as connection:
        for table, expected in {
            "kept": [(1,), (1,), (2,), (2,)],
            "counts": [(1, 2), (2, 2)],
            "copied": [(2,), (2,), (4,), (4,)],
            "forgetful": [(3,)],
            "ended": [(10,)],
            "behind": [(1,), (2,), (4,), (3,), (0,)],
            "most": [(4,)],
        }.items():
            assert connection.execute(f"TABLE {table}").fetchall() == expected, table
        connection.execute("DROP TABLE behind")  # Its job still goes with it.
    sent = sorted(line for file in (tmp_path / "out").glob("part*") for line in file.read_text().splitlines())
    assert [line.rpartition(",")[2] for line in sent] == ["1", "9"]


def test_functions_and_jobs_follow_renames(tidewell_server, tidewell, restored):
    tidewell.execute("""
        CREATE TABLE t (unused int, a int); INSERT INTO t VALUES (0, 1); CREATE TABLE copy (a int);
        CREATE FUNCTION one(n int) RETURNS int RETURN n + (SELECT max(a) FROM t);
        CREATE FUNCTION two() RETURNS SETOF int BEGIN ATOMIC SELECT one(a) FROM t; END;
        CREATE FUNCTION three() RETURNS int RETURN one(2);
        ALTER TABLE t DROP unused; ALTER TABLE t ADD c int DEFAULT 50; ALTER TABLE t ADD n int DEFAULT 60;
        CREATE JOB j AS INSERT INTO copy SELECT a FROM t;
        ALTER TABLE t RENAME a TO b; ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME c TO a;
        CREATE TABLE t (a int); ALTER FUNCTION one RENAME TO uno""")
    (text,) = tidewell.execute("SELECT definition FROM tidewell.jobs").fetchone()
    assert tidewell.execute(text.removeprefix("INSERT INTO copy ")).fetchall() == [(1,)]
    psql(restored, dump(tidewell_server).stdout)
    for server in (tidewell_server, restored):
        with server.connect(options="-c search_path=pg_catalog") as connection:
            calls = "SELECT public.uno(0), public.two(), public.three()"
            assert connection.execute(calls).fetchall() == [(1, 2, 3)]


def test_a_job_that_owes_too_much_fails_the_dump_until_it_catches_up(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (a text); CREATE TABLE hole (a text) WITH (connector = 'blackhole')")
    tidewell.execute("CREATE JOB j AS INSERT INTO hole SELECT repeat(a, 4000) FROM t; STOP JOB j")
    tidewell.execute("INSERT INTO t SELECT md5(n::text) FROM generate_series(1, 140) n")
    refused = CliRunner().invoke(main, ["dump", "--dsn", tidewell_server.dsn])
    assert refused.exit_code == 1 and "job j has more undelivered changes" in refused.stderr
    assert "COMMIT" not in refused.stdout
    psql(tidewell_server, "START JOB j; FLUSH")
    assert "CREATE JOB j" in dump(tidewell_server).stdout


def test_a_dump_is_of_one_instant(tidewell_server, tidewell, monkeypatch):
    tidewell.execute("CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 2 AS n")
    before, copy = dump(tidewell_server).stdout, psycopg.Cursor.copy

    def interfering(cursor, statement):
        tidewell.execute("INSERT INTO a VALUES (3); DROP TABLE IF EXISTS b")
        return copy(cursor, statement)

    monkeypatch.setattr(psycopg.Cursor, "copy", interfering)
    assert dump(tidewell_server).stdout == before


def test_the_means_of_restoring_apply_only_to_what_is_new(tidewell):
    tidewell.execute("CREATE TABLE t (n int) WITH (connector = 'datagen'); CREATE ROLE r")
    for statement, state in [
        ("COPY t FROM stdin WITH (RESTORE)", "55000"),
        ("CALL tidewell.restore('source', 't', '{}')", "55000"),
        ("CALL tidewell.restore('job', 't', '{}')", "42704"),
        (
            "CREATE TABLE u (LIKE t) WITH (connector = 'datagen'); CALL tidewell.restore('source', 'u', '[')",
            "22023",
        ),
        ("SET ROLE r; CALL tidewell.restore('source', 't', '{}')", "42501"),
        ("SET ROLE r; TABLE tidewell.dump", "42501"),
    ]:
        with pytest.raises(psycopg.Error) as caught:
            tidewell.execute(statement)
        assert caught.value.sqlstate == state, statement
