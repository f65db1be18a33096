"""What the benchmarks share: servers, timing, pgbench and the check of answers."""

import re
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import psycopg

from tests.support.compare import difference, outcome
from tests.support.postgres import Postgres, programs
from tidewell.child import OWN_COMMAND, ChildServer


@dataclass(frozen=True)
class Bench:
    postgres: Postgres
    quick: bool
    repeats: int
    queries: tuple[int, ...]
    scale: float
    events: int

    def size(self, full, quick):
        return quick if self.quick else full


class Tidewell:
    """`tidewell serve`, as a user starts it."""

    def __init__(self, directory, memory=None):
        self.directory = directory
        self._command = ("env", f"TIDEWELL_MEMORY={memory}", *OWN_COMMAND) if memory else OWN_COMMAND

    def start(self):
        self._child = ChildServer(self.directory, command=self._command)
        self.dsn, self.process = self._child.dsn, self._child.process

    def stop(self):
        self._child.stop()

    def connect(self):
        return psycopg.connect(self.dsn, autocommit=True)


@contextmanager
def new_tidewell(memory=None):
    """On the file system that PostgreSQL is on. TMPDIR moves both."""
    with tempfile.TemporaryDirectory(prefix="tidewell-bench-") as directory:
        server = Tidewell(Path(directory), memory)
        server.start()
        try:
            yield server
        finally:
            server.stop()


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def settle(postgres):
    """Does the work that PostgreSQL has put off, which would otherwise run during a measurement."""
    postgres.execute("VACUUM ANALYZE")
    postgres.execute("CHECKPOINT")


def check(tidewell, statement, postgres, reference):
    want = outcome(postgres, reference)
    if problem := want.message or difference(outcome(tidewell, statement), want):
        raise AssertionError(f"wrong answer to {statement}: {problem}")


def copy_in(connection, table, csv):
    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
        copy.write(csv)


def copy_out(connection, query):
    with connection.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv)") as copy:
        return b"".join(copy)


def pgbench(server, script, clients, duration):
    """Runs a script as prepared statements. Returns how many ran, and how many a second."""
    command = [programs() / "pgbench", "--no-vacuum", "--protocol=prepared", "--file=-"]
    command += [f"--client={clients}", f"--time={duration}", server.dsn]
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"pgbench failed:\n{done.stderr}")
    count = re.search(r"actually processed: (\d+)", done.stdout)[1]
    return int(count), float(re.search(r"tps = ([\d.]+)", done.stdout)[1])


def take_turns(bench, server, peer, script, clients):
    """The server's rate in each repeat, the peer's, and how many statements the server ran.

    They alternate every second, so that a drift in the machine's speed meets both alike.
    """
    ours, theirs, count = [], [], 0
    for _ in range(bench.repeats):
        turns = [
            [pgbench(each, script, clients, 1) for each in (server, peer)] for _ in range(bench.size(5, 1))
        ]
        ours.append(mean(rate for (_, rate), _ in turns))
        theirs.append(mean(rate for _, (_, rate) in turns))
        count += sum(done for (done, _), _ in turns)
    return ours, theirs, count
