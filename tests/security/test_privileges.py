"""Roles and privileges work as in PostgreSQL."""

from pathlib import Path

import pytest

from tests.support.scripts import assert_same_answers, scripts_in

START = """GRANT USAGE ON SCHEMA public TO PUBLIC; CREATE ROLE ann; CREATE ROLE bob; CREATE ROLE team
CREATE TABLE t (a int PRIMARY KEY, b text); INSERT INTO t VALUES (1, 'one'); CREATE VIEW v AS SELECT a FROM t
"""


@pytest.fixture
def cluster(postgres, postgres_cluster):
    """PostgreSQL's roles outlive its schemas, so they are dropped after each test."""
    yield postgres_cluster
    for (role,) in postgres.execute("SELECT rolname FROM pg_roles WHERE oid >= 16384").fetchall():
        postgres.execute(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")


@scripts_in(Path(__file__).with_name("privileges.toml"))
def test_answers(script, tidewell_server, cluster):
    assert_same_answers(tidewell_server, cluster, START + script)
