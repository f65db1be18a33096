"""Every stored byte is under a checksum."""

import resource
from contextlib import closing
from random import Random

import pytest

from storage.errors import Damaged, StoreError
from storage.kernel.checksum import opened_record, sealed_pages, sealed_record
from storage.kernel.segment import Pages, Run, Segment
from storage.store import Store
from storage.trace import EMPTY, Trace, merged
from storage.workspace import Workspace
from tests.support.damage import flip, flip_each, places_of
from tests.support.traces import contents, pairs_of, rows_of

MASK = (1 << 64) - 1
PAGE = resource.getpagesize()


def absorb(state, word):
    state = state + word * 0xD6E8FEB86659FD93 & MASK
    return (state << 29 | state >> 35) * 0x9E3779B97F4A7C15 & MASK


def model_checksum(data, seed):
    words = [int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data) + 1, 8)]
    lanes, in_lanes = [absorb(1, seed), absorb(2, len(data)), 3, 4], len(data) // 32 * 4
    for at in range(in_lanes):
        lanes[at % 4] = absorb(lanes[at % 4], words[at])
    state = lanes[0]
    for word in lanes[1:] + words[in_lanes:]:
        state = absorb(state, word)
    return state.to_bytes(8, "little")


def rows(start, count, step=1):
    return rows_of(
        (b"%06d/row-%d." % (at, at) + bytes(40), 1) for at in range(start, start + count * step, step)
    )


def test_pages_and_records_are_sealed_as_the_model_says():
    for size in range(1, 100):
        data = Random(size).randbytes(size)
        seed = int.from_bytes(model_checksum(b"key", 7), "little")
        assert sealed_record(b"key", 7, data)[16:] == model_checksum(data, seed) + data
        for number, page in enumerate(sealed_pages(data, 64, 9)):
            body = data[48 * number :][:48].ljust(48, b"\0") + number.to_bytes(8, "little")
            assert bytes(page) == body + model_checksum(body, 9)


def test_no_bit_of_a_record_changes_unseen():
    record = sealed_record(b"key", 7, body := Random(0).randbytes(77))
    assert (opened_record(b"key", record), opened_record(b"kez", record)) == ((7, body), (7, None))
    for bit in range(8 * len(record)):
        changed = (int.from_bytes(record, "little") ^ 1 << bit).to_bytes(len(record), "little")
        assert opened_record(b"key", changed) == (None if bit < 128 else 7, None)
    assert all(opened_record(b"key", record[:size])[1] is None for size in range(len(record)))


def test_damage_to_rows_fences_or_filter_never_changes_an_answer():
    source, keys = Segment.build(rows(0, 60).consolidate(), 1 << 20), rows(0, 60).keys().consolidate()
    sound = [bytes(page) for page in sealed_pages(source.data, 80, 5)]
    swapped, foreign = [sound[1], sound[0], *sound[2:]], list(map(bytes, sealed_pages(source.data, 80, 6)))
    flipped = (
        [*sound[:number], page[:at] + bytes([page[at] ^ 4]) + page[at + 1 :], *sound[number + 1 :]]
        for number, page in enumerate(sound)
        for at in range(number % 7, 80, 7)
    )
    for pages in (swapped, foreign, *flipped):
        segment = Segment(source.description, None)
        segment.move_to(
            Pages(
                lambda _, numbers, pages=pages: [memoryview(pages[n]) for n in numbers],
                lambda *_: Damaged(),
                80,
            ),
            5,
        )
        with pytest.raises(Damaged):
            Trace((Run([segment]),)).lookup(keys)
        with pytest.raises(Damaged):
            segment.copy()


def test_a_page_that_was_sound_when_read_is_checked_again(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.commit({1: (trace := EMPTY.add(rows(0, 2000)))})
        key = rows(700, 1).keys().consolidate()
        assert pairs_of(trace.lookup(key)[0]) == pairs_of(rows(700, 1))
        store.distrust()
        assert len(contents(trace)) == 2000
        flip_each(tmp_path, b"row-700.")
        with pytest.raises(Damaged, match="trace 1 is damaged"):
            list(merged(trace.runs))
        with pytest.raises(Damaged):
            trace.lookup(key)
        far = rows(1500, 1).keys().consolidate()
        assert trace.lookup(far)[0]
        flip_each(tmp_path, b"row-1500.")
        store.distrust()
        with pytest.raises(Damaged):
            trace.lookup(far)


@pytest.mark.parametrize("count", [700, 3000], ids=["small runs", "large runs"])
def test_merges_go_on_around_a_damaged_run(tmp_path, count):
    with closing(Store(tmp_path)) as store:
        store.commit({1: EMPTY.add(rows(0, count, 20))})
        flip_each(tmp_path, b"row-2000.")
        state = Workspace(store.traces, store.spill, max_runs=4)
        for start in range(1, 17):
            state.add(1, rows(start, count, 20))
        store.commit(state.changed)
        assert len(state[1].runs) < 8
    with closing(Store(tmp_path)) as store, pytest.raises(Damaged):
        store.traces[1].rows()


def test_a_file_that_is_cut_short_or_has_lost_its_last_commit_is_refused(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.commit({1: EMPTY.add(rows(0, 5000))})
    flip(tmp_path, 144, 0x10)
    with pytest.raises(StoreError, match=r"head of data\.mdb is damaged"):
        Store(tmp_path)
    flip(tmp_path, 144, 0x10)
    with (tmp_path / "data.mdb").open("r+b") as file:
        file.truncate(100_000)
    with pytest.raises(StoreError, match="cut short"):
        Store(tmp_path)


def test_a_page_whose_lmdb_header_is_damaged_can_be_dropped(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.commit({1: EMPTY.add(rows(0, 2000))})
    [place] = places_of(tmp_path, b"row-700.")
    flip(tmp_path, place - place % PAGE + 15, 0x40)
    with closing(Store(tmp_path)) as store:
        store.commit({1: EMPTY})
        store.commit({2: EMPTY.add(rows(0, 2000))})
        assert not store.has_garbage
        assert len(contents(store.traces[2])) == 2000


def test_damage_to_lmdbs_own_pages_gives_an_error_or_the_right_rows(tmp_path):
    with closing(Store(tmp_path)) as store:
        for id in range(1, 9):
            store.commit({id: EMPTY.add(rows(0, [3, 3000][id % 2]))})
        want = {id: trace.stored_rows for id, trace in store.traces.items()}
    file, random, outcomes = tmp_path / "data.mdb", Random(0), set()
    sound = file.read_bytes()
    branches_and_leaves = [at for at in range(0, len(sound), PAGE) if sound[at + 10] in (1, 2)]
    for at in branches_and_leaves:
        for start, junk in ((0, bytes(PAGE)), (12, random.randbytes(32)), (PAGE - 64, random.randbytes(64))):
            file.write_bytes(
                sound[: at + start] + junk + sound[at + start + len(junk) :].rstrip(b"\0") + bytes(PAGE)
            )
            try:
                with closing(Store(tmp_path)) as store:
                    assert {id: len(trace.rows()) for id, trace in store.traces.items()} == want
                    store.commit(dict.fromkeys(want, EMPTY))
                    store.collect_garbage()
            except StoreError as error:
                outcomes.add(str(error).rpartition(": ")[2])
    assert outcomes >= {
        "the list of what it holds is damaged",
        "its stored bytes do not match their checksum",
        "the structure of data.mdb is damaged, so it can only be read",
    }
