from pathlib import Path

import requests
from playwright.sync_api import expect

from tests.console.using import button, downloaded, expect_cells, run
from tests.support.waiting import eventually

LIVE = "Control+Shift+Enter"
PIPELINE = """
CREATE TABLE sales (shop text, amount int)
WITH (connector = 'filesystem', path = '${place}/in', format = 'csv');
CREATE SINK takings AS SELECT shop, sum(amount) * ${factor} AS total FROM sales GROUP BY shop
WITH (connector = 'filesystem', path = '${place}/out', format = 'json', 'changelog.mode' = 'retract');
"""


def running(connection, words):
    query = "SELECT count(*) FROM pg_stat_activity WHERE strpos(query, %s) > 0 AND pid <> pg_backend_pid()"
    return connection.execute(query, [words]).fetchone()[0]


def set_hidden(page, hidden):
    page.evaluate(
        "(value) => { Object.defineProperty(document, 'hidden', { value, configurable: true }) }", hidden
    )
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def has_ended(process):
    try:
        return not (process / "cmdline").read_bytes()  # A zombie has none.
    except OSError:
        return True


def children(parent):
    return [
        pid for each in Path(f"/proc/{parent}/task").glob("*/children") for pid in each.read_text().split()
    ]


def test_parameters_errors_and_cancel(page, visit, tidewell):
    visit("sql")
    run(page, "SELECT '🌊 ${text}; --' AS a;\nSELECT ${n}, nothing")
    expect(page.get_by_role("alert")).to_have_text("There is no value for ${text}.")
    page.keyboard.type("$& a longer text")
    page.keyboard.press("Tab")
    page.keyboard.type("7")
    page.keyboard.press("Control+Enter")
    expect_cells(page, ["🌊 $& a longer text; --"])
    expect(page.get_by_role("alert")).to_contain_text('column "nothing" does not exist')
    expect(page.locator(".editor mark")).to_have_text("nothing")
    button(page, "Go to line 2, column 14").click()
    page.keyboard.type("1 AS ")
    page.keyboard.press("Shift+End")  # Only the selection runs.
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text('syntax error at or near "nothing"')
    expect(page.locator(".editor mark")).to_have_text("nothing")

    run(page, "SELECT pg_sleep(600)")
    eventually(lambda: running(tidewell, "pg_sleep"))
    page.keyboard.press("Escape")
    expect(page.get_by_text("Cancelled after")).to_be_visible()
    eventually(lambda: not running(tidewell, "pg_sleep"))


def test_a_live_result_follows_the_data_through_a_restart(page, visit, tidewell_server, tidewell):
    visit("sql")
    script = """CREATE TABLE t (k text, n int); INSERT INTO t VALUES ('a;', 9), ('b', 10), ('b', 10);
        SET TimeZone = 'Asia/Tokyo';
        SELECT k, n, extract(hour FROM to_timestamp(n)) FROM t ORDER BY t.n DESC; -- End"""
    run(page, script, LIVE)
    expect_cells(page, ("b", 10, 9), ("b", 10, 9), ("a;", 9, 9))
    tidewell.execute("UPDATE t SET n = 100 WHERE k = 'a;'")
    expect_cells(page, ("a;", 100, 9), ("b", 10, 9), ("b", 10, 9))
    set_hidden(page, True)
    eventually(lambda: not running(tidewell, "SUBSCRIBE"))
    set_hidden(page, False)
    expect(page.locator(".status")).to_have_text("live3 rows")
    tidewell_server.kill()
    expect(page.locator(".banner")).to_contain_text("The server does not answer")
    expect(page.locator(".status")).to_have_text("reconnecting")
    tidewell_server.rules["http_port"] = int(tidewell_server.http_url.rpartition(":")[2])
    tidewell_server.start()
    with tidewell_server.connect() as connection:
        connection.execute("DELETE FROM t WHERE k = 'b'")
        expect_cells(page, ("a;", 100, 9))
        expect(page.locator(".banner")).to_be_empty()
        connection.execute("DROP TABLE t")
    expect(page.locator(".status")).to_have_text("no longer live")
    expect(page.get_by_role("alert")).to_be_visible()


