"""A failure at each write and commit of storage in turn: the directory always opens at a whole tick."""

import shutil
from contextlib import closing
from functools import partial
from itertools import count

import lmdb
from psycopg.errors import IoError

import storage.journal
from storage.store import Store
from storage.trace import Sizes
from tests.support.server import FORK, Server
from tests.support.traces import contents

SCHEMA = """
CREATE TABLE line (id serial PRIMARY KEY, batch int, pad text);
CREATE TABLE latest (batch int);
INSERT INTO latest VALUES (0);
CREATE MATERIALIZED VIEW batches AS SELECT batch, count(*) FROM line GROUP BY batch"""
# Large enough to be spilled before its commit, and it leaves the last one's pages to be freed.
WRITE = """
TRUNCATE line;
INSERT INTO line (batch, pad) SELECT {0}, repeat('x', 20000) FROM generate_series(1, 2);
UPDATE latest SET batch = {0}"""
STATE = """
SELECT batch, (SELECT array_agg(batch) FROM line), (SELECT array_agg((batch, count)::text) FROM batches)
FROM latest"""


class Faulty:
    """Stands for LMDB's environment, or a transaction or cursor of it."""

    def __init__(self, real, step):
        self._real, self._step = real, step

    def __getattr__(self, name):
        if name in ("put", "putmulti", "delete"):
            self._step()
        return getattr(self._real, name)

    def begin(self, *arguments, write=False, **options):
        txn = self._real.begin(*arguments, write=write, **options)
        return Faulty(txn, self._step) if write else txn

    def cursor(self, database):
        return Faulty(self._real.cursor(database), self._step)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        with self._real:
            if kind is not None:
                self._real.abort()
                return
            self._step()
        self._step(committed=True)


def inject(step):
    """In the server."""

    def open_faulty(store, *arguments, original=Store.__init__):
        original(store, *arguments)
        store._env = Faulty(store._env, step)

    Store.__init__, Sizes.spill_bytes = open_faulty, 1000
    storage.journal._COMPARED_BYTES = 1000  # The journal's failures have tests of their own.


def fail(countdown, committed=False):
    if countdown.value and not committed:
        countdown.value -= 1
        if not countdown.value:
            raise lmdb.Error("Input/output error")


def keep_what_a_crash_would_leave(data, steps, committed=False):
    if steps.value:
        shutil.copytree(data, data.with_name(f"crash-{steps.value}"))
        steps.value += 1


def batch_of(connection):
    batch, lines, groups = connection.execute(STATE).fetchone()
    assert (lines, groups) == ([batch, batch], [f"({batch},2)"])
    return batch


def stored(directory):
    with closing(Store(directory)) as store:
        return {id: rows for id, trace in store.traces.items() if (rows := contents(trace))}


def stored_now(data):
    """From a copy, which is taken again if a commit of the running server overlapped it."""
    copy = data.with_name("copy")
    while True:
        shutil.copytree(data, copy, dirs_exist_ok=True)
        if all((copy / name).read_bytes() == (data / name).read_bytes() for name in ("journal", "data.mdb")):
            break
    return stored(copy)


def test_each_write_fails_in_turn(tmp_path):
    countdown, data = FORK.RawValue("i", 0), tmp_path / "data"
    with (
        Server(data, prepare=partial(inject, partial(fail, countdown))) as server,
        server.connect() as client,
    ):
        client.execute(SCHEMA + ";" + WRITE.format(0))
        for step in count(1):
            client.execute(WRITE.format(0))
            before = stored_now(data)
            countdown.value = step
            try:
                client.execute(WRITE.format(step))
            except IoError:
                assert batch_of(client) == 0
                assert stored_now(data) == before
            else:  # The failure may have met the freeing of pages, which nobody waits for.
                untouched, countdown.value = countdown.value > 0, 0
                assert batch_of(client) == step
                if untouched:
                    break
        assert step > 8


def test_a_crash_at_each_write_leaves_the_tick_before_or_the_tick_after(tmp_path):
    steps, data = FORK.RawValue("i", 0), tmp_path / "data"
    with Server(data, prepare=partial(inject, partial(keep_what_a_crash_would_leave, data, steps))) as server:
        with server.connect() as client:
            client.execute(SCHEMA + ";" + WRITE.format(0))
            client.execute(WRITE.format(1))
            steps.value = 1
            client.execute(WRITE.format(2))
        server.stop()
    crashes = [tmp_path / f"crash-{step}" for step in range(1, steps.value)]
    states = list(map(stored, crashes))
    committed = states.index(stored(data))
    assert committed > 10
    assert states == [states[0]] * committed + [states[-1]] * (len(states) - committed)
    for directory, batch in ((crashes[committed - 1], 1), (crashes[committed], 2)):
        with Server(directory) as server, server.connect() as client:
            assert batch_of(client) == batch
