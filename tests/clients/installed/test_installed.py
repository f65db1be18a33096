"""Clients that take a while to install. `make clients` installs them and runs this."""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.clients.conftest import loaded
from tests.clients.pair import output_of

HERE = Path(__file__).parent
CLIENTS = Path(os.environ.get("TIDEWELL_TEST_CLIENTS", HERE.parents[2] / ".venv/clients"))
PYTHON = CLIENTS / "bin/python"
# Without cached bytecode, each start of dbt or pandas would compile it all again.
ENVIRONMENT = os.environ | {
    "PYTHONDONTWRITEBYTECODE": "",
    "NODE_PATH": str(CLIENTS / "node_modules"),
    "DO_NOT_TRACK": "1",
}
PROBES = {
    "psycopg2": ([PYTHON], "with_psycopg2.py"),
    "sqlalchemy-psycopg2": ([PYTHON], "with_sqlalchemy.py", "psycopg2"),
    "sqlalchemy-psycopg": ([PYTHON], "with_sqlalchemy.py", "psycopg"),
    "pandas": ([PYTHON], "with_pandas.py"),
    "adbc": ([PYTHON], "with_adbc.py"),
    "odbc": ([PYTHON], "with_odbc.py"),
    "node": (["node"], "with_pg.js"),
    "jdbc": (["java", "-XX:TieredStopAtLevel=1", "-cp", CLIENTS / "postgresql.jar"], "WithJdbc.java"),
}


@pytest.fixture
def pair(postgres_cluster, tmp_path):
    with loaded(postgres_cluster, tmp_path) as pair:
        yield pair


@pytest.mark.parametrize("client", PROBES)
def test_sees_what_it_sees_in_postgres(pair, client):
    """Each probe lists and describes relations, runs queries with parameters, and prints it all."""
    runner, program, *arguments = PROBES[client]
    want, got = (
        output_of(*runner, HERE / "probes" / program, dsn, *arguments, env=ENVIRONMENT) for dsn in pair[::-1]
    )
    assert "sales" in want and "2.97" in want
    assert got.splitlines() == want.splitlines()


def test_dbt(pair, tmp_path):
    project = shutil.copytree(HERE / "dbt", tmp_path / "project")
    environment = ENVIRONMENT | {"SHOP_PORT": str(urlsplit(pair.tidewell).port)}

    def dbt(*arguments):
        return output_of(CLIENTS / "bin/dbt", *arguments, cwd=project, env=environment)

    dbt("seed")
    with psycopg.connect(pair.tidewell, autocommit=True) as connection:
        assert "PASS=6 " in dbt("run")
        connection.execute("INSERT INTO orders (customer_id, price) VALUES (2, 500)")
        assert connection.execute("SELECT customer_id FROM marts.best").fetchall() == [
            (2,)
        ]  # With no refresh.
        assert "PASS=6 " in dbt("run")
        assert connection.execute("SELECT count(*) FROM marts.history").fetchall() == [(4,)]
        assert "PASS=4 " in dbt("test")
        assert "PASS=2 " in dbt("run", "--full-refresh", "--select", "revenue+")
        connection.execute("DELETE FROM orders WHERE price = 500")
        assert connection.execute("SELECT customer_id FROM marts.best").fetchall() == [(1,)]
        assert connection.execute("SELECT has_table_privilege('ann', 'marts.revenue', 'SELECT')").fetchone()[
            0
        ]
    dbt("docs", "generate", "--no-compile")
    revenue = json.loads((project / "target/catalog.json").read_text())["nodes"]["model.shop.revenue"]
    assert (revenue["metadata"]["type"], revenue["metadata"]["comment"]) == (
        "MATERIALIZED VIEW",
        "Always current",
    )
    assert {name: column["type"] for name, column in revenue["columns"].items()} == {
        "customer_id": "integer",
        "revenue": "numeric",
    }
