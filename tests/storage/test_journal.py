"""Small commits: what a crash leaves of them, whatever happens to the journal."""

import errno
import gc
import os
import shutil
import sys
from contextlib import closing, contextmanager
from itertools import count
from random import Random

import lmdb
import pytest

from storage.directory import Use
from storage.kernel.merge import small_difference
from storage.store import DiskFull, Store, StoreError
from storage.trace import EMPTY
from tests.support.traces import RowMaker, contents, negated, rows_of, summed
from tests.support.waiting import in_background

NUMBERS = count()


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "data")) as store:
        store.commit({}, {"time": 1})
        yield store


def crashed(store):
    return shutil.copytree(store.directory, store.directory.with_name(f"crash-{next(NUMBERS)}"))


def state(store):
    return {id: rows for id, trace in store.traces.items() if (rows := contents(trace))}


def found_in(directory, use=Use.READ):
    with closing(Store(directory, use=use)) as store:
        return state(store)


def add(store, *rows):
    """To two traces, in one commit."""
    store.commit({id: store.traces.get(id, EMPTY).add(rows_of((row, 1) for row in rows)) for id in (1, 2)})


def both(*rows):
    return dict.fromkeys((1, 2), dict.fromkeys(rows, 1)) if rows else {}


def test_a_small_commit_does_not_write_to_lmdb(store):
    before = (store.directory / "data.mdb").read_bytes()
    add(store, b"a/")
    assert (store.directory / "data.mdb").read_bytes() == before
    assert found_in(crashed(store)) == both(b"a/")


@pytest.mark.parametrize("seed", range(6))
def test_a_crash_after_any_commit_keeps_it(store, seed):
    random, maker = Random(seed), RowMaker(Random(seed))
    traces, models = dict.fromkeys(range(3), EMPTY), {id: {} for id in range(3)}
    for _ in range(400):
        ids = random.sample(range(3), random.randint(1, 3))
        for id in ids:
            known = list(models[id].items())
            pairs = maker.pairs(random.choice([1] * 60 + [20, 20, 500]))
            pairs += negated(random.sample(known, min(len(known), random.randrange(3))))
            earlier = traces[id]
            traces[id], models[id] = earlier.add(rows_of(pairs)), summed(known, pairs)
            rows = small_difference(traces[id].runs, earlier.runs, 1 << 40, 1 << 40)[0]
            assert {row: weight for row, _, weight in rows} == summed(pairs)
            if random.random() < 0.01:
                traces[id], models[id] = EMPTY, {}
        store.commit({id: traces[id] for id in ids})
        if random.random() < 0.02:
            store.collect_garbage()
        if random.random() < 0.04:
            copy, want = crashed(store), {id: rows for id, rows in models.items() if rows}
            assert found_in(copy) == found_in(copy, Use.SERVE) == found_in(copy) == want
            shutil.rmtree(copy)


def test_records_count_once_however_often_it_fills_or_crashes(store):
    rows = [b"%04d/" % number + b"x" * 900 for number in range(400)]
    for row in rows:
        add(store, row)
    with closing(Store(crashed(store))) as restarted:
        assert found_in(crashed(restarted)) == both(*rows)
        for row in (b"y/", b"z/"):
            add(restarted, row)
            rows.append(row)
            assert found_in(crashed(restarted)) == both(*rows)


def test_a_write_that_is_cut_short_anywhere_loses_only_its_own_commit(store):
    add(store, b"first/")
    before = (store.directory / "journal").read_bytes()
    add(store, b"second/")
    copy = crashed(store)
    after = (copy / "journal").read_bytes()
    start, end = next(at for at in count() if before[at] != after[at]), len(after.rstrip(b"\0"))
    assert end - start > 40
    for cut in range(start + 1, end):
        for torn in (after[:cut] + before[cut:], before[:cut] + after[cut:]):
            (copy / "journal").write_bytes(torn)
            assert found_in(copy) == both(b"first/")


def test_damage_before_the_last_record_is_refused_and_not_skipped(store):
    add(store, b"first/")
    size = len((store.directory / "journal").read_bytes().rstrip(b"\0"))
    add(store, b"second/")
    copy = crashed(store)
    sound = (copy / "journal").read_bytes()
    for at in range(size):
        (copy / "journal").write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        with pytest.raises(StoreError, match='in the file "journal", which is damaged'):
            Store(copy)
    (copy / "journal").write_bytes(b"")
    assert found_in(copy, Use.SERVE) == both()


def test_the_file_is_needed_only_after_a_crash(store):
    add(store, b"a/")
    copy = crashed(store)
    store.close()
    for directory in (copy, store.directory):
        (directory / "journal").unlink()
    assert found_in(store.directory) == both(b"a/")
    with pytest.raises(StoreError, match='in the file "journal", which is missing'):
        Store(copy)


@pytest.mark.parametrize("written", [0, 20, None], ids=["nothing", "a part", "all, but not synced"])
def test_lmdb_takes_a_commit_that_the_journal_fails(store, monkeypatch, written):
    def fail(file, data, place, write=os.pwrite):
        write(file, data[:written], place)
        raise OSError(errno.EIO, "Input/output error")

    add(store, b"a/")
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", fail)
        add(store, b"b/")
    assert found_in(crashed(store)) == both(b"a/", b"b/")
    add(store, b"c/")
    assert found_in(crashed(store)) == both(b"a/", b"b/", b"c/")


