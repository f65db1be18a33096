"""TPC-H's tables, data, queries and batches of changed orders. The tests use them too."""

import random
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.harness import copy_in, copy_out

HERE = Path(__file__).parent
TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
# For PostgreSQL. Tidewell's views keep the indexes that they need themselves.
FOREIGN_KEY_INDEXES = """
CREATE INDEX ON supplier (s_nationkey);
CREATE INDEX ON customer (c_nationkey);
CREATE INDEX ON partsupp (ps_suppkey);
CREATE INDEX ON orders (o_custkey);
CREATE INDEX ON orders (o_orderdate);
CREATE INDEX ON lineitem (l_partkey, l_suppkey);
CREATE INDEX ON lineitem (l_suppkey);
CREATE INDEX ON lineitem (l_shipdate);
ANALYZE"""


def queries(scale):
    """By number."""
    text = (HERE / "queries.sql").read_text().replace(":scale", str(scale))
    return {int(number): sql for number, sql in re.findall(r"^-- Q(\d+).*?\n(.*?);", text, re.M | re.S)}


def load(scale, tidewell, postgres):
    with tempfile.TemporaryDirectory() as directory:
        generator = Path(sys.executable).with_name("tpchgen-cli")
        command = [generator, "csv", "--quiet", f"--scale-factor={scale}", f"--output-dir={directory}"]
        subprocess.run(command, check=True)
        for connection in (tidewell, postgres):
            connection.execute((HERE / "schema.sql").read_text())
            for table in TABLES:
                _, _, rows = Path(directory, f"{table}.csv").read_bytes().partition(b"\n")
                copy_in(connection, table, rows)
    postgres.execute(FOREIGN_KEY_INDEXES)


@dataclass(frozen=True)
class Batch:
    """Some orders, with their line items. Each change is one transaction."""

    keys: str  # As an array.
    orders: bytes
    line_items: bytes

    def delete(self, connection):
        with connection.transaction():
            connection.execute("DELETE FROM lineitem WHERE l_orderkey = ANY (%s)", [self.keys])
            connection.execute("DELETE FROM orders WHERE o_orderkey = ANY (%s)", [self.keys])

    def insert(self, connection):
        with connection.transaction():
            copy_in(connection, "orders", self.orders)
            copy_in(connection, "lineitem", self.line_items)


def batches(postgres, count, share):
    """Batches with no order in common, each a random share of them all."""
    every_key = [key for (key,) in postgres.execute("SELECT o_orderkey FROM orders ORDER BY 1")]
    size = round(len(every_key) * share)
    drawn = random.Random(0).sample(every_key, size * count)
    for number in range(count):
        keys = ", ".join(map(str, drawn[number::count]))
        orders = copy_out(postgres, f"SELECT * FROM orders WHERE o_orderkey IN ({keys})")
        line_items = copy_out(postgres, f"SELECT * FROM lineitem WHERE l_orderkey IN ({keys})")
        yield Batch(f"{{{keys}}}", orders, line_items)
