"""A throwaway MariaDB, for the jdbc connector. Running this module installs one if need be."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pymysql

from tests.support.postgres import CACHE, ENVIRONMENT, free_port, install, unprivileged

PRIVATE_INSTALL = CACHE / "tidewell-mariadb"
SMALL_AND_QUICK = (
    "--innodb-buffer-pool-size=16M --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=2"
    " --innodb-doublewrite=0 --innodb-stats-persistent=0 --character-set-server=utf8mb4"
)


def program():
    places = [os.environ.get("PATH", ""), "/usr/sbin", str(PRIVATE_INSTALL / "bin")]
    return shutil.which("mariadbd", path=os.pathsep.join(places))


class Mariadb:
    """A server on loopback in a temporary directory, with no accounts. A context manager."""

    host = "127.0.0.1"

    def __enter__(self):
        assert program(), "MariaDB was not found. Run `make mariadb`, or put mariadbd on the PATH."
        self.directory = Path(tempfile.mkdtemp(prefix="tidewell-mariadb-"))
        self._log = self.directory / "log"
        self.port = free_port()
        if owner := unprivileged():
            os.chown(self.directory, owner["user"], owner["group"])
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)

    def connect(self):
        return pymysql.connect(
            host=self.host, port=self.port, user="root", autocommit=True, ssl_disabled=True
        )

    def start(self):
        places = [
            f"--datadir={self.directory}",
            f"--tmpdir={self.directory}",
            f"--socket={self.directory}/socket",
        ]
        network = [f"--bind-address={self.host}", f"--port={self.port}", "--skip-name-resolve"]
        command = [
            program(),
            "--no-defaults",
            "--skip-grant-tables",
            *places,
            *network,
            *SMALL_AND_QUICK.split(),
        ]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                command, env=ENVIRONMENT, stdout=log, stderr=log, **unprivileged()
            )
        while self.process.poll() is None:
            try:
                self.connect().close()
                return
            except pymysql.OperationalError:
                time.sleep(0.02)
        raise RuntimeError(f"MariaDB did not start:\n{self._log.read_text()}")

    def stop(self):
        self.process.kill()
        self.process.wait()


if __name__ == "__main__":
    if not program() and not install("mariadb-server-core", "mariadb", PRIVATE_INSTALL):
        raise SystemExit("Could not install MariaDB. Install it, or micromamba, and try again.")
    print(f"MariaDB is {program()}")
