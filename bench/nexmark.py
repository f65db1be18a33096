"""Nexmark, the auction benchmark: its events, and two of its queries.

Of every 50 events, one is a new person, three are new auctions and 46 are bids. Ten events happen each
millisecond. Half of the bids go to the current hot auction, and three quarters come from the hot bidder.
"""

import io

import numpy as np
import pyarrow as pa
import pyarrow.csv

COLUMNS = {
    "person": "id bigint, name text, email text, credit_card text, city text, state text,"
    " date_time timestamp, extra text",
    "auction": "id bigint, item_name text, description text, initial_bid bigint, reserve bigint,"
    " date_time timestamp, expires timestamp, seller bigint, category bigint, extra text",
    "bid": "auction bigint, bidder bigint, price bigint, channel text, url text,"
    " date_time timestamp, extra text",
}
SCHEMA = ";".join(f"CREATE TABLE {table} ({columns})" for table, columns in COLUMNS.items())
# In words that Flink knows too.
STREAMS = {
    table: columns.replace(" text", " string").replace(" timestamp", " timestamp(3)")
    + ", WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND"
    for table, columns in COLUMNS.items()
}

# The mean closing price in each category.
Q4 = """
SELECT category, avg(closing) AS mean_closing
FROM (SELECT auction.category, max(bid.price) AS closing
      FROM auction JOIN bid ON bid.auction = auction.id
      WHERE bid.date_time BETWEEN auction.date_time AND auction.expires
      GROUP BY auction.id, auction.category) closed
GROUP BY category"""

# Each auction's bids for each day.
Q17 = """
SELECT auction, date_time::date AS day, count(*) AS bids,
       count(*) FILTER (WHERE price < 10000) AS cheap,
       count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middling,
       count(*) FILTER (WHERE price >= 1000000) AS dear,
       min(price), max(price), avg(price), sum(price)
FROM bid GROUP BY auction, date_time::date"""

ROUND, AUCTIONS_IN_ROUND, BIDS_IN_ROUND = 50, 3, 46
FIRST_ID = 1000
HOT_SPELL = 100  # The hot person or auction changes after this many new ones.
OPENING = np.datetime64("2026-01-01", "ms")
CITIES = ["Bend", "Boise", "Los Angeles", "Phoenix", "Portland", "Seattle"]
STATES = ["AZ", "CA", "ID", "OR", "WA", "WY"]
BIG_CHANNELS = ["Apple", "Baidu", "Facebook", "Google"]
SMALL_CHANNELS = [f"channel-{number}" for number in range(10_000)]
URLS = [
    f"https://auctions.example/{number % 83}/{number % 79}/lot?channel_id={number}"
    for number in range(10_000)
]


def create_streams(connection):
    for table, columns in STREAMS.items():
        connection.execute(f"CREATE TABLE {table} ({columns}) WITH (retention = '0')")


def end_streams(connection):
    for table in STREAMS:
        connection.execute(f"CALL tidewell.advance_watermark('{table}', 'infinity')")


def as_csv(tables):
    files = {}
    for name, table in tables.items():
        file = io.BytesIO()
        pyarrow.csv.write_csv(
            table, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        )
        files[name] = file.getvalue()
    return files


class Events:
    """The events numbered from `first`, a multiple of 50, as one table for each kind."""

    def __init__(self, first, count):
        self.random = np.random.default_rng(first)
        self.rounds = np.arange(first // ROUND, (first + count) // ROUND)

    def tables(self):
        values = {"person": self.people(), "auction": self.auctions(), "bid": self.bids()}
        return {
            table: pa.table(values[table], names=[column.split()[0] for column in columns.split(", ")])
            for table, columns in COLUMNS.items()
        }

    def csv(self):
        return as_csv(self.tables())

    def people(self):
        rounds, times = self.slots(0, 1)
        count = len(rounds)
        names = [self.letters(count, length) for length in (12, 18, 19)]
        home = [self.one_of(CITIES, count), self.one_of(STATES, count)]
        return [FIRST_ID + rounds, *names, *home, times, self.letters(count, 120)]

    def auctions(self):
        rounds, times = self.slots(1, AUCTIONS_IN_ROUND)
        count = len(rounds)
        opening_bid = self.prices(count)
        return [
            FIRST_ID + rounds[0] * AUCTIONS_IN_ROUND + np.arange(count),
            self.letters(count, 12),
            self.letters(count, 50),
            opening_bid,
            opening_bid + self.prices(count),
            times,
            times + self.random.integers(1, 334, count),
            self.skewed_ids(rounds, active=1000, hot=0.75),
            self.random.integers(10, 15, count),
            self.letters(count, 380),
        ]

    def bids(self):
        rounds, times = self.slots(1 + AUCTIONS_IN_ROUND, BIDS_IN_ROUND)
        count = len(rounds)
        return [
            self.skewed_ids((rounds + 1) * AUCTIONS_IN_ROUND - 1, active=100, hot=0.5),
            self.skewed_ids(rounds, active=1000, hot=0.75),
            self.prices(count),
            self.one_of(BIG_CHANNELS * (len(SMALL_CHANNELS) // len(BIG_CHANNELS)) + SMALL_CHANNELS, count),
            self.one_of(URLS, count),
            times,
            self.letters(count, 30),
        ]

    def slots(self, first, count):
        """The round and the time of the events at these places in each round."""
        numbers = np.add.outer(self.rounds * ROUND, np.arange(first, first + count)).ravel()
        return numbers // ROUND, OPENING + numbers // 10

    def skewed_ids(self, newest, active, hot):
        ids = (newest - self.random.integers(active, size=len(newest))).clip(0)
        is_hot = self.random.random(len(newest)) < hot
        ids[is_hot] = (newest - newest % HOT_SPELL)[is_hot]
        return FIRST_ID + ids

    def prices(self, count):
        """In cents, from a dollar to a million, evenly over the orders of magnitude."""
        return np.rint(10 ** self.random.uniform(2, 8, count)).astype(np.int64)

    def letters(self, count, length):
        codes = self.random.integers(ord("a"), ord("z") + 1, count * length, np.uint8)
        offsets = np.arange(count + 1, dtype=np.int32) * length
        return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(codes))

    def one_of(self, choices, count):
        return pa.array(choices).take(self.random.integers(len(choices), size=count))
