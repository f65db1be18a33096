"""Each query of the Table API is compared with SQL that says the same, as PostgreSQL answers it."""

from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

import tidewell
from tests.support.postgres import empty
from tests.support.server import Server
from tidewell import call, case, col, count, lit

NASTY = '\'; DROP TABLE orders; -- \\ %s $1 {} "é"'
SCHEMA = """
CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric(8, 2), n int2, tags text[],
    ts timestamp);
CREATE TABLE customers (id int PRIMARY KEY, name text, "limit" int, "a ""b"".c %s" int);
INSERT INTO orders VALUES (1, 1, 5.5, 300, '{a,b}', '2027-01-01 00:00:10'),
    (2, 1, 7, 2, '{}', '2027-01-01 00:00:50'),
    (3, 2, NULL, 3, '{c}', '2027-01-01 00:01:10'), (4, 9, 7, 4, NULL, '2027-01-01 00:05'),
        (5, NULL, 1, 5, NULL, NULL);
INSERT INTO customers VALUES (1, 'ann', 6, 1),
    (2, $$'; DROP TABLE orders; -- \\ %s $1 {} "é"$$, 1, 2), (3, NULL, 2, 3)
"""


def totals(o):
    return o.group_by("customer").agg(total=o.amount.sum())


CASES = {
    "SELECT id FROM orders WHERE amount > 5.5 AND (n < 3 OR NOT n < 4)": lambda o, c: o.filter(
        o.amount > Decimal("5.5"), (o.n < 3) | ~(o.n < 4)
    ).select("id"),
    "SELECT n * 1000 AS a, 10 - (id - -1) AS b, -id / 2 AS c, amount * 0.1::float8 AS d FROM orders": (
        lambda o, c: o.select(a=o.n * 1000, b=10 - (o.id - -1), c=-o.id / 2, d=o.amount * 0.1)
    ),
    'SELECT "limit", "a ""b"".c %s" FROM customers WHERE id = 2': lambda o, c: c.filter(
        c.name == NASTY
    ).select(c["limit"], 'a "b".c %s'),
    "SELECT id FROM orders WHERE amount IS NULL OR id IN (1, 5)": lambda o, c: o.filter(
        (o.amount == None) | o.id.is_in([1, 5]) | o.id.is_in([]) | o.id.is_in([o.n + 1, 0.5])  # noqa: E711
    ).select("id"),
    "SELECT coalesce(name, '?'), CASE WHEN id BETWEEN 2 AND 3 THEN 'x' END AS k, name LIKE 'a%' AS a,"
    " id::text, true AS yes FROM customers": lambda o, c: c.select(
        call("coalesce", c.name, "?"),
        k=case((c.id.between(2, 3), "x")),
        a=c.name.like("a%"),
        id=c.id.cast("text"),
        yes=lit(True),
    ),
    "SELECT id + 1 AS id, tags[1] FROM orders WHERE id > 2": lambda o, c: (
        o.with_columns(id=o.id + 1).filter(col("id") > 3).select("id", o.tags[1])
    ),
    "SELECT id % 2 AS odd, count(*), count(DISTINCT amount) AS kinds, sum(n) FILTER (WHERE n < 9)"
    " FROM orders GROUP BY 1 HAVING count(*) > 2": lambda o, c: (
        o.order_by("n")
        .group_by(odd=o.id % 2)
        .agg(count(), kinds=o.amount.count(distinct=True), sum=o.n.sum().filter(o.n < 9))
        .filter(col("count") > 2)
    ),
    "SELECT max(id), avg(n) FROM (SELECT * FROM orders ORDER BY id LIMIT 2 OFFSET 1) t": lambda o, c: (
        o.order_by("id").limit(2, offset=1).agg(o.id.max(), o.n.avg())
    ),
    "SELECT id FROM orders WHERE id IN (2, 3)": lambda o, c: (
        o.order_by("id").limit(3).filter(o.id > 1).limit(5).select("id")
    ),
    "SELECT amount FROM (SELECT DISTINCT amount, customer FROM orders) t": lambda o, c: (
        o.order_by("id").select("amount", "customer").distinct().select("amount")
    ),
    "SELECT o.id, c.id AS id_right, name"
    " FROM orders o LEFT JOIN customers c ON customer = c.id AND c.id < 2": (
        lambda o, c: o.join(c.filter(c.id < 2), o.customer == c.id, how="left").select(
            o.id, "id_right", c.name
        )
    ),
    "SELECT id, name FROM (SELECT * FROM orders"
    " WHERE id > 2) o FULL JOIN customers USING (id)": lambda o, c: (
        o.filter(o.id > 2).join(c, "id", how="full").select("id", "name")
    ),
    "SELECT id, n FROM (SELECT * FROM orders WHERE id > 2) o RIGHT JOIN customers USING (id)": lambda o, c: (
        o.filter(o.id > 2).join(c, ["id"], how="right").select(c.id, o.n)
    ),
    "SELECT id FROM customers c WHERE NOT EXISTS (SELECT FROM orders WHERE customer = c.id)": lambda o, c: (
        c.join(o, o.customer == c.id, how="anti").select(c.id)
    ),
    "SELECT o.id, name, sum(amount) OVER (PARTITION BY customer) AS total"
    " FROM orders o JOIN customers c ON c.id = customer": lambda o, c: (
        o.join(t := totals(o), o.customer == t.customer)
        .join(c, t.customer == c.id)
        .select(o.id, c.name, t.total)
    ),
    "SELECT count(*) FROM orders, customers": lambda o, c: o.join(c, how="cross").agg(count()),
    'SELECT id, n FROM orders UNION ALL SELECT id, "limit" FROM customers': lambda o, c: o.select(
        "id", "n"
    ).union_all(c.select(n="limit", id="id")),
    "SELECT id, unnest FROM orders, unnest(tags)": lambda o, c: o.expand(call("unnest", o.tags)).select(
        o.id, "unnest"
    ),
    "SELECT id, sum(n) OVER (ORDER BY id ROWS 1 PRECEDING),"
    " count(*) OVER (ORDER BY ts RANGE '1 min' PRECEDING),"
    " rank() OVER (PARTITION BY customer ORDER BY amount DESC NULLS LAST) FROM orders": lambda o, c: o.select(
        "id",
        o.n.sum().over(order_by="id", preceding=1),
        count().over(order_by=o.ts, preceding=timedelta(minutes=1)),
        call("rank").over(partition_by="customer", order_by=o.amount.desc(nulls_first=False)),
    ),
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("shop") / "data") as server, tidewell.connect(server.dsn) as database:
        database.execute(SCHEMA)
        yield database


