import random
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import psycopg
import pytest

from tests.support.server import Server
from tests.support.waiting import eventually

TEXTS = ["", "NULL", "it's", "\\", "\\'; DROP TABLE x; --", '"{a,b}"', "%s $1 ?", "line\n\ttab", "é😀", None]


def jdbc(other, table, more=""):
    return f"WITH (connector = 'jdbc', url = '{other.url}', 'table-name' = '{table}'{more})"


def is_mysql(other):
    return "mysql" in other.url


def rows(tidewell, query):
    tidewell.execute("FLUSH")
    return Counter(tidewell.execute(query))


@pytest.mark.both_profiles
def test_values_go_there_and_back(tidewell, other):
    binary, moment = ("blob", "datetime(6)") if is_mysql(other) else ("bytea", "timestamp")
    columns = (
        'id bigint PRIMARY KEY, "a %s ""b" text, ok bool, n numeric(8, 2), f float8, d date, ts {}, y {}'
    )
    other.run(f'CREATE TABLE "Odd name" ({columns.format(moment, binary)}, tz {moment})')
    columns = columns.format("timestamp", "bytea") + ", tz timestamptz"
    tidewell.execute(f"CREATE TABLE here ({columns})")
    name = "Odd name" if is_mysql(other) else '"Odd name"'
    tidewell.execute(f"CREATE TABLE there ({columns}) {jdbc(other, name)}")
    tidewell.execute("CREATE JOB j AS INSERT INTO there SELECT * FROM here")
    when = datetime(2024, 2, 29, 1, 2, 3, 4)
    given = [
        (
            2**62 + at,
            text,
            at % 2 == 0,
            Decimal(at) / 4,
            1e100 / (at + 1),
            date(1999, 1, 2),
            when,
            b"\0\xff'\\",
        )
        for at, text in enumerate(TEXTS * 3)
    ] + [(0, *[None] * 7)]
    tidewell.cursor().executemany(f"INSERT INTO here VALUES ({'%s, ' * 8}'2020-01-01 05:00+02')", given)
    tidewell.execute(f"DELETE FROM here WHERE id = {given.pop(1)[0]}")
    assert rows(tidewell, "TABLE there") == rows(tidewell, "TABLE here")
    assert Counter(other.run('SELECT * FROM "Odd name"')) == Counter(
        (*row, datetime(2020, 1, 1, 3)) for row in given
    )


def test_each_result_arrives_once_across_kills_and_outages(tidewell_server, other):
    other.run("CREATE TABLE appended (id int, k int)")
    other.run("CREATE TABLE totals (k int PRIMARY KEY, n bigint)")
    other.run("CREATE TABLE changes (k int, n bigint, tw_diff bigint)")
    other.run("CREATE TABLE names (k int, name text)")
    other.run("INSERT INTO names VALUES " + ", ".join(f"({k}, 'n{k}')" for k in range(7)))
    other.run("CREATE TABLE named (id int, name text)")
    with tidewell_server.connect() as tidewell:
        tidewell.execute(f"""
            CREATE TABLE events (id int, k int) WITH (append_only = true);
            CREATE MATERIALIZED VIEW odd AS SELECT k, count(*) n FROM events GROUP BY k
              HAVING count(*) % 2 = 1;
            CREATE SINK appended FROM events {jdbc(other, "appended")};
            CREATE TABLE totals (k int PRIMARY KEY, n bigint) {jdbc(other, "totals")};
            INSERT INTO totals SELECT * FROM odd;
            CREATE SINK changes FROM odd {jdbc(other, "changes", ", 'changelog.mode' = 'retract'")};
            CREATE TABLE names (k int, name text) {jdbc(other, "names")};
            CREATE SINK named AS SELECT id, name FROM events e
              JOIN names FOR SYSTEM_TIME AS OF PROCTIME() AS n ON n.k = e.k {jdbc(other, "named")}""")
    chance, events = random.Random(6), []
    for round in range(5):
        with tidewell_server.connect() as tidewell:
            for step in range(chance.randint(8, 20)):
                if (round, step) == (2, 4):
                    other.stop()
                events.append((len(events), chance.randrange(7)))
                tidewell.execute("INSERT INTO events VALUES (%s, %s)", events[-1])
            if round == 2:
                retrying = "SELECT count(*) FROM tidewell.jobs WHERE state = 'retrying'"
                try:
                    eventually(lambda: tidewell.execute(retrying).fetchone()[0] > 0)  # noqa: B023
                finally:
                    other.server.start()
            elif round % 2:
                tidewell.execute("FLUSH")
                events.append((len(events), 0))
                tidewell.execute("INSERT INTO events VALUES (%s, %s)", events[-1])
        tidewell_server.restart(kill=True)
    with tidewell_server.connect() as tidewell:
        odd = rows(tidewell, "TABLE odd")
        assert Counter(other.run("SELECT * FROM appended")) == Counter(events)
        assert Counter(other.run("SELECT * FROM named")) == Counter((id, f"n{k}") for id, k in events)
        assert Counter(other.run("SELECT * FROM totals")) == odd
        sums = other.run("SELECT k, n, sum(tw_diff) FROM changes GROUP BY k, n HAVING sum(tw_diff) <> 0")
        assert {(k, n): total for k, n, total in sums} == odd
        assert other.run("SELECT k FROM changes GROUP BY k, n, tw_diff HAVING count(*) > 1") == []
        tidewell.execute("DROP TABLE totals; DROP SINK changes")
        assert other.run("SELECT count(*) FROM tidewell_progress") == [(2,)]


