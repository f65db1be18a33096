import pytest

from tests.support.server import Server

PASSWORD = "the superuser's"
SHOP = "https://shop.example"


@pytest.fixture(scope="module")
def open_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("open") / "data", http=[SHOP]) as server:
        yield server


@pytest.fixture(scope="module")
def locked_server(tmp_path_factory):
    rules = {"http": [SHOP], "password": PASSWORD, "log": ("debug", "json")}
    with Server(tmp_path_factory.mktemp("locked") / "data", **rules) as server:
        yield server


@pytest.fixture
def db(open_server):
    with open_server.connect() as connection:
        yield connection


@pytest.fixture
def admin(locked_server):
    with locked_server.connect(password=PASSWORD) as connection:
        yield connection
