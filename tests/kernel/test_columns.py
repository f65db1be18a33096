"""Lists to Arrow arrays and back, against pyarrow's own conversions."""

from random import Random

import pytest

from storage.kernel.columns import ARROW_TYPES, numeric_as_scaled, numeric_as_text, to_array, to_list
from storage.kinds import Kind
from tests.kernel.values import arrays_of, column_of, exactly, scaled_array


def columns(kind):
    return [column_of(kind, Random(seed), count) for seed, count in enumerate([0, 1, 8, 9, 70, 600] * 4)]


@pytest.mark.parametrize("kind", Kind)
def test_to_list(kind):
    for values in columns(kind):
        for array in arrays_of(kind, values):
            assert exactly(to_list(array, kind)) == exactly(values)


@pytest.mark.parametrize("kind", [kind for kind in Kind if kind is not Kind.NUMERIC])
def test_to_array(kind):
    for values in columns(kind):
        array = to_array(values, kind)
        array.validate(full=True)
        assert (array.type, exactly(array.to_pylist())) == (ARROW_TYPES[kind], exactly(values))


def test_numerics_are_scaled_exactly_when_they_can_be():
    for values in [*columns(Kind.NUMERIC), [None, "1.50", None, "2.5"], ["-9223372036854775808"]]:
        scaled = scaled_array(values)
        arrays = list(arrays_of(Kind.NUMERIC, values))
        for array in (to_array(values, Kind.NUMERIC), *map(numeric_as_scaled, arrays)):
            assert array.to_pylist() == values if scaled is None else array.equals(scaled)
        for array in arrays:
            assert numeric_as_text(array).to_pylist() == values
