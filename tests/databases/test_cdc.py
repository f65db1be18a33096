import random
import subprocess
import tomllib
from collections import Counter
from pathlib import Path

import psycopg
import pytest

from tests.support.postgres import ENVIRONMENT, programs
from tests.support.waiting import eventually, in_background

CASES = tomllib.loads(Path(__file__).with_name("cdc.toml").read_text())
TABLES = """SELECT quote_ident(relname) FROM pg_class
WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition"""
TWO_ROWS = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)"


def mirror(tidewell, upstream, tables="public.*", more=""):
    options = f"connector = 'postgres-cdc', url = '{upstream.url}', tables = '{tables}'{more}"
    tidewell.execute(f"CREATE SOURCE app WITH ({options})")
    tidewell.execute("FLUSH")


def options_for(upstream, table):
    return f"WITH (connector = 'postgres-cdc', url = '{upstream.url}', 'table-name' = '{table}')"


def assert_mirrored(tidewell, upstream, context=None):
    tidewell.execute("FLUSH")
    for (table,) in upstream.run(TABLES):
        got = tidewell.execute(f"SELECT x::text FROM app.{table} x")
        assert Counter(got) == Counter(upstream.run(f"SELECT x::text FROM {table} x")), (table, context)


@pytest.mark.both_profiles
@pytest.mark.parametrize("name", CASES)
def test_mirror_follows(name, tidewell, upstream):
    upstream.run(CASES[name]["schema"])
    mirror(tidewell, upstream)
    assert_mirrored(tidewell, upstream)
    for step in CASES[name]["steps"]:
        if isinstance(step, str):
            upstream.run(step)
        else:
            tidewell.execute("STOP JOB app")
            for statement in step:
                upstream.run(statement)
            tidewell.execute("START JOB app")
        assert_mirrored(tidewell, upstream, step)
    assert tidewell.execute("SELECT max(last_error) FROM tidewell.sources").fetchone() == (None,)
    tidewell.execute("DROP SOURCE app")
    assert (upstream.slots(), upstream.run("TABLE pg_publication")) == ([], [])


def test_tables_share_a_slot_that_goes_with_the_last(tidewell, upstream):
    upstream.run(f'{TWO_ROWS}; CREATE TABLE u (extra int, "Id" int PRIMARY KEY); INSERT INTO u VALUES (0, 1)')
    tidewell.execute(f"CREATE TABLE t (v text, id bigint PRIMARY KEY) {options_for(upstream, 'public.t')}")
    assert sorted(tidewell.execute("TABLE t")) == [("1", 1), ("2", 2)]
    assert upstream.slots() == []  # That was a preview.
    tidewell.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(v::int) FROM t")
    tidewell.execute("FLUSH")
    upstream.run("UPDATE t SET v = v + 10; ALTER TABLE t ADD ignored int")
    tidewell.execute(f"CREATE SOURCE u (id int PRIMARY KEY) {options_for(upstream, 'u')}")
    upstream.run("INSERT INTO u VALUES (0, 2); DELETE FROM t WHERE id = 1")
    tidewell.execute("FLUSH")
    assert tidewell.execute("SELECT (TABLE total), (SELECT sum(id) FROM u)").fetchone() == (12, 3)
    eventually(lambda: len(upstream.slots()) == 1)

    tidewell.execute("DROP TABLE t CASCADE")
    upstream.run("INSERT INTO u VALUES (0, 3)")
    tidewell.execute("FLUSH")
    assert tidewell.execute("SELECT sum(id) FROM u").fetchone() == (6,)
    assert upstream.run("SELECT tablename FROM pg_publication_tables") == [("u",)]
    tidewell.execute("DROP SOURCE u")
    assert (upstream.slots(), upstream.run("TABLE pg_publication")) == ([], [])


