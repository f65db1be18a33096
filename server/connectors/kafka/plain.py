"""The connector `kafka`."""

from __future__ import annotations

from collections.abc import Sequence

from server.connectors.base import Connector, Mode, Position, Sink, Source, Table
from server.connectors.kafka import clients, messages, sink, source
from server.connectors.kafka.offsets import Boundary


class Kafka(Connector):
    options = (
        *("topic", "topic-pattern", "properties.*", "format", "key.format", "value.format"),
        *("key.fields", "key.fields-prefix", "value.fields-include"),
        *("scan.startup.mode", "scan.startup.timestamp-millis", "scan.startup.specific-offsets"),
        *("scan.bounded.mode", "scan.bounded.timestamp-millis", "scan.bounded.specific-offsets"),
        *(source.DISCOVERY_INTERVAL, source.LOST_OFFSETS),
        *("sink.partitioner", "sink.delivery-guarantee", "sink.transactional-id-prefix"),
    )
    reads = True
    writes = tuple(Mode)
    metadata = messages.METADATA
    writable_metadata = ("timestamp", "headers")

    def check(self, table: Table) -> None:
        options = table.options
        source.topics_of(options)
        clients.check_properties(options)
        Boundary(options, is_start=True)
        Boundary(options, is_start=False)
        options.flink_seconds(source.DISCOVERY_INTERVAL)
        options.choice(source.LOST_OFFSETS, ("fail", "skip"), "fail")
        sink.is_transactional(options)
        if sink.partitioner(options) == "round-robin" and table.mode is not Mode.APPEND:
            raise options.invalid("sink.partitioner", "one that keeps the changes of a row in order")
        for side in filter(None, messages.sides(table)):
            side.decoder()

    def check_sink(self, table: Table) -> None:
        if ";" in table.options.text("topic"):
            raise table.options.invalid("topic", "just one topic, to be written to")
        messages.MessageWriter(table)

    def open_source(self, tables: Sequence[Table], positions: Sequence[Position], preview: bool) -> Source:
        return source.KafkaSource(tables[0], positions[0])

    def open_sink(self, table: Table) -> Sink:
        return sink.KafkaSink(table)


CONNECTOR = Kafka()
