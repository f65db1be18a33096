import itertools

import psycopg
import pytest

from tests.support.mariadb import Mariadb
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

LEFTOVERS = """SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication UNION ALL
SELECT format('DROP SCHEMA %I CASCADE', nspname) FROM pg_namespace WHERE nspname !~ '^(pg|information)_'"""

_numbers = itertools.count()


@pytest.fixture(scope="session")
def logical_cluster():
    """These tests stop and start it, so it is not the one that the others compare with."""
    with Postgres(fsync="off", wal_level="logical", autovacuum="off") as cluster:
        yield cluster


class OtherPostgres:
    """That cluster's database, emptied, which is much quicker than a new one. It reconnects after `stop`."""

    def __init__(self, server):
        self.server, self.name, self._connection = server, "postgres", None
        self.url = server.dsn
        eventually(lambda: not self.run("SELECT 1 FROM pg_replication_slots WHERE active"))
        self.run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        for (statement,) in self.run(LEFTOVERS):
            self.run(statement)
        self.run(
            "CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC; ALTER DATABASE postgres RESET ALL"
        )
        self.disconnect()

    def run(self, statement):
        if self._connection is None:
            self._connection = psycopg.connect(self.url, autocommit=True)
        cursor = self._connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def disconnect(self):
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def stop(self):
        self.disconnect()
        self.server.stop()

    def slots(self):
        return self.run("SELECT slot_name FROM pg_replication_slots")


class OtherMysql(OtherPostgres):
    def __init__(self, server):
        self.server, self.name, self._connection = server, f"other{next(_numbers)}", None
        self.url = f"jdbc:mysql://{server.host}:{server.port}/{self.name}?user=root&useSSL=false"
        with server.connect() as admin:
            admin.query(f"CREATE DATABASE {self.name}")

    def run(self, statement):
        if self._connection is None:
            self._connection = self.server.connect()
            self._connection.select_db(self.name)
            self._connection.query("SET sql_mode = 'ANSI_QUOTES', time_zone = '+00:00'")
        with self._connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())


@pytest.fixture(scope="session")
def mariadb():
    with Mariadb() as server:
        yield server


@pytest.fixture
def upstream(logical_cluster):
    database = OtherPostgres(logical_cluster)
    yield database
    database.disconnect()


@pytest.fixture
def mysql(mariadb):
    database = OtherMysql(mariadb)
    yield database
    database.disconnect()


@pytest.fixture(params=["upstream", "mysql"], ids=["postgres", "mysql"])
def other(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def trouble(tidewell):
    """Waits for a source or job to be in a state, and returns its error."""

    def wait(relation, state):
        query = f"SELECT last_error FROM tidewell.{relation} WHERE state = '{state}'"
        eventually(lambda: tidewell.execute(query).fetchone())
        return tidewell.execute(query).fetchone()[0]

    return wait
