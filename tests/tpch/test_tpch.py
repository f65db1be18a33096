"""TPC-H's queries, as views and as plain SELECTs, while orders and their line items come and go."""

import pytest

from bench.tpch import dataset
from tests.support.compare import assert_same
from tests.support.server import Server

SCALE = 0.01
QUERIES = dataset.queries(SCALE)
QUERIES[17] = QUERIES[17].replace("= 'MED BOX'", "LIKE 'MED%'")  # At this scale no part would qualify.


@pytest.fixture(scope="module")
def loaded(postgres_cluster, tmp_path_factory):
    """Connections to Tidewell and PostgreSQL. Each test leaves the data as it found them."""
    directory = tmp_path_factory.mktemp("tpch")
    with postgres_cluster.connect() as connection:
        connection.execute(f"CREATE DATABASE {directory.name}")
    with (
        Server(directory / "data") as server,
        server.connect() as tidewell,
        postgres_cluster.connect(dbname=directory.name) as postgres,
    ):
        dataset.load(SCALE, tidewell, postgres)
        yield tidewell, postgres, list(dataset.batches(postgres, 2, 0.02))


@pytest.mark.parametrize("number", range(1, 23))
def test_query_follows_batches_of_orders(number, loaded):
    tidewell, postgres, (first, second) = loaded
    assert any(map(any, assert_same(tidewell, postgres, QUERIES[number], ordered=True).rows))

    read = f"SELECT * FROM q{number}"
    tidewell.execute(f"CREATE MATERIALIZED VIEW q{number} AS {QUERIES[number]}")
    postgres.execute(f"CREATE VIEW q{number} AS {QUERIES[number]}")
    try:
        assert_same(tidewell, postgres, read)
        for change in (first.delete, second.delete, first.insert, second.insert):
            change(tidewell)
            change(postgres)
            assert_same(tidewell, postgres, read)
    finally:
        tidewell.execute(f"DROP MATERIALIZED VIEW q{number}")
