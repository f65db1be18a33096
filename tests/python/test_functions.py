"""Scalar, vectorized and table-returning functions, against the same functions in SQL on PostgreSQL."""

import random

import psycopg
import pytest

from tests.support.compare import difference, outcome

# A signature, the body in Python, and the body in SQL.
TWINS = [
    (
        "slug(s text) RETURNS text STRICT",
        "def slug(s): return s.lower().replace(' ', '-')",
        "SELECT replace(lower(s), ' ', '-')",
    ),
    ("ratio(a int, b int DEFAULT 2) RETURNS int STRICT", "def Ra_tio(a, b): return a // b", "SELECT a / b"),
    (
        "or_zero(a int) RETURNS int",
        "\n    def orZero(a):\n        return a or 0\n  ",
        "SELECT coalesce(a, 0)",
    ),
    (
        "twice(a int) RETURNS bigint",
        "import tidewell, pyarrow.compute as pc\n@tidewell.vectorized\ndef twice(a): return pc.add(a, a)",
        "SELECT a + a",
    ),
    (
        "total(VARIADIC ns int[]) RETURNS bigint",
        "def total(ns): return sum(filter(None, ns))",
        "SELECT coalesce(sum(n), 0) FROM unnest(ns) n",
    ),
    (
        "halves(a int, OUT q int, OUT r int) STRICT",
        "def halves(a): return divmod(a, 2)",
        "SELECT a / 2, a % 2",
    ),
    (
        "words(s text) RETURNS TABLE (word text, place bigint) STRICT",
        """def words(s):
            for n, w in enumerate(s.split(), 1): yield (w, n) if n % 2 else {'place': n, 'word': w}""",
        "SELECT * FROM unnest(string_to_array(s, ' ')) WITH ORDINALITY",
    ),
    (
        "upto(n int) RETURNS SETOF int",
        "def upto(n): return range(n or 0)",
        "SELECT generate_series(0, n - 1)",
    ),
    (
        "boxes(n int) RETURNS TABLE (box int[]) STRICT",
        "def boxes(n):\n yield [n]\n yield ([n, n],)",
        "VALUES (ARRAY[n]), (ARRAY[n, n])",
    ),
]
QUERIES = [
    "SELECT id, slug(s), ratio(a), or_zero(a), twice(a), total(a, b, 1), slug('A B') AS k FROM t",
    "SELECT id, CASE WHEN b > 0 THEN ratio(b => b, a => a) END AS r, coalesce(a, twice(b)) AS c FROM t",
    "SELECT id FROM t WHERE b <> 0 AND ratio(a, b) > 0 OR slug(s) = 'a'",
    "SELECT slug(s), sum(twice(or_zero(a))), ratio(count(*)::int) FROM t GROUP BY 1",
    "SELECT x.id, y.id AS other FROM t x JOIN t y ON twice(x.a) = y.id AND or_zero(y.b) <= x.b",
    "SELECT id, (SELECT max(ratio(u.a + t.a)) FROM t u WHERE u.b = t.b) FROM t",
    "SELECT id, h.*, (halves(b)).r AS odd FROM t, halves(a) h",
    "SELECT word, sum(place), count(*) FROM t, words(s) GROUP BY word",
    "SELECT id, n, o FROM t LEFT JOIN upto(b) WITH ORDINALITY u(n, o) ON true",
    "SELECT id, upto(b), boxes(a) FROM t",
    "SELECT id, box FROM t, boxes(a)",
    "SELECT id, a FROM t ORDER BY or_zero(a), id LIMIT 5",
    "SELECT x.id, y.id AS other FROM t x LEFT JOIN t y ON twice(x.a) = y.id AND or_zero(y.b) <= x.b",
    "SELECT x.id, y.id AS other FROM t x LEFT JOIN t y ON x.a = y.id AND x.b <> 0 AND ratio(x.a, x.b) > 0",
    "SELECT x.id, y.id AS other FROM t x FULL JOIN t y ON x.id = twice(y.id)",
    "SELECT id FROM t x WHERE NOT EXISTS (SELECT FROM t y WHERE y.id = x.a AND twice(y.b) > 2)",
]
OUTER_JOIN = "SELECT x.id, y.id AS other FROM t x LEFT JOIN t y ON x.a = y.id AND twice(x.b + y.b) > 2"


def random_rows(chance, ids):
    values = ("NULL", 0, 1, 2, 3)
    texts = ("NULL", "'A'", "'A b'", "'b C a'")
    return ", ".join(
        f"({id}, {chance.choice(values)}, {chance.choice(values)}, {chance.choice(texts)})" for id in ids
    )


