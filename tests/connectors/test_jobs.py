"""Sources, sinks and jobs, with the connectors that need no other system."""

import psycopg
import pytest

from tests.support.waiting import eventually

NUMBERS = """WITH (connector = 'datagen', 'rows-per-second' = '{rate}', 'fields.n.kind' = 'sequence',
                   'fields.n.start' = '1', 'fields.n.end' = '{end}')"""


def numbers(end, rate=1_000_000):
    return NUMBERS.format(end=end, rate=rate)


def rows(db, query):
    return db.execute(query).fetchall()


def notices_of(db):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    return notices


def printed(server):
    return [line for line in server.output.splitlines() if line[:3] in ("+I[", "-U[", "+U[", "-D[")]


@pytest.mark.both_profiles
def test_a_table_is_previewed_until_a_view_reads_it(tidewell):
    tidewell.execute(f"CREATE TABLE t (n int, twice AS n * 2) {numbers(40)}")
    assert rows(tidewell, "SELECT count(*), sum(twice) FROM t") == [(40, 1640)]
    assert rows(tidewell, "SELECT n FROM t LIMIT 2") == [(1,), (2,)]
    assert rows(tidewell, "SELECT * FROM tidewell.sources") == []
    tidewell.execute("CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM t; FLUSH")
    assert rows(tidewell, "SELECT * FROM v") == [(820,)]
    eventually(lambda: rows(tidewell, "SELECT state, rows FROM tidewell.sources") == [("finished", 40)])


def test_a_subscription_starts_a_table(tidewell):
    tidewell.execute(f"CREATE TABLE t (n int) {numbers(3)}")
    tidewell.execute("DECLARE c CURSOR WITH HOLD FOR SUBSCRIBE t")
    tidewell.execute("FLUSH")
    assert [rows(tidewell, "FETCH 1 c")[0][2] for _ in range(3)] == [1, 2, 3]


def test_a_seed_fixes_the_rows_however_they_are_batched(tidewell):
    columns = "(a int, b varchar(5), c numeric(6, 2), d boolean, e float8, f bytea, g smallint)"
    options = "connector = 'datagen', seed = 7, 'number-of-rows' = 60, 'fields.g.null-rate' = 0.5"
    options += ", 'fields.a.min' = -3, 'fields.a.max' = 3"
    tidewell.execute(f"CREATE SOURCE slow {columns} WITH ({options}, 'rows-per-second' = 400)")
    tidewell.execute(f"CREATE TABLE fast {columns} WITH ({options}); FLUSH")
    assert rows(tidewell, "TABLE slow") == rows(tidewell, "TABLE fast")
    summary = (
        "SELECT min(a), max(a), max(length(b)), count(g) BETWEEN 15 AND 45, count(DISTINCT c) > 50 FROM slow"
    )
    assert rows(tidewell, summary) == [(-3, 3, 5, True, True)]


def test_rows_and_arrays_are_generated(tidewell):
    tidewell.execute("""
        CREATE TABLE t (buyer ROW<name STRING, paid DECIMAL(4, 2), `in` ROW<n INT>>, tags ARRAY<INT>) WITH (
            'connector' = 'datagen', 'number-of-rows' = '50', 'seed' = '1',
            'fields.buyer.name.length' = '4',
            'fields.buyer.in.n.min' = '7', 'fields.buyer.in.n.max' = '7', 'fields.buyer.paid.max' = '9',
            'fields.tags.length' = '2', 'fields.tags.element.min' = '1', 'fields.tags.element.max' = '2')""")
    buyers = "SELECT DISTINCT length(buyer.name), buyer.paid <= 9, scale(buyer.paid), (buyer).in.n FROM t"
    assert rows(tidewell, buyers) == [(4, True, 2, 7)]
    assert rows(tidewell, "SELECT DISTINCT tags FROM t ORDER BY 1") == [
        ([a, b],) for a in (1, 2) for b in (1, 2)
    ]