@pytest.mark.parametrize(
    ("change", "message", "repair"),
    [
        ("ALTER TABLE t DROP v", 'has no column "v"', "ALTER TABLE t ADD v int DEFAULT 5"),
        (
            "ALTER TABLE t ALTER v TYPE numeric",
            "is numeric there, and integer here",
            "ALTER TABLE t ALTER v TYPE int",
        ),
        ("ALTER TABLE t RENAME TO u", "public.t does not exist upstream", "ALTER TABLE u RENAME TO t"),
        (
            "ALTER TABLE t DROP CONSTRAINT t_pkey",
            "has no replica identity",
            "ALTER TABLE t ADD PRIMARY KEY (id)",
        ),
    ],
)
def test_pauses_until_repaired(change, message, repair, tidewell, upstream, trouble):
    upstream.run(TWO_ROWS)
    mirror(tidewell, upstream)
    upstream.run(change)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=message):
        tidewell.execute("FLUSH")
    assert message in trouble("sources", "failed")
    assert sorted(tidewell.execute("TABLE app.t")) == [(1, 1), (2, 2)]
    upstream.run(f"{repair}; INSERT INTO t VALUES (3, 3)")
    tidewell.execute("START JOB app")
    assert_mirrored(tidewell, upstream)


@pytest.mark.parametrize(
    "loss",
    [
        "SELECT pg_drop_replication_slot('{}')",
        "SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())",
    ],
)
def test_lost_changes_are_never_skipped(loss, tidewell, upstream, trouble):
    upstream.run(TWO_ROWS)
    mirror(tidewell, upstream)
    tidewell.execute("STOP JOB app")
    upstream.run("DELETE FROM t WHERE id = 1")
    eventually(lambda: not upstream.run("SELECT 1 FROM pg_replication_slots WHERE active"))
    upstream.run(loss.format(*upstream.slots()[0]))
    tidewell.execute("START JOB app")
    assert "changes were missed" in trouble("sources", "failed")
    tidewell.execute("ALTER TABLE app.t SET (\"slot.on-loss\" = 'snapshot')")
    assert_mirrored(tidewell, upstream)


def test_slot_moves_past_what_does_not_concern_it(tidewell, upstream):
    upstream.run(f"{TWO_ROWS}; CREATE TABLE unrelated (n int)")
    mirror(tidewell, upstream, "t")
    upstream.run("INSERT INTO unrelated SELECT generate_series(1, 1000)")
    ((end,),) = upstream.run("SELECT pg_current_wal_lsn()::text")
    query = (
        f"SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE database = current_database()"
    )
    eventually(lambda: upstream.run(query) == [(True,)])


@pytest.mark.parametrize("profile", ["stressed"])
def test_transaction_of_many_batches_is_one_tick(tidewell, upstream):
    upstream.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE unrelated (n int)")
    mirror(tidewell, upstream, "t")
    tidewell.execute("CREATE MATERIALIZED VIEW size AS SELECT count(*) FROM app.t")
    tidewell.execute("CREATE SUBSCRIPTION sizes FROM size")
    upstream.run("INSERT INTO unrelated VALUES (1)")  # The position moves, with nothing to deliver.
    idle = "SELECT 1 FROM pg_stat_replication WHERE sent_lsn >= pg_current_wal_flush_lsn()"
    eventually(lambda: upstream.run(idle))
    upstream.run("INSERT INTO t SELECT generate_series(1, 50)")
    assert next(size for _, _, size in tidewell.cursor().stream("SUBSCRIBE sizes") if size) == 50


def test_job_of_a_temporary_table_as_a_role_that_is_no_superuser(tidewell, upstream):
    role = "table_owner"
    upstream.run(f"""CREATE ROLE {role} LOGIN REPLICATION; GRANT CREATE ON DATABASE {upstream.name} TO {role};
        {TWO_ROWS}; ALTER TABLE t OWNER TO {role}""")
    tidewell.execute(f"""
        CREATE TEMPORARY TABLE t (id INT, v INT, PRIMARY KEY (id) NOT ENFORCED) WITH (
          'connector' = 'postgres-cdc', 'hostname' = '{upstream.server.host}',
          'port' = '{upstream.server.port}',
          'username' = '{role}', 'database-name' = '{upstream.name}', 'schema-name' = 'public',
          'table-name' = 't', 'slot.name' = 'mine', 'decoding.plugin.name' = 'pgoutput');
        CREATE TABLE doubled AS SELECT id, 2 * v FROM t""")
    tidewell.execute("FLUSH")
    upstream.run("DELETE FROM t WHERE id = 1; UPDATE t SET v = 4")
    tidewell.execute("FLUSH")
    assert tidewell.execute("TABLE doubled").fetchall() == [(2, 8)]
    assert upstream.slots()[0][0].startswith("mine_")
    tidewell.execute("DROP TABLE doubled")
    eventually(lambda: upstream.slots() == [])


