"""Clients that outlive the server: a writer whose commits happen once, and a subscriber that resumes."""

import itertools
import threading
import time
from collections import Counter
from contextlib import suppress

import psycopg

from tests.support.compare import difference, outcome, recomputed
from tests.support.waiting import eventually, in_background

RECEIPTS = "CREATE TABLE receipt (number bigint PRIMARY KEY)"
CONFLICTS = ("40P01", "40001")


class Client:
    """A connection that is made again after each kill."""

    def __init__(self, server, schema):
        self.server, self.schema, self.connection = server, schema, None

    def attempt(self, work):
        """Calls `work` with the connection. Gives None if the server died meanwhile."""
        try:
            if self.connection is None:
                self.connection = self.server.connect(options=f"-c search_path={self.schema},public")
            return work(self.connection)
        except psycopg.OperationalError as error:
            if error.sqlstate is not None:
                raise
            self.close()
            time.sleep(0.01)
            return None

    def ask(self, statement):
        """For a statement that may run twice."""
        while (answer := self.attempt(lambda connection: outcome(connection, statement))) is None:
            pass
        return answer

    def rows(self, statement):
        answer = self.ask(statement)
        assert answer.sqlstate is None, f"{statement}\n{answer.sqlstate} {answer.message}"
        return answer.rows

    def close(self):
        if self.connection is not None:
            self.connection.close()
        self.connection = None


class Mirror(Client):
    """Makes each change in both databases. A receipt tells whether a commit survived a kill."""

    _receipts = itertools.count()

    def __init__(self, server, schema, cluster, chance):
        super().__init__(server, schema)
        self.postgres = cluster.connect(options=f"-c search_path={schema},public")
        self.chance, self.commits = chance, 0

    def commit(self, *statements):
        """In Tidewell alone. Gives the outcome of the statement that failed, or None."""
        number = next(self._receipts)
        whole = [*statements, f"INSERT INTO receipt VALUES ({number})"]
        send = self._one_by_one if self.chance.random() < 0.4 else self._at_once
        while True:
            answer = self.attempt(lambda connection: send(connection, whole))
            if answer is None:
                if self.rows(f"SELECT FROM receipt WHERE number = {number}"):
                    break
            elif answer.sqlstate is None:
                break
            elif answer.sqlstate not in CONFLICTS:
                return answer
        self.commits += 1
        return None

    def _at_once(self, connection, statements):
        return outcome(connection, "; ".join(statements))

    def _one_by_one(self, connection, statements):
        undone = ["SAVEPOINT s", statements[0], "ROLLBACK TO s"] if self.commits % 3 == 0 else []
        for statement in ["BEGIN", *undone, *statements, "COMMIT"]:
            if (answer := outcome(connection, statement)).sqlstate:
                connection.execute("ROLLBACK")
                break
        return answer

    def define(self, *statements):
        failure = self.commit(*statements)
        assert failure is None, f"{statements}\n{failure.sqlstate} {failure.message}"

    def change(self, *statements):
        """Both databases take it, or both refuse it alike. Says whether they took it."""
        failure = self.commit(*statements)
        want = outcome(self.postgres, recomputed("; ".join(statements)))
        assert (failure and failure.sqlstate) == want.sqlstate, f"{statements}\ngot {failure}\nwant {want}"
        return failure is None

    def compare(self, relation, plain=None):
        read = f"SELECT * FROM {relation}"
        got, want = self.ask(read), outcome(self.postgres, plain or read)
        problem = difference(got, want)
        assert problem is None, f"{self.schema}.{relation}: {problem}"
        return want

    def start_over(self):
        self.change(f"DROP SCHEMA IF EXISTS {self.schema} CASCADE", f"CREATE SCHEMA {self.schema}")


class Follower(Client):
    """Keeps a copy of a relation from its feed. `holds` is asked of the copy after every tick."""

    def __init__(self, server, schema, name, *, subscription=False, holds=lambda copy: True):
        super().__init__(server, schema)
        self.name, self.subscription, self.holds = name, subscription, holds
        self.copy, self.time = None, None
        self._stopping = threading.Event()
        self._thread = in_background(self._run)

    def reaches(self, rows):
        want = Counter(rows)
        with suppress(AssertionError):
            eventually(lambda: self._thread.done() or self.copy == want)
        if self._thread.done():
            self._thread.result()
        assert self.copy == want, f"the feed of {self.schema}.{self.name} gave {self.copy}, not {want}"

    def stop(self):
        self._stopping.set()
        self._thread.result()

    def _run(self):
        while not self._stopping.is_set():
            self.attempt(self._follow)
        self.close()

    def _follow(self, connection):
        def rows(statement):
            answer = outcome(connection, statement)
            assert answer.sqlstate is None, f"{self.schema}.{self.name}: {statement}: {answer.message}"
            return answer.rows

        after = "" if self.time is None or self.subscription else f"AFTER {self.time}"
        rows(f"DECLARE feed CURSOR WITH HOLD FOR SUBSCRIBE {self.name} WITH (PROGRESS) {after}")
        # A kill may have come before the acknowledgement, and then a subscription sends that part again.
        repeated, pending = self.time if self.subscription else None, Counter()
        while not self._stopping.is_set():
            for tick, progress, weight, *row in rows("FETCH ALL feed WITH (TIMEOUT = '50ms')"):
                if repeated is not None and int(tick) <= repeated:
                    continue
                if progress == "t":
                    self._apply(int(tick), pending)
                    pending = Counter()
                else:
                    assert self.time is None or int(tick) > self.time, f"{self.name} repeats tick {tick}"
                    pending[tuple(row)] += int(weight)
            if self.subscription and self.time is not None:
                rows(f"ACKNOWLEDGE {self.name} UP TO {self.time}")

    def _apply(self, tick, changes):
        assert self.time is None or tick >= self.time, f"{self.name} goes back to tick {tick}"
        changes.update(self.copy)
        assert not -changes, f"{self.schema}.{self.name} retracts what it never sent: {-changes}"
        assert self.holds(+changes), f"{self.name} shows part of a commit at {tick}: {+changes}"
        self.copy, self.time = +changes, tick
