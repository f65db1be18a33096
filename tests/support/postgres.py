"""A throwaway PostgreSQL, the reference for every answer. Running this module installs one if need be."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import psycopg

MAJOR_VERSION = 15  # Tidewell follows this version's results and messages.
# Where `make postgres` puts conda-forge's build. Root's home is closed to the user that runs the server.
CACHE = Path("/opt") if os.geteuid() == 0 else Path.home() / ".cache"
PRIVATE_INSTALL = CACHE / "tidewell-postgres"
ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}  # Without the caller's PG* variables or sanitizer.


class PostgresMissing(Exception):
    pass


@cache
def programs():
    """The directory that holds initdb, postgres, psql and pgbench."""
    on_path = shutil.which("initdb")
    candidates = [
        os.environ.get("TIDEWELL_TEST_POSTGRES"),
        f"/usr/lib/postgresql/{MAJOR_VERSION}/bin",
        f"/usr/pgsql-{MAJOR_VERSION}/bin",
        f"/opt/homebrew/opt/postgresql@{MAJOR_VERSION}/bin",
        PRIVATE_INSTALL / "bin",
        on_path and Path(on_path).resolve().parent,
    ]
    for directory in map(Path, filter(None, candidates)):
        if all((directory / name).exists() for name in ("initdb", "postgres", "psql", "pgbench")):
            version = subprocess.check_output([directory / "postgres", "--version"], text=True)
            if f") {MAJOR_VERSION}." in version:
                return directory
    raise PostgresMissing(
        f"PostgreSQL {MAJOR_VERSION} was not found. Run `make postgres`, "
        "or set TIDEWELL_TEST_POSTGRES to the directory that holds its initdb."
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def unprivileged():
    """Arguments for subprocess: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres:
    """A cluster in a temporary directory, with C order, C.UTF-8 letters and UTC. A context manager."""

    def __init__(self, **settings):
        self.settings = {"timezone": "UTC", "jit": "off", "unix_socket_directories": "", **settings}
        self.host = "127.0.0.1"

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="tidewell-postgres-"))
        self._log = self.directory / "log"
        self.port = free_port()
        self.dsn = f"postgresql://postgres@{self.host}:{self.port}/postgres"
        try:
            if owner := unprivileged():
                os.chown(self.directory, owner["user"], owner["group"])
            locale = "-E", "UTF8", "--locale=C", "--lc-ctype=C.UTF-8"
            initdb = self._spawn("initdb", "-U", "postgres", "-A", "trust", *locale, "-N")
            if initdb.wait():
                raise RuntimeError(f"initdb failed:\n{self._log.read_text()}")
            self.start()
        except BaseException:
            shutil.rmtree(self.directory)
            raise
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.directory)

    def connect(self, **options):
        return psycopg.connect(self.dsn, **{"autocommit": True, **options})

    def start(self):
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        self.process = self._spawn("postgres", "-h", self.host, "-p", str(self.port), *settings)
        while self.process.poll() is None:
            try:
                self.connect().close()
                return
            except psycopg.OperationalError:
                time.sleep(0.01)
        raise RuntimeError(f"PostgreSQL did not start:\n{self._log.read_text()}")

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait()

    def _spawn(self, program, *arguments):
        with self._log.open("a") as log:
            command = [programs() / program, "-D", self.directory / "data", *arguments]
            return subprocess.Popen(
                command, cwd=self.directory, env=ENVIRONMENT, stdout=log, stderr=log, **unprivileged()
            )


def empty(connection):
    connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")


def install_commands(debian_package, conda_package, prefix):
    """Ways to get a program on this machine, best first."""
    if shutil.which("apt-get"):
        as_root = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
        script = f"apt-get update -q && apt-get install -qy {debian_package}"
        yield [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", script]
    for conda in ("micromamba", "mamba", "conda") if conda_package else ():
        channel = ["--override-channels", "-c", "conda-forge"]
        yield [conda, "create", "-y", "-p", prefix, *channel, conda_package]


def install(debian_package, conda_package=None, prefix=None):
    commands = install_commands(debian_package, conda_package, prefix)
    return any(shutil.which(each[0]) and subprocess.run(each).returncode == 0 for each in commands)


def install_postgres():
    if install(f"postgresql-{MAJOR_VERSION}", f"postgresql={MAJOR_VERSION}", PRIVATE_INSTALL):
        return
    sys.exit(
        f"Could not install PostgreSQL {MAJOR_VERSION}, which the tests compare with. Install it (Debian: "
        f"postgresql-{MAJOR_VERSION}; Homebrew: postgresql@{MAJOR_VERSION}) or micromamba, and try again. "
        "If it is in an unusual place, set TIDEWELL_TEST_POSTGRES to the directory that holds its initdb."
    )


if __name__ == "__main__":
    try:
        programs()
    except PostgresMissing:
        install_postgres()
    print(f"PostgreSQL {MAJOR_VERSION} is in {programs()}")
