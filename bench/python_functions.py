"""A vectorized function against the same expression in SQL, and a scalar one against PyFlink's."""

import tempfile
from pathlib import Path

from bench.against_flink import IN_MEMORY, JVM_OPTIONS, PARALLELISM, into_nothing, run_to_end
from bench.harness import copy_in, copy_out, new_tidewell, seconds
from bench.results import Result, at_least
from tests.support.flink import ENVIRONMENT, Flink

COLUMNS = "id bigint, price bigint, quantity bigint, title varchar"
ROWS = """
SELECT n, n * 7919 % 10000, n % 9 + 1, 'The Title Of Item ' || n % 50000
FROM generate_series(1::bigint, {}) n"""
VECTORIZED = """
CREATE FUNCTION charge(price bigint, quantity bigint) RETURNS bigint IMMUTABLE LANGUAGE python AS $$
import pyarrow.compute as pc, tidewell
@tidewell.vectorized
def charge(price, quantity):
    return pc.add_checked(pc.multiply_checked(price, quantity), 250)
$$;
CREATE FUNCTION slug(title text) RETURNS text IMMUTABLE LANGUAGE python AS $$
import pyarrow.compute as pc, tidewell
@tidewell.vectorized
def slug(title):
    return pc.replace_substring(pc.utf8_lower(title), " ", "-")
$$"""
# What is measured, the call, the same in SQL, and how the results are summed up.
EXPRESSIONS = [
    ("arithmetic", "charge(price, quantity)", "price * quantity + 250", "sum({})"),
    ("text", "slug(title)", "replace(lower(title), ' ', '-')", "sum(length({}))"),
]
SCALAR = """
def slug(title):
    return title.lower().replace(" ", "-")
"""
SLUGS = "SELECT slug(title) FROM item"
JOB = into_nothing("SELECT id, slug(title) AS slug FROM item")


def row_count(bench):
    """Two million at the usual scale."""
    return bench.size(int(bench.scale * 20_000_000), 50_000)


def in_a_query(db, value, summary):
    return db.execute(f"SELECT {summary.format(value)} FROM item").fetchone()


def under_a_view(db, value, summary, csv):
    """The seconds that loading takes, and what the view then holds."""
    db.execute(f"CREATE TABLE live ({COLUMNS})")
    db.execute(f"CREATE MATERIALIZED VIEW v AS SELECT {summary.format(value)} FROM live")
    taken, answer = seconds(copy_in, db, "live", csv), db.execute("TABLE v").fetchone()
    db.execute("DROP TABLE live CASCADE")
    return taken, answer


def vectorized(bench):
    count = row_count(bench)
    with new_tidewell() as server, server.connect() as db:
        db.execute(f"{VECTORIZED}; CREATE TABLE item ({COLUMNS}); INSERT INTO item {ROWS.format(count)}")
        csv = copy_out(db, "TABLE item")
        for kind, call, sql, summary in EXPRESSIONS:
            answer = in_a_query(db, sql, summary)
            assert in_a_query(db, call, summary) == answer, f"wrong answer from {call}"
            queries, loads = {call: [], sql: []}, {call: [], sql: []}
            for value in [call, sql] * bench.repeats:
                queries[value].append(count / seconds(in_a_query, db, value, summary))
                taken, held = under_a_view(db, value, summary, csv)
                assert held == answer, f"wrong answer in a view of {value}"
                loads[value].append(count / taken)
            for place, rates in [("COPY under a view", loads), ("a query", queries)]:
                work = f"Vectorized {kind} on {count:,} rows, in {place}"
                yield Result(work, "rows/s", rates[call], "The same in SQL", rates[sql], at_least(0.5))


def source(directory):
    return f"""CREATE TEMPORARY TABLE item ({COLUMNS.replace("varchar", "STRING")})
        WITH ('connector' = 'filesystem', 'path' = '{directory.as_uri()}', 'format' = 'csv')"""


def write_parts(directory, lines):
    directory.mkdir()
    for part in range(PARALLELISM):
        (directory / f"{part}.csv").write_bytes(b"".join(lines[part::PARALLELISM]))
    return directory


def on_pyflink(flink, full, few, repeats):
    """The answer for the few rows, and the seconds for all. Deploying and starting Python are left out."""
    module = flink.directory / "user_functions.py"
    module.write_text(f"from pyflink.table.udf import udf\n@udf(result_type='STRING'){SCALAR}")
    python = str(ENVIRONMENT / "bin" / "python")
    settings = IN_MEMORY | {
        "python.files": module.as_uri(),
        "python.executable": python,
        "python.client.executable": python,
        "python.fn-execution.bundle.size": "100000",  # A hundred times the default, which is slower.
        "table.exec.mini-batch.enabled": "false",
    }

    def run(directory, statement):
        create = "CREATE TEMPORARY FUNCTION slug AS 'user_functions.slug' LANGUAGE PYTHON"
        return flink.run([create, source(directory), statement], settings)

    slugs = sorted(run(few, SLUGS)["rows"])
    run(full, JOB)  # This warms it up.
    start = run(few, JOB)["seconds"]
    return slugs, [max(run(full, JOB)["seconds"] - start, 0.001) for _ in range(repeats)]


def on_tidewell(directory, statement):
    with new_tidewell() as server, server.connect() as db:
        db.execute(f"CREATE FUNCTION slug(title text) RETURNS text IMMUTABLE LANGUAGE python AS $${SCALAR}$$")
        db.execute(source(directory))
        return statement(db)


def scalar_against_pyflink(bench):
    count = row_count(bench)
    with new_tidewell() as server, server.connect() as db:
        lines = copy_out(db, ROWS.format(count)).splitlines(keepends=True)
    with tempfile.TemporaryDirectory(prefix="tidewell-functions-") as scratch:
        full, few = write_parts(Path(scratch, "full"), lines), write_parts(Path(scratch, "few"), lines[:100])
        with Flink(JVM_OPTIONS) as flink:
            slugs, theirs = on_pyflink(flink, full, few, bench.repeats)
        answer = on_tidewell(few, lambda db: sorted(map(list, db.execute(SLUGS))))
        assert answer == slugs, "the two disagree"
        ours = [on_tidewell(full, lambda db: run_to_end(db, [], JOB)) for _ in range(bench.repeats)]
    rates = [[count / each for each in times] for times in (ours, theirs)]
    yield Result(
        f"A scalar function in a job, {count:,} rows", "rows/s", rates[0], "PyFlink", rates[1], at_least(2)
    )
