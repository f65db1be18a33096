"""The data directory, and the life of its pages."""

import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from random import Random
from threading import Event

import lmdb
import pytest

from storage.kernel.memory import mapped
from storage.store import DiskFull, Store, StoreError
from storage.trace import EMPTY
from tests.support.traces import contents, rows_of


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


def trace_of(seed, count=2000, width=100):
    random = Random(seed)
    return EMPTY.add(rows_of((b"%08d/" % at + random.randbytes(width), 1) for at in range(count)))


def file_size(directory):
    return (directory / "data.mdb").stat().st_size


def stored_pages(directory):
    with lmdb.open(str(directory), max_dbs=3) as env, env.begin() as txn:
        return txn.stat(env.open_db(b"pages", txn))["entries"]


@contextmanager
def disk_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_released_pages_leave_the_resident_set_and_can_still_be_read(store):
    trace = trace_of(1, width=8000)
    wanted = contents(trace)
    store.commit({1: trace})
    assert contents(trace) == wanted
    before = mapped()
    store.release_pages()
    assert before - mapped() > trace.size * 0.9
    assert contents(trace) == wanted


def test_a_second_process_is_refused(store, tmp_path):
    program = "import pathlib, sys, storage.store; storage.store.Store(pathlib.Path(sys.argv[1]))"
    child = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert "is in use by another server" in child.stderr


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("format", b"99\n", "has format version 99"),
        ("format", None, "has no format version"),
        ("data.mdb", b"not LMDB" * 2000, "cannot open data directory"),
    ],
    ids=["unknown version", "no version", "not a database"],
)
def test_a_foreign_directory_is_refused_and_left_alone(store, tmp_path, name, content, message):
    store.close()
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    data = (tmp_path / "data.mdb").read_bytes()
    for _ in range(2):
        with pytest.raises(StoreError, match=message):
            Store(tmp_path)
    assert (tmp_path / "data.mdb").read_bytes() == data


def test_counters_are_kept_until_replaced(store, tmp_path):
    store.commit({}, {"time": 1 << 60})
    store.commit({1: trace_of(0, 1)})
    store.close()
    with closing(Store(tmp_path)) as reopened:
        assert reopened.counters == store.counters == {"time": 1 << 60}


def test_pages_that_no_trace_lists_are_freed_after_a_restart(store, tmp_path):
    unpublished, replaced = trace_of(0), trace_of(1)
    store.spill(unpublished.segments())
    store.commit({1: replaced})
    store.commit({1: EMPTY})
    store.close()
    assert stored_pages(tmp_path) > 100
    with closing(Store(tmp_path)) as reopened:
        assert not reopened.traces
        reopened.collect_garbage()
        assert not reopened.has_garbage
    assert stored_pages(tmp_path) == 0


def test_shared_pages_are_written_once_and_last_as_long_as_any_trace(store, tmp_path):
    store.commit(dict.fromkeys([1, 2, 3], trace_of(0)))
    store.close()
    assert stored_pages(tmp_path) == -(-trace_of(0).size // (resource.getpagesize() - 32))
    for dropped in (1, 2):
        with closing(Store(tmp_path)) as reopened:
            reopened.commit({dropped: EMPTY})
            reopened.collect_garbage()
            assert contents(reopened.traces[3]) == contents(trace_of(0))


def test_space_is_reused_under_churn_while_a_snapshot_is_held(store, tmp_path):
    store.commit({1: (snapshot := trace_of(0))})
    size = file_size(tmp_path)
    for seed in range(1, 60):
        store.commit({1: trace_of(seed)})
    assert file_size(tmp_path) == size < 16 * snapshot.size
    assert contents(snapshot) == contents(trace_of(0))


def test_remembered_page_addresses_survive_whatever_lmdb_does(store, tmp_path):
    """Last pages of every length, then leaf splits and merges, page reuse, aborts and a growing file."""
    shapes = [(count, 100) for count in range(15, 400, 7)]
    for seed, shape in enumerate(shapes):
        store.commit({seed: trace_of(seed, *shape), 1000 + seed: trace_of(seed)})
    store.close()
    with closing(Store(tmp_path)) as store:
        held = [store.traces[seed] for seed in range(len(shapes))]
        want = [contents(trace_of(seed, *shape)) for seed, shape in enumerate(shapes)]
        assert list(map(contents, held)) == want
        store.commit(dict.fromkeys(store.traces, EMPTY))
        for seed in range(4):
            store.collect_garbage(1 << 20)
            with disk_limited_to(file_size(tmp_path)), pytest.raises(DiskFull):
                store.commit({1: trace_of(seed, 20, file_size(tmp_path) // 19)})
            store.commit({1: trace_of(seed, 50, 80_000)})
            assert list(map(contents, held)) == want


def test_readers_see_their_snapshot_while_it_moves_to_pages_and_the_store_closes(store):
    current, done = [(EMPTY, {})], Event()

    def read():
        reads = 0
        while not done.is_set():
            trace, want = current[0]
            try:
                assert contents(trace) == want
            except ValueError as error:
                assert "closed" in str(error)
            reads += 1
        return reads

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for seed in range(10):
                trace = trace_of(seed, 3000)
                current[0] = trace, contents(trace)
                store.commit({1: trace})
            store.close()
        finally:
            done.set()
        assert all(reader.result() for reader in readers)


def test_a_closed_store_refuses_reads_and_writes(store):
    store.commit({1: (trace := trace_of(0))})
    assert trace.rows()
    store.close()
    with pytest.raises(ValueError, match="closed"):
        trace.rows()
    with pytest.raises(StoreError, match="closed"):
        store.commit({1: EMPTY})


@pytest.mark.parametrize("room", [0, 10_000])
def test_a_full_disk_fails_the_write_and_nothing_else(store, tmp_path, room):
    store.commit({1: trace_of(0)}, {"time": 1})
    refused = trace_of(1, 4000, 1000)
    with disk_limited_to(file_size(tmp_path) + room):
        with pytest.raises(DiskFull, match="could not write"):
            store.commit({1: EMPTY, 2: refused}, {"time": 2})
        with pytest.raises(DiskFull):
            store.spill(refused.segments())
    assert (list(store.traces), store.counters) == ([1], {"time": 1})
    store.commit({3: refused})
    store.close()
    with closing(Store(tmp_path)) as reopened:
        assert {key: contents(trace) for key, trace in reopened.traces.items()} == {
            1: contents(trace_of(0)),
            3: contents(trace_of(1, 4000, 1000)),
        }