@pytest.mark.both_profiles
@pytest.mark.parametrize("volatility", ["IMMUTABLE", "VOLATILE"])
def test_queries_and_views_agree_with_postgres(db, define, postgres, volatility, profile):
    for signature, python, sql in TWINS:
        define(f"{signature} {volatility}", python)
        postgres.execute(f"CREATE FUNCTION {signature} LANGUAGE sql AS $${sql}$$")
    chance, count = random.Random(volatility), 40 if profile == "default" else 8
    for each in (db, postgres):
        each.execute("CREATE TABLE t (id int PRIMARY KEY, a int, b int, s text)")
    views = [*QUERIES, OUTER_JOIN] if volatility == "IMMUTABLE" else QUERIES
    if OUTER_JOIN not in views:
        assert outcome(db, f"CREATE MATERIALIZED VIEW v AS {OUTER_JOIN}").sqlstate == "0A000"
    for place, query in enumerate(views):
        db.execute(f"CREATE MATERIALIZED VIEW v{place} AS {query}")
    for write in [
        f"INSERT INTO t VALUES {random_rows(chance, range(count))}",
        "UPDATE t SET a = b, b = a, s = slug(s) WHERE twice(id) % 3 = 0",
        "DELETE FROM t WHERE id % 4 = 1",
    ]:
        db.execute(write), postgres.execute(write)
        for place, query in enumerate(views):
            want = outcome(postgres, query)
            assert want.sqlstate is None
            assert not difference(outcome(db, f"TABLE v{place}"), want), query
    for query in [*QUERIES, OUTER_JOIN]:
        assert not difference(outcome(db, query), outcome(postgres, query)), query


CHECKED = (
    "def checked(n):\n    if n % 10 == 3:\n        raise ValueError(f'{n} and {object()}')\n    return n\n"
)
FAILING = {
    "int": CHECKED,
    "int4": "import tidewell\n@tidewell.vectorized\ndef checked(ns): return list(map(one, ns.tolist()))\n"
    + CHECKED.replace("checked", "one"),
    "SETOF int": "def checked(n):\n    yield n\n    one(n)\n" + CHECKED.replace("checked", "one"),
}


@pytest.mark.parametrize("volatility", ["IMMUTABLE", "VOLATILE"])
@pytest.mark.parametrize("result", FAILING, ids=["scalar", "vectorized", "table"])
def test_an_exception_is_its_rows_error_until_the_row_goes(db, define, result, volatility):
    define(f"checked(n int) RETURNS {result} {volatility}", FAILING[result])
    db.execute(
        "CREATE TABLE t (n int); CREATE MATERIALIZED VIEW v AS SELECT checked(n), 100 / (n - 7) AS q FROM t"
    )
    db.execute("INSERT INTO t SELECT generate_series(1, 30)")
    for statement in ("SELECT * FROM v", "SELECT checked(n) FROM t"):
        db.execute("DELETE FROM t WHERE n IN (7, 13, 23)")
        with pytest.raises(psycopg.errors.ExternalRoutineException) as raised:
            db.execute(statement)
        error = raised.value.diag
        assert error.message_primary == "ValueError: 3 and <object object>"
        assert error.context.startswith(
            'Traceback (most recent call last):\n  File "<function checked>", line'
        )
        assert "raise ValueError(f'{n} and" in error.context and "child" not in error.context
    db.execute("ALTER MATERIALIZED VIEW v SET (on_error = 'skip')")
    assert db.execute("SELECT count(*) FROM v").fetchone() == (26,)
    db.execute("ALTER MATERIALIZED VIEW v RESET (on_error); UPDATE t SET n = 4 WHERE n = 3")
    assert db.execute("SELECT count(*) FROM v").fetchone() == (27,)


def test_no_row_is_called_twice_when_another_fails(db, define):
    define(
        "counted(n int) RETURNS int IMMUTABLE",
        "seen = []\ndef counted(n):\n seen.append(n)\n return len(seen) // (n != 5)",
    )
    db.execute("""CREATE TABLE t AS SELECT generate_series(1, 50) n;
        CREATE MATERIALIZED VIEW v WITH (on_error = 'skip') AS
        SELECT n, counted(n) + 1 / (n - 9) * 0 AS c FROM t""")
    assert sorted(db.execute("TABLE v")) == [(n, n) for n in range(1, 51) if n not in (5, 9)]
    assert db.execute(
        "SELECT TRY_CAST(slug AS int) FROM (SELECT counted(0) || 'x' AS slug) t"
    ).fetchall() == [(None,)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise StopIteration", "StopIteration"),
        ("raise SystemExit(2)", "SystemExit: 2"),
        ("raise KeyboardInterrupt('a\\0b')", "KeyboardInterrupt: a\\0b"),
        ("return f(n)", "RecursionError: maximum recursion depth exceeded"),
        ("return input()", "EOFError: EOF when reading a line"),
    ],
)
def test_any_exception_is_an_error(db, define, body, message):
    define("f(n int) RETURNS int", f"def f(n):\n  if n == 2: {body}\n  return n")
    got = outcome(db, "SELECT f(n) FROM generate_series(1, 3) n")
    assert (got.sqlstate, got.message) == ("38000", message)


