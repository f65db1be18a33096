"""Kafka for tests: librdkafka's mock cluster, or with --kafka a real broker."""

import itertools
import json

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

WAIT_SECONDS = 60
QUICK = {"log_level": 0, "fetch.wait.max.ms": 10}


class Kafka:
    _numbers = itertools.count()

    def __init__(self, address=None):
        """The mock lives as long as its producer."""
        where = {"bootstrap.servers": address} if address else {"test.mock.num.brokers": 1}
        self.producer = Producer({**where, "log_level": 0, "linger.ms": 1, "enable.idempotence": True})
        (broker,) = self.producer.list_topics(timeout=WAIT_SECONDS).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def topic(self, name=None):
        """A new one, with four partitions."""
        name = name or f"topic-{next(self._numbers)}"
        while self.producer.list_topics(name, timeout=WAIT_SECONDS).topics[name].error:
            pass
        return name

    def options(self, topic, more="format = 'json'", connector="kafka"):
        where = f"'properties.bootstrap.servers' = '{self.address}', 'properties.fetch.wait.max.ms' = 10"
        return f"WITH (connector = '{connector}', {where}, topic = '{topic}', {more})"

    def send(self, topic, values, partition=0, **more):
        for value in values:
            data = json.dumps(value) if isinstance(value, dict) else value
            self.producer.produce(topic, data, partition=partition, **more)
        assert self.producer.flush(WAIT_SECONDS) == 0

    def consumer(self, group="test"):
        return Consumer(
            {"bootstrap.servers": self.address, "group.id": group, "enable.partition.eof": True, **QUICK}
        )

    def messages(self, topic):
        """All that are committed."""
        consumer, found = self.consumer(), []
        unread = set(consumer.list_topics(topic, timeout=WAIT_SECONDS).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unread])
        while unread:
            message = consumer.poll(WAIT_SECONDS)
            if message.error() is None:
                found.append(message)
            else:
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                unread.discard(message.partition())
        consumer.close()
        return found

    def values(self, topic):
        return [json.loads(each.value()) for each in self.messages(topic)]
