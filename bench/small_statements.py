"""One-row writes and reads, driven by pgbench."""

from bench import shop
from bench.harness import check, new_tidewell, settle, take_turns
from bench.results import Result, at_least

ORDERS = 50_000
READ = "SELECT orders, cents FROM spending WHERE customer = {}"
POINT_READ = f"\\set customer random(1, {shop.CUSTOMERS})\n{READ.format(':customer')};"


def inserts(bench):
    with new_tidewell() as server, server.connect() as tidewell, bench.postgres.connect() as postgres:
        shop.create(tidewell, ORDERS, view=True)
        shop.create(postgres, ORDERS, view=False)
        inserted = 0
        for clients, who, share in [(1, "1 client", 0.35), (16, "16 clients", 0.5)]:
            settle(postgres)
            ours, theirs, count = take_turns(bench, server, bench.postgres, shop.INSERT_ONE, clients)
            inserted += count
            shop.check_spending(tidewell, postgres, inserted)
            work = f"One-row INSERT under a join and GROUP BY, {who}"
            yield Result(work, "rows/s", ours, "PostgreSQL, no view", theirs, at_least(share))


def indexed_spending(tidewell, postgres):
    shop.create(tidewell, ORDERS, view=True)
    shop.create(postgres, ORDERS, view=False)
    postgres.execute(f"CREATE TABLE spending AS {shop.SPENDING}")
    for connection in (tidewell, postgres):
        connection.execute("CREATE INDEX ON spending (customer)")
    settle(postgres)


def point_reads(bench):
    with new_tidewell() as server, server.connect() as tidewell, bench.postgres.connect() as postgres:
        indexed_spending(tidewell, postgres)
        ours, theirs, _ = take_turns(bench, server, bench.postgres, POINT_READ, 16)
        check(tidewell, "SELECT * FROM spending", postgres, "SELECT * FROM spending")
        for customer in range(0, shop.CUSTOMERS, 37):
            got, want = (
                connection.execute(READ.format("%s"), (customer,), prepare=True).fetchall()
                for connection in (tidewell, postgres)
            )
            assert got == want, f"wrong answer for customer {customer}: {got}, not {want}"
        work = "Prepared point reads from an indexed view, 16 clients"
        yield Result(work, "reads/s", ours, "PostgreSQL, a table", theirs, at_least(0.5))
