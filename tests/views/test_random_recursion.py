"""Recursive queries over a randomly changing graph with cycles, compared with PostgreSQL."""

import random

import pytest

from tests.views.following import follow, seeds

SCHEMA = """
    CREATE TABLE root (node int);
    CREATE TABLE link (id int PRIMARY KEY, src int, dst int);
    CREATE INDEX ON link (src);
    CREATE TABLE closed (node int)"""
NODES = 12

STEP = "FROM r JOIN link ON src = node"
BODIES = {
    "node": [
        f"SELECT node FROM root UNION SELECT dst {STEP}",
        "SELECT node FROM root UNION SELECT src FROM link JOIN r ON dst = node",
        "SELECT node FROM root UNION SELECT dst FROM r LEFT JOIN link ON src = node",
        f"SELECT 0 UNION SELECT dst {STEP} WHERE dst NOT IN (SELECT node FROM closed)",
        "SELECT node FROM root UNION SELECT (SELECT max(dst) FROM link WHERE src > node) FROM r",
        f"SELECT node FROM root UNION (SELECT dst {STEP} UNION SELECT node FROM closed)",
        f"SELECT node FROM root UNION (SELECT dst {STEP} EXCEPT SELECT node FROM closed)",
        f"SELECT node FROM root UNION (SELECT dst {STEP} ORDER BY 1 LIMIT 2)",
        f"SELECT node FROM root UNION ALL SELECT dst {STEP} WHERE dst > src",
    ],
    "origin, node": [
        f"SELECT src, dst FROM link UNION SELECT origin, dst {STEP}",
        """SELECT node, node FROM root UNION SELECT origin, next FROM r, LATERAL (
           SELECT dst AS next FROM link WHERE src >= node ORDER BY id LIMIT 2) AS l""",
    ],
    "node, depth": [
        f"SELECT node, 0 FROM root UNION ALL SELECT dst, depth + 1 {STEP} WHERE depth < 3",
        f"SELECT node, 0 FROM root UNION ALL SELECT DISTINCT dst, depth + 1 {STEP} WHERE depth < 5",
        f"SELECT node, 0 FROM root UNION SELECT dst, (depth + id) % 3 {STEP}",
        f"SELECT node, 0::bigint FROM root UNION SELECT dst, dense_rank() OVER (ORDER BY dst) {STEP}",
        """SELECT node, 0 FROM root UNION ALL SELECT n, depth + 1 FROM r, LATERAL (
            WITH RECURSIVE up(n) AS (SELECT node UNION SELECT dst FROM up JOIN link ON src = n AND dst > n)
            SELECT max(n) - 3 AS n FROM up) AS highest WHERE depth < 3""",
    ],
}
QUERIES = [
    f"WITH RECURSIVE r({columns}) AS ({body}) SELECT * FROM r"
    for columns, bodies in BODIES.items()
    for body in bodies
]


def writes(rng):
    ids = iter(range(1000))

    def node():
        return rng.randrange(NODES)

    def links(count):
        return (
            f"INSERT INTO link VALUES {', '.join(f'({next(ids)}, {node()}, {node()})' for _ in range(count))}"
        )

    def write():
        table = rng.choice(["root", "closed"])
        return rng.choice(
            [
                links(2),
                f"DELETE FROM link WHERE src = {node()}",
                f"UPDATE link SET dst = {node()} WHERE id % 7 = {rng.randrange(7)}",
                f"INSERT INTO {table} VALUES ({node()})",
                f"UPDATE {table} SET node = {node()} WHERE node % 2 = {rng.randrange(2)}",
            ]
        )

    yield f"{links(NODES + 4)}; INSERT INTO root VALUES ({node()}), ({node()})"
    for _ in range(9):
        yield "; ".join(write() for _ in range(rng.choice([1, 1, 3])))
    yield "DELETE FROM root"
    yield "DELETE FROM link"


@pytest.mark.both_profiles
@pytest.mark.parametrize("seed", seeds(1))
def test_random_graphs(seed, profile, tidewell, postgres):
    follow(tidewell, postgres, SCHEMA, QUERIES, list(writes(random.Random(f"{profile} {seed}"))))
