"""Fourteen of Nexmark's queries, each in the words of the three engines that run it."""

import re
from dataclasses import dataclass

from bench.nexmark import COLUMNS

BID = "auction, bidder, price, channel, url, date_time, extra"
BANDS = {
    "cheap": "price < 10000",
    "middling": "price >= 10000 AND price < 1000000",
    "dear": "price >= 1000000",
}


@dataclass(frozen=True)
class Query:
    """`{ties}` stands where an order needs more columns to give just one answer."""

    text: str
    summed: str  # A column whose sum, with the count of rows, stands for Flink's answer.
    ties: str = ""

    @property
    def tables(self):
        return [table for table in COLUMNS if re.search(rf"\b(TABLE|FROM|JOIN) {table}\b", self.text)]

    @property
    def tidewell(self):
        return self.text.replace("{ties}", self.ties)

    @property
    def flink(self):
        """Without the ties, it picks the cheaper operators that it does in the standard suite."""
        return self.text.replace("{ties}", "").replace(
            "date_trunc('minute', date_time)", "floor(date_time TO MINUTE)"
        )

    @property
    def duckdb(self):
        return re.sub(r"TABLE\(\w+\(TABLE (\w+), DESCRIPTOR\(date_time\), ([^)]*)\)\)", _plain, self.tidewell)


def _plain(windows):
    seconds = [int(each) for each in re.findall(r"\d+", windows[2])]
    slide, size = seconds[0], seconds[-1]
    return f"""(SELECT *, time_bucket(INTERVAL {slide} SECOND, date_time) - to_seconds(back) AS window_start,
                       window_start + INTERVAL {size} SECOND AS window_end
                FROM {windows[1]}, range(0, {size}, {slide}) AS hops (back))"""


def tumbling(table):
    return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(date_time), INTERVAL '10' SECOND))"


def by_band(**counted):
    return ", ".join(
        f"count({what}) {f'FILTER (WHERE {test}) ' if test else ''}AS {band}_{name}"
        for name, what in counted.items()
        for band, test in {"all": None, **BANDS}.items()
    )


TRAFFIC = by_band(bids="*", bidders="DISTINCT bidder", auctions="DISTINCT auction")
DAY = "CAST(date_time AS date)"
WHILE_OPEN = """auction lot JOIN bid offer ON offer.auction = lot.id
                WHERE offer.date_time BETWEEN lot.date_time AND lot.expires"""

QUERIES = {
    # Each bid, in another currency.
    "q1": Query("SELECT auction, bidder, price * 0.908 AS euros, date_time, extra FROM bid", "bidder"),
    # The bids of one auction in 123.
    "q2": Query("SELECT auction, price FROM bid WHERE mod(auction, 123) = 0", "price"),
    # The sellers of one category in three states.
    "q3": Query(
        """SELECT seller.name, seller.city, seller.state, lot.id
        FROM auction lot JOIN person seller ON seller.id = lot.seller
        WHERE lot.category = 10 AND seller.state IN ('CA', 'ID', 'OR')""",
        "id",
    ),
    # The mean closing price in each category.
    "q4": Query(
        f"""SELECT category, avg(closing) AS mean_closing
        FROM (SELECT lot.category, max(offer.price) AS closing FROM {WHILE_OPEN}
              GROUP BY lot.id, lot.category) closed
        GROUP BY category""",
        "category",
    ),
    # The auctions with the most bids in the last ten seconds, every two seconds.
    "q5": Query(
        """WITH tally AS (
            SELECT window_start, window_end, auction, count(*) AS bids
            FROM TABLE(HOP(TABLE bid, DESCRIPTOR(date_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
            GROUP BY window_start, window_end, auction)
        SELECT tally.auction, tally.bids FROM tally
        JOIN (SELECT window_start, window_end, max(bids) AS bids FROM tally
              GROUP BY window_start, window_end) best
        ON best.window_start = tally.window_start AND best.window_end = tally.window_end
        AND tally.bids >= best.bids""",
        "bids",
    ),
    # The highest bids of each ten seconds.
    "q7": Query(
        f"""SELECT bid.auction, bid.price, bid.bidder, bid.date_time, bid.extra FROM bid
        JOIN (SELECT window_end, max(price) AS price FROM {tumbling("bid")}
              GROUP BY window_start, window_end) best
        ON bid.price = best.price
        WHERE bid.date_time BETWEEN best.window_end - INTERVAL '10' SECOND AND best.window_end""",
        "price",
    ),
    # The people who opened an auction within the ten seconds in which they joined.
    "q8": Query(
        f"""SELECT joiner.id, joiner.name, joiner.window_start
        FROM (SELECT id, name, window_start, window_end FROM {tumbling("person")}
              GROUP BY id, name, window_start, window_end) joiner
        JOIN (SELECT seller, window_start, window_end FROM {tumbling("auction")}
              GROUP BY seller, window_start, window_end) opener
        ON opener.seller = joiner.id
        AND opener.window_start = joiner.window_start AND opener.window_end = joiner.window_end""",
        "id",
    ),
    # Each auction, with the bid that wins it.
    "q9": Query(
        f"""SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller, category,
               extra, auction, bidder, price, offered, remark
        FROM (SELECT lot.*, offer.auction, offer.bidder, offer.price, offer.date_time AS offered,
                     offer.extra AS remark,
                     row_number() OVER (PARTITION BY lot.id
                                        ORDER BY offer.price DESC, offer.date_time{{ties}}) AS standing
              FROM {WHILE_OPEN}) ranked
        WHERE standing <= 1""",
        "price",
        ties=", offer.bidder, offer.extra",
    ),
    # Each day's bids, bidders and auctions, in three bands of price.
    "q15": Query(f"SELECT {DAY} AS placed_on, {TRAFFIC} FROM bid GROUP BY {DAY}", "dear_bidders"),
    # Those of each channel.
    "q16": Query(
        f"""SELECT channel, {DAY} AS placed_on, max(date_trunc('minute', date_time)) AS latest, {TRAFFIC}
        FROM bid GROUP BY channel, {DAY}""",
        "dear_bidders",
    ),
    # Each auction's prices for each day.
    "q17": Query(
        f"""SELECT auction, {DAY} AS placed_on, {by_band(bids="*")},
               min(price) AS lowest, max(price) AS highest, avg(price) AS mean, sum(price) AS total
        FROM bid GROUP BY auction, {DAY}""",
        "highest",
    ),
    # The latest bid of each bidder in each auction.
    "q18": Query(
        f"""SELECT {BID}
        FROM (SELECT *, row_number() OVER (PARTITION BY bidder, auction
                                           ORDER BY date_time DESC{{ties}}) AS standing FROM bid) ranked
        WHERE standing <= 1""",
        "bidder",
        ties=", price, extra, channel, url",
    ),
    # The ten highest bids of each auction.
    "q19": Query(
        f"""SELECT {BID}, standing
        FROM (SELECT *, row_number() OVER (PARTITION BY auction
                                           ORDER BY price DESC{{ties}}) AS standing FROM bid) ranked
        WHERE standing <= 10""",
        "price",
        ties=", date_time, bidder, extra, channel, url",
    ),
    # The bids of one category, each with its auction.
    "q20": Query(
        """SELECT offer.*, lot.item_name, lot.description, lot.initial_bid, lot.reserve,
               lot.date_time AS opened, lot.expires, lot.seller, lot.category, lot.extra AS small_print
        FROM bid offer JOIN auction lot ON lot.id = offer.auction
        WHERE lot.category = 10""",
        "price",
    ),
}
