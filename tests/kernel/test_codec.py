"""Encoded rows sort as SQL sorts their values, and decode to exactly those values."""

from itertools import pairwise, product
from random import Random

import numpy as np
import pyarrow as pa
import pytest

from storage.kernel.codec import Codec
from storage.kernel.columns import to_list
from storage.kernel.rows import Rows
from storage.kinds import Kind
from tests.kernel.values import arrays_of, column_of, exactly, sql_order
from tests.support.traces import listed


def ones(count):
    return np.ones(count, np.int64)


def compare(field, a, b):
    _, kind, descending, nulls_first, _ = field
    if a is None or b is None:
        return ((a is None) - (b is None)) * (-1 if nulls_first else 1)
    a, b = sql_order(kind, a), sql_order(kind, b)
    return ((a > b) - (a < b)) * (-1 if descending else 1)


def check_order(key_fields, columns):
    """The key is folded, and the exact values follow it."""
    exact = [(column, kind, False, False, False) for column, kind, *_ in key_fields]
    codec = Codec(key_fields + exact, len(key_fields))
    rows = codec.encode(columns, ones(len(columns[0])))
    keys = sorted((row[:size], at) for at, (row, size, _) in enumerate(listed(rows)))
    for (key, at), (next_key, next_at) in pairwise(keys):
        orders = (compare(field, columns[field[0]][at], columns[field[0]][next_at]) for field in key_fields)
        assert next(filter(None, orders), 0) == (0 if key == next_key else -1)
        assert key == next_key or not next_key.startswith(key)
    decoded = codec.decode(rows, range(len(exact), 2 * len(exact)), True)
    assert list(map(exactly, decoded)) == list(map(exactly, columns))


@pytest.mark.parametrize("kind", Kind)
def test_order_of_one_field(kind):
    for seed, (descending, nulls_first, _) in enumerate(product([False, True], [False, True], range(5))):
        check_order([(0, kind, descending, nulls_first, True)], [column_of(kind, Random(seed), 200)])


@pytest.mark.parametrize("seed", range(30))
def test_order_of_several_fields(seed):
    random = Random(seed)
    kinds = random.choices(list(Kind), k=4)
    fields = [(at, kind, random.random() < 0.5, random.random() < 0.5, True) for at, kind in enumerate(kinds)]
    check_order(fields, [random.choices(column_of(kind, random, 5), k=200) for kind in kinds])


@pytest.mark.parametrize("kind", Kind)
@pytest.mark.parametrize("count", [0, 1, 9, 600])
def test_every_shape_of_column_round_trips(kind, count):
    for seed, (descending, nulls_first, _) in enumerate(product([False, True], [False, True], range(2))):
        values = column_of(kind, Random(seed), count)
        codec = Codec([(0, kind, descending, nulls_first, folded) for folded in (True, False, False)], 1)
        weights = np.arange(count)
        rows = codec.encode([values], weights)
        assert rows.weights.tolist() == weights.tolist()
        for array in arrays_of(kind, values):
            assert listed(codec.encode([array], weights)) == listed(rows)
        for array in codec.decode(rows, [2, 1, 2], False):
            array.validate(full=kind is not Kind.NUMERIC)  # A scaled numeric may have 19 digits.
            assert exactly(to_list(array, kind)) == exactly(values)


def test_long_values_round_trip():
    columns = [["é" * 300_000, ""], [b"\0\xff" * 300_000, None], ["9" * 100_000 + "." + "1" * 16_000, "1"]]
    kinds = [Kind.TEXT, Kind.BYTES, Kind.NUMERIC]
    check_order([(at, kind, True, False, True) for at, kind in enumerate(kinds)], columns)


@pytest.mark.parametrize("kind", Kind)
def test_a_row_that_is_cut_short_is_an_error(kind):
    codec = Codec([(0, kind, True, False, True), (0, kind, False, False, False)], 1)
    for row, _, _ in listed(codec.encode([column_of(kind, Random(1), 20)], ones(20))):
        for size in range(len(row)):
            with pytest.raises(ValueError, match="does not match"):
                codec.decode(Rows.of([(row[:size], 0, 1)]), [1], False)


@pytest.mark.parametrize(
    ("kind", "column", "message"),
    [
        (Kind.TEXT, ["a\0b"], "NUL"),
        (Kind.TEXT, pa.array(["a"], pa.string()), "not of kind TEXT"),
        (Kind.INT64, pa.array([1], pa.int32()), "not of kind INT64"),
        (Kind.INT64, [1, 2], "differ in length"),
        (Kind.INTERVAL, [b"short"], "16 bytes"),
    ],
)
def test_bad_columns_are_refused(kind, column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Codec([(0, kind, False, False, False)], 0).encode([column], ones(1))