def test_a_script_of_temporary_tables_outlives_its_session_and_crashes(tidewell_server):
    with tidewell_server.connect() as db:
        notices = notices_of(db)
        db.execute(f"CREATE TEMPORARY TABLE s (n int) {numbers(3000, rate=4000)}")
        db.execute("CREATE TABLE copied (n int); INSERT INTO copied SELECT n FROM s")
        db.execute("CREATE TABLE totals AS SELECT n % 3 AS k, count(*), sum(n) FROM s GROUP BY 1")
        assert notices == ['started the continuous job "copied"', 'started the continuous job "totals"']
    for least in (1, 1000):
        with tidewell_server.connect() as db:
            eventually(lambda least=least: rows(db, "SELECT count(*) FROM copied")[0][0] >= least)
        tidewell_server.restart(kill=True)
    with tidewell_server.connect() as db:
        db.execute("FLUSH")
        assert rows(db, "TABLE copied") == [(n,) for n in range(1, 3001)]
        expected = rows(db, "SELECT n % 3, count(*), sum(n) FROM copied GROUP BY 1 ORDER BY 1")
        assert rows(db, "SELECT * FROM totals ORDER BY 1") == expected
        eventually(
            lambda: (
                [row[:2] for row in rows(db, "SHOW JOBS")] == [("copied", "finished"), ("totals", "finished")]
            )
        )
        assert rows(db, "SELECT relname FROM pg_class WHERE oid >= 16384 AND relkind <> 'i' ORDER BY 1") == [
            ("copied",),
            ("totals",),
        ]
        db.execute("DROP TABLE copied; DROP JOB totals")
        assert rows(db, "SHOW JOBS") == rows(db, "TABLE tidewell.sources") == []


@pytest.mark.both_profiles
@pytest.mark.parametrize("key", ["", ", PRIMARY KEY (k)"])
def test_a_job_keeps_a_table_equal_to_its_query(tidewell, key):
    query = "SELECT k, count(*) FROM t GROUP BY k" if key else "SELECT k, v / 10 FROM t"
    tidewell.execute(
        "CREATE TABLE t (k int, v int); INSERT INTO t SELECT n % 5, n FROM generate_series(1, 40) n"
    )
    tidewell.execute(f"CREATE TABLE out (k int, v bigint{key}); CREATE JOB j AS INSERT INTO out {query}")
    for write in (
        "",
        "DELETE FROM t WHERE v % 3 = 0 OR k = 1;",
        "UPDATE t SET k = k + 1 WHERE v > 20;",
        "TRUNCATE t;",
    ):
        if write:
            tidewell.execute(f"{write} FLUSH")
        assert sorted(rows(tidewell, "TABLE out")) == sorted(rows(tidewell, query))


def test_print_shows_updates_as_pairs(tidewell, tidewell_server):
    tidewell.execute("CREATE TABLE t (k text, ok boolean); INSERT INTO t VALUES ('a', true)")
    tidewell.execute(
        "CREATE SINK p AS SELECT k, count(*), bool_and(ok) FROM t GROUP BY k WITH (connector = 'print')"
    )
    assert printed(tidewell_server) == ["+I[a, 1, true]"]
    tidewell.execute(
        "INSERT INTO t VALUES ('a', false), (NULL, NULL); FLUSH; DELETE FROM t WHERE k = 'a'; FLUSH"
    )
    assert printed(tidewell_server)[1:] == [
        "-U[a, 1, true]",
        "+U[a, 2, false]",
        "+I[null, 1, null]",
        "-D[a, 2, false]",
    ]


def test_rows_reach_a_sink_in_order_and_only_on_commit(tidewell, tidewell_server):
    tidewell.execute("CREATE TABLE p (n int) WITH (connector = 'print')")
    tidewell.execute("BEGIN; INSERT INTO p VALUES (0); ROLLBACK")
    assert tidewell.execute("INSERT INTO p VALUES (%s), (1), (2)", [3]).statusmessage == "INSERT 0 3"
    tidewell.execute("INSERT INTO p VALUES (9); INSERT INTO p VALUES (8)")
    tidewell.execute(
        "CREATE TABLE t (n int) WITH (append_only = true); INSERT INTO t VALUES (7), (5), (6), (5)"
    )
    assert tidewell.execute("INSERT INTO p SELECT n FROM t").statusmessage == "INSERT 0 4"
    assert printed(tidewell_server) == [f"+I[{n}]" for n in (3, 1, 2, 9, 8, 7, 5, 6, 5)]
    assert [row[0] for row in rows(tidewell, "SHOW JOBS")] == ["p"]


