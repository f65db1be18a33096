"""Random views follow random writes, through restarts.

For a longer search, set the seeds: TIDEWELL_TEST_SEEDS=100-400 make test ARGS=tests/random_queries
"""

import pytest

from tests.random_queries import scenario
from tests.random_queries.forms import FAMILIES
from tests.views.following import seeds


@pytest.mark.both_profiles
@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("family", FAMILIES)
def test_random_views_equal_postgres(family, seed, profile, postgres):
    if failure := scenario.play(scenario.draw(family, seed, postgres), profile, postgres):
        problem, steps = scenario.shrink(*failure, profile, postgres)
        heading = f"-- Family {family}, seed {seed}, profile {profile}. Cut down to:"
        pytest.fail(f"{problem}\n\n{heading}\n{scenario.script(steps)}", pytrace=False)
