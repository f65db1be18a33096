import pytest

from tests.support.model_service import ModelService


@pytest.fixture
def service():
    with ModelService() as started:
        yield started


@pytest.fixture
def create_model(service):
    """Creates the model m, which the stand-in serves."""

    def create(connection, output="label text", input="body text", **options):
        given = {
            "provider": "openai",
            "endpoint": service.url,
            "model": "small",
            "retry_delay": "1 ms",
        } | options
        listed = ", ".join(f"'{name.replace('_', '-')}' = '{value}'" for name, value in given.items())
        connection.execute(f"CREATE MODEL m INPUT ({input}) OUTPUT ({output}) WITH ({listed})")

    return create
