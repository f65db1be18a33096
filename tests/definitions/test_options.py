"""An option is honoured or refused, and a refusal's hint leads to what works."""

import psycopg
import pytest

from server.connectors.options import Options
from server.settings.tuning import TUNING
from tests.support.compare import outcome
from tests.support.waiting import eventually

COUNTS = "SELECT a, count(*) FROM t GROUP BY 1"


@pytest.fixture
def db(tidewell):
    tidewell.execute("CREATE TABLE t (id int PRIMARY KEY, a int)")
    return tidewell


def refusal(db, statement):
    with pytest.raises(psycopg.Error) as raised:
        db.execute(statement)
    return raised.value.diag


def test_append_only_is_never_forced(db):
    timed = "CREATE TABLE w (id int {}, ts timestamp, WATERMARK FOR ts AS ts) WITH (append_only = false)"
    db.execute("CREATE TABLE g (n int) WITH (connector = 'datagen')")
    for statement in (
        timed.format(""),
        "CREATE TABLE h (n int) WITH (connector = 'datagen', append_only = false)",
        "ALTER TABLE g SET (append_only = false)",
    ):
        error = refusal(db, statement)
        assert error.sqlstate == "0A000" and "append_only = false" in error.message_primary
        assert "primary key" in error.message_hint
    db.execute(timed.format("PRIMARY KEY"))
    db.execute("INSERT INTO w VALUES (1, now())")
    assert db.execute("DELETE FROM w").rowcount == 1


def test_own_durations_need_a_unit(db):
    function = (
        "CREATE FUNCTION {0}() RETURNS int LANGUAGE python SET {0} = {{}} AS 'async def {0}(): return 1'"
    )
    db.execute("BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT 1; COMMIT")
    for statement in (
        "CREATE MATERIALIZED VIEW v WITH (state_ttl = {}) AS TABLE t",
        "CREATE TABLE log (n int) WITH (append_only, retention = {})",
        "ALTER TABLE t SET (history = {})",
        "CREATE SUBSCRIPTION s FROM t WITH (max_lag = {})",
        "FETCH 1 c WITH (TIMEOUT = {})",
        function.format("timeout"),
        function.format("retry_delay"),
    ):
        for bare in ("500", "'1.5'"):
            error = refusal(db, statement.format(bare))
            assert error.sqlstate == "22023" and "unit" in error.message_hint, statement
        db.execute(statement.format("'5 s'"))
    db.execute("ALTER TABLE t SET (history = '0')")


def test_flinks_durations_are_milliseconds(db, tmp_path):
    assert (
        Options({"scan.watermark.idle-timeout": "60000"}).flink_seconds("scan.watermark.idle-timeout") == 60
    )
    (folder := tmp_path / "in").mkdir()
    db.execute(f"""CREATE SOURCE f (n int) WITH (
        connector = 'filesystem', path = '{folder}', format = 'csv', 'source.monitor-interval' = '100')""")
    db.execute("FLUSH")
    (folder / "late.csv").write_text("7\n")
    eventually(lambda: db.execute("TABLE f").fetchall() == [(7,)])


def test_hint_names_the_modes_that_the_sink_has(db, tmp_path):
    files = f"connector = 'filesystem', path = '{tmp_path / 'out'}', format = 'json'"
    sink = f"CREATE SINK k AS {COUNTS} WITH ({{}})"
    assert refusal(db, sink.format(files)).message_hint == "Set 'changelog.mode' to 'retract'."
    upserts = refusal(db, sink.format(f"{files}, 'changelog.mode' = 'upsert'"))
    assert upserts.message_hint == "Set 'changelog.mode' to 'append' or 'retract'."
    discards = refusal(db, sink.format("connector = 'blackhole', 'changelog.mode' = 'append'"))
    assert discards.message_hint == "Set 'changelog.mode' to 'upsert' or 'retract'."
    db.execute(sink.format(f"{files}, 'changelog.mode' = 'retract'"))
    db.execute("CREATE TABLE log (a int, n bigint) WITH (append_only)")
    assert "not append-only" in refusal(db, f"CREATE JOB j AS INSERT INTO log {COUNTS}").message_hint


