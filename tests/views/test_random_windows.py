"""Random window calls over random writes, compared with PostgreSQL as views and as plain queries."""

import random

import pytest

from tests.views.following import follow, seeds

SCHEMA = "CREATE TABLE point (part int, k int, v int)"

# Sort keys, each with distances for RANGE. All keep the order of k.
KEYS = {
    "k": ["0", "1", "4", "30", "9223372036854775807"],
    "k * 300000000000000000": ["1", "600000000000000000", "9223372036854775807"],
    "k * 0.5": ["0.5", "2.25", "'Infinity'"],
    "k / 4::float8": ["0.25", "1.1", "'Infinity'"],
    "(k / 4.0)::real": ["0.5"],
    "date '2024-02-20' + k": ["'1 day'", "'60 hours'", "'1 month'"],
    "timestamp '2024-01-01' + k * interval '1 hour'": ["'90 minutes'", "'1 day'"],
    "k * interval '20 hours'": ["'2 days'"],
    "time '12:00' + k * interval '20 minutes'": ["'1 hour'", "'13 hours'"],
}
EXACT_VALUES = [
    "v",
    "v * 200000000000000000",
    "v * 0.25",
    "round(v / 3.0, abs(v) % 3)",
    "CASE v WHEN 7 THEN 'NaN' WHEN 8 THEN 'Infinity' WHEN 9 THEN '-Infinity' ELSE v::numeric END",
    "v / 8::float8",
]
RANKINGS = ["rank()", "dense_rank()"] * 3 + ["percent_rank()", "cume_dist()"]
BY_POSITION = [
    "row_number()",
    "row_number()",
    "ntile(4)",
    "lag(v)",
    "lag(v::text, 3, 'none')",
    "lag(v, -2, k)",
    "lag(v, NULL)",
    "lag(k, v % 3)",
    "lead(v)",
    "lead(v * 0.5, 5)",
    "lead(v, 0)",
]


def frame(rng, key, total_order):
    unit = rng.choice(["ROWS", "ROWS", "GROUPS", "RANGE"] if total_order else ["GROUPS", "RANGE", "RANGE"])
    sizes = KEYS[key] if unit == "RANGE" else ["0", "1", "2", "7"]
    edges = ["UNBOUNDED PRECEDING", "PRECEDING", "CURRENT ROW", "FOLLOWING", "UNBOUNDED FOLLOWING"]
    start = rng.choice([0, 0, 0, 1, 1, 1, 2, 3])
    end = rng.choice([each for each in (1, 2, 2, 2, 3, 3, 3, 4) if each >= start])
    if unit == "RANGE" and total_order:
        start, end = start // 2 * 2, max(end // 2 * 2, 2)
    first, last = (f"{rng.choice(sizes)} {edges[at]}" if at % 2 else edges[at] for at in (start, end))
    exclusion = rng.choice(["NO OTHERS"] * 4 + ["CURRENT ROW", "GROUP", "TIES"])
    return f"{unit} BETWEEN {first} AND {last} EXCLUDE {exclusion}"


def call(rng, key, total_order):
    if rng.random() < 0.3:
        return f"{rng.choice(RANKINGS + BY_POSITION * total_order)} OVER w"
    value, shown = rng.choice(EXACT_VALUES), "v" if total_order else "k"
    aggregates = [
        "count(*)",
        "count(v)",
        f"sum({value})",
        f"sum({value})",
        "avg(v)",
        "min(v::text)",
        "max(v)",
    ]
    aggregates += [f"string_agg({shown}::text, ',')", "sum(v / 7::float8)"][: 2 * total_order]
    picks = [f"first_value({shown})", f"last_value({shown})", f"nth_value({shown}, {rng.choice('139')})"]
    function = rng.choice(aggregates + picks + ["nth_value(k, abs(v) % 3 + 1)"])
    if function in aggregates and rng.random() < 0.25:
        function += " FILTER (WHERE v % 2 = 0)"
    return f"{function} OVER (w {frame(rng, key, total_order)})"


def query(rng):
    """Rows that tie in a total order are identical, so there is only one right answer."""
    key, total_order = rng.choice(list(KEYS)), rng.random() < 0.6
    order = f"{key} {rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}" + ", v" * total_order
    partitioned = rng.random() < 0.7
    calls = ", ".join(f"{call(rng, key, total_order)} AS c{at}" for at in range(rng.choice([1, 1, 2, 3])))
    window = "PARTITION BY part " * partitioned + f"ORDER BY {order}"
    return f"SELECT {'part, ' * partitioned}k, v, {calls} FROM point WINDOW w AS ({window})"


def insert(rng, count):
    def number(low, high):
        return "NULL" if rng.random() < 0.08 else rng.randint(low, high)

    rows = [f"({number(1, 2)}, {number(-25, 25)}, {number(-30, 30)})" for _ in range(count)]
    return f"INSERT INTO point VALUES {', '.join(rows + rng.choices(rows, k=rng.randint(0, count)))}"


def write(rng):
    k = rng.randint(-25, 25)
    where = rng.choice(
        [f"k = {k}", f"k = {k}", f"v = {k}", f"k BETWEEN {k} AND {k + 6}", "k IS NULL", "k % 9 = 0"]
    )
    return rng.choice(
        [
            insert(rng, 1),
            insert(rng, 4),
            f"DELETE FROM point WHERE {where}",
            f"UPDATE point SET v = -v WHERE {where}",
            f"UPDATE point SET k = {rng.randint(-25, 25)} WHERE {where}",
            f"UPDATE point SET part = 3 - part WHERE {where}",
        ]
    )


@pytest.mark.both_profiles
@pytest.mark.parametrize("seed", seeds(1))
def test_random_windows(seed, profile, tidewell, postgres):
    rng = random.Random(f"{profile} {seed}")
    writes = [insert(rng, 120 if profile == "default" else 35), *(write(rng) for _ in range(10))]
    follow(tidewell, postgres, SCHEMA, [query(rng) for _ in range(16)], [*writes, "DELETE FROM point"])
