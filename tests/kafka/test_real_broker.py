"""What only a real broker can show. `make kafka` runs these."""

import random
import shutil
import time
from collections import Counter
from datetime import timedelta

import psycopg
import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from examples.kafka import shop
from tests.support.server import Server
from tests.support.waiting import eventually

PLAIN_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule"


def numbers(db, table="s"):
    db.execute("FLUSH")
    return sorted(n for (n,) in db.execute(f"SELECT n FROM {table}"))


def test_only_committed_messages_are_read(kafka, tidewell):
    topic = kafka.topic()
    producer = Producer({"bootstrap.servers": kafka.address, "transactional.id": topic, "log_level": 0})
    producer.init_transactions()
    for n, end in enumerate([producer.commit_transaction, producer.abort_transaction, producer.flush]):
        producer.begin_transaction()
        producer.produce(topic, f'{{"n": {n}}}', partition=0)
        producer.flush()
        end()
    tidewell.execute(f"CREATE SOURCE s (n int) {kafka.options(topic)}")
    assert numbers(tidewell) == [0]
    producer.commit_transaction()
    eventually(lambda: numbers(tidewell) == [0, 2])


def test_new_partitions_and_timestamps(kafka, tidewell):
    topic, now = kafka.topic(), int(time.time() * 1000)
    for n in range(3):
        kafka.send(topic, [{"n": n}], timestamp=now + n)
    start = (
        f"format = 'json', 'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '{now + 1}'"
    )
    tidewell.execute(f"CREATE SOURCE s (n int) {kafka.options(topic, start)}")
    assert numbers(tidewell) == [1, 2]
    admin = AdminClient({"bootstrap.servers": kafka.address})
    admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    eventually(lambda: len(kafka.producer.list_topics(topic, timeout=30).topics[topic].partitions) == 5)
    kafka.send(topic, [{"n": 3}], partition=4)
    assert numbers(tidewell) == [1, 2, 3]


def test_offsets_that_the_broker_dropped_stop_the_source(kafka, tidewell):
    topic = kafka.topic()
    tidewell.execute(f"CREATE SOURCE s (n int) {kafka.options(topic)}; FLUSH; STOP JOB s")
    kafka.send(topic, ({"n": n} for n in range(5)))
    admin = AdminClient({"bootstrap.servers": kafka.address})
    for deletion in admin.delete_records([TopicPartition(topic, 0, 3)]).values():
        deletion.result()
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="offset 0 is not there"):
        tidewell.execute("START JOB s; FLUSH")
    tidewell.execute("ALTER TABLE s SET ('scan.lost-offsets' = 'skip')")
    assert numbers(tidewell) == [3, 4]
    assert tidewell.execute("SELECT rejected FROM tidewell.sources").fetchall() == [(1,)]


def test_a_login_over_tls(kafka, broker, tidewell):
    topic = kafka.topic()
    kafka.send(topic, [{"n": 1}])
    for table, password in (("good", "hush-hush"), ("bad", "hush-wrong")):
        login = f'{PLAIN_LOGIN} required username="ann" password="{password}";'
        secure = f"""format = 'json', 'properties.security.protocol' = 'SASL_SSL',
            'properties.sasl.mechanism' = 'PLAIN',
            'properties.sasl.jaas.config' = '{login}',
                'properties.ssl.truststore.location' = '{broker.certificate}'"""
        options = kafka.options(topic, secure).replace(kafka.address, f"127.0.0.1:{broker.secure_port}")
        tidewell.execute(f"CREATE TABLE {table} (n int) {options}")
    tidewell.execute("INSERT INTO good VALUES (2)")
    assert numbers(tidewell, "good") == [1, 2]
    with pytest.raises(psycopg.errors.ConnectionException, match="Authentication failed") as caught:
        tidewell.execute("TABLE bad")
    assert "hush" not in str(caught.value) + str(
        tidewell.execute("SELECT reloptions FROM pg_class").fetchall()
    )