def test_a_constant_argument_of_the_plan_may_be_a_call(db, define):
    define("one() RETURNS int IMMUTABLE", "def one(): return 1")
    db.execute("""CREATE TABLE t (n int PRIMARY KEY);
        CREATE MATERIALIZED VIEW v AS SELECT sum(n) OVER (ORDER BY n ROWS one() PRECEDING) FROM t""")
    db.execute("INSERT INTO t VALUES (1), (2), (one() + 2)")
    assert db.execute("TABLE v ORDER BY 1 DESC LIMIT one()").fetchall() == [(5,)]
    with db.transaction():
        db.execute("DECLARE c CURSOR FOR SUBSCRIBE (SELECT n FROM t WHERE n = one())")
        assert [row[1:] for row in db.execute("FETCH 1 c")] == [(1, 1)]
    watermark = "CREATE TABLE w (ts timestamp, WATERMARK FOR ts AS ts - one() * interval '1s')"
    assert outcome(db, watermark).sqlstate == "0A000"


def test_a_query_stops_early_if_its_first_rows_fail(db, define, tmp_path):
    log = tmp_path / "calls"
    define("f(n int) RETURNS int", f"def f(n):\n open({str(log)!r}, 'a').write('.')\n return 1 // n")
    assert outcome(db, "SELECT f(n) FROM generate_series(0, 9999) n").sqlstate == "38000"
    assert len(log.read_text()) < 1000
    define("g(n int) RETURNS int", "g = abs")
    assert db.execute("SELECT sum(g(n) - n), count(g(n)) FROM generate_series(1, 9999) n").fetchone() == (
        0,
        9999,
    )


def test_a_view_takes_back_what_a_volatile_function_gave(db, define, shared_server):
    define("token() RETURNS uuid", "from uuid import uuid4 as token")
    db.execute("""CREATE TABLE t AS SELECT generate_series(1, 30) n;
        CREATE MATERIALIZED VIEW v AS SELECT n, token() FROM t""")
    before = dict(db.execute("TABLE v").fetchall())
    assert len(set(before.values())) == 30
    db.execute("DELETE FROM t WHERE n > 2")
    assert sorted(db.execute("TABLE v")) == [(1, before[1]), (2, before[2])]


def test_a_tables_own_expressions_jobs_and_subscriptions_may_call_one(db, define):
    define(f"{TWINS[0][0]} IMMUTABLE", TWINS[0][1])
    db.execute("""
        CREATE TABLE t (s text DEFAULT slug('No Name') CHECK (slug(s) <> 'x'),
                        g text GENERATED ALWAYS AS (slug(s)) STORED);
        CREATE UNIQUE INDEX ON t (slug(s));
        CREATE TABLE copied (s text); CREATE JOB j AS INSERT INTO copied SELECT slug(s || ' Z') FROM t""")
    db.execute("INSERT INTO t DEFAULT VALUES; INSERT INTO t VALUES ('A B')")
    with db.cursor().copy("COPY t (s) FROM STDIN") as copy:
        copy.write("C D\n")
    assert outcome(db, "INSERT INTO t VALUES ('X')").sqlstate == "23514"
    assert outcome(db, "INSERT INTO t VALUES ('a b')").sqlstate == "23505"
    assert db.execute("SELECT s FROM t WHERE slug(s) = slug(%s)", ["c D"]).fetchall() == [("C D",)]
    db.execute("FLUSH")
    assert sorted(db.execute("TABLE copied")) == [("a-b-z",), ("c-d-z",), ("no-name-z",)]
    with db.transaction():
        db.execute("DECLARE c CURSOR FOR SUBSCRIBE (SELECT slug(s) FROM t WHERE slug(g) = 'a-b')")
        assert [row[1:] for row in db.execute("FETCH 1 c")] == [(1, "a-b")]
    db.execute(
        "DROP JOB j; ALTER FUNCTION slug RENAME TO tidy; ALTER TABLE t DROP g, ALTER s TYPE varchar(9)"
    )
    shown = "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef"
    assert db.execute(shown).fetchall() == [("tidy('No Name'::text)",)]
    assert outcome(db, "INSERT INTO t VALUES ('X')").sqlstate == "23514"


