"""ML_PREDICT over a service that takes 200 ms for each call."""

from bench.harness import new_tidewell, pgbench, seconds
from bench.results import Result, at_least, at_most
from tests.support.model_service import ModelService

CALL_SECONDS = 0.2
TABLES = """
    CREATE TABLE asked (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text);
    CREATE TABLE plain (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text);
    CREATE MATERIALIZED VIEW labelled AS SELECT * FROM ML_PREDICT(TABLE asked, MODEL m, DESCRIPTOR(body));
    CREATE MATERIALIZED VIEW computed AS SELECT *, upper(body) AS label FROM plain"""
INSERT_ONE = "\\set n random(1, 1000000000)\nINSERT INTO {} (body) VALUES ('review ' || :n);"


def slow_service(bench):
    with ModelService(CALL_SECONDS) as service, new_tidewell() as server, server.connect() as tidewell:
        tidewell.execute(
            f"""CREATE MODEL m INPUT (body text) OUTPUT (label text)
            WITH (provider = 'openai', endpoint = '{service.url}', model = 'slow'); {TABLES}"""
        )
        yield write_latency(bench, server, tidewell)
        for concurrency in (8, 32, 128):
            yield throughput(bench, tidewell, service, concurrency)


def label(tidewell, rows):
    tidewell.execute(f"INSERT INTO asked (body) SELECT gen_random_uuid() FROM generate_series(1, {rows})")
    tidewell.execute("FLUSH")


def empty(tidewell):
    tidewell.execute("DELETE FROM asked; DELETE FROM plain")
    tidewell.execute("FLUSH")


def write_latency(bench, server, tidewell):
    """Rows come far faster than the service answers, so it is at its limit throughout."""
    label(tidewell, 1)
    latencies = {"asked": [], "plain": []}
    for _ in range(bench.repeats):
        for table, figures in latencies.items():
            figures.append(1000 / pgbench(server, INSERT_ONE.format(table), 1, bench.size(4, 1))[1])
            empty(tidewell)
    work = "One-row INSERT under a model that takes 200 ms a call, mean latency"
    return Result(work, "ms", latencies["asked"], "a view with no model", latencies["plain"], at_most(1.25))


def throughput(bench, tidewell, service, concurrency):
    tidewell.execute(f"ALTER MODEL m SET (concurrency = {concurrency})")
    label(tidewell, concurrency)  # It starts the child, and opens the connections.
    service.most_under_way, rows = 0, concurrency * bench.size(round(150 * bench.scale), 3)
    rates = [rows / seconds(label, tidewell, rows) for _ in range(bench.repeats)]
    right = tidewell.execute("SELECT count(*) FROM labelled WHERE label = upper(body)").fetchone()[0]
    assert right == concurrency + rows * bench.repeats, f"{right} rows have the right label"
    assert service.most_under_way <= concurrency, f"{service.most_under_way} calls were under way at once"
    empty(tidewell)
    work = f"Predictions at 200 ms a call, concurrency {concurrency}"
    return Result(work, "rows/s", rates, "the limit", [concurrency / CALL_SECONDS], at_least(0.85))