def test_hint_for_a_new_state_ttl(db):
    db.execute("CREATE TABLE u (LIKE t); CREATE MATERIALIZED VIEW v AS TABLE t")
    db.execute("CREATE JOB j AS INSERT INTO u TABLE t")
    assert "Drop the job" in refusal(db, "ALTER JOB j SET (state_ttl = '1 h')").message_hint
    assert "OR REPLACE" in refusal(db, "ALTER MATERIALIZED VIEW v SET (state_ttl = '1 h')").message_hint


def test_a_state_ttl_that_frees_nothing_is_warned_of(db):
    warnings = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    db.execute("CREATE TABLE log (a int) WITH (append_only)")
    db.execute(
        "CREATE MATERIALIZED VIEW u WITH (state_ttl = '1 h') AS SELECT a, count(*) FROM log GROUP BY 1"
    )
    db.execute(f"SET 'table.exec.state.ttl' = '1 h'; CREATE MATERIALIZED VIEW v AS {COUNTS}")
    assert warnings == []
    db.execute(f"CREATE MATERIALIZED VIEW w WITH (state_ttl = '1 h') AS {COUNTS}")
    assert warnings == ["state_ttl has no effect on this query"]


def test_hint_names_the_time_that_is_too_early(db):
    for clauses, advice in {"UP TO 1": "Give UP TO a later", "AFTER 1 UP TO 2": "Leave out AFTER"}.items():
        error = refusal(db, f"SUBSCRIBE t {clauses}")
        assert error.sqlstate == "55000" and error.message_hint.startswith(advice)


def test_view_of_a_sequence(db):
    db.execute("CREATE SEQUENCE s; CREATE VIEW plain AS TABLE s")
    for source in ("s", "plain"):
        error = refusal(db, f"CREATE MATERIALIZED VIEW v AS TABLE {source}")
        assert error.sqlstate == "0A000" and error.message_primary.startswith("reading a sequence")


def test_storage_parameters_are_taken_as_postgres_takes_them(tidewell, postgres):
    for statement in (
        "CREATE TABLE t (n int) WITH (autovacuum_enabled = false, toast.vacuum_truncate, oids = false)",
        "ALTER TABLE t SET (autovacuum_vacuum_scale_factor = 0.01, parallel_workers = 4, fillfactor = 70)",
        "ALTER TABLE t SET (vacuum_index_cleanup = auto, log_autovacuum_min_duration = -1)",
        "ALTER TABLE t RESET (autovacuum_enabled, fillfactor)",
        "ALTER TABLE t SET (autovacuum_enabled = 7)",
        "ALTER TABLE t SET (fillfactor = 5)",
        "ALTER TABLE t SET (parallel_workers = many)",
        "ALTER TABLE t SET (autovacuum_enable = on)",
        "ALTER TABLE t SET (security_barrier)",
        "CREATE MATERIALIZED VIEW m WITH (fillfactor = 70, autovacuum_enabled = off) AS TABLE t",
        "CREATE VIEW v WITH (security_barrier = false, security_invoker = off) AS TABLE t",
        "ALTER VIEW v RESET (security_barrier, check_option)",
        "ALTER VIEW v SET (fillfactor = 70)",
    ):
        assert outcome(tidewell, statement).sqlstate == outcome(postgres, statement).sqlstate, statement


def test_tuning_settings_are_described_as_in_postgres(tidewell, postgres):
    query = """SELECT name, setting, unit, current_setting(name), vartype IN ('integer', 'real')
               FROM pg_settings WHERE name = ANY (%s) ORDER BY name COLLATE "C" """
    names = sorted(TUNING.keys() - {"deadlock_timeout"})  # The fixture changes it.
    assert tidewell.execute(query, [names]).fetchall() == postgres.execute(query, [names]).fetchall()
