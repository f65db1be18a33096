"""What both the mock and a real broker can show."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
from confluent_kafka import TopicPartition

from examples.kafka import shop
from examples.kafka.broker import free_port
from tests.support.waiting import eventually

KEYED = "'key.format' = 'json', 'value.format' = 'json'"


def rows(db, query):
    return sorted(db.execute(query).fetchall())


def test_a_source_reads_each_message_once_across_crashes(kafka, tidewell_server):
    topic, db = kafka.topic(), tidewell_server.connect()
    options = kafka.options(topic, "format = 'json', 'properties.group.id' = 'watched'")
    db.execute(f"CREATE TABLE t (n int) {options}")
    db.execute("CREATE MATERIALIZED VIEW v AS SELECT count(*), count(DISTINCT n) AS different FROM t")
    for round in range(3):
        for partition in range(4):
            kafka.send(topic, ({"n": 1000 * round + 100 * partition + n} for n in range(100)), partition)
        tidewell_server.restart(kill=True)
    db = tidewell_server.connect()
    db.execute("FLUSH")
    assert rows(db, "TABLE v") == [(1200, 1200)]
    position = ", ".join(f"{topic}:{partition}=300" for partition in range(4))
    assert rows(db, "SELECT state, position, lag FROM tidewell.sources") == [("running", position, 0)]
    kafka.send(topic, [{"n": 0}])
    monitor = kafka.consumer("watched")
    eventually(lambda: monitor.committed([TopicPartition(topic, 0)], timeout=30)[0].offset == 301)


@pytest.mark.both_profiles
def test_a_bad_message_costs_only_itself(kafka, tidewell):
    topic = kafka.topic()
    kafka.send(
        topic,
        [{"N": 1}, b"\xff{", None, {"n": "x"}, {"other": 1}, {"n": "2", "s": "long"}, {"n": 3, "s": "ok"}],
    )
    tidewell.execute(
        f"""CREATE SOURCE s (n int NOT NULL, s varchar(2), off bigint METADATA FROM 'offset')
            {kafka.options(topic)}; FLUSH"""
    )
    assert rows(tidewell, "TABLE s") == [(1, None, 0), (3, "ok", 6)]
    errors = rows(
        tidewell, "SELECT split_part(message, ':', 1), row FROM tidewell.errors WHERE kind = 'decode'"
    )
    assert [place for place, _ in errors] == [f"topic {topic}, partition 0, offset {n}" for n in (1, 3, 4, 5)]
    assert (errors[0][1], errors[2][1]) == ("\\xff{", '{"other": 1}')


def test_keys_and_metadata_make_the_round_trip(kafka, tidewell):
    topic, time = kafka.topic(), datetime.now(UTC).replace(microsecond=0)
    options = (
        f"{KEYED}, 'key.fields' = 'k_id', 'key.fields-prefix' = 'k_', 'value.fields-include' = 'EXCEPT_KEY'"
    )
    tidewell.execute(f"""
        CREATE TABLE t (part int METADATA FROM 'partition' VIRTUAL, k_id int, userName text,
                        sent timestamp METADATA FROM 'timestamp', headers MAP<STRING, BYTES> METADATA,
                            topic text METADATA VIRTUAL)
        {kafka.options(topic, options + ", 'sink.partitioner' = 'fixed'")}""")
    tidewell.execute("INSERT INTO t VALUES (7, 'ann', %s, MAP['h', 'x'::bytea])", [time])
    (message,) = kafka.messages(topic)
    assert (message.key(), message.value()) == (b'{"id":7}', b'{"userName":"ann"}')
    assert (message.timestamp()[1], message.headers()) == (time.timestamp() * 1000, [("h", b"x")])
    read = rows(tidewell, "SELECT part, k_id, username, sent, headers['h'], topic FROM t")
    assert read == [(0, 7, "ann", time.replace(tzinfo=None), b"x", topic)]


def test_upserts_and_tombstones_carry_a_view_through_a_topic(kafka, tidewell):
    topic = kafka.topic()
    options = kafka.options(topic, KEYED, "upsert-kafka")
    tidewell.execute(f"""
        CREATE TABLE t (k text, v int); INSERT INTO t VALUES ('a', 1), ('b', 2), ('c', 3);
        CREATE SINK out AS SELECT k, sum(v) AS total FROM t GROUP BY k {options};
        CREATE SOURCE back (k text, total bigint, PRIMARY KEY (k) NOT ENFORCED) {options}""")
    tidewell.execute("UPDATE t SET k = 'a' WHERE k = 'b'; FLUSH")
    assert rows(tidewell, "TABLE back") == [("a", 3), ("c", 3)]
    assert [each.value() for each in kafka.messages(topic) if each.key() == b'{"k":"b"}'] == [
        b'{"k":"b","total":2}',
        None,
    ]


def test_retractions_travel_as_a_field(kafka, tidewell):
    topic = kafka.topic()
    options = kafka.options(
        topic, "format = 'json', 'changelog.mode' = 'retract', 'sink.partitioner' = 'fixed'"
    )
    tidewell.execute(
        f"CREATE TABLE t (n int); INSERT INTO t VALUES (1), (1), (2); CREATE SINK out FROM t {options}"
    )
    tidewell.execute(f"CREATE SOURCE back (n int) {options}; UPDATE t SET n = 3 WHERE n = 1; FLUSH")
    assert [(each["n"], each["tw_diff"]) for each in kafka.values(topic)] == [
        (1, 1),
        (1, 1),
        (2, 1),
        (1, -1),
        (1, -1),
        (3, 1),
        (3, 1),
    ]
    assert rows(tidewell, "TABLE back") == [(2,), (3,), (3,)]


def test_startup_and_bounded_modes(kafka, tidewell):
    topic = kafka.topic()
    kafka.send(topic, ({"n": n} for n in range(6)))
    modes = {
        "tail": "'scan.startup.mode' = 'latest-offset'",
        "so_far": "'scan.bounded.mode' = 'latest-offset'",
        "middle": """'scan.startup.mode' = 'specific-offsets',
            'scan.startup.specific-offsets' = 'partition:0,offset:2',
                     'scan.bounded.mode' = 'specific-offsets',
                         'scan.bounded.specific-offsets' = 'partition:0,offset:4'""",
    }
    for name, mode in modes.items():
        tidewell.execute(f"CREATE SOURCE {name} (n int) {kafka.options(topic, f'format = json, {mode}')}")
    tidewell.execute("FLUSH")
    kafka.send(topic, [{"n": 6}])
    tidewell.execute("FLUSH")
    assert [[n for (n,) in rows(tidewell, f"TABLE {name}")] for name in modes] == [
        [6],
        [0, 1, 2, 3, 4, 5],
        [2, 3],
    ]
    assert rows(tidewell, "SELECT name FROM tidewell.sources WHERE state = 'finished'") == [
        ("middle",),
        ("so_far",),
    ]


def test_the_slowest_partition_holds_the_watermark_until_it_is_idle(kafka, tidewell):
    topic = kafka.topic()
    for partition, minute in enumerate((9, 2, 9, 9)):
        kafka.send(topic, ({"ts": f"2027-01-01 00:0{each}:00"} for each in (0, 1, minute)), partition)
    tidewell.execute(f"CREATE TABLE t (ts timestamp, WATERMARK FOR ts AS ts) {kafka.options(topic)}")
    tidewell.execute("""CREATE MATERIALIZED VIEW v AS SELECT extract(minute FROM window_start)::int
        AS minute, count(*)
                        FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start, window_end
                            EMIT ON WINDOW CLOSE; FLUSH""")
    assert rows(tidewell, "TABLE v") == [(0, 4), (1, 4)]
    tidewell.execute("ALTER TABLE t SET ('scan.watermark.idle-timeout' = '50 ms')")
    eventually(lambda: rows(tidewell, "TABLE v") == [(0, 4), (1, 4), (2, 1)])


def test_a_dead_broker_shows_and_blocks_nothing(kafka, tidewell):
    topic, warnings = kafka.topic(), []
    tidewell.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    options = kafka.options(topic).replace(kafka.address, f"127.0.0.1:{free_port()}")
    tidewell.execute(f"CREATE SOURCE s (n int) {options}; CREATE TABLE k (n int) {options}")
    tidewell.execute("INSERT INTO k VALUES (5)")
    assert "job k is retrying: cannot reach Kafka" in warnings[-1]
    eventually(lambda: rows(tidewell, "SELECT state FROM tidewell.sources") == [("retrying",)])
    with pytest.raises(psycopg.errors.ConnectionException, match="Connection refused"):
        tidewell.execute("TABLE k")
    for table in "sk":
        tidewell.execute(f"ALTER TABLE {table} SET ('properties.bootstrap.servers' = '{kafka.address}')")
    tidewell.execute("FLUSH")
    assert rows(tidewell, "TABLE s") == [(5,)]


def test_flush_reads_back_what_was_just_sent_to_a_topic(kafka, tidewell):
    options = kafka.options(kafka.topic())
    tidewell.execute(f"""CREATE SOURCE s (n int) {options}; CREATE TABLE k (n int) {options};
                         CREATE TABLE t (n int) WITH (append_only); CREATE JOB j AS INSERT INTO k TABLE t""")
    for n, table in enumerate("tktktt"):
        tidewell.execute(f"INSERT INTO {table} VALUES ({n}); FLUSH")
        assert rows(tidewell, "TABLE s") == [(each,) for each in range(n + 1)]


def test_options_that_cannot_work_are_refused(kafka, tidewell):
    refusals = {
        "'value.fields-include' = 'ALL'": '"format" is required',
        "format = 'json', 'properties.max.pol' = 1": "max.pol",
        "format = 'json', 'json.ignore-parse-error' = true": "json.ignore-parse-errors",
        "format = 'json', 'scan.startup.mode' = 'timestamp'": "timestamp-millis",
        "format = 'json', 'key.format' = 'json', 'key.fields' = 'm'": '"m"',
        "format = 'json', 'properties.sasl.jaas.config' = 'Other password=\"hush\";'": "PlainLogin",
    }
    for options, words in refusals.items():
        with pytest.raises(psycopg.Error, match=words) as caught:
            tidewell.execute(f"CREATE TABLE t (n int) {kafka.options('t', options)}")
        assert "hush" not in str(caught.value)


def test_the_example(kafka, tidewell):
    for topic in ("orders", "payments", "revenue"):
        kafka.topic(topic)
    shop.send(kafka.address, range(200))
    script = Path(shop.__file__).with_name("pipeline.sql").read_text()
    tidewell.execute(script.replace("${broker}", kafka.address) + "FLUSH")
    paid = Counter(
        (shop.OPENING + timedelta(minutes=n // 60), shop.REGIONS[n % 3]) for n in range(120) if n % 5
    )
    sent = [json.loads(each.value()) for each in kafka.messages("revenue")]
    assert sorted((datetime.fromisoformat(e["minute"]), e["region"], e["orders"]) for e in sent) == sorted(
        (*key, n) for key, n in paid.items()
    )