def test_it_takes_no_commit_that_there_would_be_no_room_to_list(tmp_path):
    random, rows = Random(0), []
    with closing(Store(tmp_path / "data", 2 << 20)) as store:
        with pytest.raises(DiskFull):
            while True:
                add(store, row := b"%06d/" % len(rows) + random.randbytes(900))
                rows.append(row)
        assert len(rows) > 100
        assert found_in(crashed(store)) == both(*rows)
    (store.directory / "journal").unlink()
    assert found_in(store.directory) == both(*rows)
    assert sum(path.stat().st_size for path in store.directory.iterdir()) <= 2 << 20


class FailingLmdb:
    """Its commits fail, though they may have reached the disk, as when only the last sync is refused."""

    def __init__(self, real, reaches_disk):
        self._real, self._reaches_disk = real, reaches_disk

    @contextmanager
    def begin(self, *arguments, **options):
        with self._real.begin(*arguments, **options) as txn:
            yield txn
            if not self._reaches_disk:
                raise lmdb.Error("Input/output error")
        raise lmdb.Error("Input/output error")


@pytest.mark.parametrize("short", [False, True], ids=["an error", "short of what was there already"])
def test_a_commit_that_both_fail_does_not_return_after_a_crash(store, monkeypatch, short):
    def fail(file, data, place, write=os.pwrite):
        written = write(file, data, place)
        if short:
            return written - 1
        raise OSError(errno.EIO, "Input/output error")

    add(store, b"a/")
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(os, "pwrite", fail)
        patch.setattr(store, "_env", FailingLmdb(store._env, reaches_disk=False))
        add(store, b"refused/")
    assert found_in(crashed(store)) == both(b"a/")


def test_no_commit_is_journaled_under_a_mark_that_lmdb_may_have_replaced(store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(store, "_env", FailingLmdb(store._env, reaches_disk=True))
        store.commit({}, {"time": 2})
    add(store, b"a/")
    assert found_in(crashed(store)) == both(b"a/")


@pytest.mark.parametrize("counters", [None, {"time": 2}], ids=["to the journal", "to LMDB"])
def test_a_prepared_commit_is_refused_once_another_has_come_first(store, counters):
    early = store.prepare({1: EMPTY.add(rows_of([(b"early/", 1)]))})
    store.commit(dict.fromkeys((1, 2), EMPTY.add(rows_of([(b"a/", 1)]))), counters)
    assert not store.commit_prepared(early)
    assert state(store) == found_in(crashed(store)) == both(b"a/")
    assert store.commit_prepared(store.prepare({1: EMPTY, 2: EMPTY}))
    assert state(store) == found_in(crashed(store)) == {}


@pytest.mark.parametrize("counters", [None, {"time": 2}], ids=["to the journal", "to LMDB"])
def test_a_commit_may_be_prepared_at_any_line_of_another(store, counters):
    def prepare_at_one(frame, event, argument):
        if next(countdown) == 0:
            entries.append(store.prepare({1: EMPTY.add(rows_of([(b"second/", 1)]))}))
        return prepare_at_one

    for line in count():
        store.commit({1: EMPTY}, {"time": 1})
        first, countdown, entries = EMPTY.add(rows_of([(b"first/", 1)])), count(line, -1), []
        sys.settrace(prepare_at_one)
        try:
            store.commit({1: first}, counters)
        finally:
            sys.settrace(None)
        if not entries:
            break
        if entries[0] and store.commit_prepared(entries[0]):
            assert state(store) == found_in(crashed(store)) == {1: {b"second/": 1}}


@pytest.mark.parametrize("size", [100, 3000, 40_000])
def test_a_segment_may_be_spilled_while_a_commit_is_prepared(store, size):
    """Python 3.11 collects garbage inside a kernel, and a finalizer then lets other threads run."""

    def spill_at_one(phase, _):
        if phase == "stop":
            if next(countdown) == 0:
                store.spill([*earlier.segments(), *later.segments()])
            hoard.extend([] for _ in range(100))  # A list that is reused would start no collection.

    usual = gc.get_threshold()
    for collection in range(20):
        earlier, later = (EMPTY.add(rows_of([(key + bytes(size), 1)])) for key in (b"a/", b"b/"))
        store.commit({1: EMPTY}, {"time": 1})
        store.commit({1: earlier})
        countdown, hoard = count(collection, -1), []
        gc.callbacks.append(spill_at_one)
        gc.set_threshold(1)
        try:
            entry = store.prepare({1: later})
        finally:
            gc.set_threshold(*usual)
            gc.callbacks.remove(spill_at_one)
        assert store.commit_prepared(entry)
        assert found_in(crashed(store)) == {1: contents(later)}


def test_a_small_commit_does_not_wait_for_a_spill(store, monkeypatch):
    def commit_meanwhile(*arguments, usual=store._extent_of):
        in_background(add, store, b"b/").result(60)
        return usual(*arguments)

    add(store, b"a/")
    monkeypatch.setattr(store, "_extent_of", commit_meanwhile)
    store.spill(EMPTY.add(rows_of([(b"large/" + bytes(100_000), 1)])).segments())
    add(store, b"c/")
    assert found_in(crashed(store)) == both(b"a/", b"b/", b"c/")
