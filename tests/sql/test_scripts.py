"""Statements that change data or definitions, one after another on both servers."""

import tomllib

import pytest
from psycopg import errors

from tests.sql.corpus import HERE, assert_none, error_difference, run_file
from tests.support.compare import assert_same, difference, outcome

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


WIDE_ROW = {
    "int2": "{n}",
    "int8": "-{n}1000000000000",
    "numeric": "{n}.50",
    "numeric(6, 2)": "'{n}.125'",
    "float8": "{n}e-05",
    "float4": "{n}.1",
    "text": "'é, ''{n}'')'",
    "varchar(4)": "'r{n}'",
    "boolean": "TRUE",
    "date": "'20{n:02}-01-31'::date",
    "timestamptz(0)": "'2024-03-01 10:00:{n}.6+02'",
    "jsonb": "'[{n}]'",
}
ODD_VALUES = [
    "null",
    "'null'",
    "''",
    "1.5",
    "-0.0",
    "70000",
    "false",
    "'1'::int4",
    "'a'::text",
    "DEFAULT",
    "1 + 1",
]
ENDINGS = ["RETURNING *", "RETURNING nope", "LIMIT 1", "UNION SELECT", ", (1)", ",", "; SELECT 'é', nope"]


def test_long_lists_of_literals_are_read_like_short_ones(tidewell, postgres):
    def insert(odd_place=None, odd=None, ending=""):
        rows = [[value.format(n=n) for value in WIDE_ROW.values()] for n in range(40)]
        if odd:
            rows[-2][odd_place] = odd
        return f"INSERT INTO wide VALUES {', '.join('(' + ', '.join(row) + ')' for row in rows)} {ending}"

    columns = ", ".join(f"c{n} {type}" for n, type in enumerate(WIDE_ROW))
    script = [f"CREATE TABLE wide ({columns}, last int DEFAULT 7)"]
    script += [insert(place, odd) for place in range(len(WIDE_ROW)) for odd in ODD_VALUES]
    script += [insert(ending=ending) for ending in ENDINGS]
    assert_none((each[-400:], error_difference(tidewell, postgres, each)) for each in script)
    assert_same(tidewell, postgres, "TABLE wide")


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
