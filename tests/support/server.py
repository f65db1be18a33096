"""A Tidewell server in a child process.

Servers are forked from a process that has done the imports, so a new one, or a restart, takes milliseconds
and every test can have its own.
"""

import multiprocessing
import os
import time
from pathlib import Path

import psycopg

from tidewell.address import url

PROFILES = ("default", "stressed")
WAIT_SECONDS = 60

FORK = multiprocessing.get_context("forkserver")
FORK.set_forkserver_preload(["pytest", "psycopg", "server.listener", __name__])


def shrink_sizes():
    """A few rows then take the paths of many: Arrow, several batches, segments, merges and spills."""
    from ivm.batches import zset
    from storage import trace

    zset.Sizes.small = 0
    zset.Sizes.batch_rows = 3
    trace.Sizes.segment_bytes = 8192
    trace.Sizes.tiny_bytes = 64
    trace.Sizes.inline_merge_bytes = 256
    trace.Sizes.spill_bytes = 512


def run_child(directory, host, profile, rules, log, ready):
    with log.open("a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    from server.http.port import HttpSettings
    from server.listener import serve
    from server.operations.logs import logging_to_stderr
    from server.operations.memory import set_limit
    from server.security.admission import Admission

    paused, max_disk = rules.pop("paused", False), rules.pop("max_disk", None)
    if (prepare := rules.pop("prepare", None)) is not None:
        prepare()
    if (clock := rules.pop("clock", None)) is not None:
        from server.database import Database

        Database.now = staticmethod(lambda: clock.value)
    set_limit(rules.pop("memory", 1 << 30))
    if profile == "stressed":
        shrink_sizes()
    http = rules.pop("http", None)
    http = HttpSettings.of(0, rules.pop("http_port", None), () if http is True else http) if http else None
    with logging_to_stderr(*rules.pop("log", ())):
        serve(
            directory,
            host,
            0,
            lambda _, *address: ready.send(address),
            Admission(**rules),
            paused,
            http,
            max_disk,
        )


class Server:
    """A context manager. The port and `dsn` change at each start. `rules`: Admission's, paused, clock.

    `max_disk` is in bytes, and `prepare` is called in the child before it serves.
    With the rule `http` (True, or a list of origins) it serves HTTP too, at `http_url`, on any `http_port`.
    """

    def __init__(self, directory, profile="default", **rules):
        assert profile in PROFILES
        self.directory = Path(directory)
        self.profile = profile
        self.rules = rules
        self.host = "127.0.0.1"
        self._log = self.directory.with_name(self.directory.name + ".log")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.output, end="")  # Shown if the test has failed.

    @property
    def dsn(self):
        return url(self.host, self.port)

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process.is_alive()

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def connect(self, **options):
        return psycopg.connect(self.dsn, **{"autocommit": True, **options})

    def start(self):
        listening, ready = FORK.Pipe(duplex=False)
        arguments = (self.directory, self.host, self.profile, self.rules, self._log, ready)
        self._process = FORK.Process(target=run_child, args=arguments, daemon=True)
        with listening:
            with ready:
                self._process.start()
            try:
                if not listening.poll(WAIT_SECONDS):
                    raise EOFError
                self.port, self.http_url = listening.recv()
            except EOFError:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{self.output}") from None

    def stop(self):
        """SIGTERM, which must end it cleanly."""
        self._process.terminate()
        self._process.join(WAIT_SECONDS)
        assert self._process.exitcode == 0, f"exit code {self._process.exitcode}\n{self.output}"

    def kill(self):
        """kill -9."""
        self._process.kill()
        self._process.join()

    def restart(self, *, kill=False):
        if kill:
            self.kill()
        else:
            self.stop()
        self.start()


def outlast_a_heartbeat():
    """For `prepare`: the server's periodic work then runs in the middle of each change of definitions."""
    from server.ticks.stored_catalog import CATALOG_TRACE
    from storage.store import Store

    def commit(store, traces, *rest, usual=Store.commit):
        time.sleep(0.15 if CATALOG_TRACE in traces else 0)
        return usual(store, traces, *rest)

    Store.commit = commit