def test_the_last_row_for_a_key_wins(tidewell):
    tidewell.execute(
        """CREATE TABLE t (k int, v int) WITH (append_only = true);
            CREATE TABLE last (k int PRIMARY KEY, v int)"""
    )
    tidewell.execute(
        "CREATE JOB j AS INSERT INTO last TABLE t; INSERT INTO t VALUES (1, 9), (1, 2), (2, 1), (2, 3); FLUSH"
    )
    assert rows(tidewell, "TABLE last") == [(1, 2), (2, 3)]


def test_the_setting_overrides_the_rule(tidewell):
    tidewell.execute(
        f"CREATE TEMPORARY TABLE s (n int) {numbers(3)}; CREATE TABLE a (n int); CREATE TABLE b (n int)"
    )
    tidewell.execute(
        """SET tidewell.continuous = off; INSERT INTO a TABLE s; RESET tidewell.continuous;
            INSERT INTO b TABLE a"""
    )
    assert rows(tidewell, "SHOW JOBS") == []
    tidewell.execute("SET tidewell.continuous = on; CREATE TABLE c AS TABLE a")
    tidewell.execute("INSERT INTO a VALUES (4); ALTER TABLE c RENAME TO d; FLUSH")
    assert rows(tidewell, "SELECT (SELECT count(*) FROM b), (SELECT count(*) FROM d)") == [(3, 4)]
    assert [row[:3] for row in rows(tidewell, "SHOW JOBS")] == [("d", "running", "d")]


def test_a_job_stops_pauses_and_goes_on_from_where_it_was(tidewell_server):
    db = tidewell_server.connect()
    db.execute(
        """CREATE TABLE t (n int); CREATE TABLE out (n int); CREATE JOB j
            AS INSERT INTO out SELECT 12 / n FROM t"""
    )
    db.execute("INSERT INTO t VALUES (1); FLUSH; STOP JOB j")
    db.execute("INSERT INTO t VALUES (2); FLUSH")
    assert rows(db, "SELECT state, lag > '0', (TABLE out) FROM tidewell.jobs") == [("stopped", True, 12)]
    db.execute("START JOB j; INSERT INTO t VALUES (3); FLUSH; INSERT INTO t VALUES (0), (4)")
    with pytest.raises(
        psycopg.errors.ObjectNotInPrerequisiteState, match="job j is paused: division by zero"
    ):
        db.execute("FLUSH")
    assert sorted(rows(db, "TABLE out")) == [(4,), (6,), (12,)]
    tidewell_server.rules["paused"] = True
    tidewell_server.restart()
    db = tidewell_server.connect()
    db.execute("DELETE FROM t WHERE n IN (0, 1); FLUSH")
    assert rows(db, "SELECT state, (SELECT count(*) FROM out WHERE n = 12) FROM tidewell.jobs") == [
        ("paused", 1)
    ]
    tidewell_server.rules["paused"] = False
    tidewell_server.restart()
    assert sorted(rows(tidewell_server.connect().execute("FLUSH").connection, "TABLE out")) == [
        (3,),
        (4,),
        (6,),
    ]


def test_a_paused_job_can_be_told_to_skip_its_failing_rows(tidewell):
    tidewell.execute(f"CREATE TEMPORARY TABLE s (n int) {numbers(3)}")
    tidewell.execute("CREATE TABLE out AS SELECT 6 / (n - 1) AS share FROM s")
    eventually(lambda: rows(tidewell, "SELECT state FROM tidewell.jobs") == [("paused",)])
    tidewell.execute("ALTER JOB out SET (on_error = 'skip'); FLUSH")
    assert rows(tidewell, "TABLE out") == [(6,), (3,)]


