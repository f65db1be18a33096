from pathlib import Path

from click.testing import CliRunner

from tidewell.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "cdc"
REPORT = "SELECT region, orders, total::text FROM reports.revenue ORDER BY 1"


def test_example_keeps_its_report_current(tidewell_server, tidewell, upstream):
    def deploy():
        script = str(EXAMPLE / "pipeline.sql")
        arguments = ["run", script, "--param", f"url={upstream.url}", "--dsn", tidewell_server.dsn]
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        tidewell.execute("FLUSH")

    upstream.run((EXAMPLE / "shop.sql").read_text())
    deploy()
    assert upstream.run(REPORT) == [("north", 1, "20.00"), ("south", 2, "17.50")]
    upstream.run("UPDATE customers SET region = 'south'; INSERT INTO orders (customer, amount) VALUES (1, 1)")
    deploy()
    assert upstream.run(REPORT) == [("south", 4, "38.50")]
    assert len(upstream.slots()) == 1
