"""The expressions in the data files give PostgreSQL's value, type, column name and SQLSTATE.

A file has `expressions`, one a line, and lists of values. `@name` in an expression stands for each value of
that list, and for NULL. The first one is read from a column, in small batches and in a large one, so that
both the row form and the vector form run.
"""

import os
import random
import re
import tomllib
from itertools import product
from pathlib import Path

import pytest

from ivm.batches.zset import Sizes
from tests.support.compare import difference, outcome

FILES = sorted((Path(__file__).parent / "expressions").glob("*.toml"))
COMBINATIONS = int(os.environ.get("TIDEWELL_CONTAINER_COMBINATIONS", "8"))  # For each expression.
PLACEHOLDER = re.compile(r"(?<![\w'])@([a-z_]{3,})")


def literal(text):
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def filled(expression, values):
    remaining = iter(values)
    return PLACEHOLDER.sub(lambda _: next(remaining), expression)


def over(expression, texts, others, copies=1):
    rows = ", ".join(f"({literal(text)}::text)" for text in texts)
    source = f"(VALUES {rows}) s (v), generate_series(1, {copies})"
    return f"SELECT v, {filled(expression, ['v', *others])} FROM {source}"


def statements(expression, lists, postgres):
    choices = [[*lists[name], None] for name in PLACEHOLDER.findall(expression)]
    if not choices:
        yield f"SELECT {expression}"
        return
    chance, texts = random.Random(expression), choices[0]
    combinations = list(product(*choices[1:]))
    for values in chance.sample(combinations, min(COMBINATIONS, len(combinations))):
        others, sound = list(map(literal, values)), texts
        if outcome(postgres, over(expression, texts, others)).sqlstate:
            states = {text: outcome(postgres, over(expression, [text], others)).sqlstate for text in texts}
            sound = [text for text in texts if not states[text]]
            failing = [text for text in texts if states[text]]
            for text in failing if sound or len(choices) == 1 else failing[:1]:
                yield over(expression, [text], others)
        for start in range(0, len(sound), Sizes.small):
            yield over(expression, sound[start : start + Sizes.small], others)
        if sound:
            yield over(expression, sound, others, Sizes.small // len(sound) + 1)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_expressions_agree_with_postgres(file, tidewell, postgres):
    lists, problems = tomllib.loads(file.read_text()), []
    for connection in (tidewell, postgres):
        connection.execute(lists.get("setup", "SELECT"))
    for expression in filter(None, lists["expressions"].splitlines()):
        for statement in statements(expression, lists, postgres):
            got, want = outcome(tidewell, statement), outcome(postgres, statement)
            if problem := difference(got, want, ordered="ORDER BY" in statement):
                problems.append(f"{re.sub(r' FROM .VALUES .{100,}', '', statement)}\n    {problem}")
    assert not problems, "\n".join(problems)
