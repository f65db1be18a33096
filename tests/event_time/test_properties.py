"""Random streams, cut into random commits, through every kind of window and time join."""

import os
import random
import tomllib
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest

CASES = tomllib.loads((Path(__file__).parent / "queries.toml").read_text())
SEEDS = range(int(os.environ.get("TIDEWELL_EVENT_TIME_SEEDS", "1")))
START, BOUND = datetime(2026, 3, 1), 5
WATERMARK = f", WATERMARK FOR ts AS ts - INTERVAL '{BOUND}' SECOND"
SCHEMA = """
CREATE TABLE a (id int, k int, v int, f float8, ts timestamp {0});
CREATE TABLE b (id int, k int, v int, f float8, ts timestamp {0});
CREATE TABLE history (k int, rate int, ts timestamp {0});
CREATE TABLE rates (k int PRIMARY KEY, rate int, ts timestamp {0});
CREATE {1} VIEW shifted AS SELECT ts + interval '3s' AS later FROM a WHERE v <> 4;
CREATE {1} VIEW latest AS SELECT k, rate, ts
    FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts DESC) n FROM history) x WHERE n = 1"""
PLAIN = """
CREATE FUNCTION hop(t timestamp, slide interval, size interval) RETURNS TABLE (ws timestamp, we timestamp)
LANGUAGE sql AS $$ SELECT s, s + size FROM generate_series(date_bin(slide, t, 'epoch'), t - size, -slide) s
                   WHERE t < s + size $$;
CREATE VIEW sessions AS SELECT *, min(ts) OVER w AS ws, max(ts) OVER w + interval '4s' AS we
FROM (SELECT *, count(*) FILTER (WHERE apart > '4s') OVER (PARTITION BY k ORDER BY ts) AS number
      FROM (SELECT *, ts - lag(ts) OVER (PARTITION BY k ORDER BY ts) AS apart FROM a) x) y
WINDOW w AS (PARTITION BY k, number)"""
END = "; ".join(
    f"CALL tidewell.advance_watermark('{name}', 'infinity')" for name in ("a", "b", "history", "rates")
)


def commits(chance, count, disorder):
    """Each is some statements. No row is further behind one before it than `disorder`."""
    pending, versions = [], set()
    for id in range(count):
        time = START + timedelta(seconds=id * 2 // 3 - chance.randint(0, disorder))
        key, value = chance.choice([1, 2, 3, 3, "NULL"]), chance.choice([*range(8), "NULL"])
        if chance.random() < 0.8:
            pending.append(
                f"INSERT INTO {chance.choice('aab')} VALUES ({id}, {key}, {value}, {id / 4}, '{time}')"
            )
        elif key != "NULL" and (key, time) not in versions:
            versions.add((key, time))
            row = f"VALUES ({key}, {id}, '{time}')"
            upsert = "ON CONFLICT (k) DO UPDATE SET rate = excluded.rate, ts = excluded.ts"
            yield "; ".join([*pending, f"INSERT INTO history {row}", f"INSERT INTO rates {row} {upsert}"])
            pending = []
        if pending and (chance.random() < 0.25 or id == count - 1):
            yield "; ".join(pending)
            pending = []


def create_views(connection, suffix, *, late):
    """Returns each one's case."""
    made = {}
    for name, case in CASES.items():
        for kind, emit in (("running", ""), ("final", " EMIT ON WINDOW CLOSE")):
            if case.get(kind, True) and (case.get("fills", True) or not late):
                made[f"{name}_{kind}_{suffix}"] = case
                columns = len(connection.execute(case["query"]).description)
                names = ", ".join(f"c{at}" for at in range(columns))
                connection.execute(
                    f"CREATE MATERIALIZED VIEW {name}_{kind}_{suffix} ({names}) AS {case['query']}{emit}"
                )
    return made


def rows(connection, query):
    return Counter(connection.execute(query))


@pytest.mark.both_profiles
@pytest.mark.parametrize("seed", SEEDS)
def test_rows_within_the_bound_give_postgresqls_answer(seed, profile, tidewell_server, postgres):
    chance, tidewell = random.Random(f"{profile} {seed}"), tidewell_server.connect()
    postgres.execute(f"{SCHEMA.format('', '')}; {PLAIN}")
    tidewell.execute(SCHEMA.format(WATERMARK, "MATERIALIZED"))
    views = create_views(tidewell, "early", late=False)
    script = list(commits(chance, 90, BOUND - 1))
    restart, shown = chance.randrange(len(script)), {}
    for number, commit in enumerate(script):
        postgres.execute(commit)
        tidewell.execute(commit)
        if number == restart:
            tidewell.close()
            tidewell_server.restart(kill=chance.random() < 0.5)
            tidewell = tidewell_server.connect()
        if number == len(script) * 2 // 3:
            shown = {view: rows(tidewell, f"TABLE {view}") for view in views if "_final_" in view}
    tidewell.execute(END)
    state = dict(tidewell.execute("SELECT view, sum(state_rows) FROM tidewell.operators GROUP BY 1"))
    wrong = []
    for view, case in views.items():
        expected = rows(postgres, case.get("plain", case["query"]))
        assert expected, view
        checks = {
            "rows": rows(tidewell, f"TABLE {view}") == expected,
            "a row that was not final": shown.get(view, expected) <= expected,
            "state": not (case.get("bounded", True) and state.get(view)),
            "plain query": not case.get("fills", True)
            or "temporal" in view
            or rows(tidewell, case["query"]) == expected,
        }
        wrong += [f"{view}: {what}" for what, holds in checks.items() if not holds]
    assert not wrong, f"seed {seed}"
    assert sum(map(bool, shown.values())) > len(shown) * 3 // 4
    assert not rows(tidewell, "TABLE tidewell.errors")
    tidewell.close()


@pytest.mark.both_profiles
@pytest.mark.parametrize("seed", SEEDS)
def test_a_view_made_later_leaves_out_the_same_late_rows(seed, profile, tidewell):
    chance = random.Random(f"late {profile} {seed}")
    tidewell.execute(SCHEMA.format(WATERMARK, "MATERIALIZED"))
    create_views(tidewell, "early", late=True)
    script = list(commits(chance, 70, BOUND * 5))
    for commit in script[:-4]:
        tidewell.execute(commit)
    with tidewell.transaction():
        tidewell.execute(script[-4])
        views = create_views(tidewell, "later", late=True)
        tidewell.execute(script[-3])
    for commit in (*script[-2:], END):
        tidewell.execute(commit)
    late = dict(
        tidewell.execute("SELECT relation, count(*) FROM tidewell.errors WHERE kind = 'late' GROUP BY 1")
    )
    assert len(late) > len(views)
    wrong = [
        view
        for view in views
        if rows(tidewell, f"TABLE {view}")
        != rows(tidewell, f"TABLE {(twin := view.replace('_later', '_early'))}")
        or late.get(view) != late.get(twin)
    ]
    assert not wrong, f"seed {seed}"