def test_reconnects_and_hides_its_password(tidewell_server, tidewell, upstream, trouble):
    upstream.run(TWO_ROWS)
    mirror(tidewell, upstream, more=", password = 'hunter2'")
    upstream.run("CREATE TABLE unrelated AS SELECT 1; DROP TABLE unrelated")
    upstream.stop()  # It waits until its sender has been answered.
    try:
        shown = trouble("sources", "retrying")
    finally:
        upstream.server.start()
    upstream.run("UPDATE t SET v = 7")
    assert_mirrored(tidewell, upstream)
    for query in ("TABLE tidewell.sources", "SELECT reloptions FROM pg_class", "EXPLAIN TABLE app.t"):
        shown += str(tidewell.execute(query).fetchall())
    assert "hunter2" not in shown + tidewell_server.output


def test_refusals(tidewell, upstream):
    upstream.run(
        f"{TWO_ROWS}; CREATE TABLE bare (n int); CREATE SCHEMA s; CREATE TABLE s.t (id int PRIMARY KEY)"
    )
    for tables, message in [
        ("public.*", "public.bare has no replica identity"),
        ("t, nope*", "no upstream table matches 'nope"),
        ("*.t", "would have the same name"),
    ]:
        with pytest.raises(psycopg.Error, match=message):
            mirror(tidewell, upstream, tables)
    for columns, message in [
        ("id int, v int", r"say only \(id\)"),
        ("id int, v int PRIMARY KEY", r"\(v\) is not a key"),
        ("id int PRIMARY KEY, v date", 'column "v": invalid input syntax for type date'),
    ]:
        tidewell.execute(f"CREATE SOURCE t ({columns}) {options_for(upstream, 't')}")
        with pytest.raises(psycopg.Error, match=message):
            tidewell.execute("FLUSH")
        tidewell.execute("DROP SOURCE t")
    for url, message in [
        ("postgresql://me:hunter2/x@127.0.0.1/db", "is not of the form"),
        ("jdbc:oracle://me:hunter2@127.0.0.1/db", "is not supported"),
        ("postgresql://me:hunter2@127.0.0.1/db?colour=red", 'parameter "colour" is not supported'),
    ]:
        with pytest.raises(psycopg.Error, match=message) as caught:
            tidewell.execute(
                f"CREATE TABLE t (n int) WITH (connector = 'postgres-cdc', url = '{url}', 'table-name' = 't')"
            )
        assert "hunter2" not in str(caught.value)
    assert (upstream.slots(), upstream.run("TABLE pg_publication")) == ([], [])


BALANCES = """
SELECT (SELECT sum(abalance) FROM {0}pgbench_accounts) accounts,
  (SELECT sum(tbalance) FROM {0}pgbench_tellers) tellers,
  (SELECT sum(bbalance) FROM {0}pgbench_branches) branches,
  coalesce(sum(delta), 0) history, count(*) transactions
FROM {0}pgbench_history"""


