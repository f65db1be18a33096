"""A seeded slice of `make fuzz`, and the inputs with which that has found faults."""

import random

import pytest

from ivm import types
from ivm.errors import SqlError
from ivm.types.arrays import Array
from tests.fuzz import values
from tests.fuzz.mutation import mutated
from tests.fuzz.targets import TARGETS
from wire import replication
from wire.errors import WireError

ROUNDS = 250


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_gives_only_the_expected_errors(name):
    check, make_samples, _ = TARGETS[name]
    samples, chance = make_samples(), random.Random(name)
    for _ in range(ROUNDS):
        data = mutated(chance.choice(samples), chance, samples)
        try:
            check(data)
        except Exception as error:
            error.add_note(f"The input was {data!r}")
            raise


@pytest.mark.parametrize(
    ("decode", "whole"),
    [
        (replication.decode_relation, b"R\0\0\0\1public\0t\0f\0\1\1id\0\0\0\0\x17\xff\xff\xff\xff"),
        (replication.decode_truncate, b"T\0\0\0\2\0\0\0\0\1\0\0\0\2"),
    ],
    ids=["relation", "truncate"],
)
def test_a_replication_message_that_is_cut_short_is_refused(decode, whole):
    assert decode(whole)
    for size in range(len(whole)):
        with pytest.raises(WireError):
            decode(whole[:size])


@pytest.mark.parametrize(("type", "text"), [("int2vector", "1 2"), ("oidvector", "{1}")])
def test_texts_that_once_failed(type, text):
    values.text_values(values.marked(type, text.encode()))


@pytest.mark.parametrize(
    "array", [Array.of([1], lower=1), Array.of([None], lower=0), Array([1], (1, 1), (0, 0))]
)
def test_an_array_of_another_shape_is_no_vector(array):
    form = types.definition(types.type_named("oidvector"))
    with pytest.raises(SqlError, match="invalid oidvector data"):
        form.receive(form.send(array))
