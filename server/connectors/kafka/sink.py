"""Writes to Kafka. For exactly-once, each transaction also stores its tick, as an offset of a private group.

Starting again under the same transactional id settles whatever transaction was left open, so that offset then
says exactly what consumers have been shown.
"""

from __future__ import annotations

import time as clock
from contextlib import suppress
from itertools import cycle, islice
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from ivm.batches.zset import ZSet
from server.connectors.base import Sink, Table
from server.connectors.kafka.clients import REQUEST_SECONDS, Troubles, properties
from server.connectors.kafka.messages import MessageWriter
from server.connectors.options import Options

_TUNING = {
    "partitioner": "murmur2_random",  # As the Java client, so that keys land where others put them.
    "queue.buffering.max.kbytes": 32 << 10,
    "enable.idempotence": True,
    "retry.backoff.ms": 20,  # Each transaction waits at least this long if the last is still being closed.
}
_TRANSACTION_MILLISECONDS = 600_000  # One tick is never split, and a broker allows 900,000 by default.
_STALL_SECONDS = 20.0
_ABORT_SECONDS = 2.0


def is_transactional(options: Options) -> bool:
    choices = ("exactly-once", "at-least-once", "none")
    return options.choice("sink.delivery-guarantee", choices, choices[0]) == choices[0]


def partitioner(options: Options) -> str:
    return options.choice("sink.partitioner", ("default", "fixed", "round-robin"), "default")


class KafkaSink(Sink):
    def __init__(self, table: Table) -> None:
        options, troubles = table.options, Troubles()
        self._writer, self._topic, self._troubles = MessageWriter(table), options.text("topic"), troubles
        self._partitioner = partitioner(options)
        self._settings = properties(options)
        self._name = f"{options.text('sink.transactional-id-prefix', 'tidewell')}-{table.server}-{table.id}"
        self._transactional = is_transactional(options)
        self._group: Any = None
        self._in_transaction = False
        self._unsettled: int | None = None  # The tick of a transaction whose markers may be on their way.
        self._turns = cycle([0])
        own = {"error_cb": troubles.on_error, "on_delivery": troubles.on_delivery}
        identity = {"transactional.id": self._name, "transaction.timeout.ms": _TRANSACTION_MILLISECONDS}
        settings = _TUNING | (identity if self._transactional else {}) | self._settings | own
        self._producer = Producer({**settings, "delivery.report.only.error": True})

    def delivered(self) -> int | None:
        topic = self._troubles.first_contact(self._producer, self._topic).topics[self._topic]
        if topic.error is not None:
            raise ConnectionError(f'cannot write to topic "{self._topic}": {topic.error.str()}')
        if self._partitioner == "round-robin":
            self._turns = cycle(sorted(topic.partitions))
        if not self._transactional:
            return None
        self._producer.init_transactions(REQUEST_SECONDS)
        reading = {"group.id": self._name, "enable.auto.commit": False, "isolation.level": "read_committed"}
        consumer = Consumer(self._settings | reading)
        try:
            self._group = consumer.consumer_group_metadata()
            (stored,) = consumer.committed([TopicPartition(self._topic, 0)], timeout=REQUEST_SECONDS)
        finally:
            consumer.close()
        if stored.error is not None:
            raise KafkaException(stored.error)
        return stored.offset if stored.offset > 0 else None

    def write(self, batch: ZSet, time: int) -> None:
        self._begin()
        fields, produce, topic = self._writer.fields(batch), self._producer.produce, self._topic
        if self._partitioner != "default":
            fields["partition"] = list(islice(self._turns, len(batch)))
        values, keys = fields.pop("value"), fields.pop("key")
        extras = [dict(zip(fields, each, strict=True)) for each in zip(*fields.values(), strict=True)]
        for value, key, extra in zip(values, keys, extras or [{}] * len(batch), strict=True):
            try:
                produce(topic, value, key, **extra)
            except BufferError:
                self._drain()
                produce(topic, value, key, **extra)

    def _begin(self) -> None:
        if self._transactional and not self._in_transaction:
            self._producer.begin_transaction()
            self._in_transaction = True

    def _drain(self) -> None:
        waiting, since = len(self._producer), clock.monotonic()
        while left := self._producer.flush(0.2):
            self._troubles.check()
            if left < waiting:
                waiting, since = left, clock.monotonic()
            elif clock.monotonic() - since > _STALL_SECONDS:
                raise TimeoutError(f"Kafka has taken no message for {_STALL_SECONDS:.0f} seconds")
        self._troubles.check()

    def commit(self, time: int) -> None:
        self._drain()
        if self._transactional:
            tick = [TopicPartition(self._topic, 0, time)]
            self._producer.send_offsets_to_transaction(tick, self._group, REQUEST_SECONDS)
            self._producer.commit_transaction(REQUEST_SECONDS)
            self._in_transaction, self._unsettled = False, time

    def settle(self) -> None:
        """A broker confirms a commit before it marks the partitions, but holds the next one until it has."""
        if self._unsettled is not None:
            self._begin()
            self.commit(self._unsettled)
            self._unsettled = None

    def close(self) -> None:
        """An open transaction would hold up consumers until it timed out."""
        with suppress(KafkaException):
            self._producer.purge()
            if self._in_transaction:
                self._producer.abort_transaction(_ABORT_SECONDS)
        del self._producer  # This is what ends its threads and connections.