def test_sink_waits_for_a_table_that_fits(tidewell, other, trouble):
    tidewell.execute("CREATE TABLE here (k int PRIMARY KEY, v text); INSERT INTO here VALUES (1, 'long')")
    tidewell.execute(f"CREATE TABLE there (LIKE here INCLUDING ALL) {jdbc(other, 't')}")
    tidewell.execute("CREATE JOB j AS INSERT INTO there SELECT * FROM here")
    widen = "MODIFY v text" if is_mysql(other) else "ALTER v TYPE text"
    for message, repair in [
        ("table t does not exist", "CREATE TABLE t (k int)"),
        ('has no column "v"', "ALTER TABLE t ADD v varchar(2)"),
        ("upserts need a primary key", "ALTER TABLE t ADD PRIMARY KEY (k)"),
        ("too long", f"ALTER TABLE t {widen}"),
    ]:
        eventually(lambda: message in trouble("jobs", "retrying"))  # noqa: B023
        other.run(repair)
        tidewell.execute("STOP JOB j")
        tidewell.execute("START JOB j")
    tidewell.execute("FLUSH")
    assert other.run("SELECT * FROM t") == [(1, "long")]


@pytest.mark.both_profiles
def test_lookup_joins_what_is_there_when_a_row_arrives(tidewell, other):
    other.run("CREATE TABLE rates (code varchar(40), day int, rate int)")
    other.run(
        "INSERT INTO rates VALUES ('a', 1, 10), ('a', 1, 11), ('A', 1, 12), ('it''s', 2, 0), (NULL, 1, 5)"
    )
    tidewell.execute(f"""
        CREATE TABLE orders (id serial, code text, day bigint) WITH (append_only = true);
        INSERT INTO orders (code, day) VALUES ('a', 1), ('a', 1 << 30), (NULL, 1);
        CREATE TABLE rates (code varchar(40), day int, rate int, twice AS rate * 2) {jdbc(other, "rates")}""")
    join = """SELECT id, r.twice, s.rate FROM orders o
        LEFT JOIN rates {0} AS r ON r.code = o.code AND r.day = o.day AND r.rate <> 11
        LEFT JOIN rates {0} AS s ON s.rate = r.rate + 1"""
    tidewell.execute(f"CREATE MATERIALIZED VIEW priced AS {join.format('FOR SYSTEM_TIME AS OF PROCTIME()')}")
    expected = rows(tidewell, join.format(""))
    assert (
        rows(tidewell, "TABLE priced") == expected == Counter([(1, 20, 11), (2, None, None), (3, None, None)])
    )

    other.run("UPDATE rates SET rate = rate + 1")
    codes = ["a", "A", "it's", *TEXTS] * 3
    tidewell.execute(
        "INSERT INTO orders (code, day) SELECT unnest(%s::text[]), d FROM generate_series(1, 2) d", [codes]
    )
    expected += rows(tidewell, join.format("") + " WHERE id > 3")
    assert rows(tidewell, "TABLE priced") == expected
    sources = tidewell.execute("SELECT name, position, state FROM tidewell.sources").fetchall()
    assert sources == [("rates", "looked up by priced", "running")]


