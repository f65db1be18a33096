"""A few seconds of `make soak`."""

from random import Random

import pytest

from tests.soak.clients import RECEIPTS, Mirror
from tests.soak.lanes import MOST_ROWS, random_views
from tests.soak.run import soak


@pytest.mark.timeout(300)
def test_every_feature_at_once_survives_kills(tmp_path):
    steps = soak(seed=2, seconds=2, profile="default", directory=tmp_path, events=12)
    assert all(steps.values())


def test_random_views_start_over_once_a_join_is_large(tidewell_server, tidewell, postgres, postgres_cluster):
    """This seed has a view that would grow to 100,000 rows."""

    class Measuring(Mirror):
        def compare(self, relation):
            sizes.append(len((want := super().compare(relation)).rows))
            return want

    tidewell.execute(RECEIPTS)
    sizes, db = [], Measuring(tidewell_server, "views", postgres_cluster, Random("4101 views"))
    lane = random_views(db)
    for _ in range(115):
        next(lane)
    with pytest.raises(StopIteration):
        lane.send(True)
    db.close()
    db.postgres.close()
    assert max(sizes) < 2 * MOST_ROWS
