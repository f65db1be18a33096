"""Sorting, consolidating and grouping byte rows, against Python's own sort."""

from random import Random

import numpy as np
import pytest

from storage.kernel.rows import Rows
from storage.trace import EMPTY
from tests.support.traces import RowMaker, ints, listed, negated, pairs_of, rows_of, summed

COUNTS = [0, 1, 2, 32, 33, 200, 3000]


@pytest.mark.parametrize("seed", range(42))
def test_consolidate_sorts_and_sums(seed):
    random = Random(seed)
    alphabet = random.choice([b"\0", b"\0\1", b"\0\x7f\x80\xff", bytes(range(256))])
    prefix = random.randbytes(random.choice([0, 3, 8, 21]))
    longest = random.choice([2, 9, 40])
    pairs = [
        (prefix + bytes(random.choices(alphabet, k=random.randint(0, longest))), random.randint(-2, 2))
        for _ in range(COUNTS[seed % len(COUNTS)])
    ]
    for arrangement in (pairs, sorted(pairs), sorted(pairs, reverse=True)):
        rows = Rows.of((row, 0, weight) for row, weight in arrangement).consolidate()
        assert rows.consolidated
        assert pairs_of(rows) == list(summed(pairs).items())


@pytest.mark.parametrize("seed", range(21))
def test_group_numbers_keys_in_order(seed):
    rows = rows_of(RowMaker(Random(seed)).pairs(COUNTS[seed % len(COUNTS)]))
    for arrangement in (rows, rows.consolidate()):
        each = [row[:size] for row, size, _ in listed(arrangement)]
        distinct = sorted(set(each))
        first = {key: at for at, key in reversed(list(enumerate(each)))}
        keys, groups, firsts = arrangement.group()
        assert listed(keys) == listed(arrangement.keys()) == [(key, len(key), 1) for key in distinct]
        assert [distinct[group] for group in groups] == each
        assert firsts.tolist() == [first[key] for key in distinct]


@pytest.mark.parametrize("seed", range(7))
def test_selections(seed):
    random = Random(seed)
    pairs = RowMaker(random).pairs(COUNTS[seed])
    rows = rows_of(pairs)
    weights = [random.randint(-1, 1) for _ in pairs]
    picks = [random.randrange(len(pairs)) for _ in pairs]
    assert rows.sizes.tolist() == [len(row) for row, _ in pairs]
    assert rows.size == rows.sizes.sum()
    assert rows.weights.tolist() == [weight for _, weight in pairs]
    assert pairs_of(rows.negated()) == negated(pairs)
    assert pairs_of(rows.signed(1)) == [pair for pair in pairs if pair[1] > 0]
    assert pairs_of(rows.signed(-1)) == [pair for pair in pairs if pair[1] < 0]
    assert pairs_of(rows.take(ints(picks))) == [pairs[at] for at in picks]
    assert pairs_of(rows.with_weights(ints(weights))) == [
        (row, weight) for (row, _), weight in zip(pairs, weights, strict=True) if weight
    ]
    assert pairs_of(Rows.concat([rows.slice(5, 10**6), rows.slice(0, 5)])) == pairs[5:] + pairs[:5]
    assert listed(rows.under(b"key")) == [(b"key" + row, 3, weight) for row, weight in pairs]
    assert listed(rows.under(b"key").after_key()) == [(row, len(row), weight) for row, weight in pairs]


def test_take_keeps_the_order_only_for_rising_indices():
    rows = rows_of([(b"a/", 1), (b"b/", 1)]).consolidate()
    assert [rows.take(ints(picks)).consolidated for picks in ([0, 1], [1, 0], [0, 0])] == [True, False, False]


def test_bad_arguments_are_refused():
    rows = rows_of([(b"a/", 1)])
    with pytest.raises(IndexError):
        rows.take(ints([1]))
    with pytest.raises(ValueError, match="one weight"):
        rows.with_weights(ints([1, 1]))
    with pytest.raises(TypeError, match="int64"):
        rows.take(np.zeros(1, np.int32))
    with pytest.raises(TypeError, match="contiguous"):
        rows.take(np.zeros(4, np.int64)[::2])


def test_detached_rows_are_copied_only_out_of_a_much_larger_batch():
    rows = EMPTY.add(Rows.of([(b"%04d" % n + b"x" * 1000, 4, n + 1) for n in range(100)])).rows()
    keys = rows.keys()
    copied = keys.detached()
    assert rows.detached() is rows and copied is not keys and copied.detached() is copied
    assert copied.consolidated and [copied[n] for n in range(100)] == [
        (b"%04d" % n, 4, 1) for n in range(100)
    ]
