import io
import sys
from datetime import date
from decimal import Decimal

import psycopg2
from psycopg2 import extras

connection = psycopg2.connect(sys.argv[1])
cursor = connection.cursor()


def show(query, params=None):
    cursor.execute(query, params)
    print(
        [(each.name, min(each.type_code, 16384), each.precision, each.scale) for each in cursor.description]
    )
    print(*cursor.fetchall(), sep="\n")


show("SELECT relname, relkind FROM pg_class WHERE relnamespace = %s::regnamespace ORDER BY 1", ["public"])
for name in ("orders", "sales"):
    columns = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
    show(f"{columns} WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum", [name])
show("SELECT * FROM sales WHERE revenue > %s AND region IN %s ORDER BY 1", [Decimal("1.5"), ("eu", "us")])

rows = [
    ("back\\slash 'é'", ["x", None], date(2020, 1, 1), extras.Json({"a": [1]})),
    ("plain", [], None, None),
]
extras.execute_values(cursor, "INSERT INTO customers (name, tags, joined, profile) VALUES %s", rows)
cursor.copy_from(io.StringIO("copied\t2021-01-01\n"), "customers", columns=("name", "joined"))
show("SELECT * FROM customers ORDER BY id")
cursor.copy_to(sys.stdout, "customers", columns=("name", "tags"))
with connection.cursor("named") as named:
    named.execute("SELECT name FROM names WHERE id > %s ORDER BY id", [1])
    print(named.fetchmany(2), named.fetchall())
connection.reset()
connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
show("SELECT count(*), current_setting('transaction_isolation') FROM customers")