@pytest.mark.parametrize(
    ("signature", "body", "sqlstate", "message"),
    [
        ("f() RETURNS int", "def f(:", "38000", "SyntaxError"),
        ("f() RETURNS int", "import absent_module", "38000", "No module named 'absent_module'"),
        ("f() RETURNS int", "json.absent", "38000", "has no attribute 'absent'"),
        ("f() RETURNS int", "math.pi", "42P13", "is not a function or a class"),
        ("f() RETURNS int", "def g(): pass", "42P13", 'no function or class named "f"'),
        ("f() RETURNS int", "def F(): pass\ndef f_(): pass", "42P13", "more than one"),
        ("f(a int) RETURNS int", "def f(): pass", "42P13", "does not take 1 argument"),
        ("f() RETURNS int", "def f(): yield 1", "42P13", "is a generator"),
        ("f(a int) RETURNS int", "class F: pass", "42P13", 'no method "accumulate"'),
        ("f(a int) RETURNS int", "class F: accumulate = id", "42P13", 'no method "result"'),
        ("f(a anyelement) RETURNS int", "f = id", "0A000", "polymorphic"),
        ("f(a int) RETURNS int SET timeout = 0", "f = id", "22023", '"timeout"'),
        ("f(a int) RETURNS int SET time_out = 1", "f = id", "22023", "unrecognized parameter"),
    ],
)
def test_a_bad_definition_is_refused(db, signature, body, sqlstate, message):
    got = outcome(db, f"CREATE FUNCTION {signature} LANGUAGE python AS $${body}$$")
    assert got.sqlstate == sqlstate and message in got.message
    assert db.execute("SHOW FUNCTIONS").fetchall() == []


def test_the_catalog_lists_recreates_and_protects_it(db, define):
    define("f(n int) RETURNS int IMMUTABLE STRICT SET timeout = '2s'", "def f(n): return n + 1")
    assert db.execute("SHOW FUNCTIONS").fetchall() == [
        ("f", "public", "n integer", "integer", "python", "scalar", "immutable")
    ]
    listed = "SELECT pg_get_functiondef(oid), proconfig FROM pg_proc WHERE proname = 'f'"
    text, settings = db.execute(listed).fetchone()
    assert settings == ["timeout=2s"]
    db.execute(f"DROP FUNCTION f; {text}; CREATE MATERIALIZED VIEW v AS SELECT f(1); {text}")
    assert db.execute(listed).fetchone() == (text, settings)
    assert (
        outcome(db, text.replace("+ 1", "+ 2")).sqlstate == outcome(db, "DROP FUNCTION f").sqlstate == "2BP01"
    )
    db.execute(f"DROP MATERIALIZED VIEW v; {text.replace('+ 1', '+ 2')}")
    assert db.execute("SELECT f(1)").fetchone() == (3,)
    db.execute("CREATE MATERIALIZED VIEW v AS SELECT f(1); DROP FUNCTION f CASCADE")
    assert outcome(db, "TABLE v").sqlstate == "42P01"


def test_only_a_superuser_creates_one_and_others_call_it_by_grant(db, define):
    define("f() RETURNS int", "def f(): return 1")
    with db.transaction(force_rollback=True):
        db.execute("CREATE ROLE ann; GRANT ALL ON SCHEMA public TO ann; SET ROLE ann")
        assert db.execute("SELECT f()").fetchone() == (1,)
        with pytest.raises(psycopg.errors.InsufficientPrivilege), db.transaction():
            define("g() RETURNS int", "def g(): return 1")
        db.execute("RESET ROLE; REVOKE EXECUTE ON FUNCTION f FROM PUBLIC; SET ROLE ann")
        assert outcome(db, "SELECT f()").sqlstate == "42501"


def test_a_subscription_retracts_what_it_sent_and_cannot_resume(db, define, shared_server):
    define("drawn(n int) RETURNS float8", "import random\ndef drawn(n): return n + random.random()")
    db.execute("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)")
    subscribe = "SUBSCRIBE (SELECT drawn(n) FROM t)"
    with shared_server.connect() as reader, reader.transaction():
        reader.execute(f"DECLARE c CURSOR FOR {subscribe}")
        ((time, _, sent),) = reader.execute("FETCH 1 c")
        db.execute("DELETE FROM t")
        assert reader.execute("FETCH 1 c").fetchone()[1:] == (-1, sent)
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="declare it IMMUTABLE"):
        db.execute(f"{subscribe} AFTER {time} UP TO {time}")