def test_a_job_past_its_max_lag_fails(tidewell):
    tidewell.execute(
        "CREATE TABLE t (n int); CREATE SINK k FROM t WITH (connector = 'blackhole', max_lag = '50 ms')"
    )
    tidewell.execute("STOP JOB k")
    tidewell.execute("INSERT INTO t VALUES (1)")
    tidewell.execute("SELECT pg_sleep(0.1); START JOB k")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="max_lag"):
        tidewell.execute("FLUSH")


def test_rows_that_break_constraints_cost_only_themselves(tidewell):
    tidewell.execute(f"CREATE SOURCE s (n int CHECK (n <> 2), share AS 10 / (n - 4)) {numbers(5)}; FLUSH")
    assert rows(tidewell, "SELECT n FROM s") == [(1,), (3,), (5,)]
    assert rows(tidewell, "SELECT relation, kind, message, row FROM tidewell.errors") == [
        ("s", "decode", 'new row for relation "s" violates check constraint "s_n_check"', "(2)"),
        ("s", "decode", "division by zero", "(4)"),
    ]


def test_a_bounded_source_closes_its_windows_into_an_append_sink(tidewell, tidewell_server):
    tidewell.execute(f"""
        CREATE TEMPORARY TABLE s (n int, seen AS PROCTIME(), ts
            AS timestamp '2027-01-01' + n * interval '1 second',
                                  WATERMARK FOR ts AS ts) {numbers(25, rate=200)};
        CREATE TEMPORARY TABLE p (second int, n bigint) WITH (connector = 'print',
            'changelog.mode' = 'append');
        INSERT INTO p SELECT extract(second FROM window_start), count(*) FROM TUMBLE(s, ts,
            INTERVAL '10' SECOND)
        GROUP BY window_start, window_end;
        FLUSH""")
    assert sorted(printed(tidewell_server)) == ["+I[0, 9]", "+I[10, 10]", "+I[20, 6]"]


REFUSALS = [
    ("CREATE TABLE x (n int) WITH (connector = 'pigeon')", "0A000", 'connector "pigeon"'),
    ("CREATE TABLE x (n int) WITH (connector = 'datagen', 'rows-per-secnd' = 1)", "22023", "rows-per-second"),
    ("CREATE TABLE x (n int) WITH (connector = 'datagen', 'fields.m.min' = 1)", "42703", '"m"'),
    (
        "CREATE TABLE x (n int) WITH (connector = 'datagen', seed = SECRET nope)",
        "42704",
        "TIDEWELL_SECRET_NOPE",
    ),
    ("CREATE TABLE x (n int) WITH (history = SECRET nope)", "22023", "SECRET nope"),
    ("CREATE TABLE x (n int METADATA FROM 'offset') WITH (connector = 'datagen')", "42P16", "no metadata"),
    ("CREATE TABLE x (n int METADATA)", "42P16", "only a connector table"),
    ("CREATE TABLE x (n int UNIQUE) WITH (connector = 'datagen')", "0A000", "unique index"),
    (
        "CREATE TABLE x (n int) WITH (connector = 'print', 'changelog.mode' = 'upsert')",
        "42P16",
        "primary key",
    ),
    ("CREATE SOURCE x (n int) WITH (connector = 'print')", "42809", "cannot be read"),
    ("CREATE SOURCE x (n int) WITH (history = '0')", "22023", '"connector" is required'),
    ("CREATE SOURCE x WITH (connector = 'datagen')", "0A000", "without columns"),
    ("SELECT * FROM hole", "42809", "cannot be read"),
    ("INSERT INTO s VALUES (1)", "42809", "cannot write to source"),
    ("DELETE FROM hole", "42809", "connector table"),
    ("TRUNCATE s", "42809", "connector table"),
    ("COPY hole FROM STDIN", "42809", "connector table"),
    ("INSERT INTO hole VALUES (1) RETURNING n", "0A000", "RETURNING"),
    ("INSERT INTO log SELECT count(*) FROM s GROUP BY n", "0A000", "GROUP BY updates"),
    ("INSERT INTO log SELECT n FROM t", "0A000", "table t, which is not append-only"),
    ("CREATE JOB x AS INSERT INTO t VALUES (1)", "0A000", "query over tables"),
    ("CREATE JOB x WITH (max_lagg = '1 h') AS INSERT INTO t TABLE s", "22023", "max_lag"),
    ("CREATE JOB j AS INSERT INTO t TABLE s", "42710", "already exists"),
    ("DROP TABLE t", "2BP01", "job j depends on table t"),
    ("ALTER TABLE hole ADD COLUMN m int", "55006", "job j writes to it"),
    ("ALTER TABLE hole SET (connector = 'print')", "0A000", "changing"),
    ("DROP JOB x", "42704", 'job "x" does not exist'),
    ("DROP SINK t", "42809", "not a sink"),
    ("STOP JOB t", "42704", "does not exist"),
    ("BEGIN; INSERT INTO t VALUES (1); FLUSH", "25001", "has written"),
    ("SET ROLE ann; CREATE TABLE x (n int) WITH (connector = 'print')", "42501", "superuser"),
    ("SET ROLE ann; SET tidewell.continuous = on; INSERT INTO t TABLE t", "42501", "superuser"),
    *((f"SET ROLE ann; {each}", "42501", "") for each in ("STOP JOB j", "DROP JOB j", "SHOW JOBS", "FLUSH")),
]


