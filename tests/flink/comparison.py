"""Runs cases.toml on Tidewell and on Flink: `python -m tests.flink.comparison`, or `make flink`."""

import json
import random
import sys
import tempfile
import tomllib
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import click
import psycopg

from tests.support.flink import Flink
from tests.support.server import Server

HERE = Path(__file__).parent
CASES = tomllib.loads((HERE / "cases.toml").read_text())
FUNCTIONS = CASES["functions"]
ANSWERS = HERE / "answers.json"
SECONDS, COMMITS = 100, 6
START, SPRING_MILLIS = datetime(2024, 1, 1), 1_709_960_400_000
FLINK_VALUES = {
    "TIMESTAMP": datetime.fromisoformat,
    "TIME": time.fromisoformat,
    "DATE": date.fromisoformat,
    **dict.fromkeys(("DOUBLE", "DECIMAL"), Decimal),
}


def _queries():
    for name, query in (CASES["windows"] | CASES["queries"]).items():
        slot = next((slot for slot in CASES["variants"] if f"{{{slot}}}" in query), None)
        for variant in CASES["variants"].get(slot, [""]):
            yield f"{name} {variant}".strip(), query.replace(f"{{{slot}}}", variant)


QUERIES = dict(_queries())


def stream_rows(name):
    """As CSV lines, in the order of arrival. Times are whole seconds, so many lie on the edges of things."""
    chance = random.Random(name)
    seconds = sorted(
        (second for second in range(SECONDS) if chance.random() < 0.55),
        key=lambda second: second + (0 if name == "rate" else 4 * chance.random()),
    )
    for number, second in enumerate(seconds):
        moment = SPRING_MILLIS + second * 1_800_000 if name == "spring" else START + timedelta(seconds=second)
        yield f"{number},{int(4 * chance.random())},{int(10 * chance.random())},{moment}\n"


def shown(value):
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    if isinstance(value, float | Decimal):
        value = f"{Decimal(str(value)).normalize():f}"
    return "NULL" if value is None else str(value)


def lines(rows):
    return sorted("|".join(map(shown, row)) for row in rows)


def _copy(connection, table, text):
    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, NULL 'NULL')") as copy:
        copy.write(text)


def tidewell_views(connection, queries):
    """The final rows of each query as a view, or why it was refused."""
    connection.execute(f"SET 'table.local-time-zone' = '{CASES['time_zone']}'")
    for name, columns in CASES["streams"].items():
        connection.execute(f"CREATE TABLE {name} ({columns})")
    refusals = [
        _attempt(connection, f"CREATE MATERIALIZED VIEW v{place} AS {query}")
        for place, query in enumerate(queries)
    ]
    streams = {name: list(stream_rows(name)) for name in CASES["streams"]}
    for commit in range(COMMITS):
        for name, rows in streams.items():
            _copy(
                connection,
                name,
                "".join(rows[len(rows) * commit // COMMITS : len(rows) * (commit + 1) // COMMITS]),
            )
    for name in streams:
        connection.execute(f"CALL tidewell.advance_watermark('{name}', 'infinity')")
    return [refusal or _attempt(connection, f"TABLE v{place}") for place, refusal in enumerate(refusals)]


def _attempt(connection, statement):
    try:
        cursor = connection.execute(statement)
    except psycopg.DatabaseError as error:
        return [f"ERROR {error.diag.message_primary}"]
    return lines(cursor) if cursor.description else None


def tidewell_streams(connection):
    closing = {
        f"{name}, on close": f"{query} EMIT ON WINDOW CLOSE" for name, query in CASES["windows"].items()
    }
    queries = QUERIES | closing
    return dict(zip(queries, tidewell_views(connection, queries.values()), strict=True))


def tidewell_functions(connection):
    connection.execute(f"SET 'table.local-time-zone' = '{CASES['time_zone']}'")
    connection.execute(f"CREATE TABLE sample ({FUNCTIONS['columns']})")
    _copy(connection, "sample", FUNCTIONS["rows"])
    return {each: _attempt(connection, f"SELECT id, {each} FROM sample") for each in FUNCTIONS["expressions"]}


def flink_answers(flink):
    tables = {name: (columns, "".join(stream_rows(name))) for name, columns in CASES["streams"].items()}
    definitions = []
    for name, (columns, rows) in (tables | {"sample": (FUNCTIONS["columns"], FUNCTIONS["rows"])}).items():
        (path := flink.directory / f"{name}.csv").write_text(rows)
        definitions.append(flink.csv_table(name, columns, path))

    def rows_of(query):
        settings = {"parallelism.default": "1", "table.local-time-zone": CASES["time_zone"]}
        reply = flink.run([*definitions, query], settings)
        readers = [
            next((read for start, read in FLINK_VALUES.items() if each.startswith(start)), str)
            for each in reply["types"]
        ]
        return [
            [text and read(text) for read, text in zip(readers, row, strict=True)] for row in reply["rows"]
        ]

    expressions = FUNCTIONS["expressions"]
    values = rows_of(f"SELECT id, {', '.join(expressions)} FROM sample")
    answers = {each: lines((row[0], row[at]) for row in values) for at, each in enumerate(expressions, 1)}
    return answers | {name: lines(rows_of(query)) for name, query in QUERIES.items()}


def differences(ours, flinks):
    """Each case, and how it differs other than as listed, or None."""
    for name, rows in ours.items():
        case = name.removesuffix(", on close")
        got, want = Counter(rows), Counter(flinks[case])
        only = {"tidewell": sorted((got - want).elements()), "flink": sorted((want - got).elements())}
        listed = CASES["differences"].get(case, {"tidewell": [], "flink": []})
        yield name, None if only == listed else f"rows that only one gives: {only}"


@click.command()
@click.option("--record", is_flag=True, help="Keep Flink's answers, which the tests compare with.")
def main(record):
    with Flink() as flink:
        answers = flink_answers(flink)
    if record:
        entries = (
            f"{json.dumps(name)}: {json.dumps(rows, ensure_ascii=False)}" for name, rows in answers.items()
        )
        ANSWERS.write_text("{\n" + ",\n".join(entries) + "\n}\n")
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(Path(directory, "data")) as server,
        server.connect() as connection,
    ):
        found = dict(differences(tidewell_functions(connection) | tidewell_streams(connection), answers))
    verdicts = {
        name: "DIFFERENT" if difference else "as listed" if name in CASES["differences"] else "same"
        for name, difference in found.items()
    }
    for name, verdict in verdicts.items():
        print(f"{verdict:9} {name} {found[name] or ''}")
    print(", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts.values()).items()))
    sys.exit(any(found.values()))


if __name__ == "__main__":
    main()
