"""The workloads that run side by side. Each is a generator that yields after every step.

At the end it is sent True, and checks whatever it has left unchecked.
"""

import itertools
import json
from collections import Counter
from dataclasses import replace

from tests.event_time import test_properties as event_time
from tests.random_queries import scenario
from tests.random_queries.forms import FAMILIES
from tests.random_queries.generator import Generator, numbered
from tests.soak.clients import Follower
from tests.support.compare import outcome

MOST_ROWS = 3000  # In a view. With tiny sizes, reading many more takes long enough to pass for a stall.
ALARMS = """
CREATE FUNCTION alarms(t TABLE) RETURNS TABLE (id int, place int) LANGUAGE python AS $$
from datetime import timedelta
class Alarms:
    def eval(self, ctx, t):
        ctx.state["rows"] = ctx.state.get("rows", 0) + 1
        ctx.set_timer(str(t.id), ctx.time + timedelta(seconds=3))
        yield t.id, ctx.state["rows"]
    def on_timer(self, ctx, name):
        yield int(name), 0
$$"""
ALARMS_CASE = {
    "query": "SELECT k, id, place FROM alarms(TABLE a PARTITION BY k, on_time => DESCRIPTOR(ts))",
    "plain": """SELECT k, id, (row_number() OVER (PARTITION BY k ORDER BY id))::int FROM a
                UNION ALL SELECT k, id, 0 FROM a""",
    "final": False,
}


def random_views(db, steps=60):
    """Random writes and definitions under random views. It starts over before the joins grow large."""
    ending = False
    while not ending:
        tables = {name: scenario.columns_of(name) for name in scenario.TABLES}
        g = Generator(db.chance, tables, *db.chance.choice(list(FAMILIES.values())))
        db.start_over()
        assert db.change(
            scenario.SCHEMA, *(scenario.draw_insert(g, table) for table in ("bag", "log", "log"))
        )
        views, followers = {}, {}
        for _ in range(steps):
            if len(views) < 2 or g.chance(0.3):
                _redefine(db, g, views, followers)
            else:
                db.change(*(scenario.draw_statement(g) for _ in range(g.choice([1, 1, 2, 4]))))
            if any(
                outcome(db.postgres, f"SELECT 1 FROM {name} OFFSET {MOST_ROWS} LIMIT 1").rows
                for name in views
            ):
                break
            for name in g.some([*views, *scenario.TABLES], 2, 3):
                want = db.compare(name)
                if name in followers:
                    followers[name].reaches(want.rows)
            if ending := (yield):
                break
        for name in [*views, *scenario.TABLES]:
            want = db.compare(name)
            if name in followers:
                followers[name].reaches(want.rows)
                followers[name].stop()


def _redefine(db, g, views, followers):
    table, kind = g.choice(list(scenario.TABLES)), g.random.randrange(8)
    if len(views) < 2 or kind < 2:
        view = scenario.draw_view(g, g.name("v"), db.postgres)
        assert db.change(scenario.draw_statement(g), str(view)) or db.change(str(view))
        views[view.name] = view
        if len(followers) < 2:
            followers[view.name] = Follower(db.server, db.schema, view.name)
        return
    view = g.choice(list(views.values()))
    if kind < 5:
        columns = g.tables.get(view.name) or numbered(["int"])
        kept = g.compound("boolean", columns, 1) if view.name in g.tables else "c0 IS NOT NULL"
        query = g.choice([view.query, f"SELECT * FROM ({view.query}) whole WHERE {kept}"])
        assert db.change(str(replace(view, query=query)).replace("CREATE", "CREATE OR REPLACE", 1))
    elif kind == 5:
        # Dropping is refused, on both sides, under a view that reads it.
        if view.name not in followers and db.change(f"DROP MATERIALIZED VIEW {view.name}"):
            del views[view.name]
            g.tables.pop(view.name, None)
    elif kind == 6:
        db.change(f"CREATE INDEX ON {table} ({g.choice(list(scenario.TABLES[table]))})")
    else:
        default = g.choice(["", " DEFAULT 7"])
        db.change(f"ALTER TABLE {table} ADD COLUMN {g.name('extra')} int{default}")