def test_balances_agree_at_every_tick_under_pgbench_and_kills(tidewell_server, upstream):
    pgbench, chance = [programs() / "pgbench", "-n"], random.Random(6)
    subprocess.run([*pgbench, "-i", "-q", upstream.url], env=ENVIRONMENT, check=True, capture_output=True)
    upstream.run("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
    command = [*pgbench, "-c2", "-R400", "-T100", "--random-seed=6", upstream.url]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as load:
        try:
            with tidewell_server.connect() as tidewell:
                options = f"connector = 'postgres-cdc', url = '{upstream.url}', tables = 'public.*'"
                tidewell.execute(f"CREATE SOURCE app WITH ({options})")
                tidewell.execute(f"CREATE MATERIALIZED VIEW balances AS {BALANCES.format('app.')}")
                tidewell.execute("CREATE SUBSCRIPTION every_tick FROM balances")
            eventually(upstream.slots)
            for _ in range(5):  # The first is during the snapshot.
                tidewell_server.restart(kill=True)
                with tidewell_server.connect() as tidewell:
                    count = "SELECT transactions FROM balances"
                    goal = upstream.run("SELECT count(*) FROM pgbench_history")[0][0] + chance.randint(1, 60)
                    eventually(lambda: tidewell.execute(count).fetchone()[0] >= goal)  # noqa: B023
        finally:
            load.terminate()
    eventually(lambda: not upstream.run("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    with tidewell_server.connect() as tidewell:
        tidewell.execute("FLUSH")
        (final,) = upstream.run(BALANCES.format(""))
        assert tidewell.execute("TABLE balances").fetchall() == [final]
        states = []
        for _, diff, *state in tidewell.cursor().stream("SUBSCRIBE every_tick"):
            states += [state] if diff > 0 and state[0] is not None else []
            if tuple(state) == final:
                break
    assert len(states) >= 5
    assert all(len(set(state[:4])) == 1 for state in states)
    assert [state[4] for state in states] == sorted({state[4] for state in states})


def test_snapshot_waits_for_open_transactions_without_blocking_drop(tidewell, upstream):
    upstream.run(TWO_ROWS)
    with psycopg.connect(upstream.url) as open_transaction:
        open_transaction.execute("INSERT INTO t VALUES (3, 3)")
        tidewell.execute(f"CREATE SOURCE t (id int PRIMARY KEY) {options_for(upstream, 't')}")
        eventually(upstream.slots)
        tidewell.execute("DROP SOURCE t")
        assert upstream.slots() == []
        started = in_background(mirror, tidewell, upstream)
        eventually(upstream.slots)
    started.result()
    assert_mirrored(tidewell, upstream)


def test_no_row_arrives_from_a_transaction_that_changes_a_type(tidewell, upstream, trouble):
    upstream.run(TWO_ROWS)
    mirror(tidewell, upstream)
    upstream.run("UPDATE t SET v = 7")  # The stream describes a table only before its first change.
    assert_mirrored(tidewell, upstream)
    upstream.run("INSERT INTO t VALUES (3, 3); ALTER TABLE t ALTER v TYPE numeric USING v / 2.0")
    assert "is numeric there" in trouble("sources", "failed")
    assert sorted(tidewell.execute("TABLE app.t")) == [(1, 7), (2, 7)]


def test_slot_is_dropped_after_an_outage_and_a_restart(tidewell_server, tidewell, upstream):
    upstream.run(f"{TWO_ROWS}; CREATE TABLE u (id int PRIMARY KEY)")
    mirror(tidewell, upstream)
    tidewell.execute("STOP JOB app")
    upstream.stop()
    try:
        tidewell.execute("DROP SOURCE app")
        tidewell_server.kill()
    finally:
        upstream.server.start()
    assert len(upstream.slots()) == 1
    tidewell_server.start()
    eventually(lambda: (upstream.slots(), upstream.run("TABLE pg_publication")) == ([], []))


def test_a_paused_copy_leaves_the_slot_to_its_original(tidewell_server, tidewell, upstream):
    upstream.run(TWO_ROWS)
    mirror(tidewell, upstream)
    (slot,) = upstream.slots()
    for paused, statement in [(True, "DROP SOURCE app"), (False, "FLUSH")]:
        tidewell_server.rules["paused"] = paused
        tidewell_server.restart()
        with tidewell_server.connect() as db:
            db.execute(statement)
    tidewell_server.stop()  # It waits for any clean-up that has begun.
    assert upstream.slots() == [slot]
