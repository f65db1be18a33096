"""The operators' loops over groups, against Python's exact arithmetic."""

import math
from fractions import Fraction
from random import Random

import pytest

from ivm.operators import loops
from storage.kernel.columns import to_list
from storage.kinds import Kind
from tests.kernel.values import arrays_of, column_of, exactly, scaled_text, value_of
from tests.support.traces import RowMaker, ints, rows_of

GROUPS = 12
seeds = pytest.mark.parametrize("seed", range(12))


def groups_and_weights(random, count):
    return ints(random.choices(range(GROUPS), k=count)), ints(random.choices([1, 1, 2, -1, 999], k=count))


def by_group(groups, *vectors):
    rows = list(zip(groups.tolist(), *vectors, strict=True))
    return [
        [rest for group, *rest in rows if group == wanted and None not in rest] for wanted in range(GROUPS)
    ]


@seeds
def test_counts(seed):
    random = Random(seed)
    groups, weights = groups_and_weights(random, 100)
    kinds = random.choices(list(Kind), k=seed % 3)
    columns = [column_of(kind, random, 100) for kind in kinds]
    totals = ints(range(GROUPS))
    loops.count_values(
        totals, groups, weights, [[*arrays_of(*each)][-1] for each in zip(kinds, columns, strict=True)], kinds
    )
    loops.add_weights(totals, groups, weights)
    counted = zip(by_group(groups, weights, *columns), by_group(groups, weights), strict=True)
    assert totals.tolist() == [
        at + sum(row[0] for row in some + every) for at, (some, every) in enumerate(counted)
    ]


@seeds
def test_new_counts(seed):
    random = Random(seed)
    groups, weights = groups_and_weights(random, 3 * seed)
    old = {group: random.randint(-9, 9) for group in sorted(random.sample(range(GROUPS), seed))}
    column = column_of(Kind.TEXT, random, 3 * seed)
    wanted = [
        old.get(at, 0) + sum(row[0] for row in rows)
        for at, rows in enumerate(by_group(groups, weights, column))
    ]
    for counts in (list(old.values()), *arrays_of(Kind.INT64, list(old.values()))):
        found = loops.new_counts(GROUPS, counts, ints(old), groups, weights, [column], [Kind.TEXT])
        assert found.tolist() == wanted
    with pytest.raises(IndexError):
        loops.new_counts(GROUPS, [1], ints([GROUPS]), groups, weights, (), ())


@seeds
def test_loops_over_integers(seed):
    random = Random(seed)
    numbers = random.choices(range(-3, 9), k=seed)
    starts = [0, *sorted(map(abs, numbers))]
    assert loops.count_copies(ints(numbers)) == sum(map(abs, numbers))
    assert loops.count_copies(ints(numbers)[::2]) == sum(map(abs, numbers[::2]))
    products = loops.products(ints(numbers), ints(numbers)[::-1])
    assert products.tolist() == [numbers[at] * numbers[~at] for at in range(seed)]
    assert loops.has_zero(ints(numbers)) == (0 in numbers)
    assert loops.keys_found(ints(starts)).tolist() == [
        at for at in range(seed) if starts[at] < starts[at + 1]
    ]


@seeds
def test_pair_up(seed):
    random = Random(seed)
    groups, _ = groups_and_weights(random, 5 * seed)
    starts, limit = [0, *sorted(random.choices(range(12), k=6))], random.choice([1, 7, 1000])
    batches = list(loops.pair_up(groups, 3, ints(starts), limit))
    assert all(0 < len(mine) <= limit for mine, _ in batches)
    assert [pair for batch in batches for pair in zip(*batch, strict=True)] == [
        (row, found)
        for row, group in enumerate(groups)
        if 3 <= group < 9
        for found in range(starts[group - 3], starts[group - 2])
    ]


@seeds
def test_first_values(seed):
    random = Random(seed)
    pairs = RowMaker(random).pairs(seed**3)
    groups, _ = groups_and_weights(random, len(pairs))
    members = by_group(groups, [row for row, _ in pairs], range(len(pairs)))
    want = [min(reversed(rows), key=lambda pair: pair[0])[1] if rows else -1 for rows in members]
    assert loops.first_values(rows_of(pairs), groups, GROUPS).tolist() == want


