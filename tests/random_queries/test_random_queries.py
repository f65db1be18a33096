"""Random views follow random writes, through restarts.

For a longer search, set the seeds: TIDEWELL_TEST_SEEDS=100-400 make test ARGS=tests/random_queries
"""

import os

import pytest

from tests.random_queries import scenario
from tests.random_queries.forms import FAMILIES

FIRST, _, LAST = os.environ.get("TIDEWELL_TEST_SEEDS", "1").partition("-")


@pytest.mark.both_profiles
@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
@pytest.mark.parametrize("family", FAMILIES)
def test_random_views_equal_postgres(family, seed, profile, postgres):
    if failure := scenario.play(scenario.draw(family, seed, postgres), profile, postgres):
        problem, steps = scenario.shrink(*failure, profile, postgres)
        heading = f"-- Family {family}, seed {seed}, profile {profile}. Cut down to:"
        pytest.fail(f"{problem}\n\n{heading}\n{scenario.script(steps)}", pytrace=False)
