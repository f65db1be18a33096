"""What the seeded view tests share. For a longer search, set the seeds: TIDEWELL_TEST_SEEDS=100-400"""

import os

from tests.support.compare import assert_same, difference, outcome


def seeds(by_default):
    first, _, last = os.environ.get("TIDEWELL_TEST_SEEDS", f"1-{by_default}").partition("-")
    return range(int(first), int(last or first) + 1)


def follow(tidewell, postgres, schema, queries, writes):
    """Each query is a view that is checked after every write, and a plain SELECT after every fourth."""
    assert_same(tidewell, postgres, schema)
    for number, query in enumerate(queries):
        tidewell.execute(f"CREATE MATERIALIZED VIEW v{number} AS {query}")
    for done, write in enumerate(writes):
        assert assert_same(tidewell, postgres, write).sqlstate is None
        for number, query in enumerate(queries):
            want = outcome(postgres, query)
            assert want.sqlstate is None, f"{query}\n{want.message}"
            for read in [f"SELECT * FROM v{number}", *([] if done % 4 else [query])]:
                problem = difference(outcome(tidewell, read), want)
                assert problem is None, f"{query}\nread by {read[:20]}, after {write}\n{problem}"
