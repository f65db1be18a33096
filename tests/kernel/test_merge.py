"""Reading runs, in memory and in pages, against a sorted dict."""

import sys
from bisect import bisect_left
from itertools import pairwise
from random import Random
from threading import Event, Thread

import pytest

from storage.kernel import merge
from storage.kernel.checksum import sealed_pages
from storage.kernel.rows import Rows
from storage.kernel.segment import Pages, Run, Segment
from storage.trace import Trace
from tests.support.traces import ALL, RowMaker, ints, negated, pairs_of, rows_of, summed

TRAILER = 16


def pages_of(find, size):
    return Pages(find, lambda *_: ValueError("a page is missing or damaged"), size + TRAILER)


def paged(segment, size):
    """Each page is an allocation of its own, so that a sanitizer sees any read past its end."""
    pages = [memoryview(bytes(page)) for page in sealed_pages(segment.data, size + TRAILER, 0)]
    copy = Segment(segment.description, None)
    copy.move_to(pages_of(lambda _, numbers: [pages[number] for number in numbers], size), 0)
    return copy


def run_of(pairs, random):
    rows, segments = rows_of(pairs).consolidate(), []
    limit, page_size = random.choice([1, 700, 20_000, ALL]), random.choice([0, 16, 48, 4080])
    while rows:
        segment = Segment.build(rows, limit)
        segments.append(paged(segment, page_size) if page_size else segment)
        rows = rows.slice(segment.rows, len(rows))
    return Run(segments)


