"""An endless stream under a windowed aggregate and an interval join: what they take stops growing."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from bench import nexmark
from bench.bulk_load import load
from bench.harness import new_tidewell
from bench.results import Result, at_most
from tests.support.memory import kilobytes

WINDOW = 100_000  # The events of ten seconds, and of one commit.
# Each keeps thousands of rows for an open window, and gives a few for a closed one.
VIEWS = {
    "busiest": """
        SELECT window_start, count(*) AS auctions, max(bids) AS bids
        FROM (SELECT window_start, window_end, auction, count(*) AS bids
              FROM TUMBLE(bid, date_time, INTERVAL '10' SECOND)
              GROUP BY window_start, window_end, auction) tally
        GROUP BY window_start, window_end""",
    "takings": """
        SELECT window_start, category, sum(price)::bigint AS offered
        FROM TUMBLE((SELECT bid.date_time, category, price FROM bid JOIN auction ON auction.id = bid.auction
                     AND bid.date_time BETWEEN auction.date_time AND auction.date_time + INTERVAL '5' SECOND),
                    date_time, INTERVAL '10' SECOND)
        GROUP BY window_start, window_end, category""",
}


class Expected:
    """The views' rows, worked out with Arrow a window at a time."""

    def __init__(self):
        self.rows = {name: Counter() for name in VIEWS}
        self._recent = []

    def add(self, tables):
        start, bids = tables["person"]["date_time"][0].as_py(), tables["bid"]
        tally = bids.group_by("auction").aggregate([([], "count_all")])
        self.rows["busiest"][start, len(tally), pc.max(tally["count_all"]).as_py()] += 1

        opened = tables["auction"].select(["id", "category", "date_time"])
        self._recent = [*self._recent[-1:], opened.rename_columns(["auction", "category", "opened"])]
        pairs = bids.select(["auction", "price", "date_time"]).join(pa.concat_tables(self._recent), "auction")
        millis = pc.milliseconds_between(pc.field("opened"), pc.field("date_time"))
        totals = (
            pairs.filter((millis >= 0) & (millis <= 5000)).group_by("category").aggregate([("price", "sum")])
        )
        self.rows["takings"].update((start, row["category"], row["price_sum"]) for row in totals.to_pylist())


def usage(server):
    """In megabytes: the most that has been resident, mapped files included, and what is on disk."""
    peak = kilobytes(server.process.pid, "VmHWM")
    blocks = sum(path.stat().st_blocks for path in server.directory.rglob("*"))
    return peak * 1024 / 1e6, blocks * 512 / 1e6


def endless_stream(bench):
    few, many = bench.size((5_000_000, 50_000_000), (500_000, 1_500_000))
    expected, used = Expected(), {}
    with new_tidewell() as server, server.connect() as tidewell:
        nexmark.create_streams(tidewell)
        for name, query in VIEWS.items():
            tidewell.execute(f"CREATE MATERIALIZED VIEW {name} AS {query}")
        for first in range(0, many, WINDOW):
            expected.add(tables := nexmark.Events(first, WINDOW).tables())
            load(tidewell, [nexmark.as_csv(tables)])
            used[first + WINDOW] = usage(server)
        nexmark.end_streams(tidewell)
        for name, rows in expected.rows.items():
            if Counter(tidewell.execute(f"TABLE {name}")) != rows:
                raise AssertionError(f"wrong answer in {name}")
    for measure, late, early in zip(("Peak memory", "Disk"), used[many], used[few], strict=True):
        work = f"{measure} after {many:,} events, windowed and interval-joined"
        yield Result(work, "MB", [late], f"after {few:,}", [early], at_most(1.5))
