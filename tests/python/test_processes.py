"""What becomes of code that never ends, crashes or prints, and of its process."""

import subprocess

import psycopg
import pytest

from tests.support.compare import outcome
from tests.support.waiting import eventually, in_background

MOODY = """
import os, pathlib, re, time
def moody(how):
    if how == "crash":
        os._exit(3)
    if how.startswith("/"):
        pathlib.Path(how + ".new").write_text(str(os.getpid()))
        os.rename(how + ".new", how)
    if how == "loop" or how.startswith("/"):
        re.fullmatch("(a*)*b", "a" * 99)  # It never lets go of the GIL.
    if how == "nap":
        time.sleep(0.02)
    print("said", how)
    os.write(1, b"\\0" * 20)
    return how
"""


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def stuck_call(connection, mark):
    """The future of a query that is now in an endless call, and the process that it is in."""
    query = in_background(connection.execute, "SELECT moody(%s)", [str(mark)])
    eventually(mark.exists)
    return query, int(mark.read_text())


@pytest.mark.parametrize(
    ("how", "message"), [("loop", "was stopped at its timeout of 0.7 s"), ("crash", "ended with status 3")]
)
def test_an_endless_loop_or_a_crash_costs_only_that_view(db, define, how, message):
    define("moody(how text) RETURNS text IMMUTABLE SET timeout = '700ms'", MOODY)
    define("size(s text) RETURNS int IMMUTABLE", "size = len")
    db.execute("""CREATE TABLE t (s text);
        CREATE MATERIALIZED VIEW v WITH (on_error = 'skip') AS SELECT moody(s) FROM t;
        CREATE MATERIALIZED VIEW other AS SELECT size(s) FROM t""")
    db.execute("INSERT INTO t VALUES ('ok'), (%s)", [how])
    assert sorted(db.execute("TABLE other")) == [(2,), (len(how),)]
    failure = outcome(db, "TABLE v")
    assert (
        failure.sqlstate == "38000"
        and 'view "v" has failed' in failure.message
        and message in failure.message
    )
    db.execute("DELETE FROM t WHERE s <> 'ok'")
    db.execute("REFRESH MATERIALIZED VIEW v")
    assert db.execute("TABLE v").fetchall() == [("ok",)]


def test_the_timeout_is_for_each_call_and_printing_goes_to_the_log(db, define, shared_server):
    define("moody(how text) RETURNS text SET timeout = '700ms'", MOODY)
    assert db.execute("SELECT count(moody('nap')) FROM generate_series(1, 45)").fetchone() == (45,)
    assert shared_server.output.count("said nap") == 45


def test_a_stuck_query_holds_up_nobody_and_can_be_cancelled(db, define, shared_server, tmp_path):
    define("moody(how text) RETURNS text SET timeout = '1h'", MOODY)
    with shared_server.connect() as other:
        query, pid = stuck_call(other, tmp_path / "mark")
        assert db.execute("SELECT moody('ok')").fetchone() == ("ok",)
        other.cancel_safe()
        assert isinstance(query.exception(), psycopg.errors.QueryCanceled)
    eventually(lambda: not is_running(pid))


def test_children_die_with_the_server_and_views_go_on_after_it(tidewell_server, define, tmp_path):
    db = tidewell_server.connect()
    define("moody(how text) RETURNS text SET timeout = '1h'", MOODY, db)
    letters = """class Letters:
        def __init__(self): self.seen = set()
        def accumulate(self, s): self.seen.add(s)
        def retract(self, s): self.seen.remove(s)
        def result(self): return sorted(self.seen)"""
    define("letters(s text) RETURNS text[]", letters, db)
    db.execute("""CREATE TABLE t AS SELECT unnest('{a, b}'::text[]) s;
        CREATE MATERIALIZED VIEW v AS SELECT letters(moody(s)) FROM t""")
    _, pid = stuck_call(db, tmp_path / "mark")
    tidewell_server.restart(kill=True)
    eventually(lambda: not is_running(pid))
    db = tidewell_server.connect()
    db.execute("UPDATE t SET s = 'c' WHERE s = 'a'")
    assert db.execute("TABLE v").fetchall() == [(["b", "c"],)]


def test_an_imported_function_is_read_again_when_it_is_replaced(db, define, tmp_path):
    """The module has the name of one of Tidewell's own packages."""
    (tmp_path / "server.py").write_text("def answer(): return 1")
    create = f"""CREATE OR REPLACE FUNCTION answer() RETURNS int LANGUAGE python AS $$
import sys
sys.path.insert(0, {str(tmp_path)!r})
from server import answer$$"""
    db.execute(create)
    assert db.execute("SELECT answer()").fetchone() == (1,)
    (tmp_path / "server.py").write_text("def answer(): return 22")
    db.execute(create)
    define("title(s text) RETURNS text", "string.capwords")
    assert db.execute("SELECT answer(), title('a b')").fetchone() == (22, "A B")


def test_a_vectorized_function_must_keep_the_length(db, define):
    define("f(n int) RETURNS int", "import tidewell\n@tidewell.vectorized\ndef f(ns): return ns[:1]")
    got = outcome(db, "SELECT f(n) FROM generate_series(1, 3) n")
    assert "has to return an array of length 3, not an array of length 1" in got.message