def test_live_rows_come_in_the_order_of_the_plain_query(page, visit, tidewell):
    tidewell.execute("CREATE TABLE t (k text, n int8)")
    big = 2**62  # A double cannot tell it from the next.
    rows = [("a", big + 1), ("b", big), ("c", None), ("d", -big), ("e", -big - 1), ("B", 9), ("f", 10)]
    tidewell.cursor().executemany("INSERT INTO t VALUES (%s, %s)", rows)
    visit("sql")
    for order in ("2", "sum(n) DESC", '"Total" NULLS FIRST', "count(*), t.k DESC"):
        query = f'SELECT k, sum(n) AS "Total", count(*) FROM t GROUP BY k ORDER BY {order} LIMIT 9'
        run(page, query, LIVE)
        expected = tidewell.execute(query).fetchall()
        expect_cells(page, *(["null" if cell is None else cell for cell in row] for row in expected))
    run(page, "SELECT k, sum(n) FROM t GROUP BY k ORDER BY sum(-n)", LIVE)
    expect(page.locator(".status")).to_contain_text("To order live rows")


def test_large_results_are_cut_and_only_rows_in_sight_are_drawn(page, visit, tidewell):
    visit("sql")
    run(page, "SELECT * FROM generate_series(1, 1000000)")
    expect(page.locator(".status")).to_have_text("Only the first 100,000 rows are kept")
    page.locator(".grid").press("End")
    expect(page.locator(".grid td").last).to_have_text("100000")
    assert page.locator(".grid tr").count() < 50
    assert len(downloaded(page)) == 100_001
    tidewell.execute("CREATE TABLE t AS SELECT * FROM generate_series(1, 100001)")
    run(page, "TABLE t", LIVE)
    expect(page.get_by_role("alert")).to_contain_text("too large to keep live")
    eventually(lambda: not running(tidewell, "SUBSCRIBE"))


def test_a_debug_run_reads_an_upload_and_touches_nothing_real(page, visit, tidewell, tmp_path):
    (real := tmp_path / "real").mkdir()
    visit("sql")
    page.get_by_role("textbox", name="SQL").fill(PIPELINE)
    page.get_by_label("place").fill(str(real))
    page.get_by_label("factor").fill("2")
    button(page, "Debug").click()
    assert downloaded(page, "Template") == [["shop", "amount"]]
    upload = {"name": "../my sales.csv", "mimeType": "text/csv", "buffer": b"Amount;Shop\n5;Oban\n1;Oban\n"}
    page.get_by_label("File for sales").set_input_files(upload)
    page.get_by_label("Row by row").check()
    button(page, "Debug run").click()
    expect_cells(page, ("Oban", 12))
    button(page, "Messages").click()
    expect(page.locator(".log")).to_contain_text("sales [Oban, 1] takings -[Oban, 10] takings +[Oban, 12]")
    assert list(real.iterdir()) == []
    assert tidewell.execute("SELECT count(*) FROM tidewell.tables").fetchone() == (0,)


def test_a_debug_run_points_at_its_error(page, visit):
    visit("sql")
    button(page, "Debug").click()
    run(page, "SELECT 1;\n  ROLLBACK")
    expect(page.locator(".editor mark")).to_have_text("ROLLBACK")


def test_a_debug_run_admits_no_one_and_leaves_nothing_when_its_reader_hangs_up(tidewell_server):
    script = """CREATE TEMPORARY TABLE s (n int) WITH (connector = 'datagen', 'rows-per-second' = '1');
        CREATE TABLE t AS SELECT n FROM s"""
    address = f"{tidewell_server.http_url}/console/debug"
    with requests.post(address, json={"sql": script, "seconds": 600}, stream=True) as response:
        lines = response.iter_lines(chunk_size=None)
        assert b"started the continuous job" in next(lines)
        (trial,) = children(tidewell_server.pid)
        (throwaway,) = (Path("/proc", pid) for pid in children(trial))
        variables = dict(each.split("=", 1) for each in (throwaway / "environ").read_text().split("\0")[:-1])
        assert len(variables["TIDEWELL_PASSWORD"]) > 20
        assert Path(variables["TMPDIR"]).exists()
        lines.close()
    eventually(lambda: not Path(variables["TMPDIR"]).exists())
    eventually(lambda: has_ended(throwaway))
    eventually(lambda: not children(tidewell_server.pid))
    assert requests.post(address, json={"sql": script, "seconds": 601}).status_code == 400
    assert "Traceback" not in tidewell_server.output