@seeds
def test_add_scaled(seed):
    random = Random(seed)
    groups, weights = groups_and_weights(random, 30)
    units = [random.choice([None, random.randint(-(10**12), 10**12)]) for _ in groups]
    values = [
        None if unit is None else scaled_text(unit, int(group))
        for unit, group in zip(units, groups, strict=True)
    ]
    members = by_group(groups, units, weights.tolist())
    counts = ints(len(rows) + (group == 2) for group, rows in enumerate(members))
    want = [
        scaled_text(sum(unit * weight for unit, weight in rows) + 150 * (group == 2), group)
        if counts[group]
        else None
        for group, rows in enumerate(members)
    ]
    for vector in (values, *arrays_of(Kind.NUMERIC, values)):
        arguments = vector, Kind.NUMERIC, weights, groups, ["1.50"], Kind.NUMERIC, ints([2]), counts
        assert (
            loops.add_scaled(*arguments, True)
            == to_list(loops.add_scaled(*arguments, False), Kind.NUMERIC)
            == want
        )


@pytest.mark.parametrize(
    ("value", "weight", "old"),
    [
        ("1.0", 1, "1.00"),
        ("NaN", 1, "1"),
        (str(1 << 62), 2, "0"),
        ("1", 1, str(2**63 - 1)),
        ("-1", 1, str(1 - 2**63)),
    ],
)
def test_add_scaled_declines_what_it_cannot_hold(value, weight, old):
    zero = ints([0])
    assert (
        loops.add_scaled([value], Kind.NUMERIC, ints([weight]), zero, [old], Kind.NUMERIC, zero, zero, True)
        is None
    )


def rounded_sum(rows):
    if not rows:
        return None
    if special := [value for value, _ in rows if not math.isfinite(value)]:
        return sum(special)
    if not any(value for value, _ in rows):
        return sum((value for value, _ in rows), -0.0)
    return float(sum(Fraction(value) * weight for value, weight in rows))


@pytest.mark.parametrize("seed", range(60))
def test_float_sums_are_rounded_once_and_keep_no_residue(seed):
    random = Random(seed)
    exponent = random.choice([-1074, -1040, -20, 0, 800])
    kept = [
        math.ldexp(random.choice([1, -1, 3, 2**53 - 1]), exponent + random.choice([0, 1, 52, 53, 54, 107]))
        for _ in range(30)
    ]
    kept += random.choices([None, 0.0, -0.0, -0.0, math.inf, -math.inf, math.nan], k=6)
    gone = [value_of(Kind.FLOAT64, random, None) for _ in kept]
    groups, weights = groups_and_weights(random, len(kept))
    weights, everyone = abs(weights), ints(range(GROUPS))

    def add(values, weights, sums):
        return loops.add_floats(values, weights, groups, sums, everyone, GROUPS, bool(seed % 2))

    sums = add(kept, weights, add(gone, weights, [None] * GROUPS)[1])[1]
    totals, sums, overflowed = add(gone, -weights, sums)
    want = map(rounded_sum, by_group(groups, kept, weights.tolist()))
    assert (exactly(totals if seed % 2 else totals.to_pylist()), overflowed) == (exactly(want), [])
    tripled = loops.add_floats(sums, everyone * 0 + 3, everyone, [], ints([]), GROUPS, True, True)
    assert tripled[1] == loops.add_floats(kept, 3 * weights, groups, [], ints([]), GROUPS, True)[1]
    emptied = add(kept, -weights, sums)[1]
    assert (emptied if seed % 2 else emptied.to_pylist()) == [None] * GROUPS


def test_a_float_sum_that_is_too_large_is_reported():
    assert loops.add_floats([1.0, 1e308], ints([2, 2]), ints([0, 1]), [], ints([]), 2, True)[2] == [1]


def test_a_group_out_of_range_is_refused():
    with pytest.raises(IndexError):
        loops.add_weights(ints([0]), ints([1]), ints([1]))


@pytest.mark.parametrize("values", [[0.0], [5e-324], [1e300, -0.1], [-1e300, 0.1], [1e308, 1e308]])
def test_exact_total(values):
    zeros = ints([0] * len(values))
    _, (stored,), _ = loops.add_floats(values, zeros + 1, zeros, [], ints([]), 1, True)
    units, exponent = loops.exact_total(stored)
    assert units * Fraction(2) ** exponent == sum(map(Fraction, values))