def time_windows(db, events):
    """Windows, time joins and a process table function. Each stream ends, and then all must be final."""
    ending = False
    while not ending:
        db.start_over()
        db.postgres.execute(f"{event_time.SCHEMA.format('', '')}; {event_time.PLAIN}")
        db.define(event_time.SCHEMA.format(event_time.WATERMARK, "MATERIALIZED"), ALARMS)
        cases = {"ringing": ALARMS_CASE, **dict(db.chance.sample(list(event_time.CASES.items()), 5))}
        script = list(event_time.commits(db.chance, events, event_time.BOUND - 1))
        moments = {
            name: db.chance.randrange(len(script))
            if case.get("fills", True) and "temporal" not in name
            else 0
            for name, case in cases.items()
        }
        made, followers = [], {}
        for moment, commit in enumerate(script):
            for name in (name for name in cases if moments[name] == moment):
                _create_timed(db, name, cases[name])
                made.append(name)
                if len(followers) < 2:
                    followers[name] = Follower(db.server, db.schema, name)
            assert db.change(commit)
            if ending := (yield):
                break
        db.rows(event_time.END)
        for name in made:
            want = outcome(db.postgres, _plain(cases[name])).rows
            got = db.rows(f"TABLE {name}")
            assert Counter(got) == Counter(want), f"{name}: got {got}, want {want}"
            if name in followers:
                followers[name].reaches(want)
                followers[name].stop()


def _plain(case):
    return case.get("plain", case["query"])


def _create_timed(db, name, case):
    width = len(outcome(db.postgres, _plain(case)).names)
    emits = [("", "running"), (" EMIT ON WINDOW CLOSE", "final")]
    emit = db.chance.choice([clause for clause, kind in emits if case.get(kind, True)])
    columns = ", ".join(f"c{at}" for at in range(width))
    db.define(f"CREATE MATERIALIZED VIEW {name} ({columns}) AS {case['query']}{emit}")


