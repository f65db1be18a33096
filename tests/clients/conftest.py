from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.clients.pair import Pair
from tests.support.server import Server

collect_ignore = ["installed"]  # `make clients` names it.
SCHEMA = (Path(__file__).parent / "schema.sql").read_text()


@contextmanager
def loaded(cluster, directory):
    """PostgreSQL gets a new database, since a catalog shows whatever other tests have left."""
    with Server(directory / "tidewell") as server, cluster.connect() as postgres:
        pair = Pair(
            *(f"postgresql://postgres@{each.host}:{each.port}/tidewell" for each in (server, cluster))
        )
        postgres.execute("CREATE DATABASE tidewell")
        try:
            with pair.connect() as connections:
                for connection in connections:
                    connection.execute(SCHEMA)
            yield pair
        finally:
            postgres.execute("DROP DATABASE tidewell WITH (FORCE)")
            postgres.execute("DROP ROLE IF EXISTS ann, analysts")


@pytest.fixture(scope="module")
def pair(postgres_cluster, tmp_path_factory):
    """Both servers with schema.sql loaded, for all of a module's tests."""
    with loaded(postgres_cluster, tmp_path_factory.mktemp("clients")) as pair:
        yield pair
