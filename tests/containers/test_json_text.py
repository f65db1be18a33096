"""The compiled JSON loops against Python's json module, on random documents and on damaged ones."""

import json
import os
import random
from contextlib import suppress
from decimal import Decimal

from ivm.types import json_text

ROUNDS = int(os.environ.get("TIDEWELL_JSON_ROUNDS", "1500"))
STRINGS = ["", "a", "b", "ab", "é", "😀", '"', "\\", "\n\x01", "]},"]
NUMBERS = ["0", "-0.0", "12", "-1.50", "1e3", "12.5E-4", "0.05e+1", "0e2"]


def document(chance, depth=0):
    def string():
        return json.dumps(chance.choice(STRINGS), ensure_ascii=chance.random() < 0.5)

    kind, space = chance.randrange(3 if depth > 2 else 6), chance.choice(["", " ", "\n\t"])
    if kind < 3:
        return space + (string(), chance.choice(NUMBERS), chance.choice(["true", "false", "null"]))[kind]
    parts = [document(chance, depth + 1) + space for _ in range(chance.randrange(5))]
    return (
        f"[{','.join(parts)}]"
        if kind == 3
        else "{" + ",".join(f"{string()}{space}:{each}" for each in parts) + "}"
    )


def load(text):
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)


def printed(tree):
    if isinstance(tree, dict):
        keys = sorted(tree, key=lambda key: (len(key.encode()), key))
        return "{" + ", ".join(f"{printed(key)}: {printed(tree[key])}" for key in keys) + "}"
    if isinstance(tree, list):
        return f"[{', '.join(map(printed, tree))}]"
    return f"{tree or abs(tree):f}" if isinstance(tree, Decimal) else json.dumps(tree, ensure_ascii=False)


def test_rewriting_and_finding():
    chance = random.Random(1)
    for _ in range(ROUNDS):
        text = document(chance)
        tree, key, index = load(text), chance.choice(STRINGS), chance.randrange(-4, 4)
        assert json_text.read(text.encode(), True).decode() == printed(tree), text
        found = json_text.Path([(key.encode(), index)], False, False).find(text.encode())
        if isinstance(tree, dict) and key in tree:
            assert load(found) == tree[key], text
        elif isinstance(tree, list) and -len(tree) <= index < len(tree):
            assert load(found) == tree[index], text
            assert list(map(load, json_text.members(text.encode()))) == tree, text
        else:
            assert found is None, text


def succeeds(function, *args):
    try:
        function(*args)
    except ValueError:
        return False
    return True


def test_damaged_documents():
    chance = random.Random(2)
    for _ in range(ROUNDS):
        text = document(chance)
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(["", *'"\\,:[]{}0e.-u']) + text[at + chance.choice([0, 1, 1000]) :]
        data = text.encode()
        assert succeeds(json_text.read, data, False) == succeeds(load, text), text
        with suppress(ValueError):
            json_text.members(data)
            json_text.Path([(b"a", -1)], False, True).find(data)
            json_text.read(data, True)