def test_lookup_rows_wait_out_an_outage_and_a_kill(tidewell_server, tidewell, upstream, trouble):
    upstream.run(
        "CREATE TABLE names (id uuid PRIMARY KEY, name text); INSERT INTO names VALUES (md5('')::uuid, 'x')"
    )
    tidewell.execute(f"""
        CREATE TABLE events (id text) WITH (append_only = true);
        CREATE TABLE names (id text PRIMARY KEY, name text)
          {jdbc(upstream, "names", ", password = 'hunter2'")};
        CREATE MATERIALIZED VIEW named AS SELECT name, count(*) FROM events e
          LEFT JOIN names FOR SYSTEM_TIME AS OF PROCTIME() AS n ON n.id = e.id GROUP BY name""")
    upstream.stop()
    try:
        tidewell.execute("INSERT INTO events VALUES (md5('')::uuid::text), ('not a uuid')")
        shown = trouble("sources", "retrying")
        assert tidewell.execute("TABLE named").fetchall() == []
        plan = str(tidewell.execute("EXPLAIN MATERIALIZED VIEW named").fetchall())
        assert "Lookup" in plan
        assert "hunter2" not in shown + plan + tidewell_server.output
        tidewell_server.restart(kill=True)
    finally:
        upstream.server.start()
    with tidewell_server.connect() as tidewell:
        assert rows(tidewell, "TABLE named") == Counter([("x", 1), (None, 1)])


def test_job_of_temporary_tables_finishes_once_all_is_looked_up(tidewell_server, tidewell, other):
    other.run("CREATE TABLE squares (n int PRIMARY KEY, square int)")
    other.run("INSERT INTO squares VALUES " + ", ".join(f"({n}, {n * n})" for n in range(10_000)))
    tidewell.execute(f"""
        CREATE TEMPORARY TABLE numbers (n bigint) WITH (connector = 'datagen', 'fields.n.kind' = 'sequence',
          'fields.n.start' = '1', 'fields.n.end' = '20000', 'rows-per-second' = '1000000');
        CREATE TEMPORARY TABLE squares (n int, square int) {jdbc(other, "squares")};
        CREATE TABLE total AS SELECT count(*), sum(square) FROM numbers
          JOIN squares FOR SYSTEM_TIME AS OF PROCTIME() AS s ON s.n = numbers.n""")
    eventually(lambda: tidewell.execute("SELECT state FROM tidewell.jobs").fetchone() == ("finished",))
    assert tidewell.execute("TABLE total").fetchall() == [(9999, sum(n * n for n in range(10_000)))]
    assert len(tidewell.execute("SELECT * FROM squares LIMIT 2").fetchall()) == 2
    assert tidewell_server.output == ""


def test_tls_that_is_required_is_not_done_without(tidewell, other):
    other.run("CREATE TABLE t (n int)")
    other.url += "&sslMode=REQUIRED" if is_mysql(other) else "?sslmode=require"
    tidewell.execute(f"CREATE TABLE t (n int) {jdbc(other, 't')}")
    with pytest.raises(psycopg.Error, match="SSL"):
        tidewell.execute("TABLE t")


def test_password_may_stand_in_the_url_or_apart(tidewell, tmp_path):
    with Server(tmp_path / "guarded", password="p@ss:/w'rd") as guarded:
        address = f"{guarded.host}:{guarded.port}/tidewell"
        for number, (options, message) in enumerate(
            [
                (f"url = 'postgresql://tidewell:p%40ss%3A%2Fw%27rd@{address}'", "t does not exist"),
                (
                    f"url = 'jdbc:postgresql://{address}?user=tidewell', password = 'p@ss:/w''rd'",
                    "t does not exist",
                ),
                (f"url = 'postgresql://tidewell:p%40ss@{address}'", "password authentication failed"),
            ]
        ):
            tidewell.execute(
                f"CREATE TABLE t{number} (n int) WITH (connector = 'jdbc', 'table-name' = 't', {options})"
            )
            with pytest.raises(psycopg.Error, match=message) as caught:
                tidewell.execute(f"TABLE t{number}")
            shown = f"{caught.value}{tidewell.execute('SELECT reloptions FROM pg_class').fetchall()}"
            assert "p@ss" not in shown and "p%40ss" not in shown


def test_full_cache_takes_any_join_and_reloads(tidewell, upstream):
    upstream.run("CREATE TABLE bands (low int, name text); INSERT INTO bands VALUES (0, 'old')")
    view = """CREATE MATERIALIZED VIEW banded AS SELECT n, name FROM events
        JOIN bands FOR SYSTEM_TIME AS OF PROCTIME() AS b ON n > low"""
    tidewell.execute(f"""CREATE TABLE events (n int) WITH (append_only = true); INSERT INTO events VALUES (1);
        CREATE TABLE bands (low int, name text) {jdbc(upstream, "bands")}""")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="equates no column"):
        tidewell.execute(view)
    tidewell.execute("ALTER TABLE bands SET (\"lookup.cache\" = 'FULL')")
    tidewell.execute(view)
    upstream.run("UPDATE bands SET name = 'new'")
    tidewell.execute("FLUSH")
    tidewell.execute("INSERT INTO events VALUES (2)")
    assert rows(tidewell, "TABLE banded") == Counter([(1, "old"), (2, "new")])