class Case:
    """Runs that overlap, and retract many of each other's rows."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.maker = RowMaker(random)
        self.parts = []
        for _ in range(seed % 6):
            earlier = list(summed(*self.parts).items())
            gone = random.sample(earlier, int(len(earlier) * random.choice([0, 0.3, 0.95])))
            self.parts.append(self.maker.pairs(random.choice([1, 30, 700])) + negated(gone))
        self.runs = tuple(run_of(part, random) for part in self.parts)
        self.model = summed(*self.parts)
        self.rows = list(self.model)

    def span(self, prefix):
        return bisect_left(self.rows, prefix), bisect_left(self.rows, prefix + b"\xff" * 10_000)

    def under(self, prefix):
        return [(row, self.model[row]) for row in self.rows[slice(*self.span(prefix))]]

    def some(self, make):
        return sorted({make() for _ in range(self.random.choice([1, 10, 700]))})


@pytest.fixture(scope="module", params=range(60))
def case(request):
    return Case(request.param)


def test_scan(case):
    for start, stop in [
        (b"", None),
        (case.maker.point(), None),
        sorted([case.maker.key(), case.maker.point()]),
    ]:
        want = [pair for pair in case.model.items() if start <= pair[0] and (stop is None or pair[0] < stop)]
        for most in (ALL, 7):
            rows, more = merge.scan(case.runs, (), start, stop, most, ALL)
            assert pairs_of(rows) == want[:most]
            assert more or len(want) <= most
        assert pairs_of(merge.scan(case.runs, (), start, stop, ALL, 1)[0]) == want[:1]


def test_scan_subtracts(case):
    rows, _ = merge.scan(case.runs[:2], case.runs[2:], b"", None, ALL, ALL)
    assert pairs_of(rows) == list(summed(*case.parts[:2], *map(negated, case.parts[2:])).items())


def limited(pairs, limit):
    for row, weight in pairs:
        if limit:
            yield row, max(min(weight, limit), -limit)
        limit -= min(abs(weight), limit)


@pytest.mark.parametrize("whole_keys", [True, False])
def test_lookup(case, whole_keys):
    keys = case.some(case.maker.key if whole_keys else lambda: case.maker.point()[:-1])
    under = [case.under(key) for key in keys]
    for limit, most in [(None, ALL), (1, ALL), (5, ALL), (None, 20)]:
        rows, starts = merge.lookup(
            case.runs, rows_of((key, 1) for key in keys).consolidate(), whole_keys, limit, most
        )
        want, want_starts = [], [0]
        for pairs in under:
            if len(want) < most:
                want += limited(pairs, limit or ALL)
                want_starts.append(len(want))
        assert (pairs_of(rows), starts.tolist()) == (want, want_starts)


@pytest.mark.parametrize(("max_rows", "max_bytes"), [(1, ALL), (7, ALL), (ALL, 100)])
def test_a_lookup_in_parts_cuts_keys_and_loses_nothing(case, max_rows, max_bytes):
    keys = case.some(case.maker.key)
    wanted, found = rows_of((key, 1) for key in keys).consolidate(), [[] for _ in keys]
    parts = Trace(case.runs).find(wanted, whole_keys=True, max_rows=max_rows, max_bytes=max_bytes)
    for rows, first, starts in parts:
        assert len(rows) <= max_rows and rows.slice(0, len(rows) - 1).size < max_bytes
        for at, (start, stop) in enumerate(pairwise(starts), first):
            found[at] += pairs_of(rows.slice(start, stop))
    assert found == [case.under(key) for key in keys]


def test_weights_of(case):
    asked = sorted({row for part in [*case.parts, case.maker.pairs(50)] for row, _ in part[::2]})
    weights = merge.weights_of(case.runs, rows_of((row, 1) for row in asked).consolidate())
    assert weights.tolist() == [case.model.get(row, 0) for row in asked]


@pytest.mark.parametrize("partitioned", [True, False])
def test_around(case, partitioned):
    points = case.some(case.maker.point)
    keys = [point[:-3] if partitioned else b"" for point in points]
    before, after = ([case.random.choice([0, 1, 2, 40, ALL]) for _ in points] for _ in range(2))
    most = case.random.choice([ALL, 10])
    want, want_bounds, given = [], [], 0
    for at, (point, key) in enumerate(zip(points, keys, strict=True)):
        if len(want) >= most and key != keys[at - 1]:
            break
        (low, high), (start, stop) = case.span(key), case.span(point)
        following = case.span(points[at + 1])[0] if at + 1 < len(points) else high
        edges = [max(start - before[at], low, given), start, stop, min(stop + after[at], high, following)]
        for part in range(3):
            want_bounds.append(len(want))
            want += case.rows[edges[part] : edges[part + 1]]
        given = edges[3]
    asked = Rows.of((point, len(key), 1) for point, key in zip(points, keys, strict=True)).consolidate()
    rows, bounds = merge.around(case.runs, asked, ints(before), ints(after), most)
    assert pairs_of(rows) == [(row, case.model[row]) for row in want]
    assert bounds.tolist() == [*want_bounds, len(want)]


def test_the_filter_spares_most_misses_a_read_of_rows():
    segment = Segment.build(
        rows_of((b"%06d/" % at + bytes(60), 1) for at in range(0, 40_000, 2)).consolidate(), ALL
    )
    pages, read = sealed_pages(segment.data, 64 + TRAILER, 0), set()

    def find(_, numbers):
        read.update(number for number in numbers if number * 64 < segment.description[4])
        return [pages[number] for number in numbers]

    segment.move_to(pages_of(find, 64), 0)
    keys = rows_of((b"%06d/" % at, 1) for at in range(1, 40_000, 200)).consolidate()
    assert not merge.lookup((Run([segment]),), keys, True, None, ALL)[0]
    assert len(read) < 8 * 64  # Eight of the 200 keys, each reading ahead.


@pytest.mark.parametrize("seed", range(20))
def test_damaged_bytes_give_an_error_or_rows_within_the_segment(seed):
    random = Random(seed)
    segment = Segment.build(rows_of(RowMaker(random).pairs(100)).consolidate(), ALL)
    data = bytearray(segment.data)
    for _ in range(len(data) // 20):
        data[random.randrange(len(data))] = random.randrange(256)
    runs = (Run([Segment(segment.description, bytes(data))]),)
    try:
        assert merge.scan(runs, (), b"", None, ALL, ALL)[0].size <= len(data)
    except ValueError as error:
        assert "damaged" in str(error)


def test_other_threads_run_while_cancelled_rows_are_skipped():
    runs = (Run([Segment.build(rows_of((b"%06d/" % at, 1) for at in range(100_000)).consolidate(), ALL)]),)
    scanning, seen, started = [], [], Event()

    def watch():
        started.wait()
        seen.extend(scanning)

    watcher, interval = Thread(target=watch), sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Threads now change only where the GIL is dropped.
    try:
        watcher.start()
        scanning.append(True)
        started.set()
        for _ in range(2000):
            assert seen or not merge.scan(runs, runs, b"", None, ALL, ALL)[0]
        scanning.clear()
        watcher.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen


def test_a_page_that_cannot_be_found_is_an_error():
    segment = Segment.build(rows_of([(b"a/", 1)]).consolidate(), ALL)
    segment.move_to(pages_of(lambda _, numbers: [None] * len(numbers), 16), 0)
    runs, keys = (Run([segment]),), rows_of([(b"a/", 1)]).consolidate()
    for read in (
        lambda: merge.scan(runs, (), b"", None, ALL, ALL),
        lambda: merge.lookup(runs, keys, True, None, ALL),
        lambda: merge.weights_of(runs, keys),
        lambda: merge.around(runs, keys, ints([1]), ints([1]), ALL),
    ):
        with pytest.raises(ValueError, match="missing"):
            read()
