"""Apache Flink, as a peer to compare with. `make flink` installs it; no test needs it."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
ENVIRONMENT = Path(os.environ.get("FLINK_ENV", ROOT / ".venv" / "flink"))
LOOPBACK = dict.fromkeys(
    (
        *(f"{part}.bind-host" for part in ("jobmanager", "taskmanager")),
        *("jobmanager.rpc.address", "taskmanager.host", "rest.address", "rest.bind-address"),
    ),
    "127.0.0.1",
)


class FlinkError(Exception):
    pass


class Flink:
    """A context manager. One JVM serves all the scripts, and each script has a catalog of its own.

    Python modules in its `directory` can be imported as functions.
    """

    def __init__(self, jvm_options="-Xmx2g -XX:+UseSerialGC -XX:TieredStopAtLevel=1"):
        self._jvm_options = jvm_options

    def __enter__(self):
        python = ENVIRONMENT / "bin" / "python"
        if not python.exists():
            raise FlinkError(f"Flink is not installed in {ENVIRONMENT}: run `make flink`")
        self._scratch = tempfile.TemporaryDirectory(prefix="tidewell-flink-", ignore_cleanup_errors=True)
        self.directory = Path(self._scratch.name)
        self._process = subprocess.Popen(
            [python, "-P", Path(__file__).with_name("flink_worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={
                **os.environ,
                "PYTHONPATH": self._scratch.name,
                "JVM_ARGS": self._jvm_options,
                "FLINK_LOG_DIR": self._scratch.name,
            },
        )
        return self

    def __exit__(self, *_):
        self._process.communicate()
        self._scratch.cleanup()

    def run(self, statements, settings):
        """The answer to the last statement."""
        always = {
            "execution.runtime-mode": "streaming",
            "restart-strategy.type": "none",
            "io.tmp.dirs": str(self.directory),
        }
        request = {"settings": LOOPBACK | always | settings, "statements": statements}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline() or '{"error": "the worker has ended"}')
        if "error" in reply:
            raise FlinkError(reply["error"])
        return reply

    @staticmethod
    def csv_table(name, columns, path):
        options = f"'connector' = 'filesystem', 'path' = '{path.as_uri()}', 'format' = 'csv'"
        return f"CREATE TABLE {name} ({columns}) WITH ({options}, 'csv.null-literal' = 'NULL')"
