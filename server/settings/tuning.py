"""PostgreSQL's planner and resource settings. None can change an answer, so they are only kept and shown."""

from server.settings.checks import Check, Integer, Real, boolean, one_of

_METHODS = (
    "async_append bitmapscan gathermerge hashagg hashjoin incremental_sort indexonlyscan indexscan material "
    "memoize mergejoin nestloop parallel_append parallel_hash partition_pruning seqscan sort tidscan"
)
# Each with PostgreSQL's default.
TUNING: dict[str, tuple[str, Check]] = {
    **{f"enable_{method}": ("on", boolean) for method in _METHODS.split()},
    "enable_partitionwise_aggregate": ("off", boolean),
    "enable_partitionwise_join": ("off", boolean),
    "commit_delay": ("0", Integer(0, 100_000)),
    "commit_siblings": ("5", Integer(0, 1000)),
    "constraint_exclusion": ("partition", one_of("partition", "on", "off")),
    "cpu_index_tuple_cost": ("0.005", Real(0)),
    "cpu_operator_cost": ("0.0025", Real(0)),
    "cpu_tuple_cost": ("0.01", Real(0)),
    "cursor_tuple_fraction": ("0.1", Real(0, 1)),
    "deadlock_timeout": ("1s", Integer(1, unit="ms")),
    "default_statistics_target": ("100", Integer(1, 10_000)),
    "default_toast_compression": ("pglz", one_of("pglz", "lz4")),
    "effective_cache_size": ("4GB", Integer(1, unit="8kB")),
    "effective_io_concurrency": ("1", Integer(0, 1000)),
    "force_parallel_mode": ("off", one_of("off", "on", "regress")),
    "from_collapse_limit": ("8", Integer(1)),
    "geqo": ("on", boolean),
    "geqo_effort": ("5", Integer(1, 10)),
    "geqo_generations": ("0", Integer(0)),
    "geqo_pool_size": ("0", Integer(0)),
    "geqo_seed": ("0", Real(0, 1)),
    "geqo_selection_bias": ("2", Real(1.5, 2)),
    "geqo_threshold": ("12", Integer(2)),
    "hash_mem_multiplier": ("2", Real(1, 1000)),
    "jit_above_cost": ("100000", Real(-1)),
    "jit_inline_above_cost": ("500000", Real(-1)),
    "jit_optimize_above_cost": ("500000", Real(-1)),
    "join_collapse_limit": ("8", Integer(1)),
    "maintenance_io_concurrency": ("10", Integer(0, 1000)),
    "maintenance_work_mem": ("64MB", Integer(1024, unit="kB")),
    "max_parallel_maintenance_workers": ("2", Integer(0, 1024)),
    "max_parallel_workers": ("8", Integer(0, 1024)),
    "max_parallel_workers_per_gather": ("2", Integer(0, 1024)),
    "min_parallel_index_scan_size": ("512kB", Integer(0, 715_827_882, "8kB")),
    "min_parallel_table_scan_size": ("8MB", Integer(0, 715_827_882, "8kB")),
    "parallel_leader_participation": ("on", boolean),
    "parallel_setup_cost": ("1000", Real(0)),
    "parallel_tuple_cost": ("0.1", Real(0)),
    "plan_cache_mode": ("auto", one_of("auto", "force_generic_plan", "force_custom_plan")),
    "random_page_cost": ("4", Real(0)),
    "recursive_worktable_factor": ("10", Real(0.001, 1e6)),
    "seq_page_cost": ("1", Real(0)),
    "synchronize_seqscans": ("on", boolean),
    "temp_buffers": ("8MB", Integer(100, 1_073_741_823, "8kB")),
    "work_mem": ("4MB", Integer(64, unit="kB")),
}
