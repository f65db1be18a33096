import json
import select
import socket
import subprocess
from pathlib import Path

from tidewell.child import OWN_COMMAND

EXAMPLE = Path(__file__).parents[2] / "examples" / "files"
SCRIPT = """
CREATE TEMPORARY TABLE names (name STRING) WITH (
    'connector' = 'datagen', 'number-of-rows' = '5', 'fields.name.length' = '${name_length}');
CREATE TEMPORARY TABLE nowhere (name STRING) WITH ('connector' = 'blackhole');
CREATE TABLE seeds (n int);
INSERT INTO seeds VALUES (1);
CREATE MATERIALIZED VIEW total AS SELECT sum(n) + ${extra} AS n FROM seeds;
BEGIN STATEMENT SET;
INSERT INTO nowhere SELECT `name` FROM names;
END;
"""
ORDERS = """
CREATE TEMPORARY TABLE orders (id int, Region text, amount int, twice AS amount * 2,
                               off bigint METADATA FROM 'offset' VIRTUAL)
WITH ('connector' = 'kafka', 'topic' = '${topic}', 'format' = 'json',
      'properties.bootstrap.servers' = '127.0.0.1:{port}', 'properties.sasl.password' = 'hunter2');
CREATE TABLE totals (region text PRIMARY KEY NOT ENFORCED, total bigint)
WITH ('connector' = 'upsert-kafka', 'topic' = 'totals', 'key.format' = 'json', 'value.format' = 'json',
      'properties.bootstrap.servers' = '127.0.0.1:{port}');
CREATE TABLE copied WITH ('topic' = 'copy') LIKE totals;
CREATE TABLE kept (id int);
INSERT INTO totals SELECT region, sum(twice) FROM orders GROUP BY region;
INSERT INTO copied VALUES ('x', 1);
INSERT INTO kept SELECT id FROM orders;
"""


def actions(output):
    return [" ".join(line.split()) for line in output.splitlines()]


def tool(*arguments):
    done = subprocess.run([*OWN_COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_running_again_changes_only_what_has_changed(command, save, tidewell):
    script = save("job.sql", SCRIPT)

    def run(length=3, extra=0, *flags):
        return actions(
            command("run", script, "--param", f"name_length={length}", "--param", f"extra={extra}", *flags)
        )

    assert "no value for ${name_length}" in command("run", script, fails=True)
    made = ["created table seeds", "ran insert into seeds", "created view total", "created job nowhere"]
    assert run(3, 0, "--dry-run")[:-1] == made
    assert tidewell.execute("SELECT count(*) FROM pg_tables WHERE schemaname !~ '^(pg|inf)'").fetchone() == (
        0,
    )
    assert run(3, 0, "--no-start") == made
    assert {line.split()[0] for line in run()} == {"unchanged"}
    assert tidewell.execute("SELECT name, state FROM tidewell.jobs").fetchall() == [("nowhere", "stopped")]
    tidewell.execute("CREATE MATERIALIZED VIEW doubled AS SELECT 2 * n FROM total")
    assert run(4, 10)[2:] == ["replaced view total", "replaced job nowhere"]
    tidewell.execute("FLUSH")
    assert tidewell.execute("SELECT name, delivered_rows FROM tidewell.jobs").fetchall() == [("nowhere", 5)]
    assert tidewell.execute("TABLE total").fetchall() == [(11,)]
    assert tidewell.execute("TABLE doubled").fetchall() == [(22,)]
    tidewell.execute("DROP TABLE seeds CASCADE; DROP JOB nowhere")
    assert run() == made
    save(
        "job.sql",
        SCRIPT.replace("BEGIN STATEMENT SET;", "INSERT INTO nowhere SELECT upper(name) FROM names;")
        + "FLUSH",
    )
    assert run()[3:] == ["created job nowhere_2", "unchanged job nowhere"]
    save("job.sql", "CREATE TABLE first (n int);\nCREATE TABLE seeds (n text);")
    assert "line 2: table seeds was deployed with another definition" in command("run", script, fails=True)
    assert tidewell.execute("SELECT to_regclass('first')").fetchone() == (None,)
    save("job.sql", "SELECT 1;\n\nSELEC 2;")
    assert "line 3: syntax error" in command("run", script, fails=True)


def test_template_then_debug_touch_nothing_real(save, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as broker:
        script = save("orders.sql", ORDERS.replace("{port}", str(broker.getsockname()[1])))
        tool("template", script, "--out", tmp_path / "mocks")
        (mock,) = (tmp_path / "mocks").iterdir()
        assert (mock.name, mock.read_text()) == ("orders.csv", "id,Region,amount,off\n")
        mock.write_text("Region;ID;Amount\nnorth;1;5\nnorth;2;1\n")
        output = tool("debug", script, "--mock", f"orders={mock}", "--param", "topic=sales", "--step")
        assert select.select([broker], [], [], 0)[0] == []
    assert "'topic' = 'sales'" in output
    assert "hunter2" not in output
    assert "orders [2, north, 1, null]\n  totals -[north, 10]\n  totals +[north, 12]\n  kept +[2]\n" in output
    assert (
        "== totals (region, total): 1 row\n[north, 12]\n\n== copied (region, total): 1 row\n[x, 1]\n"
        in output
    )


def test_debug_reads_a_live_source_until_it_ends_or_time_is_up(save):
    params = "--param", "name_length=3", "--param", "extra=0"
    assert "== nowhere (name): 5 rows" in tool("debug", save("a.sql", SCRIPT), *params)
    endless = save("b.sql", SCRIPT.replace("number-of-rows", "rows-per-second"))
    assert "Stopped before the sources ended." in tool("debug", endless, *params, "--timeout", "200ms")


def test_the_example(command, tidewell, tmp_path):
    paths = "--param", f"input={EXAMPLE / 'incoming'}", "--param", f"output={tmp_path / 'out'}"
    command("run", EXAMPLE / "pipeline.sql", *paths)
    tidewell.execute("FLUSH")
    written = [json.loads(line) for file in (tmp_path / "out").glob("part-*") for line in file.open()]
    assert sorted((row["shop"], row["total"]) for row in written) == [("Dresden", 1019.5), ("Leipzig", 3.2)]
    assert tidewell.execute("SELECT min(postcode) FROM by_postcode").fetchone() == ("01067",)
