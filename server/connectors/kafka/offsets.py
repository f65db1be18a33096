"""Where a Kafka source starts and where it ends, as its `scan.startup.*` and `scan.bounded.*` options say."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TypeAlias

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, TopicPartition

from server.connectors.base import Fatal
from server.connectors.kafka.clients import REQUEST_SECONDS
from server.connectors.options import Options

Partition: TypeAlias = tuple[str, int]
Offsets: TypeAlias = dict[Partition, int]

_MODES = ("latest-offset", "group-offsets", "timestamp", "specific-offsets")
_SPECIFIC = re.compile(r"\s*partition:(\d{1,9})\s*,\s*offset:(\d{1,18})\s*")


def _answered(found: list[TopicPartition]) -> Offsets:
    for each in found:
        if each.error is not None:
            raise KafkaException(each.error)
    return {(each.topic, each.partition): each.offset for each in found if each.offset >= 0}


def offsets_at(consumer: Consumer, partitions: Collection[Partition], time: int) -> Offsets:
    """The protocol takes the two logical offsets as times. The end is that of the committed messages."""
    asked = [TopicPartition(*each, time) for each in partitions]
    return _answered(consumer.offsets_for_times(asked, timeout=REQUEST_SECONDS)) if asked else {}


class Boundary:
    """Making one checks its options."""

    def __init__(self, options: Options, *, is_start: bool) -> None:
        own = options.within("scan.startup." if is_start else "scan.bounded.")
        unset = "earliest-offset" if is_start else "unbounded"
        has_group = "properties.group.id" in options
        follows_group = is_start and has_group and options.text("connector").lower() == "kafka"
        self.mode = own.choice("mode", (unset, *_MODES), "group-offsets" if follows_group else unset)
        self._is_start = is_start
        self._reset = options.choice(
            "properties.auto.offset.reset", ("earliest", "latest", "none"), "earliest"
        )
        self._time = own.integer("timestamp-millis") if self.mode == "timestamp" else 0
        self._specific: dict[int, int] = {}
        if self.mode == "group-offsets":
            options.text("properties.group.id")
        for part in own.text("specific-offsets").split(";") if self.mode == "specific-offsets" else ():
            if not (match := _SPECIFIC.fullmatch(part)):
                raise own.invalid("specific-offsets", "like 'partition:0,offset:42;partition:1,offset:300'")
            self._specific[int(match[1])] = int(match[2])

    def offsets(self, consumer: Consumer, partitions: Collection[Partition]) -> Offsets:
        from_beginning = self._is_start and self.mode in ("earliest-offset", "specific-offsets")
        found: Offsets = {each: self._specific[each[1]] for each in partitions if each[1] in self._specific}
        if self.mode == "timestamp":
            found = offsets_at(consumer, partitions, self._time)
        elif self.mode == "group-offsets":
            asked = [TopicPartition(*each) for each in partitions]
            found = _answered(consumer.committed(asked, timeout=REQUEST_SECONDS))
            from_beginning = self._is_start and self._reset == "earliest"
            if self._is_start and self._reset == "none" and len(found) < len(partitions):
                raise Fatal("the group has no offset for some partition, and auto.offset.reset is 'none'")
        rest = [each for each in partitions if each not in found]
        return found | offsets_at(consumer, rest, OFFSET_BEGINNING if from_beginning else OFFSET_END)
