"""One view at a time: Tidewell's whole write, against PostgreSQL's REFRESH alone after the same write."""

from statistics import geometric_mean, mean, median

from bench.harness import check, new_tidewell, seconds, settle
from bench.results import Result, faster_by
from bench.tpch import dataset

CHANGED_SHARE = 0.001
PEER = "PostgreSQL's REFRESH"


def milliseconds(batch, tidewell, postgres):
    """Tidewell's and PostgreSQL's, as the mean of deleting the batch and inserting it."""
    ours, theirs = [], []
    for change in (batch.delete, batch.insert):
        ours.append(seconds(change, tidewell))
        change(postgres)
        theirs.append(seconds(postgres.execute, "REFRESH MATERIALIZED VIEW v"))
        check(tidewell, "SELECT * FROM v", postgres, "SELECT * FROM v")
    return 1000 * mean(ours), 1000 * mean(theirs)


def against_refresh(bench):
    scale = bench.size(bench.scale, 0.01)
    results = []
    with new_tidewell() as server, server.connect() as tidewell, bench.postgres.connect() as postgres:
        dataset.load(scale, tidewell, postgres)
        settle(postgres)
        batches = list(dataset.batches(postgres, bench.repeats, CHANGED_SHARE))
        for number, query in dataset.queries(scale).items():
            if bench.queries and number not in bench.queries:
                continue
            for connection in (tidewell, postgres):
                connection.execute(f"CREATE MATERIALIZED VIEW v AS {query}")
            ours, theirs = zip(*(milliseconds(batch, tidewell, postgres) for batch in batches), strict=True)
            for connection in (tidewell, postgres):
                connection.execute("DROP MATERIALIZED VIEW v")
            results.append(Result(f"TPC-H Q{number}", "ms", ours, PEER, theirs, faster_by(1)))
            yield results[-1]
    ours = geometric_mean(median(result.figures) for result in results)
    theirs = geometric_mean(median(result.peer_figures) for result in results)
    work = f"TPC-H at scale {scale}, {CHANGED_SHARE:.1%} of orders changed: geometric mean"
    yield Result(work, "ms", [ours], PEER, [theirs], faster_by(10))
