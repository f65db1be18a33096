"""A row costs a process table function about the same, however many keys have state."""

import numpy as np

from bench.harness import copy_in, new_tidewell, seconds
from bench.results import Result, at_most

FEW = 10_000
COMMIT = 10_000  # Rows.
SETUP = """
CREATE TABLE event (k int, ts timestamp, WATERMARK FOR ts AS ts) WITH (retention = '0');
CREATE FUNCTION visits(event TABLE) RETURNS TABLE (visits int) LANGUAGE python AS $$
from datetime import timedelta
class Visits:
    def eval(self, ctx, event):
        ctx.state["visits"] = ctx.state.get("visits", 0) + 1
        ctx.set_timer("idle", ctx.time + timedelta(days=1))
        yield ctx.state["visits"]
    def on_timer(self, ctx, name):
        ctx.clear()
$$;
CREATE MATERIALIZED VIEW total AS
SELECT sum(visits) FROM visits(TABLE event PARTITION BY k, on_time => DESCRIPTOR(ts))"""


def as_csv(keys, second):
    ending = f",{np.datetime64('2027-01-01T00:00:00') + second}\n"
    return ending.join([*map(str, keys.tolist()), ""])


def microseconds(bench, count):
    """For a row with a random key, in each repeat. Each reads and writes its state, and moves its timer."""
    chance, commits = np.random.default_rng(count), bench.size(10, 2)
    timed = [chance.integers(count, size=COMMIT) for _ in range(commits * bench.repeats)]
    with new_tidewell() as server, server.connect() as tidewell:
        tidewell.execute(SETUP)
        for keys in np.array_split(chance.permutation(count), count // COMMIT):
            copy_in(tidewell, "event", as_csv(keys, 0))
        times = [seconds(copy_in, tidewell, "event", as_csv(keys, at)) for at, keys in enumerate(timed, 1)]
        visits = 1 + np.bincount(np.concatenate(timed), minlength=count)
        if tidewell.execute("TABLE total").fetchone() != (int((visits * (visits + 1) // 2).sum()),):
            raise AssertionError("wrong answer from the process table function")
    return [1e6 * sum(times[at : at + commits]) / (commits * COMMIT) for at in range(0, len(times), commits)]


def cost_per_row(bench):
    many = bench.size(1_000_000, 50_000)
    small, large = (microseconds(bench, count) for count in (FEW, many))
    work = f"A row through a process table function with {many:,} keys"
    yield Result(work, "µs", large, f"{FEW:,} keys", small, at_most(2))
