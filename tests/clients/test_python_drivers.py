"""What psycopg and asyncpg look up in the catalog. tests/protocol has the rest of what they do."""

import asyncio
import enum
from decimal import Decimal

import asyncpg
import psycopg
from psycopg.types import TypeInfo
from psycopg.types.enum import EnumInfo, register_enum

DESCRIBE = """SELECT relname, relkind::text, array_agg(attname ORDER BY attnum),
        array_agg(atttypid::regtype::text ORDER BY attnum)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relname = ANY ({}) AND attnum > 0 GROUP BY 1, 2 ORDER BY 1"""
Mood = enum.Enum("Mood", "sad fine happy")


def test_psycopg(pair):
    def use(connection):
        register_enum(EnumInfo.fetch(connection, "mood"), connection, Mood)
        moods = "SELECT name, mood, ARRAY[mood] FROM customers WHERE mood = ANY (%s)"
        return [
            TypeInfo.fetch(connection, "hstore"),
            TypeInfo.fetch(connection, "int4").array_oid,
            *(
                connection.execute(moods, [[Mood.happy]], binary=binary).fetchall()
                for binary in (False, True)
            ),
            connection.execute(DESCRIBE.format("%s"), [["orders", "sales"]]).fetchall(),
        ]

    with psycopg.connect(pair.tidewell) as ours, psycopg.connect(pair.postgres) as theirs:
        seen = use(ours)
        assert seen == use(theirs) and seen[2] == [("Ada", Mood.happy, [Mood.happy])]


def test_asyncpg_with_a_pool(pair):
    async def use(dsn):
        async with asyncpg.create_pool(dsn, min_size=2, max_size=2) as pool:
            answers = await asyncio.gather(
                pool.fetch("SELECT revenue FROM sales WHERE orders = ANY ($1::int8[]) ORDER BY 1", [1, 2]),
                pool.fetch("SELECT name, mood, tags, ARRAY[id] FROM customers WHERE mood = $1", "happy"),
                pool.fetch(
                    "SELECT array_agg(mood ORDER BY mood) FROM customers WHERE mood <> ALL ($1)", ["fine"]
                ),
                pool.fetch(DESCRIBE.format("$1"), ["orders", "sales"]),
                pool.fetch(
                    "SELECT indrelid::regclass, indkey FROM pg_index WHERE indexrelid = $1::text::regclass",
                    "orders_pkey",
                ),
            )
            async with pool.acquire() as connection:
                await connection.set_type_codec("jsonb", schema="pg_catalog", encoder=str, decoder=len)
                answers.append(await connection.fetch("SELECT profile FROM customers ORDER BY id"))
        return [list(map(tuple, rows)) for rows in answers]

    got, want = (asyncio.run(use(dsn)) for dsn in pair)
    assert got == want and got[0] == [(Decimal("2.97"),), (Decimal(119),)]
