import pytest
from click.testing import CliRunner

from tidewell.cli import main


@pytest.fixture
def command(tidewell_server):
    """Runs a client command against `tidewell_server`, and gives its output."""

    def run(*arguments, fails=False):
        environment = {"TIDEWELL_DSN": tidewell_server.dsn}
        result = CliRunner().invoke(main, list(map(str, arguments)), env=environment, catch_exceptions=False)
        assert result.exit_code == fails, result.output
        return result.output

    return run


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
