"""Statements that change data or definitions, one after another on both servers."""

import tomllib

import pytest
from psycopg import errors

from tests.sql.corpus import HERE, assert_none, run_file
from tests.support.compare import difference, outcome

SCRIPTS = tomllib.loads((HERE / "scripts.toml").read_text())


@pytest.mark.parametrize("name", SCRIPTS)
def test_script(name, tidewell, postgres):
    for file in ("schema.sql", "data.sql"):
        run_file(file, tidewell, postgres)

    def compare(statement):
        got, want = (
            outcome(tidewell, statement),
            outcome(postgres, statement.replace("MATERIALIZED VIEW", "VIEW")),
        )
        if "MATERIALIZED VIEW" in statement:
            return statement, got.message != want.message and f"got {got.message}, want {want.message}"
        return statement, difference(got, want, ordered="ORDER BY" in statement.rpartition(")")[2])

    assert_none(map(compare, SCRIPTS[name].splitlines()))


def test_many_rows_of_literals_are_read_as_one_row_would_be(tidewell, postgres):
    columns = "i int2, b int8, n numeric, m numeric(6, 2), f float8, r float4, v varchar(4), d date"
    columns += ", s timestamptz(0)"
    rows = [
        f"({n}, {n * 10**15}, {n}.50, '{n}.125', -{n}.0, {n}e-1, 'r{n}', '2024-01-{n % 28 + 1}', "
        f"'2024-03-01 10:00:{n}.6+02')"
        for n in range(60)
    ]
    odd = ["(1.5, 2.5, 1e3, 7, 'NaN', NULL, 12, NULL, DEFAULT)", "(1, 1, 1, 1, 1, 1, 'too long', NULL, NULL)"]
    script = [f"CREATE TABLE wide ({columns})"]
    script += [f"INSERT INTO wide VALUES {', '.join(rows + odd[:count])}" for count in range(3)]
    assert_none(
        (statement, difference(outcome(tidewell, statement), outcome(postgres, statement), messages=True))
        for statement in [*script, "TABLE wide"]
    )


def test_function_that_a_view_uses_cannot_change(tidewell):
    define = "CREATE OR REPLACE FUNCTION twice(n int) RETURNS int RETURN n * {}"
    tidewell.execute(f"CREATE TABLE t (n int); {define.format(2)}")
    tidewell.execute("CREATE FUNCTION outer_call(n int) RETURNS int LANGUAGE sql AS 'SELECT twice(n)'")
    tidewell.execute("CREATE MATERIALIZED VIEW v AS SELECT outer_call(n) FROM t")
    tidewell.execute(define.format(2))
    with pytest.raises(errors.DependentObjectsStillExist, match="twice"):
        tidewell.execute(define.format(3))


def test_recursive_functions_are_refused(tidewell):
    define = "CREATE OR REPLACE FUNCTION {}(n int) RETURNS int LANGUAGE sql AS 'SELECT {}(n)'"
    tidewell.execute(f"{define.format('f', 'abs')}; {define.format('g', 'f')}")
    for callee in "fg":
        with pytest.raises(errors.FeatureNotSupported, match="recursion"):
            tidewell.execute(define.format("f", callee))


def test_functions_and_enums_outlive_a_restart(tidewell_server, tidewell):
    tidewell.execute("""
        CREATE TYPE size AS ENUM ('small', 'large');
        CREATE FUNCTION at_least(s size, bound size DEFAULT 'small') RETURNS boolean RETURN s >= bound;
        CREATE TABLE t (s size);
        CREATE MATERIALIZED VIEW v AS SELECT min(s) FROM t WHERE at_least(s)""")
    tidewell.execute("ALTER TYPE size ADD VALUE 'medium' BEFORE 'large'")
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as connection:
        connection.execute("INSERT INTO t VALUES ('large'), ('medium')")
        assert connection.execute("SELECT min, at_least(min, 'large') FROM v").fetchall() == [
            ("medium", False)
        ]
