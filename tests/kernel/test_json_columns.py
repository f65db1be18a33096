import json
import random

from ivm.types.json_columns import Objects, split_arrays


def test_the_splitting_of_objects_agrees_with_python():
    rng, documents = random.Random(1), []
    for _ in range(3000):
        members = {
            rng.choice(["a", "b", str(rng.random())]): rng.choice([1.5, 'x"y', None, [{"a": 1}]])
            for _ in range(4)
        }
        text = json.dumps(members).encode()
        cut = rng.randrange(2 * len(text))
        documents.append(text[:cut] + text[cut + 1 :])
    (column,), faults = Objects(lambda key: 0 if key == b'"a"' else -1, [True], False).split(documents)
    for place, (document, value) in enumerate(zip(documents, column.to_pylist(), strict=True)):
        try:
            expected = json.loads(document)
        except ValueError:
            assert place in faults
        else:
            assert (place in faults, value and json.loads(value)) == (False, expected.get("a"))


def test_a_bad_array_leaves_the_others_whole():
    offsets, items, faults = split_arrays(
        [b'["a\\n", null]', b'["b\\t", ', None, b"{}", b'["\\"", [1]]'], False
    )
    assert (offsets.tolist(), sorted(faults)) == ([0, 2, 2, 2, 2, 4], [1, 3])
    assert items.to_pylist() == [b"a\n", None, b'"', b"[1]"]
