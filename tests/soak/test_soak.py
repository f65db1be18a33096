"""A few seconds of `make soak`."""

import pytest

from tests.soak.run import soak


@pytest.mark.timeout(300)
def test_every_feature_at_once_survives_kills(tmp_path):
    steps = soak(seed=2, seconds=2, profile="default", directory=tmp_path, events=12)
    assert all(steps.values())
