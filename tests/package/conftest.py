import pytest

import tidewell as package


@pytest.fixture
def db(tidewell_server):
    with package.connect(tidewell_server.dsn) as database:
        yield database