@pytest.fixture(scope="module")
def oracle(postgres_cluster):
    with postgres_cluster.connect() as connection:
        empty(connection)
        connection.execute(SCHEMA)
        yield connection


def rows(table):
    return [tuple(row.values()) for row in table]


@pytest.mark.parametrize("sql", CASES)
def test_query_its_printed_sql_and_its_view_agree_with_postgres(sql, shop, oracle):
    table, expected = CASES[sql](shop.table("orders"), shop.table("customers")), oracle.execute(sql)
    assert table.columns == [each.name for each in expected.description]
    wanted = Counter(expected.fetchall())
    assert Counter(rows(table)) == wanted
    assert Counter(oracle.execute(table.to_sql()).fetchall()) == wanted
    assert Counter(rows(table.materialize(f"view {list(CASES).index(sql)}"))) == wanted


def test_order_outlasts_later_steps(shop):
    o = shop.table("orders")
    ordered = o.order_by(o.amount.desc(), -o.id).with_columns(twice=o.id * 2).filter(col("twice") > 2)
    assert rows(ordered.select("id").limit(3)) == [(3,), (4,), (2,)]
    assert rows(totals(o).order_by(col("total").asc(nulls_first=True)).select("customer").limit(2)) == [
        (2,),
        (None,),
    ]


def test_values_are_sent_apart_from_the_text(shop):
    activity = shop.table("pg_stat_activity")
    (row,) = activity.filter(activity.pid == call("pg_backend_pid"), activity.usename != "a secret")
    assert "$1" in row["query"] and "a secret" not in row["query"]


