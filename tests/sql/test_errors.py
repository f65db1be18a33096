"""Mistakes get PostgreSQL's error, and what Tidewell lacks is refused by name."""

import pytest

from tests.sql.corpus import assert_none, error_difference, error_of, files_in, run_file, statements


@files_in("errors")
def test_state_message_and_position(path, tidewell, postgres):
    for name in ("schema.sql", "data.sql"):
        run_file(name, tidewell, postgres)
    assert_none((each, error_difference(tidewell, postgres, each)) for each in statements(path))


def test_unsupported_construct_is_named(tidewell):
    run_file("schema.sql", tidewell)

    def check(case):
        construct, statement = case.removeprefix("-- ").split("\n", 1)
        error = error_of(tidewell, statement)
        return statement, None if error and error[0] == "0A000" and construct in error[1] else f"got {error}"

    assert_none(map(check, statements("unsupported.sql")))


def nested(template, depth, core="1"):
    before, after = template.split("{}")
    return before * depth + core + after * depth


def doubling(first, step, levels):
    queries = [f"q0 AS ({first})", *(f"q{n + 1} AS ({step.format(f'q{n}')})" for n in range(levels))]
    return f"WITH {', '.join(queries)} SELECT count(*) FROM q{levels}"


TOO_MUCH = {
    "parentheses": "SELECT " + nested("({})", 20_000),
    "additions": "SELECT 1" + " + 1" * 50_000,
    "fewer additions": "SELECT 1" + " + 1" * 1_500,
    "casts": "SELECT 1" + "::int" * 50_000,
    "calls": "SELECT " + nested("abs({})", 1_200),
    "arrays": "SELECT " + nested("ARRAY[{}]", 1_200),
    "cast arrays": "SELECT ARRAY" + nested("[{}]", 1_200) + "::int[]",
    "rows": "SELECT " + nested("ROW({})", 1_200),
    "subscripts": "SELECT (ARRAY[1])" + "[1]" * 50_000,
    "subqueries": "SELECT " + nested("(SELECT {})", 150),
    "subqueries in FROM": nested("SELECT * FROM ({}) s", 150, "SELECT 1"),
    "unions": "SELECT 1" + " UNION ALL SELECT 1" * 50_000,
    "fewer unions": "SELECT 1" + " UNION ALL SELECT 1" * 2_100,
    "joins": "SELECT 1 FROM t" + "".join(f" JOIN t t{n} ON true" for n in range(300)),
    "relations": "SELECT 1 FROM t" + "".join(f", t t{n}" for n in range(5_000)),
    "columns": "SELECT 1" + ", 1" * 2_000,
    "stars": "SELECT *" + ", *" * 1_000 + " FROM t",
    "arguments": "SELECT concat(1" + ", 1" * 200 + ")",
    "grouping sets": "SELECT 1 FROM t GROUP BY " + ", ".join(["CUBE (a, b)"] * 40),
    "doubling by BETWEEN": "SELECT " + nested("({} BETWEEN false AND true)", 60, "true"),
    "doubling by IN": "SELECT " + nested("({} IN (a > 1, a > 2))", 60, "true") + " FROM t",
    "doubling by CASE": "SELECT " + nested("CASE {} WHEN 1 THEN 2 WHEN 2 THEN 1 END", 60, "a") + " FROM t",
    "doubling by functions": "CREATE FUNCTION f(n int) RETURNS int RETURN n + n; SELECT "
    + nested("f({})", 60, "a")
    + " FROM t",
    "doubling by records": doubling("SELECT 1 AS r", "SELECT ROW(r, r) AS r FROM {}", 60),
}
WITHIN_LIMITS = {
    "additions": ("SELECT 0" + " + a" * 900 + " FROM t", 900),
    "disjuncts": ("SELECT count(*) FROM t WHERE " + " OR ".join(f"a = {n}" for n in range(3_000)), 1),
    "members": (f"SELECT count(*) FROM t WHERE a IN ({', '.join(map(str, range(50_000)))})", 1),
    "subqueries": ("SELECT " + nested("(SELECT {})", 80, "a") + " FROM t", 1),
    "unions": ("SELECT count(*) FROM (SELECT 1" + " UNION ALL SELECT 1" * 999 + ") s", 1000),
    "chained queries": (doubling("SELECT a FROM t", "SELECT a FROM {} LIMIT 5", 200), 1),
    "reused columns": (doubling("SELECT a FROM t", "SELECT a * a AS a FROM {} WHERE a > 0", 60), 1),
    "shared queries": (doubling("SELECT a FROM t", "SELECT a FROM {0} UNION SELECT a FROM {0}", 40), 1),
}


@pytest.fixture
def one_row(tidewell):
    tidewell.execute("CREATE TABLE t (a int, b int); INSERT INTO t VALUES (1, 2)")
    return tidewell


def test_oversized_statements_are_refused(one_row):
    errors = {name: error_of(one_row, statement) for name, statement in TOO_MUCH.items()}
    assert_none(
        (name, None if error and error[0].startswith("54") else f"got {error}")
        for name, error in errors.items()
    )
    assert one_row.execute("SELECT a FROM t").fetchall() == [(1,)]


def test_large_statements_within_the_limits_run(one_row):
    for name, (statement, answer) in WITHIN_LIMITS.items():
        assert one_row.execute(statement).fetchall() == [(answer,)], name
