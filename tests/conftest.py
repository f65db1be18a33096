import pytest

from tests.support.postgres import Postgres, empty
from tests.support.server import PROFILES, Server

collect_ignore = ["console"]  # `make console` names it.


def pytest_addoption(parser):
    parser.addoption("--kafka", action="store_true", help="run tests/kafka against a real broker")
    parser.addoption("--rewrite-plans", action="store_true", help="record the present plans in tests/plans")


@pytest.fixture(scope="session")
def postgres_cluster():
    with Postgres(fsync="off", deadlock_timeout="100ms", lock_timeout="30s") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def postgres_dsn(postgres_cluster):
    """The database that `postgres` empties and connects to."""
    return postgres_cluster.dsn


@pytest.fixture
def postgres(postgres_cluster):
    """An autocommit connection to an empty PostgreSQL database."""
    connection = postgres_cluster.connect()
    empty(connection)
    yield connection
    connection.close()


@pytest.fixture
def profile():
    """The server's size limits. A test marked `both_profiles` runs under each."""
    return "default"


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_profiles") and "profile" in metafunc.fixturenames:
        metafunc.parametrize("profile", PROFILES)


@pytest.fixture
def tidewell_server(tmp_path, profile):
    """A new server that is this test's alone: it may be stopped, killed and restarted."""
    with Server(tmp_path / "tidewell", profile) as server:
        yield server


@pytest.fixture
def tidewell(tidewell_server):
    """An autocommit connection to `tidewell_server`."""
    connection = tidewell_server.connect()
    yield connection
    connection.close()
