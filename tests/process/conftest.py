"""One server for each profile serves all these tests, since its first child process is slow to start."""

import time
from itertools import count

import pytest

from tests.support.server import FORK, Server

SCHEMAS = count()


@pytest.fixture(scope="package")
def clock():
    """The servers' time of day, in microseconds. Only a test moves it."""
    return FORK.Value("q", time.time_ns() // 1000, lock=False)


@pytest.fixture(scope="package")
def servers(tmp_path_factory, clock):
    started = {}

    def server(profile):
        if profile not in started:
            started[profile] = Server(tmp_path_factory.mktemp("process") / "data", profile, clock=clock)
            started[profile].start()
        return started[profile]

    yield server
    for each in started.values():
        each.kill()
        print(each.output, end="")


class Site:
    """A connection to a schema of the test's own."""

    def __init__(self, server):
        self.server, self.schema = server, f"test_{next(SCHEMAS)}"
        self.connection = self.connect()
        self(f"CREATE SCHEMA {self.schema}")

    def connect(self):
        connection = self.server.connect()
        connection.execute(f"SET search_path = {self.schema}")
        return connection

    def __call__(self, statement, *params):
        cursor = self.connection.execute(statement, params or None)
        return cursor.fetchall() if cursor.description else None

    def define(self, signature, body):
        self(f"CREATE FUNCTION {signature} LANGUAGE python AS $${body}$$")

    def state(self, view):
        """The rows and bytes that its operators keep."""
        totals = "SELECT coalesce(sum(state_rows), 0), coalesce(sum(state_bytes), 0) FROM tidewell.operators"
        return self(f"{totals} WHERE oid = '{view}'::regclass")[0]

    def errors(self, view):
        return self(
            f"SELECT kind, message, row FROM tidewell.errors WHERE oid = '{view}'::regclass ORDER BY 3"
        )

    def start_again(self):
        self.connection.close()
        self.server.start()
        self.connection = self.connect()


@pytest.fixture
def sql(servers, profile):
    site = Site(servers(profile))
    yield site
    site(f"DROP SCHEMA {site.schema} CASCADE")
    site.connection.close()
