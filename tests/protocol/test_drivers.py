"""What psql, psycopg and asyncpg do every day."""

import asyncio
import io
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import asyncpg
import psycopg
import pytest

from tests.support.postgres import programs

TABLE = """CREATE TABLE t (id int PRIMARY KEY, big bigint, ok bool, ratio float8, price numeric(8, 2),
    note text, day date, moment timestamp, instant timestamptz, span interval, bytes bytea, tag uuid)"""
REST = (
    *(
        -(2**40),
        True,
        0.1,
        Decimal("-12.50"),
        "it's \\ é",
        date(1999, 12, 31),
        datetime(2024, 2, 29, 1, 2, 3, 4),
    ),
    *(datetime(2024, 1, 1, tzinfo=UTC), timedelta(days=2, seconds=3), b"\0\xff", UUID(int=7)),
)
ROWS = [(id, *(REST if id % 5 else [None] * len(REST))) for id in range(40)]
READ = "SELECT * FROM t ORDER BY id"


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_psycopg(placeholder, tidewell_server):
    with tidewell_server.connect(autocommit=False) as connection:
        cursor = connection.cursor(binary=placeholder == "%b")
        cursor.execute(TABLE)
        cursor.executemany(f"INSERT INTO t VALUES ({', '.join([placeholder] * len(ROWS[0]))})", ROWS)
        with pytest.raises(psycopg.errors.UniqueViolation) as caught, connection.transaction():
            cursor.execute("INSERT INTO t (id) VALUES (%s)", [1])
        assert (caught.value.diag.table_name, caught.value.diag.constraint_name) == ("t", "t_pkey")
        connection.commit()
        for row in ROWS[:8]:  # It prepares a statement that it has run often.
            assert cursor.execute(f"SELECT * FROM t WHERE id = {placeholder}", row[:1]).fetchall() == [row]
        with connection.cursor("named") as named:
            named.itersize = 7
            assert list(named.execute("SELECT * FROM t WHERE id >= %s ORDER BY id", [3])) == ROWS[3:]
        connection.rollback()
        assert list(cursor.stream(READ)) == ROWS


def test_asyncpg(tidewell_server):
    async def use(connection):
        await connection.execute(TABLE)
        places = ", ".join(f"${number + 1}" for number in range(len(ROWS[0])))
        await connection.executemany(f"INSERT INTO t VALUES ({places})", ROWS[:10])
        assert await connection.copy_records_to_table("t", records=ROWS[10:]) == "COPY 30"
        assert list(map(tuple, await connection.fetch(READ))) == ROWS
        assert await connection.fetchval("SELECT price FROM t WHERE id > $1 ORDER BY id", 0) == REST[3]
        async with connection.transaction():
            assert [tuple(row) async for row in connection.cursor(READ, prefetch=7)] == ROWS
        output = io.BytesIO()
        await connection.copy_from_query(
            "SELECT id, ok FROM t WHERE id < $1 ORDER BY 1", 2, output=output, format="csv"
        )
        assert output.getvalue() == b"0,\n1,t\n"
        with pytest.raises(TimeoutError):
            await connection.execute("SELECT pg_sleep(600)", timeout=0.1)
        assert await connection.fetchval("SELECT count(*) FROM t") == len(ROWS)

    async def main():
        async with asyncpg.create_pool(tidewell_server.dsn, min_size=1, max_size=1) as pool:
            async with pool.acquire() as connection:
                await use(connection)
                await connection.execute("SET application_name = 'borrower'")
            assert await pool.fetchval("SHOW application_name") == ""

    asyncio.run(main())


def test_psql(tidewell_server, postgres, postgres_dsn, tmp_path):
    (tmp_path / "in.csv").write_text('a,b\n1,"x\ny"\n2,\n')
    script = """
        CREATE TABLE t (a int PRIMARY KEY, b text);
        \\copy t FROM 'in.csv' CSV HEADER
        COPY t FROM STDIN;\n3\tz\n\\.
        \\copy t FROM 'in.csv' CSV HEADER
        SELECT 'é', a FROM t WHERE nope = 1;
        \\set FETCH_COUNT 2
        SELECT * FROM t ORDER BY a;
        \\copy (SELECT * FROM t ORDER BY a) TO stdout
    """

    def output(dsn):
        command = [programs() / "psql", "--no-psqlrc", dsn]
        done = subprocess.run(command, input=script, capture_output=True, text=True, cwd=tmp_path)
        return done.stdout, done.stderr

    got = output(tidewell_server.dsn)
    assert got == output(postgres_dsn) and "(3 rows)" in got[0]
