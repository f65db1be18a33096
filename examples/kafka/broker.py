"""A throwaway one-node Apache Kafka on loopback. It needs Java 17 and Maven, which fetches it once.

python examples/kafka/broker.py [PORT]
"""

import base64
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

HERE = Path(__file__).resolve().parent
JARS = HERE.parents[1] / ".venv" / "kafka"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
QUICK_START = ("-XX:TieredStopAtLevel=1",)
START_SECONDS = 90
ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "num.partitions": 4,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    # A broker that was killed can register again once its old session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch_jars():
    pom, stamp = HERE / "pom.xml", JARS / "pom.xml"
    if stamp.exists() and stamp.read_text() == pom.read_text():
        return
    if not (shutil.which("mvn") and shutil.which("java")):
        raise SystemExit("Kafka needs Java 17 and Maven (Debian: default-jre-headless maven)")
    shutil.rmtree(JARS, ignore_errors=True)
    subprocess.run(["mvn", "-q", "-B", "-f", pom, COPY_JARS, f"-DoutputDirectory={JARS}"], check=True)
    shutil.copy(pom, stamp)


class Broker:
    """A context manager. `listeners` are further ones, from their protocol to their port."""

    def __init__(self, port=None, listeners=(), settings=(), java_options=QUICK_START):
        self._ports = {"PLAINTEXT": port or free_port(), **dict(listeners)}
        self._settings = ONE_NODE | dict(settings)
        self._java = ["java", "-Xmx768m", "-XX:+UseSerialGC", *java_options, "-cp", f"{JARS}/*"]
        self.address = f"127.0.0.1:{self._ports['PLAINTEXT']}"

    def __enter__(self):
        fetch_jars()
        self._scratch = tempfile.TemporaryDirectory(prefix="tidewell-kafka-")
        directory, controller = Path(self._scratch.name), f"127.0.0.1:{free_port()}"
        self._file, self._log = directory / "server.properties", directory / "broker.log"
        listeners = ",".join(f"{protocol}://127.0.0.1:{port}" for protocol, port in self._ports.items())
        protocols = ",".join(f"{each}:{each}" for each in self._ports)
        settings = self._settings | {
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": directory / "data",
        }
        self._file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        cluster = base64.b64encode(uuid.uuid4().bytes, b"AB").decode().rstrip("=")
        format_storage = [*self._java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", self._file]
        if (result := subprocess.run(format_storage, capture_output=True, text=True)).returncode:
            raise RuntimeError(f"Kafka could not format its storage:\n{result.stdout}{result.stderr}")
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._scratch.cleanup()

    def start(self):
        with self._log.open("w") as log:
            self._process = subprocess.Popen([*self._java, "kafka.Kafka", self._file], stdout=log, stderr=log)
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in (output := self._log.read_text(errors="replace")):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{output[-4000:]}")
            time.sleep(0.1)

    def kill(self):
        self._process.kill()
        self._process.wait()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Broker(int(sys.argv[1]) if sys.argv[1:] else 9092) as broker:
        print(f"Kafka is listening on {broker.address}. Ctrl-C stops it, and deletes its data.", flush=True)
        try:
            signal.pause()
        except KeyboardInterrupt:
            print()
