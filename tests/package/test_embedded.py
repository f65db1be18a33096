import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

import tidewell
from tests.support.waiting import eventually

PAGE = Path(__file__).parents[2] / "docs" / "package.md"
ENGINE = ("server", "ivm", "storage", "wire")
ORPHANING = """
import os, sys, time, tidewell
db = tidewell.start("data")
if not os.fork():
    sys.exit()
os.wait()
if not os.fork():
    sys.stdin.read()
    os._exit(0)
print(db.execute("SELECT 1")[0][0], db.dsn, flush=True)
time.sleep(100)
"""


def is_listening(dsn):
    try:
        psycopg.connect(dsn).close()
    except psycopg.OperationalError:
        return False
    return True


def test_the_manual_runs_beside_a_users_own_modules(tmp_path):
    for name in ENGINE:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('this belongs to the user')")
    blocks = re.findall(r"^```(python|text)\n(.*?)^```$", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    (tmp_path / "manual.py").write_text("\n".join(text for kind, text in blocks if kind == "python"))
    printed = subprocess.check_output([sys.executable, "manual.py"], cwd=tmp_path, text=True)
    assert printed == "".join(text for kind, text in blocks if kind == "text")


def test_importing_loads_nothing_heavy():
    program = "import sys, tidewell; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"psycopg", "pyarrow", *ENGINE}.isdisjoint(loaded)
    assert all(getattr(tidewell, name) for name in tidewell.__all__)


def test_the_server_ends_with_a_killed_parent_but_not_with_its_forks(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ORPHANING], cwd=tmp_path, text=True, **pipes) as parent:
        one, dsn = parent.stdout.readline().split()
        assert one == "1" and is_listening(dsn)
        os.kill(parent.pid, signal.SIGKILL)
        eventually(lambda: not is_listening(dsn))


def test_a_directory_is_shared_within_a_program_and_refused_to_another(tmp_path, tidewell_server):
    with tidewell.start(tmp_path / "data") as first:
        with tidewell.start(tmp_path / "data") as second:
            assert second.dsn == first.dsn
        # More output than a pipe holds.
        first.execute(
            "CREATE TABLE p (s text) WITH (connector = 'print'); INSERT INTO p SELECT repeat('x', 99999)"
        )
    assert not is_listening(first.dsn)
    with pytest.raises(tidewell.Error, match=r"did not start: .* in use"):
        tidewell.start(tidewell_server.directory)
