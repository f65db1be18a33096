"""A role that has been granted one view has that and no more, under Tidewell's own statements too."""

import psycopg
import pytest

from tests.support.compare import outcome
from tests.support.raw import Raw, query
from tests.support.server import Server


@pytest.fixture
def tidewell_server(tmp_path):
    with Server(tmp_path / "data", password="admin") as server:
        yield server


@pytest.fixture
def tidewell(tidewell_server):
    with tidewell_server.connect(password="admin") as connection:
        yield connection


@pytest.fixture
def reader(tidewell_server, tidewell):
    """A role that has been granted one view."""
    tidewell.execute("""
        CREATE TABLE secret (id int PRIMARY KEY, note text NOT NULL); INSERT INTO secret VALUES (1, 'hidden');
        CREATE MATERIALIZED VIEW shown AS SELECT count(*) AS n FROM secret;
        CREATE MATERIALIZED VIEW other AS SELECT * FROM secret; CREATE VIEW plain AS SELECT * FROM secret;
        CREATE USER reader PASSWORD 'r'; GRANT SELECT ON shown TO reader""")
    with tidewell_server.connect(user="reader", password="r") as connection:
        yield connection


READS = [
    "SELECT * FROM {}",
    "TABLE {}",
    "SELECT FROM {} WHERE false",
    "SELECT (SELECT count(*) FROM {})",
    "SELECT 1 WHERE EXISTS (SELECT FROM {})",
    "WITH x AS (SELECT FROM {}) SELECT FROM x",
    "SELECT FROM shown s, LATERAL (SELECT FROM {}) x",
    "SELECT 1 UNION SELECT 1 FROM {}",
    "VALUES (1) LIMIT (SELECT count(*) FROM {})",
    "COPY {} TO STDOUT",
    "COPY (SELECT * FROM {}) TO STDOUT",
    "EXPLAIN SELECT * FROM {}",
    "DECLARE c CURSOR WITH HOLD FOR SELECT * FROM {}; FETCH c; CLOSE c",
    "DEALLOCATE ALL; PREPARE s AS SELECT * FROM {}; EXECUTE s",
    "DECLARE c CURSOR FOR SUBSCRIBE {}; FETCH c",
    "DECLARE c CURSOR FOR SUBSCRIBE (SELECT 1 AS one FROM {}); FETCH c",
    'LISTEN "tidewell.{}"',
]
FORBIDDEN = [
    *(read.format(name) for read in READS for name in ("secret", "other", "plain")),
    "SUBSCRIBE secret",
    "COPY (SUBSCRIBE other) TO STDOUT",
    "EXPLAIN MATERIALIZED VIEW other",
    "INSERT INTO secret VALUES (2, '')",
    "UPDATE secret SET note = ''",
    "DELETE FROM secret",
    "TRUNCATE secret",
    "COPY secret FROM STDIN",
    "CREATE TABLE mine (a int)",
    "SELECT * INTO mine FROM shown",
    "CREATE MATERIALIZED VIEW mine AS SELECT * FROM shown",
    "CREATE OR REPLACE MATERIALIZED VIEW shown AS SELECT 1::bigint AS n",
    "CREATE INDEX ON shown (n)",
    "REFRESH MATERIALIZED VIEW shown",
    "ALTER MATERIALIZED VIEW shown SET (on_error = 'skip')",
    "ALTER MATERIALIZED VIEW shown OWNER TO reader",
    "DROP MATERIALIZED VIEW shown",
    "DROP INDEX secret_pkey",
    "CREATE SCHEMA mine",
    "CREATE SEQUENCE mine",
    "CREATE TEMP TABLE mine (LIKE secret)",
    "CREATE TEMP TABLE mine AS TABLE secret",
    "ALTER TABLE secret ADD CHECK (false)",
    "ALTER MATERIALIZED VIEW shown RENAME TO mine",
    "COMMENT ON TABLE secret IS ''",
    "WITH gone AS (DELETE FROM secret) SELECT 1",
    "SELECT 1; LOCK secret",
    "GRANT SELECT ON secret TO reader",
    "GRANT tidewell TO reader",
    "ALTER ROLE reader SUPERUSER",
    "CREATE ROLE helper",
    "CREATE SCHEMA mine",
    "SELECT * FROM pg_shadow",
    "SELECT * FROM secret FOR UPDATE",
    "CREATE SUBSCRIPTION mine FROM secret",
    "SUBSCRIBE theirs",
    "ACKNOWLEDGE theirs UP TO 1",
    "DROP SUBSCRIPTION theirs",
    "CREATE TEMP TABLE mine AS SELECT * FROM secret",
    "SET ROLE tidewell",
    "SET SESSION AUTHORIZATION tidewell",
    "SELECT set_config('session_authorization', 'tidewell', false)",
    "REASSIGN OWNED BY tidewell TO reader",
    "SELECT pg_terminate_backend(1)",
]