def test_what_cannot_work_is_refused(tidewell):
    tidewell.execute(f"""
        CREATE TABLE t (n int); CREATE SOURCE s (n int) {numbers(1)};
        CREATE TABLE hole (n int) WITH (connector = 'blackhole'); CREATE JOB j AS INSERT INTO hole TABLE t;
        CREATE TABLE log (n int) WITH (connector = 'print', 'changelog.mode' = 'append');
        CREATE ROLE ann; GRANT ALL ON t TO ann; GRANT ALL ON SCHEMA public TO ann""")
    for statement, state, words in REFUSALS:
        with pytest.raises(psycopg.Error) as caught:
            tidewell.execute(statement)
        assert (caught.value.sqlstate, words in str(caught.value)) == (state, True), (
            f"{statement}: {caught.value}"
        )
        tidewell.execute("ROLLBACK")
    tidewell.execute("DROP JOB IF EXISTS x; DROP TABLE t CASCADE; DROP SOURCE s; DROP SINK hole")
    assert rows(tidewell, "SHOW JOBS") == []


def test_named_subscriptions_are_listed(tidewell):
    tidewell.execute(
        """CREATE TABLE t (n int); CREATE SUBSCRIPTION s FROM t; CREATE SINK k FROM t
            WITH (connector = 'blackhole')"""
    )
    tidewell.execute("INSERT INTO t VALUES (1)")
    assert rows(tidewell, "SELECT name, relation, acknowledged, lag > '0' FROM tidewell.subscriptions") == [
        ("s", "t", None, True)
    ]


@pytest.mark.parametrize("format", ["csv", "json"])
def test_a_job_decodes_only_the_columns_that_something_reads(tidewell, tmp_path, format):
    records = [(1, 10, 1, "never"), (2, "many", 1, "2027-01-01"), (3, 30, 0, "2027-01-01")]
    lines = {
        "csv": "{},{},{},{}\n",
        "json": '{{"id": {}, "n": "{}", "checked": {}, "unread": "{}"}}\n',
    }
    (path := tmp_path / "rows").write_text("".join(lines[format].format(*each) for each in records))
    tidewell.execute(f"""
        CREATE TEMP TABLE given (id int, n int, checked int CHECK (checked > 0), unread date, twice AS 2 * n)
        WITH (connector = 'filesystem', path = '{path}', format = '{format}');
        CREATE TABLE kept AS SELECT id, twice FROM given""")
    tidewell.execute("FLUSH")
    assert rows(tidewell, "TABLE kept") == [(1, 20)]
    assert rows(tidewell, "SELECT count(*) FROM tidewell.errors") == [(2,)]
