"""pg_catalog and information_schema, read with SQL."""

import random
from pathlib import Path

import psycopg
import pytest

from ivm.expr import registry
from ivm.types import definition
from tests.support.compare import assert_same, outcome
from tests.support.server import Server

QUERIES = [
    line for line in (Path(__file__).parent / "catalog.sql").read_text().splitlines() if line[:2] != "--"
]
EXPRESSIONS = (
    "a + b * 2 - (a - 1) > -5",
    "(a + b) * 2 / (a % 3) <> 3000000000",
    "a BETWEEN 1 AND 5 OR NOT (b IS NULL AND t IS NOT NULL)",
    "a IN (1, 2) AND t NOT IN ('it''s', 'b')",
    "t LIKE 'a%' AND t || v ~ '^x' AND length(v) > 0",
    "coalesce(n, 0.50) < greatest(a, nullif(b, 2))",
    "CASE WHEN a > 0 THEN t ELSE 'none' END = 'x'",
    "t::int + n::int = a AND v::varchar(2) = 'ab' AND n::numeric(5, 1) > 0",
    "a = ANY (l) AND l[1] < 3 AND l[2:] <> ARRAY[a, 4]",
    "a IS DISTINCT FROM -b::int",
    "d > '2020-01-01' AND extract(year FROM d) < 2100 AND d + interval '1 day' > d",
    "j ->> 'k' = t AND j @> '{\"a\": 1}'",
)


@pytest.fixture(scope="module")
def connections(pair):
    with pair.connect() as (ours, theirs):
        ours.execute("SET tidewell.list_materialized_views = off")
        yield ours, theirs


@pytest.fixture
def in_transaction(connections):
    with connections[0].transaction(force_rollback=True), connections[1].transaction(force_rollback=True):
        yield connections


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query[7:60])
def test_same_answer(connections, query):
    assert_same(*connections, query)


def test_built_in_types(connections):
    listing = "SELECT oid FROM pg_type WHERE oid < 10000 AND typtype = 'b' AND typname <> 'pg_node_tree'"
    oids = [oid for (oid,) in connections[0].execute(listing)]
    assert len(oids) > 60
    query = """SELECT oid, typname, typlen, typbyval, typtype, typcategory, typispreferred, typarray,
        typalign, typstorage, typcollation, typinput, format_type(oid, NULL),
        CASE WHEN typname <> 'aclitem' THEN typreceive END FROM pg_type WHERE oid = ANY (%s)"""
    assert_same(*connections, query, [oids])


def test_every_relation_can_be_read_and_has_postgres_s_columns(connections):
    ours, theirs = connections
    other_types = {"attmissingval", "client_addr"}  # anyarray and inet.
    abridged = {"routines", "parameters", "triggers", "domains"}
    listing = """SELECT oid::regclass::text, relname FROM pg_class
        WHERE relnamespace::regnamespace IN ('pg_catalog', 'information_schema') AND relname !~ '^_'"""
    for spelled, name in ours.execute(listing).fetchall():
        got, want = (
            outcome(ours, f"SELECT * FROM {spelled}"),
            outcome(theirs, f"SELECT * FROM {spelled} LIMIT 0"),
        )
        assert got.sqlstate is None, got
        assert set(got.names) <= set(want.names) if name in abridged else got.names == want.names
        types = dict(zip(want.names, want.oids, strict=True))
        assert {
            column for column, oid in zip(got.names, got.oids, strict=True) if types[column] != oid
        } <= other_types


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions_are_spelled_alike(in_transaction, expression):
    columns = "a int, b bigint, n numeric, t text, v varchar(5), l int[], d date, j jsonb"
    assert_same(*in_transaction, f"CREATE TABLE spelled ({columns}, CHECK ({expression}))")
    query = "SELECT pg_get_constraintdef(oid), pg_get_constraintdef(oid, true) FROM pg_constraint"
    assert_same(*in_transaction, f"{query} WHERE conrelid = 'spelled'::regclass")


def test_a_transaction_sees_its_own_definitions(pair, in_transaction):
    listing = """SELECT relname, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE relname ~ '^fresh' AND attnum > 0"""
    for change in (
        "CREATE TABLE fresh (a int)",
        "ALTER TABLE fresh ADD b text",
        "ALTER TABLE fresh RENAME TO fresher",
    ):
        assert_same(*in_transaction, change)
        assert assert_same(*in_transaction, listing).rows
        with psycopg.connect(pair.tidewell) as other:
            assert not other.execute(listing).fetchall()


def test_names_follow_renames_and_the_search_path(in_transaction):
    defaults = "SELECT adrelid::regclass, pg_get_expr(adbin, adrelid) FROM pg_attrdef"
    for change in (
        "ALTER SEQUENCE customers_id_seq RENAME TO numbers",
        "ALTER TABLE orders RENAME price TO cost",
        'SET LOCAL search_path = "Back office"',
        "CREATE TABLE pg_class (a int DEFAULT 1)",
    ):
        assert_same(*in_transaction, change)
        assert_same(*in_transaction, defaults)


