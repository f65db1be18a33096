"""Arrays, JSON and enums as columns, keys, COPY fields and parameters."""

import asyncio
from decimal import Decimal

import asyncpg
import pytest
from psycopg.types.json import Json, Jsonb

from tests.support.compare import assert_same

ENUM = "CREATE TYPE mood AS ENUM ('sad', 'ok', 'very happy')"
VALUES = {
    "int4[]": ["{}", "{1,NULL}", "{1,2}", "{{1,2}}", "[0:1]={1,2}", "{-1}"],
    "int8[]": ["{}", "{1,NULL}", "{5}"],
    "numeric[]": ["{1.0}", "{1.00}", "{NaN}", "{-2.5,0}", "{-2.55}"],
    "float8[]": ["{0}", "{-0}", "{NaN}", "{-Infinity,1.5}"],
    "varchar(3)[]": ['{"a b",""}', "{é,NULL}", '{"\\\\\t"}'],
    "timestamptz[]": ['{"2020-01-01 10:00+02"}', "{infinity}"],
    "jsonb": ['{"b": 1, "a": [1.0]}', '{"a":[1],"b":1}', "[]", "null", '"x\\ny"', "2", "10"],
    "jsonb[]": ['{"{\\"a\\": 1}",2}', "{null}"],
    "mood": ["very happy", "sad", "ok"],
    "json": ['{"b" : 1, "b": 2}', " [] "],
    "jsonpath": ["$.a ? (@ > 1)", "strict $[*]"],
}


def copied_out(connection, format):
    with connection.cursor().copy(f"COPY t TO STDOUT (FORMAT {format})") as copy:
        return b"".join(copy)


@pytest.mark.both_profiles
def test_columns_keys_and_copy(tidewell, postgres):
    for connection in (tidewell, postgres):
        connection.execute(ENUM)
    for type, texts in VALUES.items():
        assert_same(tidewell, postgres, f"DROP TABLE IF EXISTS t; CREATE TABLE t (n int, v {type})")
        for row in enumerate([*texts, None]):
            assert_same(tidewell, postgres, "INSERT INTO t VALUES (%s, %s)", row)
        for format in ("text", "csv", "binary"):
            data = copied_out(postgres, format)
            assert copied_out(tidewell, format) == data, (type, format)
            for connection in (tidewell, postgres):
                with connection.cursor().copy(f"COPY t FROM STDIN (FORMAT {format})") as copy:
                    copy.write(data)
        for query in (
            "SELECT n, v::text FROM (SELECT * FROM t ORDER BY v DESC, n) s",
            "SELECT min(n), count(*) FROM t GROUP BY v ORDER BY 1",
            "SELECT a.n, b.n, count(*) FROM t a JOIN t b USING (v) GROUP BY 1, 2 ORDER BY 1, 2",
            f"DROP TABLE IF EXISTS k; CREATE TABLE k (v {type} PRIMARY KEY)",
            "INSERT INTO k SELECT v FROM t WHERE v IS NOT NULL ON CONFLICT DO NOTHING",
        ):
            assert_same(tidewell, postgres, query, ordered=True)


@pytest.mark.parametrize("mark", ["%t", "%b"])
def test_psycopg_parameters(mark, tidewell, postgres):
    for query, *params in (
        ("SELECT 2 = ANY(%s), cardinality(%s::int[])", [1, 2, None], []),
        ("SELECT %s::text[], %s", ["a,b", None], [[Decimal("1.50")], [Decimal(2)]]),
        ("SELECT %s ->> 'a', %s #> '{0}'", Jsonb({"a": "é"}), Json([{"b": None}])),
    ):
        assert_same(tidewell, postgres, query.replace("%s", mark), params)


def test_binary_records(tidewell, postgres):
    query = "SELECT ROW(1, 'a'::text, NULL::date, ARRAY[1.5]), ARRAY[ROW(true)], ROW(NULL)"
    got, want = (db.execute(query, binary=True).pgresult for db in (tidewell, postgres))
    assert [got.get_value(0, at) for at in range(3)] == [want.get_value(0, at) for at in range(3)]


def test_asyncpg_parameters(tidewell_server, postgres_dsn):
    async def answer(dsn):
        connection = await asyncpg.connect(dsn)
        try:
            query = "SELECT $1::text[], $2::jsonb -> 'a', $3::json, ROW(1, 'x'::text), 2 = ANY($4::int8[])"
            return tuple(await connection.fetchrow(query, ["a", None], '{"a": [1]}', "[ ]", [1, 2]))
        finally:
            await connection.close()

    assert asyncio.run(answer(tidewell_server.dsn)) == asyncio.run(answer(postgres_dsn))


def test_assignment_by_subscripts(tidewell, postgres):
    assert_same(tidewell, postgres, "CREATE TABLE t (n int, a int[], j jsonb)")
    for row in (1, "{1,2}", '{"a": {"b": 1}}'), (2, None, None), (3, "{}", "[1]"), (4, "{{1,2},{3,4}}", "5"):
        assert_same(tidewell, postgres, "INSERT INTO t VALUES (%s, %s, %s)", row)
    for assignment in (
        *("a[1] = 9", "a[5] = 9", "a[-1] = NULL", "a[2][1] = 9", "a[3][1] = 9", "a[NULL] = 1", "a[1] = true"),
        *("a[2:3] = '{7,8}'", "a[:1] = '{7,8}'", "a[1:3] = '{7}'", "a[2:1] = '{7}'", "a[1:2] = NULL"),
        *("a[1:2][2:2] = '{7,8}'", "a[1] = 5, a[2] = 6", "j['a'] = '2'", "j['a']['b']['c'] = '2'"),
        *("j[3] = '2'", "j[-1] = NULL", "j[-3] = '2'", "j['x'][1]['y'] = '2'", "j[NULL] = '2'"),
    ):
        for row in range(1, 5):
            for connection in (tidewell, postgres):
                connection.execute("BEGIN")
            assert_same(tidewell, postgres, f"UPDATE t SET {assignment} WHERE n = {row} RETURNING a, j")
            for connection in (tidewell, postgres):
                connection.execute("ROLLBACK")


def test_enums(tidewell, postgres):
    for statement in (
        f"{ENUM}; CREATE TYPE other AS ENUM ('sad'); CREATE TABLE t (m mood PRIMARY KEY, l mood[])",
        "INSERT INTO t VALUES ('ok', '{ok,sad}'), ('sad', NULL)",
        "INSERT INTO t VALUES ('glad')",
        "ALTER TYPE mood ADD VALUE 'low' BEFORE 'sad'",
        *(f"ALTER TYPE mood ADD VALUE 'v{n}' AFTER 'sad'" for n in range(12)),
        "ALTER TYPE mood ADD VALUE 'top'",
        "ALTER TYPE mood ADD VALUE 'top'",
        "ALTER TYPE mood ADD VALUE 'x' AFTER 'y'",
        "INSERT INTO t SELECT unnest(enum_range(NULL::mood)) ON CONFLICT DO NOTHING",
        "SELECT m::text, m > 'v3', m = ANY(l), m IN ('ok', 'low'), to_json(l) FROM t ORDER BY t.m",
        "SELECT min(m)::text, max(m)::text, enum_first(min(m))::text, enum_last(NULL::mood)::text FROM t",
        "SELECT enum_range('v1'::mood, NULL)::text, enum_range('ok', 'sad'::mood)::text",
        "SELECT 'sad'::mood = 'sad'::other",
        "SELECT 'sad'::mood = 'sad'::text",
        "SELECT enum_first(1)",
    ):
        assert_same(tidewell, postgres, statement, ordered=True)