def test_a_role_granted_one_view_can_read_that_view_and_nothing_else(tidewell_server, tidewell, reader):
    def errors(client, text):
        return [each[2] for each in client.ask(text) if each[0] == "E"]

    tidewell.execute("CREATE SUBSCRIPTION theirs FROM shown")
    tidewell.execute("SELECT * FROM secret")  # A plan that another role made gives no right.
    with Raw(tidewell_server) as client:
        client.log_in("reader", "r")
        assert [text for text in FORBIDDEN if errors(client, text) != ["42501"]] == []
        assert [text for text in READS if errors(client, text.format("shown"))] == []
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader.execute("SELECT * FROM secret WHERE id = %s", [1])


@pytest.mark.parametrize(
    "statement", ["COPY (SUBSCRIBE shown WITH (SNAPSHOT = false)) TO STDOUT", 'LISTEN "tidewell.shown"']
)
def test_a_revoke_ends_a_feed_before_its_next_change(statement, tidewell_server, tidewell, reader):
    with Raw(tidewell_server) as client:
        client.log_in("reader", "r").send(query(statement))
        client.until("H" if "COPY" in statement else "Z")
        tidewell.execute("REVOKE SELECT ON shown FROM reader")
        tidewell.execute("INSERT INTO secret VALUES (2, 'more')")
        assert client.next()[::2][:2] == ("E", "42501")


def test_a_materialized_view_closes_when_its_owner_may_no_longer_read_its_input(tidewell, reader):
    tidewell.execute("GRANT CREATE ON SCHEMA public TO reader")
    reader.execute("CREATE MATERIALIZED VIEW mine AS SELECT * FROM shown")
    assert outcome(reader, "TABLE mine").rows == (("1",),)
    tidewell.execute("REVOKE SELECT ON shown FROM reader")
    assert outcome(reader, "TABLE mine").sqlstate == "42501"


def test_a_replaced_view_keeps_its_grants(tidewell, reader):
    tidewell.execute("GRANT SELECT ON plain TO reader")
    tidewell.execute("CREATE OR REPLACE VIEW plain AS SELECT id, 'masked' AS note FROM secret")
    assert outcome(reader, "TABLE plain").rows == (("1", "masked"),)


def test_an_error_does_not_quote_a_row_that_may_not_be_read(tidewell, reader):
    tidewell.execute("GRANT UPDATE ON secret TO reader")
    with pytest.raises(psycopg.errors.NotNullViolation) as caught:
        reader.execute("UPDATE secret SET id = NULL")
    assert "hidden" not in str(caught.value)


def test_a_session_does_not_become_a_new_role_of_the_same_name(tidewell, reader):
    tidewell.execute("DROP OWNED BY reader; DROP ROLE reader; CREATE USER reader SUPERUSER")
    assert outcome(reader, "TABLE shown").sqlstate == "42501"
    assert outcome(reader, "SET ROLE reader").sqlstate == "42501"


def test_roles_and_grants_survive_a_crash(tidewell_server, reader):
    tidewell_server.restart(kill=True)
    with tidewell_server.connect(user="reader", password="r") as again:
        assert (outcome(again, "TABLE shown").rows, outcome(again, "TABLE other").sqlstate) == (
            (("1",),),
            "42501",
        )
