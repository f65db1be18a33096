"""The loops over single columns and over ordered rows, against plain Python."""

import operator
from bisect import bisect_left, bisect_right
from decimal import Decimal
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from ivm.batches import vector_loops
from ivm.operators.window import loops as window_loops
from ivm.types.decimals import Decimals, Operation
from storage.kernel.columns import to_array, to_list
from storage.kinds import Kind
from tests.kernel.values import arrays_of, column_of, exactly, sql_order
from tests.support.traces import ints, pairs_of, rows_of


@pytest.mark.parametrize("kind", Kind)
def test_taking_values(kind):
    random = Random(kind.name)
    values, places = column_of(kind, random, 70), random.choices(range(70), k=90)
    for vector in arrays_of(kind, values):
        taken = vector_loops.take_values(vector, kind, ints(places), False)
        assert exactly(to_list(taken, kind)) == exactly([values[at] for at in places])
        for place in (-1, 70):
            with pytest.raises(IndexError):
                vector_loops.take_values(vector, kind, ints([place]), True)


def test_picking_columns_and_finding_nulls():
    columns = [[1, 2], [1, None], to_array([1, 2], Kind.INT64), to_array([None, 2], Kind.INT64)]
    assert [vector_loops.has_nulls(columns, [at]) for at in range(4)] == [False, True, False, True]
    assert vector_loops.has_nulls(columns, [0, 2, 3]) and not vector_loops.has_nulls(columns, [])
    assert vector_loops.picked("abc", [2, -3, 2]) == ["c", "a", "c"]
    with pytest.raises(IndexError):
        vector_loops.picked(columns, [4])


def test_true_values():
    values = column_of(Kind.BOOL, Random(0), 77)
    for vector in arrays_of(Kind.BOOL, values):
        assert vector_loops.true_values(vector).tolist() == [each is True for each in values]


@pytest.mark.parametrize("kind", [Kind.INT16, Kind.INT64, Kind.TEXT, Kind.BYTES])
def test_comparing_values(kind):
    random = Random(kind.name)
    left, right = column_of(kind, random, 75), column_of(kind, random, 75)
    got = vector_loops.compare_values(
        to_array(left, kind), kind, to_array(right, kind), kind, (True, True, False), False
    )
    assert got.to_pylist() == [
        None if None in (a, b) else sql_order(kind, a) <= sql_order(kind, b)
        for a, b in zip(left, right, strict=True)
    ]


@pytest.mark.parametrize(
    ("operation", "model"),
    [
        (Operation.ADD, operator.add),
        (Operation.SUBTRACT, operator.sub),
        (Operation.MULTIPLY, operator.mul),
        (Operation.DIVIDE_WHOLE, operator.floordiv),
        (Operation.REMAINDER, operator.mod),
        (Operation.COMPARE, Decimal.compare),
    ],
)
def test_decimal_arithmetic(operation, model):
    random = Random(operation.name)
    left, right = ([random.choice([1, -1]) * random.randint(1, 10**n) for n in range(13)] for _ in "ab")
    result = Decimals.from_units(ints(left), None, 3).combine(
        operation, Decimals.from_units(ints(right), None, 1)
    )
    offsets, content = Decimals.from_bytes(*result.to_bytes(True), None, True).to_bytes(False)
    assert [Decimal(bytes(content[start:stop]).decode()) for start, stop in pairwise(offsets)] == [
        model(Decimal(a).scaleb(-3), Decimal(b).scaleb(-1)) for a, b in zip(left, right, strict=True)
    ]


def ordered_rows(random, count):
    return rows_of(
        (b"%d/%d" % (random.randrange(5), random.randrange(30)), 1) for _ in range(count)
    ).consolidate()


@pytest.mark.parametrize("seed", range(4))
def test_loops_over_ordered_rows(seed):
    random = Random(seed)
    rows, targets = ordered_rows(random, 80), ordered_rows(random, 20)
    texts, wanted = ([row for row, _ in pairs_of(each)] for each in (rows, targets))
    assert window_loops.key_changes(rows).tolist() == [True, *(a[0] != b[0] for a, b in pairwise(texts))]
    assert window_loops.differing(rows, targets).tolist() == list(map(operator.ne, texts, wanted))

    ranges = sorted(sorted(random.choices(range(len(texts) + 1), k=2)) for _ in wanted)
    starts, stops = map(ints, zip(*ranges, strict=True))
    for past_equal, model in ((False, bisect_left), (True, bisect_right)):
        assert window_loops.search(rows, targets, starts, stops, past_equal).tolist() == [
            model(texts, text, *bounds) for text, bounds in zip(wanted, ranges, strict=True)
        ]
    terms, totals = np.arange(len(texts), dtype=float), np.zeros(len(ranges))
    assert window_loops.add_in_order(terms, starts, stops, totals, 1 << 20) == len(ranges)
    assert totals.tolist() == [sum(range(*bounds)) for bounds in ranges]
    with pytest.raises(IndexError):
        window_loops.search(rows, targets, starts, stops + len(texts) + 1, True)