@pytest.mark.parametrize(
    ("windows", "sql"),
    [
        (lambda t: t.tumble("ts", "1 min", offset="20 s"), "TUMBLE(o, ts, '1 min', '20 s')"),
        (lambda t: t.hop(t.ts, timedelta(seconds=30), "1 min"), "HOP(o, ts, '30 s', '1 min')"),
        (lambda t: t.cumulate("ts", "1 min", timedelta(minutes=3)), "CUMULATE(o, ts, '1 min', '3 min')"),
        (
            lambda t: t.session("ts", "45 s", partition_by="customer"),
            "SESSION(TABLE o PARTITION BY customer, DESCRIPTOR(ts), '45 s')",
        ),
    ],
)
def test_windows(windows, sql, shop):
    o = shop.table("orders")
    for table, condition in (o, "true"), (o.filter(o.id > 1), "id > 1"):
        expected = shop.execute(
            f"WITH o AS (SELECT * FROM orders WHERE {condition})"
            f" SELECT window_start, window_end, sum(n) FROM {sql} GROUP BY 1, 2"
        )
        got = rows(windows(table).group_by("window_start", "window_end").agg(o.n.sum()))
        assert len(expected) > 1 and sorted(got) == sorted(expected)


def test_closing_windows_and_a_temporal_join(db):
    db.execute("""
        CREATE TABLE sales (coin text, n int, ts timestamp, WATERMARK FOR ts AS ts);
        CREATE TABLE rates (coin text PRIMARY KEY, rate int, ts timestamp, WATERMARK FOR ts AS ts)""")
    sales, rates, day = db.table("sales"), db.table("rates"), datetime(2027, 1, 1)
    priced = (
        sales.join(rates, "coin", as_of=sales.ts).select(value=sales.n * rates.rate).materialize("priced")
    )
    counts = sales.tumble("ts", "1 h").group_by("window_start", "window_end").agg(count())
    closed = counts.materialize("closed", emit_on_close=True, history=timedelta(days=1))
    for rate, hours in (2, 0), (3, 1), (4, 9):
        db.execute(
            "INSERT INTO rates VALUES ('a', $1, $2) ON CONFLICT (coin) DO UPDATE SET rate = $1, ts = $2",
            rate,
            day + timedelta(hours=hours),
        )
    sales.insert([{"coin": "a", "n": 10, "ts": day + timedelta(minutes=each)} for each in (30, 90, 150)])
    assert sorted(rows(priced)) == [(20,), (30,)]
    assert len(rows(closed)) == 2 and len(rows(counts)) == 3


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda o, c: o.amuont, AttributeError, 'Perhaps you meant "amount"'),
        (lambda o, c: o.select("nope"), LookupError, 'no column "nope"'),
        (lambda o, c: o.filter(c.id > 1), LookupError, "that other table"),
        (lambda o, c: o.with_columns(id=o.id + 1).select(o.id), LookupError, "that other table"),
        (lambda o, c: o.join(o, o.id == o.n), LookupError, "both sides"),
        (lambda o, c: o.join(c, col("id") == 1), LookupError, "both sides"),
        (lambda o, c: o.join(c), ValueError, "needs one"),
        (lambda o, c: o.join(c, "id", how="; --"), ValueError, "how must be"),
        (lambda o, c: o.filter(1 < o.id < 3), TypeError, "truth value"),
        (lambda o, c: o.select(o.id + 1), ValueError, "needs a name"),
        (lambda o, c: o.select("id", o.id), ValueError, "two columns"),
        (lambda o, c: o.id.cast("int); DROP TABLE orders; --"), ValueError, "not the name of a type"),
        (lambda o, c: o.limit("1; --"), TypeError, "integer"),
        (lambda o, c: o.materialize("a\0b"), ValueError, "not a name"),
        (lambda o, c: o.select(call("no such", 1)).to_list(), tidewell.Error, "does not exist"),
        (lambda o, c: o.filter(o.id > 1).insert([{"id": 9}]), ValueError, "only be inserted"),
    ],
)
def test_mistakes_are_named(mistake, error, message, shop):
    with pytest.raises(error, match=message):
        mistake(shop.table("orders"), shop.table("customers"))


def test_html_keeps_text_as_text(shop):
    html = shop.sql("""SELECT '<script>&' AS "<b>" FROM generate_series(1, 20); """)._repr_html_()
    assert html.count("<td>&lt;script&gt;&amp;</td>") == 10 and "<th>&lt;b&gt;</th>" in html
