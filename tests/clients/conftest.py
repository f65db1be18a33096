from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.clients.pair import Pair
from tests.support.postgres import empty
from tests.support.server import Server

collect_ignore = ["installed"]  # `make clients` names it.
SCHEMA = (Path(__file__).parent / "schema.sql").read_text()


@contextmanager
def loaded(cluster, directory):
    with Server(directory / "tidewell") as server, cluster.connect() as postgres:
        pair = Pair(f"postgresql://postgres@{server.host}:{server.port}/postgres", cluster.dsn)
        empty(postgres)
        postgres.execute(
            "GRANT USAGE ON SCHEMA public TO PUBLIC; COMMENT ON SCHEMA public IS 'standard public schema'"
        )
        with pair.connect() as connections:
            for connection in connections:
                connection.execute(SCHEMA)
        try:
            yield pair
        finally:
            postgres.execute(
                'DROP SCHEMA "Back office" CASCADE; DROP OWNED BY ann, analysts; DROP ROLE ann, analysts'
            )


@pytest.fixture(scope="module")
def pair(postgres_cluster, tmp_path_factory):
    """Both servers with schema.sql loaded, for all of a module's tests."""
    with loaded(postgres_cluster, tmp_path_factory.mktemp("clients")) as pair:
        yield pair