def test_no_argument_upsets_a_catalog_function(connections):
    connection, chance = connections[0], random.Random(1)
    objects = ("'orders'::regclass", "'sales'::regclass", "'tickets'::regclass", "'orders_pkey'::regclass")
    oids = [
        "0",
        "10",
        "11",
        "23",
        "1043",
        "1186",
        "1700",
        "1259",
        "4294967295",
        "'taxed'::regproc::oid",
        *objects,
    ]
    names = [
        "",
        "ann",
        "orders",
        "tickets",
        "name",
        "select",
        "usage",
        'a."b',
        "a.b.c.d",
        "int[](",
        "f(,)",
        "é",
    ]
    texts = [f"'{name}'" for name in names]
    numbers = ["-1", "0", "1", "2", "7", "32767"]
    values = {
        "oid": oids,
        "regclass": oids,
        "text": texts,
        "name": texts,
        "char": ["'r'", "''"],
        "bool": ["true"],
    }
    values |= {"int2": numbers, "int4": [*numbers, "-2147483647", "2147483647"]}
    for function in registry.all_functions():
        types = [definition(each.type).name for each in function.parameters]
        if function.family.title == "The catalog" and not function.family.internal and {*types} <= {*values}:
            for _ in range(4):
                args = ", ".join(f'({chance.choice(values[type])})::"{type}"' for type in types)
                got = outcome(connection, f"SELECT {function.name}({args})")
                assert got.sqlstate != "XX000", (function.name, args, got.message)


def test_a_name_as_a_parameter(connections):
    for connection in connections:
        query = "SELECT count(*) FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0"
        assert [connection.execute(query, [name]).fetchone()[0] for name in ("names", "sales")] == [2, 3]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT o.id + 1, price AS cost, n.* FROM (TABLE orders) o JOIN names n USING (id) ORDER BY weight",
        "SELECT region, count(*) FROM sales GROUP BY region",
        "SELECT id FROM names UNION SELECT id FROM customers",
    ],
)
def test_a_result_names_the_columns_that_it_shows(connections, query):
    def origins(connection):
        result = connection.execute(query).pgresult
        numbers = [(result.ftable(at), result.ftablecol(at)) for at in range(result.nfields)]
        return [connection.execute("SELECT %s::oid::regclass, %s", each).fetchone() for each in numbers]

    assert origins(connections[0]) == origins(connections[1])


def test_materialized_views_are_listed_as_views(pair):
    with psycopg.connect(pair.tidewell) as connection:
        query = """SELECT table_type, column_name FROM information_schema.tables
            JOIN information_schema.columns USING (table_name)
            WHERE table_name = 'sales' ORDER BY ordinal_position"""
        assert connection.execute(query).fetchall() == [
            ("VIEW", name) for name in ("region", "orders", "revenue")
        ]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT rolname FROM pg_authid",
        "SELECT passwd FROM pg_shadow",
        "SELECT last_value FROM tickets",
        "SELECT rolpassword FROM pg_roles WHERE rolname = 'ann'",
        "SELECT table_name FROM information_schema.tables WHERE table_schema IN ('public', 'Back office')",
        "SELECT count(*) FROM information_schema.columns WHERE table_name IN ('orders', 'customers')",
        "SELECT last_value FROM pg_sequences",
        "SELECT query, state FROM pg_stat_activity WHERE pid = pg_backend_pid()",
    ],
)
def test_what_an_ordinary_role_sees(in_transaction, query):
    assert_same(*in_transaction, "SET LOCAL ROLE ann")
    assert_same(*in_transaction, query)


def test_activity_shows_no_password(pair, connections):
    with psycopg.connect(pair.tidewell) as other:
        other.execute("ALTER ROLE ann PASSWORD 'hunter2'")
        query = "SELECT state, query FROM pg_stat_activity WHERE pid = %s"
        seen = connections[0].execute(query, [other.info.backend_pid]).fetchall()
        other.rollback()
    assert seen == [("idle in transaction", "ALTER ROLE ann PASSWORD '***'")]


@pytest.mark.parametrize(
    ("statement", "state", "words"),
    [
        ("CREATE MATERIALIZED VIEW m AS SELECT relname FROM pg_class", "0A000", "pg_catalog.pg_class"),
        (
            "CREATE VIEW v AS TABLE pg_namespace; CREATE MATERIALIZED VIEW m AS TABLE v",
            "0A000",
            "pg_namespace",
        ),
        ("SUBSCRIBE (SELECT oid FROM pg_type)", "0A000", "pg_catalog.pg_type"),
        ("SUBSCRIBE pg_type", "0A000", "pg_type"),
        ("SELECT * FROM pg_locks", "0A000", "pg_locks"),
        ("DELETE FROM pg_class", "42501", "system catalog"),
        ("INSERT INTO pg_catalog.pg_am VALUES (1)", "42501", "system catalog"),
        ("TRUNCATE pg_class", "42501", "system catalog"),
        ("DROP TABLE pg_class", "42501", "system catalog"),
        ("ALTER TABLE pg_class ADD a int", "42501", "system catalog"),
        ("CREATE INDEX ON pg_class (relname)", "42501", "system catalog"),
    ],
)
def test_refusals(in_transaction, statement, state, words):
    got = outcome(in_transaction[0], statement)
    assert got.sqlstate == state and words in got.message, got


def test_a_view_over_the_catalog_survives_a_restart(tidewell_server):
    with tidewell_server.connect() as connection:
        connection.execute("CREATE VIEW mine AS SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        connection.execute(
            "CREATE TABLE kept AS SELECT oid::regclass AS name FROM pg_class WHERE relname = 'mine'"
        )
    tidewell_server.restart()
    with tidewell_server.connect() as connection:
        assert connection.execute("SELECT * FROM mine, kept").fetchall() == [("kept", "mine")]


def test_a_role_gains_nothing_by_losing_its_name(tmp_path):
    with Server(tmp_path / "data", password="secret") as server, server.connect(password="secret") as admin:
        admin.execute("CREATE ROLE ann LOGIN PASSWORD 'hers'")
        with server.connect(user="ann", password="hers") as ann:
            admin.execute("ALTER ROLE ann RENAME TO anne")
            assert outcome(ann, "SELECT rolpassword FROM pg_authid").sqlstate == "42501"
            hidden = "SELECT query FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
            assert ann.execute(hidden).fetchall() == [("<insufficient privilege>",)]
