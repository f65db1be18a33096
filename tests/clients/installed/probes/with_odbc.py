import sys
from datetime import date
from decimal import Decimal
from urllib.parse import urlsplit

import pyodbc

url = urlsplit(sys.argv[1])
connection = pyodbc.connect(
    driver="PostgreSQL Unicode", server=url.hostname, port=url.port, uid=url.username, database=url.path[1:]
)
cursor = connection.cursor()


def show(rows, width=None):
    print(*(tuple(row)[:width] for row in rows.fetchall()), sep="\n")


show(cursor.tables(schema="public"))
for name in ("customers", "orders", "sales"):
    show(cursor.columns(table=name), 18)  # The driver's own columns follow, with OIDs.
    show(cursor.primaryKeys(name))
    show(cursor.statistics(name), 10)
show(cursor.foreignKeys(foreignTable="orders"))
show(cursor.procedures("taxed"))
show(cursor.execute("SELECT * FROM sales WHERE revenue > ? AND region <> ? ORDER BY 1", Decimal("1.5"), "é"))
print(cursor.description)
rows = [(f"name {number}", date(2020, 1, number), number % 2 == 0) for number in range(1, 9)]
cursor.executemany("INSERT INTO customers (name, joined, active) VALUES (?, ?, ?)", rows)
try:
    cursor.execute("INSERT INTO customers (name) VALUES (?)", "Ada")
except pyodbc.IntegrityError as error:
    print(error.args[0])  # The driver's savepoint keeps the transaction alive.
show(cursor.execute("SELECT name, joined, active, mood, tags FROM customers WHERE id > ? ORDER BY id", 0))
connection.rollback()
