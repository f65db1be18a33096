import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.using import button, downloaded, expect_cells, run
from tests.support.postgres import free_port
from tests.support.server import Server

SHOP = Path(__file__).parents[2] / "examples" / "live-totals" / "shop.py"
MARKUP = "<img src=x onerror=alert(1)>"
SALES = """
CREATE TABLE sales (region text, amount int);
CREATE MATERIALIZED VIEW totals AS SELECT region, sum(amount) AS total FROM sales GROUP BY region;
INSERT INTO sales VALUES ('north', 10), ('south', 9)"""


def node(page, name):
    return page.locator(".node").filter(has=page.get_by_text(name, exact=True))


def test_an_empty_server_offers_an_example_that_works(page, visit):
    policy = visit().headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    button(page, "Open an example").click()
    button(page, "Run").click()
    expect(page.locator(".status")).to_have_text("live6 rows")
    page.get_by_role("link", name="Overview").click()
    expect(node(page, "visits")).to_contain_text(re.compile(r"\d/s"))
    expect(page.locator(".flowing")).to_have_count(1)
    assert node(page, "visits").bounding_box()["x"] < node(page, "popular").bounding_box()["x"]
    expect(page.locator(".bars rect")).to_have_count(6)


def test_a_new_view_shows_its_progress_and_inputs_until_it_is_ready(page, visit, tidewell):
    tidewell.execute(SALES)
    visit()
    with tidewell.transaction():
        tidewell.execute("CREATE MATERIALIZED VIEW best AS SELECT max(total) FROM totals")
        expect(node(page, "best")).to_contain_text("filling 100%")
        node(page, "best").click()
        expect(page.locator("progress")).to_have_attribute("value", "1")
        expect(page.locator(".neighbours")).to_have_text("Fromtotals")
        expect(button(page, "Preview")).to_have_count(0)
    expect_cells(page, (10,))
    expect(page.locator("progress")).to_have_count(0)


def test_a_view_by_keyboard_alone(page, visit, tidewell):
    tidewell.execute(SALES)
    visit()
    expect(page.locator(".node")).to_have_count(2)
    page.keyboard.type("/tot\n")
    expect(page.get_by_role("heading", name="totals")).to_be_visible()
    expect(page.locator("pre.sql")).to_contain_text("GROUP BY region")
    expect(page.locator(".plan tr", has_text="Aggregate")).to_contain_text(re.compile(r"ms2[\d.]+ k?B"))
    tidewell.execute("INSERT INTO sales VALUES ('north', 90)")
    expect_cells(page, ("north", 100), ("south", 9))
    button(page, "total").press("Enter")
    expect_cells(page, ("south", 9), ("north", 100))
    expect(page.locator(".bars .label")).to_have_text(["south", "north"])
    page.locator(".grid").press("End")
    page.keyboard.press("Enter")
    expect(page.locator(".record dd")).to_have_text(["north", "100"])
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", "rgb(12, 20, 24)")
    tidewell.execute("DROP MATERIALIZED VIEW totals")
    expect(page.get_by_text("Not found")).to_be_visible()