class Bank:
    """Tables that several lanes share, with connectors on both sides. Their commits commute."""

    ACCOUNTS = 40
    TABLES = f"""
        CREATE TABLE account (id int PRIMARY KEY, balance int, moves int);
        INSERT INTO account SELECT n, 0, 0 FROM generate_series(1, {ACCOUNTS}) n;
        CREATE TABLE entry (account int, amount int, note text)"""
    # Each form of `totals` adds up to nothing.
    TOTALS = (
        "SELECT band(id) AS band, sum(balance) AS total FROM account GROUP BY 1",
        "SELECT band(account + 1) AS band, sum(amount) AS total FROM entry GROUP BY 1",
        """SELECT id % 3 AS band, sum(amount) AS total
           FROM account JOIN entry ON account = id WHERE moves > 0 GROUP BY 1""",
    )
    VIEWS = f"""
        CREATE MATERIALIZED VIEW totals AS {TOTALS[0]};
        CREATE MATERIALIZED VIEW extremes AS SELECT min(total), max(total), sum(total) FROM totals;
        CREATE MATERIALIZED VIEW richest AS SELECT * FROM account ORDER BY balance DESC, id LIMIT 5;
        CREATE MATERIALIZED VIEW visits AS
            SELECT a.id, owner, balance, count(*), count(DISTINCT serial) AS different, max(serial)
            FROM visit JOIN account a ON a.id = account LEFT JOIN card ON card.id = a.id GROUP BY 1, 2, 3"""
    LATEST = """CREATE MATERIALIZED VIEW latest AS
        SELECT account, max(serial), (SELECT sum(amount) FROM entry WHERE account = v.account)
        FROM visit v GROUP BY 1"""
    COMPARED = ("account", "entry", "visit", "card", "totals", "extremes", "richest", "visits", "latest")

    def __init__(self, db, kafka, cluster, directory):
        self.db, self.kafka, self.files = db, kafka, directory / "totals"
        self.visits, self.balances = kafka.topic(), kafka.topic()
        db.start_over()
        assert db.change(self.TABLES)
        db.postgres.execute("""
            CREATE TABLE visit (serial int, account int);
            CREATE TABLE card (id int PRIMARY KEY, owner text);
            CREATE TABLE report (band int, total bigint, tw_diff bigint);
            CREATE FUNCTION band(n int) RETURNS int LANGUAGE sql AS 'SELECT n % 5'""")
        db.define(f"""
            CREATE SOURCE visit (serial int, account int) {kafka.options(self.visits)};
            CREATE SOURCE card (id int PRIMARY KEY, owner text)
                WITH (connector = 'postgres-cdc', url = '{cluster.dsn}', 'table-name' = '{db.schema}.card');
            CREATE FUNCTION band(n int) RETURNS int IMMUTABLE LANGUAGE python
                AS 'def band(n): return n % 5'""")
        assert db.change(self.VIEWS, self.LATEST)
        keyed = "'key.format' = 'json', 'value.format' = 'json'"
        db.define(f"""
            CREATE SINK balances FROM account {kafka.options(self.balances, keyed, "upsert-kafka")};
            CREATE SINK report FROM totals WITH (connector = 'jdbc', url = '{cluster.dsn}',
                'table-name' = '{db.schema}.report', 'changelog.mode' = 'retract');
            CREATE SINK files FROM totals WITH (connector = 'filesystem', path = '{self.files}',
                format = 'json', 'changelog.mode' = 'retract');
            CREATE SUBSCRIPTION audit FROM account""")
        self.followers = {
            "totals": Follower(db.server, db.schema, "totals", holds=_is_balanced),
            "account": Follower(db.server, db.schema, "audit", subscription=True, holds=_is_balanced),
            "visits": Follower(db.server, db.schema, "visits"),
        }

    def transfers(self, db):
        for serial in itertools.count():
            amount, copies = db.chance.randrange(100), db.chance.choice([1, 1, 1, 2, 40])
            statements = []
            for id, sign in zip(db.chance.sample(range(1, self.ACCOUNTS + 1), 2), (1, -1), strict=True):
                statements += [
                    f"""UPDATE account SET balance = balance + {sign * amount * copies}, moves = moves + 1
                        WHERE id = {id}""",
                    f"""INSERT INTO entry SELECT {id}, {sign * amount}, repeat('x', {serial % 300})
                        FROM generate_series(1, {copies})""",
                ]
            db.define(*statements)
            # One at a time, so that PostgreSQL has no deadlock of its own.
            for statement in statements:
                db.postgres.execute(statement)
            agreed = """SELECT (SELECT sum FROM extremes),
                (SELECT sum(id * balance) FROM account) - (SELECT sum(account * amount) FROM entry)"""
            assert db.rows(agreed) == (("0", "0"),)
            if (yield):
                return

    def redefinitions(self, db):
        """Under the other lanes' writes."""
        changes = [
            *(f"CREATE OR REPLACE MATERIALIZED VIEW totals AS {query}" for query in self.TOTALS),
            "CREATE INDEX IF NOT EXISTS by_amount ON entry (amount)",
            "DROP INDEX IF EXISTS by_amount",
            "ALTER TABLE entry ADD COLUMN IF NOT EXISTS spare int DEFAULT 3",
            "ALTER TABLE entry DROP COLUMN IF EXISTS spare",
            f"DROP MATERIALIZED VIEW latest; {self.LATEST}",
        ]
        for serial in itertools.count(step=20):
            assert db.change(db.chance.choice(changes))
            if db.chance.random() < 0.2:
                job = db.chance.choice(["balances", "report", "files"])
                db.define(f"STOP JOB {job}")
                db.define(f"START JOB {job}")
            sent = [
                (serial + n, db.chance.randint(1, self.ACCOUNTS)) for n in range(db.chance.randint(1, 20))
            ]
            messages = ({"serial": number, "account": id} for number, id in sent)
            self.kafka.send(self.visits, messages, db.chance.randrange(4))
            db.postgres.execute(f"""
                INSERT INTO visit VALUES {", ".join(map(str, sent))};
                DELETE FROM card WHERE id = {sent[-1][1]};
                INSERT INTO card VALUES ({sent[0][1]}, '{serial}')
                    ON CONFLICT (id) DO UPDATE SET owner = excluded.owner""")
            if (yield):
                return

    def check(self):
        """While no lane runs."""
        db = self.db
        db.rows("FLUSH")
        wanted = {name: db.compare(name).rows for name in self.COMPARED}
        for name, follower in self.followers.items():
            follower.reaches(wanted[name])

        # The mock broker shows aborted transactions too, so only each key's last value says anything.
        last = {each["id"]: each for each in self.kafka.values(self.balances)}
        assert Counter(_texts(each.values()) for each in last.values()) == Counter(wanted["account"])
        filed = (
            _texts(json.loads(line).values())
            for path in self.files.glob("part-*")
            for line in path.read_text().splitlines()
        )
        for changes in (filed, outcome(db.postgres, "TABLE report").rows):
            net = Counter()
            for *row, weight in changes:
                net[tuple(row)] += int(weight)
            assert net == Counter(wanted["totals"]), f"a sink has {+net}, and too few of {-net}"


def _texts(values):
    return tuple(map(str, values))


def _is_balanced(copy):
    return sum(int(row[1]) * count for row, count in copy.items()) == 0
