import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import chromium
from tests.support.server import Server

PATIENCE = 40_000  # Milliseconds. It only keeps a failure from hanging.
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="session")
def browser():
    assert chromium.program(), "Chromium was not found. Run `make console`, or put chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium.program(), args=chromium.FLAGS.split())


@pytest.fixture
def page(browser):
    """It fails the test if a script throws, the policy is broken, or anything is fetched from elsewhere."""
    with browser.new_context(viewport={"width": 1280, "height": 900}, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE)
        page, faults, addresses = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Failed to load resource" in said.text or faults.append(said.text))
        page.on("request", lambda request: addresses.append(request.url))
        yield page
    assert faults == []
    assert [
        each for each in addresses if not each.startswith(("http://127.0.0.1:", "http://localhost:"))
    ] == []


@pytest.fixture
def rules():
    return {}


@pytest.fixture
def tidewell_server(tmp_path, rules):
    with Server(tmp_path / "tidewell", **{"http": True, **rules}) as server:
        yield server


@pytest.fixture
def visit(page, tidewell_server):
    return lambda place="": page.goto(f"{tidewell_server.http_url}/#/{place}")
