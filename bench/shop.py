"""Customers and their orders, under a join and GROUP BY view."""

from bench.harness import check, copy_in, copy_out

CUSTOMERS = 10_000
SPENDING = """
SELECT c.id AS customer, c.region, count(*) AS orders, sum(o.cents) AS cents
FROM orders o JOIN customers c ON c.id = o.customer
GROUP BY c.id, c.region"""
LOADED_IDS = 10**9  # Loaded orders are numbered below this, and pgbench's at random above it.
INSERT_ONE = rf"""
\set id random({LOADED_IDS}, {2**62})
\set customer random(1, {CUSTOMERS})
\set cents random(1, 100000)
INSERT INTO orders VALUES (:id, :customer, :cents)
"""
SCATTER = 15485863  # Multiplying by a prime scatters the keys, so that runs overlap as they do in use.
ROWS_IN_A_COMMIT = 250_000


def loaded_id(number):
    return number * SCATTER % LOADED_IDS


def create(connection, orders, *, view):
    connection.execute(f"""
        CREATE TABLE customers (id int PRIMARY KEY, region text NOT NULL);
        CREATE TABLE orders (id bigint PRIMARY KEY, customer int NOT NULL, cents int NOT NULL);
        INSERT INTO customers SELECT n, 'region ' || n % 50 FROM generate_series(1, {CUSTOMERS}) n""")
    if view:
        connection.execute(f"CREATE MATERIALIZED VIEW spending AS {SPENDING}")
    for first in range(0, orders, ROWS_IN_A_COMMIT):
        last = min(first + ROWS_IN_A_COMMIT, orders) - 1
        connection.execute(f"""
            INSERT INTO orders
            SELECT n * {SCATTER} % {LOADED_IDS}, n * 7919 % {CUSTOMERS} + 1, n * 31 % 100000
            FROM generate_series({first}::bigint, {last}) n""")


def check_spending(tidewell, postgres, inserted):
    """Gives PostgreSQL the random orders that Tidewell got in place of its own, and compares the view."""
    random_orders = copy_out(tidewell, f"SELECT * FROM orders WHERE id >= {LOADED_IDS}")
    if (stored := random_orders.count(b"\n")) != inserted:
        raise AssertionError(f"{inserted} inserts were acknowledged, and {stored} are stored")
    postgres.execute(f"DELETE FROM orders WHERE id >= {LOADED_IDS}")
    copy_in(postgres, "orders", random_orders)
    check(tidewell, "SELECT * FROM spending", postgres, SPENDING)
