import os
import platform
import sys

import click

from bench import (
    against_flink,
    bounded_state,
    bulk_load,
    busy_store,
    feeds,
    kafka,
    large_groups,
    large_reads,
    large_views,
    models,
    process_keys,
    python_functions,
    small_statements,
    stored_size,
)
from bench.harness import Bench
from bench.report import record
from bench.results import heading, lines_of
from bench.tpch import refresh
from tests.support.postgres import Postgres

BENCHMARKS = {
    "copy-q4": bulk_load.copy_q4,
    "copy-q17": bulk_load.copy_q17,
    "inserts": small_statements.inserts,
    "point-reads": small_statements.point_reads,
    "stored-size": stored_size.writes_and_start,
    "random-changes": busy_store.random_changes,
    "merge": busy_store.during_a_merge,
    "other-views": busy_store.beside_other_views,
    "large-reads": large_reads.whole_view,
    "long-query": large_reads.beside_a_long_query,
    "feed-latency": feeds.latency,
    "subscribers": feeds.many_subscribers,
    "tpch": refresh.against_refresh,
    "max": large_groups.delete_the_maximum,
    "lag": large_groups.change_under_lag,
    "moving-average": large_groups.change_under_a_moving_average,
    "running-sum": large_groups.append_to_a_running_sum,
    "recursion": large_groups.move_a_leaf,
    "fill": large_views.writes_beside_a_fill,
    "beyond-memory": large_views.state_beyond_memory,
    "vectorized": python_functions.vectorized,
    "process-keys": process_keys.cost_per_row,
    "slow-model": models.slow_service,
    "bounded-state": bounded_state.endless_stream,
}
ONLY_BY_NAME = {  # They need Java, and those with Flink also what `make bench-flink` installs.
    "nexmark": against_flink.nexmark_queries,
    "nexmark-long": against_flink.long_stream,
    "pyflink": python_functions.scalar_against_pyflink,
    "kafka": kafka.against_flink,
    "kafka-backlog": kafka.backlog,
}
# fsync and synchronous commit stay on. The rest gives PostgreSQL the room that a real installation has.
POSTGRES_SETTINGS = {"shared_buffers": "1GB", "work_mem": "64MB", "max_wal_size": "8GB"}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*BENCHMARKS, *ONLY_BY_NAME]))
@click.option("--quick", is_flag=True, help="Little data and one repeat: shows that they work, not how fast.")
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
@click.option("--query", "queries", type=click.IntRange(1, 22), multiple=True, help="Of TPC-H or Nexmark.")
@click.option("--scale", type=click.FloatRange(0.1), default=0.1, show_default=True, help="Of TPC-H.")
@click.option(
    "--events", type=click.IntRange(100_000), default=5_000_000, show_default=True, help="Nexmark's."
)
@click.option("--record", "records", is_flag=True, help="Put the figures in docs/performance.md.")
def main(names, quick, repeats, queries, scale, events, records):
    """Run the named benchmarks, or all. Fails if an answer is wrong, or a full run misses a target."""
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, fsync on")
    results, table = [], heading()
    for name in names or BENCHMARKS:
        print(f"\n{name}", flush=True)
        first = len(results)
        with Postgres(**POSTGRES_SETTINGS) as postgres:
            bench = Bench(postgres, quick, 1 if quick else repeats, queries, scale, events)
            for result in (BENCHMARKS | ONLY_BY_NAME)[name](bench):
                print(f"  {result}", flush=True)
                results.append(result)
        table += lines_of(name, results[first:])
        if records:
            record(name, results[first:])
    print("", *table, sep="\n")
    sys.exit(0 if quick or all(result.met is not False for result in results) else 1)


main(prog_name="python -m bench")
