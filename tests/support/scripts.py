"""Runs scripts on Tidewell and on PostgreSQL, and compares every message of the answers."""

import tomllib
from itertools import pairwise

import pytest

from tests.support.raw import Raw


def scripts_in(path):
    """A TOML file of `name = script`, with one query on each line of a script."""
    scripts = tomllib.loads(path.read_text())
    return pytest.mark.parametrize("script", scripts.values(), ids=scripts.keys())


def essence(messages):
    """Without what depends on how early a server meets an error: its columns, and a denial's place."""
    kept = (each for each, after in pairwise([*messages, "?"]) if (each[0], after[0]) != ("T", "E"))
    return [each[:4] if each[:3] == ("E", "ERROR", "42501") else each for each in kept]


def assert_same_answers(ours, theirs, script):
    with Raw(ours) as tidewell, Raw(theirs) as postgres:
        tidewell.log_in(), postgres.log_in()
        differences = []
        for line in filter(None, script.splitlines()):
            got, want = essence(tidewell.ask(line)), essence(postgres.ask(line))
            if got != want:
                differences.append(f"{line}\n   got {got}\n  want {want}")
    assert not differences, "\n".join(differences)
