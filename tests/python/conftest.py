import pytest

from tests.support.server import PROFILES, Server


@pytest.fixture(scope="session")
def shared_servers(tmp_path_factory):
    """One for each profile, because each has to start a Python process before its first call."""
    with (
        Server(tmp_path_factory.mktemp("python") / "data", PROFILES[0]) as usual,
        Server(tmp_path_factory.mktemp("python") / "data", PROFILES[1]) as stressed,
    ):
        yield dict(zip(PROFILES, (usual, stressed), strict=True))


@pytest.fixture
def shared_server(shared_servers, profile):
    return shared_servers[profile]


@pytest.fixture
def db(shared_server):
    """A connection to an empty database."""
    with shared_server.connect() as connection:
        schemas = connection.execute("SELECT oid::regnamespace::text FROM pg_namespace WHERE oid >= 16384")
        names = ", ".join({"public", *(name for (name,) in schemas)})
        connection.execute(f"DROP SCHEMA {names} CASCADE; CREATE SCHEMA public")
        yield connection


@pytest.fixture
def define(db):
    def define(signature, body, on=db):
        on.execute(f"CREATE FUNCTION {signature} LANGUAGE python AS $body${body}$body$")

    return define