def test_errors_of_each_kind_and_jobs(page, visit, tidewell, tmp_path):
    (incoming := tmp_path / "incoming").mkdir()
    (incoming / "a.json").write_text(f'{{"n": 1}}\n{MARKUP}\n')
    tidewell.execute(f"""
        CREATE SOURCE feed (n int) WITH (connector = 'filesystem', path = '{incoming}', format = 'json');
        CREATE TABLE events (at timestamp, n int, WATERMARK FOR at AS at);
        CREATE MATERIALIZED VIEW shares AS SELECT 10 / n AS share FROM events;
        CREATE MATERIALIZED VIEW hourly AS
            SELECT window_start, count(*) FROM TUMBLE(events, at, INTERVAL '1 hour') GROUP BY 1, window_end;
        CREATE SINK "out ""1" FROM hourly WITH (connector = 'blackhole');
        INSERT INTO events VALUES ('2030-01-02', 0)""")
    tidewell.execute("INSERT INTO events VALUES ('2030-01-01', 1)")
    visit("errors")
    expect(page.locator(".errors .badge")).to_have_text(["failing", "late", "undecodable"])
    button(page, "undecodable").click()
    expect(page.locator(".errors code")).to_have_text([MARKUP])
    page.get_by_role("link", name="shares").click()
    expect(page.get_by_role("alert")).to_contain_text("division by zero")
    page.get_by_role("link", name="Jobs").click()
    for verb, state in (("Stop", "stopped"), ("Start", "running")):
        button(page, f'{verb} out "1').click()
        expect(page.locator(".jobs .badge").first).to_have_text(state)
        assert tidewell.execute("SELECT state FROM tidewell.jobs").fetchall() == [(state,)]
    page.get_by_role("link", name="Overview").click()
    page.get_by_label("Filter the graph").fill("hourly")
    expect(page.locator(".node small")).to_have_text(["table", "view", "job", "sink"])


def test_stored_text_stays_text(page, visit, tidewell):
    texts = [MARKUP, "=1+1", " @SUM(A1)", "\t-2", 'a,"b"\n=c', "+49 30", "größe 🌊"]
    tidewell.execute(f'CREATE TABLE "{MARKUP}" ("=name" text, n int)')
    tidewell.cursor().executemany(f'INSERT INTO "{MARKUP}" VALUES (%s, -1)', [[text] for text in texts])
    visit()
    expect(node(page, MARKUP)).to_be_visible()
    expect(page.locator(".grid td").first).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_count(1)  # The logo.
    guarded = [MARKUP, "'=1+1", "' @SUM(A1)", "'\t-2", 'a,"b"\n=c', "'+49 30", "größe 🌊"]
    assert downloaded(page) == [["'=name", "n"], *([text, "-1"] for text in guarded)]


@pytest.mark.parametrize("rules", [{"password": "root"}])
def test_a_role_sees_only_what_it_may(page, visit, tidewell_server):
    with tidewell_server.connect(password="root") as admin:
        admin.execute(f"{SALES}; CREATE USER ann PASSWORD 'secret'; GRANT SELECT ON totals TO ann")
    visit()
    page.get_by_label("User").fill("ann")
    page.get_by_label("Password").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("password authentication failed")
    page.keyboard.type("secret\n")
    expect(page.locator(".node b")).to_have_text(["totals"])
    page.keyboard.press("2")
    run(page, "TABLE sales")
    expect(page.get_by_role("alert")).to_contain_text("42501")
    expect(button(page, "Debug")).to_have_count(0)
    address = f"{tidewell_server.http_url}/console/debug"
    for headers, status in (({}, 401), ({"Authorization": "Basic YW5uOnNlY3JldA=="}, 403)):  # ann:secret
        assert page.request.post(address, data={"sql": "SELECT 1"}, headers=headers).status == status
    button(page, "Log out").click()
    expect(button(page, "Log in")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_the_example_page_shows_each_customer_their_totals(page, tmp_path):
    origin = f"http://localhost:{(port := free_port())}"
    with Server(tmp_path / "tidewell", http=[origin]) as server:
        flags = "--dsn", server.dsn, "--feeds", server.http_url, "--port", str(port)
        with subprocess.Popen([sys.executable, SHOP, *flags], stdout=subprocess.PIPE) as shop:
            try:
                assert shop.stdout.readline()
                page.goto(origin)
                expect(page.locator("#status")).to_have_text("Live")
                button(page, "Buy tea").click()
                expect(page.locator("#total")).to_have_text("2.50")
                page.locator("#customer").select_option("bo")
                expect(page.locator("#total")).to_have_text("0.00")
                with server.connect() as connection:
                    connection.execute("INSERT INTO purchases VALUES ('ada', 'tea', 1), ('bo', 'cake', 4)")
                expect(page.locator("#total")).to_have_text("4.00")
            finally:
                shop.kill()
