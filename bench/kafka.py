"""JSON from a real Kafka into a grouped view: against Flink's Kafka connector, and on a long backlog.

Both read a topic that is already full, keep none of its rows, and stop at its end.
"""

import subprocess
import time

from confluent_kafka import Producer

from bench.against_flink import CHECKPOINTS, JVM_OPTIONS, PEER, TUNING
from bench.harness import new_tidewell, seconds
from bench.results import Result, at_least, at_most
from examples.kafka.broker import JARS, Broker
from tests.support.flink import Flink
from tests.support.memory import kilobytes

CONNECTOR = "org.apache.flink:flink-sql-connector-kafka:4.0.1-2.0"
COPY_JAR = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
CUSTOMERS = 100_000
COLUMNS = "id BIGINT, customer BIGINT, product STRING, amount BIGINT, placed TIMESTAMP(3), note STRING"
QUERY = "SELECT customer, count(*) AS orders, sum(amount) AS total FROM orders GROUP BY customer"
MESSAGE = (
    b'{"id": %d, "customer": %d, "product": "product-%d", "amount": %d, '
    b'"placed": "2027-01-01 09:%02d:%02d.%03d", "note": "leave it with a neighbour"}'
)


def customer(number):
    return number * 2_654_435_761 % (1 << 32) % CUSTOMERS


def fill(broker, topic, count):
    """Returns the query's answer."""
    producer = Producer(
        {"bootstrap.servers": broker.address, "linger.ms": 50, "log_level": 3, "enable.idempotence": True}
    )
    producer.list_topics(topic, timeout=60)
    orders, totals = [0] * CUSTOMERS, [0] * CUSTOMERS
    for n in range(count):
        buyer, amount = customer(n), n % 997
        orders[buyer] += 1
        totals[buyer] += amount
        producer.produce(
            topic,
            MESSAGE % (n, buyer, n % 500, amount, n // 60_000 % 60, n // 1000 % 60, n % 1000),
            partition=n // 100 % 4,
        )
        if n % 50_000 == 0:
            producer.flush()
    producer.flush()
    return {row for row in zip(range(CUSTOMERS), orders, totals, strict=True) if row[1]}


def table(broker, topic, more=""):
    return f"""CREATE TABLE orders ({COLUMNS}) WITH (
        'connector' = 'kafka', 'properties.bootstrap.servers' = '{broker.address}', 'topic' = '{topic}',
        'properties.group.id' = 'bench', 'format' = 'json',
        'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'{more})"""


def start_view(tidewell, broker, topic):
    tidewell.execute(table(broker, topic, ", 'retention' = '0'"))
    tidewell.execute(f"CREATE MATERIALIZED VIEW answer AS {QUERY}")


def require(answer, wanted, who):
    if set(answer) != wanted:
        raise AssertionError(f"{who} gave a wrong answer")


def tidewell_seconds(broker, topic, wanted):
    with new_tidewell() as server, server.connect() as tidewell:
        taken = seconds(start_view, tidewell, broker, topic) + seconds(tidewell.execute, "FLUSH")
        require(tidewell.execute("TABLE answer"), wanted, "Tidewell")
        return taken


def add_connector():
    directory = JARS.with_name("flink-kafka")
    jar = directory / ("-".join(CONNECTOR.split(":")[1:]) + ".jar")
    if not jar.exists():
        command = ["mvn", "-q", "-B", COPY_JAR, f"-Dartifact={CONNECTOR}", f"-DoutputDirectory={directory}"]
        subprocess.run(command, check=True)
    return f"ADD JAR '{jar}'"


def flink_seconds(flink, broker, topic):
    settings = (
        TUNING | CHECKPOINTS | {"execution.checkpointing.dir": (flink.directory / "checkpoints").as_uri()}
    )
    sink = (
        "CREATE TABLE answer (customer BIGINT, orders BIGINT, total BIGINT) WITH ('connector' = 'blackhole')"
    )
    return flink.run([add_connector(), table(broker, topic), sink, f"INSERT INTO answer {QUERY}"], settings)[
        "seconds"
    ]


def against_flink(bench):
    """Flink is warmed up first, and the time that it takes to deploy a job is not counted."""
    count, ours, theirs = bench.size(3_000_000, 200_000), [], []
    with Broker(java_options=()) as broker, Flink(JVM_OPTIONS) as flink:
        wanted = fill(broker, "orders", count)
        fill(broker, "nearly-empty", 400)
        summary = f"SELECT count(*), sum(orders), sum(total) FROM ({QUERY})"
        (answer,) = flink.run([add_connector(), table(broker, "orders"), summary], TUNING)["rows"]
        require([tuple(map(int, answer))], {(len(wanted), count, sum(row[2] for row in wanted))}, "Flink")
        deployment = flink_seconds(flink, broker, "nearly-empty")
        for _ in range(bench.repeats):
            theirs.append(count / max(flink_seconds(flink, broker, "orders") - deployment, 0.001))
            ours.append(count / tidewell_seconds(broker, "orders", wanted))
    yield Result(
        f"{count:,} JSON messages into a grouped view", "messages/s", ours, PEER, theirs, at_least(2)
    )


def anonymous_megabytes(process):
    return kilobytes(process.pid, "RssAnon") / 1024


def backlog(bench):
    count, early, late = bench.size(10_000_000, 1_000_000), [0], [0]
    with Broker(java_options=()) as broker, new_tidewell() as server, server.connect() as tidewell:
        wanted, read = fill(broker, "orders", count), 0
        start_view(tidewell, broker, "orders")
        while read < count:
            time.sleep(0.05)
            (early if read < count / 4 else late).append(anonymous_megabytes(server.process))
            (read,) = tidewell.execute("SELECT rows FROM tidewell.sources").fetchone()
        require(tidewell.execute("TABLE answer"), wanted, "Tidewell")
    work = f"Most memory while catching up on {count:,} messages"
    yield Result(work, "MB", [max(late)], "In the first quarter", [max(early)], at_most(1.25))