def test_a_job_learns_from_the_broker_what_it_has_forgotten_sending(kafka, tmp_path):
    topic, first, second = kafka.topic(), tmp_path / "first", tmp_path / "second"
    with Server(first, paused=True) as server:
        sink = f"CREATE SINK k FROM t {kafka.options(topic)}"
        server.connect().execute(
            f"CREATE TABLE t (n int) WITH (append_only); INSERT INTO t VALUES (1); {sink}"
        )
        server.stop()
    shutil.copytree(first, second)
    with Server(first) as server:
        server.connect().execute("FLUSH")
    with Server(second) as server:
        server.connect().execute("FLUSH; INSERT INTO t VALUES (2); FLUSH")
    eventually(lambda: {"n": 2} in kafka.values(topic))
    assert sorted(each["n"] for each in kafka.values(topic)) == [1, 2]


@pytest.mark.timeout(300)
def test_each_result_arrives_once_whatever_is_killed(kafka, broker, tidewell_server, postgres, postgres_dsn):
    topics = {name: kafka.topic() for name in ("orders", "payments", "paid", "minutes")}
    postgres.execute("CREATE TABLE minutes (minute timestamp, region text, orders bigint)")
    tidewell_server.connect().execute(f"""
        CREATE TABLE orders (orderId int, region text, placedAt timestamp, WATERMARK FOR placedAt AS placedAt)
            {kafka.options(topics["orders"])};
        CREATE TABLE payments (orderId int, paidAt timestamp, WATERMARK FOR paidAt AS paidAt)
            {kafka.options(topics["payments"])};
        CREATE VIEW paid AS SELECT o.* FROM orders o JOIN payments p
            ON p.orderId = o.orderId AND p.paidAt BETWEEN o.placedAt AND o.placedAt + INTERVAL '30' SECOND;
        CREATE VIEW minutes AS SELECT window_start AS minute, region, count(*) AS orders
            FROM TUMBLE(paid, placedAt, INTERVAL '1' MINUTE) GROUP BY window_start, window_end, region;
        CREATE SINK each_order FROM paid {kafka.options(topics["paid"])};
        CREATE SINK to_kafka FROM minutes {kafka.options(topics["minutes"])};
        CREATE SINK to_postgres FROM minutes WITH (connector = 'jdbc', url = '{postgres_dsn}',
            'table-name' = 'minutes')""")
    chance, sent = random.Random(6), 0

    def send(count):
        nonlocal sent
        for name, key, value in shop.messages(range(sent, sent + count)):
            kafka.producer.produce(topics[name], value, key)
        sent += count

    def delivered(db):
        return db.execute("SELECT delivered_rows FROM tidewell.jobs WHERE name = 'each_order'").fetchone()[0]

    for round in range(7):
        send(20)
        with tidewell_server.connect() as db:
            eventually(lambda: delivered(db))
        for _ in range(chance.randrange(30)):
            send(20)
            time.sleep(0.003)
        if round == 3:
            broker.kill()
            broker.start()
        else:
            tidewell_server.restart(kill=True)
    closed = -(-sent // 60) * 60
    send(closed - sent + 55)
    assert kafka.producer.flush(60) == 0
    tidewell_server.connect().execute("FLUSH")
    paid = [n for n in range(sent) if n % 5]
    eventually(lambda: len(kafka.messages(topics["paid"])) >= len(paid))
    assert sorted(each["orderId"] for each in kafka.values(topics["paid"])) == paid
    counts = Counter(
        (str(shop.OPENING + timedelta(minutes=n // 60)), shop.REGIONS[n % 3]) for n in paid if n < closed
    )
    expected = sorted((*key, count) for key, count in counts.items())
    assert sorted(tuple(each.values()) for each in kafka.values(topics["minutes"])) == expected
    assert sorted(postgres.execute("SELECT minute::text, region, orders FROM minutes")) == expected
