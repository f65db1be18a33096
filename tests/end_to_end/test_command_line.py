import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import urlopen

import psycopg
import pytest

from tests.support.postgres import free_port
from tidewell import __version__
from tidewell.child import OWN_COMMAND

ENGINE_PACKAGES = ("server", "ivm", "storage", "wire")


@contextmanager
def running(*command, stdout=subprocess.PIPE, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with subprocess.Popen(
        command, stdout=stdout, stderr=subprocess.PIPE, text=True, cwd=cwd, env=environment, process_group=0
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def refusal(*arguments):
    """The one line with which `serve` gives up."""
    done = subprocess.run(
        [*OWN_COMMAND, "serve", *map(str, arguments)], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    return line


def address_in(lines):
    return next(found[0] for line in lines if (found := re.search(r"postgresql://\S+", line)))


def test_version():
    assert subprocess.check_output([*OWN_COMMAND, "--version"], text=True) == f"tidewell {__version__}\n"


def test_importing_tidewell_loads_none_of_the_engine():
    program = "import sys, tidewell, tidewell.cli, tidewell.child; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "tidewell" in loaded and not set(loaded) & set(ENGINE_PACKAGES)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_serve_takes_variables_beside_a_users_own_modules_and_stops_cleanly(stop, tmp_path):
    for name in ENGINE_PACKAGES:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('this belongs to the user')")
    port = free_port()
    variables = {"TIDEWELL_DATA": "some/where", "TIDEWELL_PORT": port, "TIDEWELL_HOST": "127.0.0.1"}
    variables["TIDEWELL_HTTP_PORT"] = 0  # The next port may be one that a client has just used.
    with running(sys.executable, "-m", "tidewell", "serve", cwd=tmp_path, **variables) as server:
        address = address_in(server.stdout)
        assert f"127.0.0.1:{port}" in address
        connection = psycopg.connect(address)
        connection.execute("CREATE TABLE left_open (n int)")
        server.send_signal(stop)
        assert server.communicate() == ("", "")
        assert server.returncode == 0
        connection.close()
    assert any((tmp_path / "some/where").iterdir())


def test_second_server_on_a_directory_is_refused(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (n int)")
    assert str(tidewell_server.directory) in refusal("--data", tidewell_server.directory, "--port", 0)
    assert tidewell.execute("INSERT INTO t VALUES (1)").rowcount == 1


def test_busy_port_is_refused(tidewell_server, tmp_path):
    assert str(tidewell_server.port) in refusal("--data", tmp_path / "other", "--port", tidewell_server.port)


def test_file_in_place_of_the_directory_is_refused(tmp_path):
    (tmp_path / "file").touch()
    assert str(tmp_path / "file") in refusal("--data", tmp_path / "file", "--port", 0)


def test_demo_prints_changes_and_lets_others_join_in(tmp_path):
    with running(*OWN_COMMAND, "demo", TMPDIR=tmp_path) as demo:
        assert b"<title>Tidewell" in urlopen(demo.stdout.readline().split()[-1]).read()
        with psycopg.connect(address_in(demo.stdout), autocommit=True) as connection:
            assert any(line.startswith("-1\t") for line in demo.stdout)
            assert connection.execute("SELECT * FROM best_catches").fetchall()
            connection.execute("UPDATE boats SET harbour = 'Atlantis'")
        assert any(line.startswith("+1\tAtlantis\t") for line in demo.stdout)
        demo.terminate()
        assert demo.communicate()[1] == ""
        assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []


SIGNALLED_AT_EVERY_CALL = """
import signal, sys
from tidewell.commands import demo

def signal_once_trading(frame, event, argument):
    if frame.f_code is demo.trade.__code__:
        sys.setprofile(lambda *_: signal.raise_signal(signal.SIGTERM))

sys.setprofile(signal_once_trading)
demo.run(0)
sys.setprofile(None)
"""


def test_demo_stops_wherever_a_signal_finds_it(tmp_path):
    with running(sys.executable, "-c", SIGNALLED_AT_EVERY_CALL, TMPDIR=tmp_path) as demo:
        assert demo.communicate(timeout=60)[1] == ""
        assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []


def test_demo_draws_a_table_on_a_terminal_until_ctrl_c(tmp_path):
    screen, terminal = pty.openpty()
    with (
        running(*OWN_COMMAND, "demo", stdout=terminal, TMPDIR=tmp_path, TERM="xterm", PYTHONUTF8=1) as demo,
        open(screen, encoding="utf-8") as lines,
    ):
        os.close(terminal)
        assert any(re.search(r"│.*\d+\.\d\d.*│", line) for line in lines)
        os.killpg(demo.pid, signal.SIGINT)  # As the terminal does: the server gets it too.
        assert demo.communicate()[1] == ""
        assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []
