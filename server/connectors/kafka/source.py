"""Reads Kafka by assigned partitions. Its position is their offsets, and the group's are only for show."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, Message, TopicPartition

from ivm.batches.zset import Ints, Sizes
from server.connectors.base import Delivery, Fatal, Part, Position, Rejected, Source, Table
from server.connectors.kafka.clients import REQUEST_SECONDS, Troubles, properties
from server.connectors.kafka.messages import Fetched, MessageReader
from server.connectors.kafka.offsets import Boundary, Offsets, Partition, offsets_at
from server.connectors.options import Options

DISCOVERY_INTERVAL = "scan.topic-partition-discovery.interval"
LOST_OFFSETS = "scan.lost-offsets"
_DISCOVERY_SECONDS = 10.0
_GROUP_COMMIT_SECONDS = 1.0
_MESSAGES_AT_ONCE = 2048
_PIECES = 4  # Of a delivery.
_TUNING = {
    "fetch.queue.backoff.ms": 10,  # The default leaves a full queue idle for a second.
    "fetch.wait.max.ms": 100,  # Other requests queue behind a waiting fetch.
    "queued.max.messages.kbytes": 32 << 10,
    "session.timeout.ms": 6000,  # Also how long closing waits for a commit that nobody answers.
}
_OWN_OFFSETS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
}
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE, KafkaError._LOG_TRUNCATION)


def topics_of(options: Options) -> list[str] | re.Pattern[str]:
    if "topic-pattern" not in options or "topic" in options:
        topics = [each.strip() for each in options.text("topic").split(";")]
        if "topic-pattern" in options or not all(
            re.fullmatch(r"[\w.-]{1,249}", each, re.A) for each in topics
        ):
            raise options.invalid("topic", "one or more topic names with semicolons between, and no pattern")
        return topics
    try:
        return re.compile(options.text("topic-pattern"))
    except re.error:
        raise options.invalid("topic-pattern", "a regular expression") from None


class KafkaSource(Source):
    """A partition's number, for watermarks, is its place in `_next`, which only ever grows at the end."""

    def __init__(self, table: Table, position: Position) -> None:
        options = self._options = table.options
        self._reader, self._topics, self._troubles = MessageReader(table), topics_of(options), Troubles()
        interval = options.flink_seconds(DISCOVERY_INTERVAL)
        self._discovery_interval = _DISCOVERY_SECONDS if interval is None else interval or float("inf")
        self._skips_lost = options.choice(LOST_OFFSETS, ("fail", "skip"), "fail") == "skip"
        self._next: Offsets = {(topic, number): at for topic, number, at, _ in position or ()}
        self._ends: Offsets = {(t, n): end for t, n, _, end in position or () if end is not None}
        self._highs: Offsets = {}
        self._drained: set[Partition] = set()
        self._news: list[Part] | None = None  # If the position has moved without a message.
        self._uncommitted: Position = None
        self._committed_at = self._discovered_at = 0.0
        self._decoder = ThreadPoolExecutor(1, "decoder")
        group = {"group.id": f"tidewell-{table.server}-{table.id}"}
        settings = _TUNING | group | properties(options) | _OWN_OFFSETS
        self._consumer = Consumer({**settings, "error_cb": self._troubles.on_error})
        try:
            self._begin(is_new=position is None)
        except BaseException:
            self._consumer.close()
            raise

    def _begin(self, is_new: bool) -> None:
        metadata = self._troubles.first_contact(self._consumer, self._only_topic())
        present = self._partitions_in(metadata)
        if is_new:
            self._next, self._news = (
                Boundary(self._options, is_start=True).offsets(self._consumer, present),
                [],
            )
            if (bound := Boundary(self._options, is_start=False)).mode != "unbounded":
                self._ends = bound.offsets(self._consumer, present)
        self._reading = [each for each in present if each in self._next and not self._has_ended(each)]
        self._check_kept()
        self._assign(self._reading)
        self._discover(metadata)

    def _only_topic(self) -> str | None:
        return self._topics[0] if isinstance(self._topics, list) and len(self._topics) == 1 else None

    def _partitions_in(self, metadata: Any) -> list[Partition]:
        topics = self._topics
        names = topics if isinstance(topics, list) else sorted(filter(topics.fullmatch, metadata.topics))
        for name in names:
            if name not in metadata.topics or (error := metadata.topics[name].error) is not None:
                problem = error.str() if name in metadata.topics and error else "it does not exist"
                raise ConnectionError(f'cannot read topic "{name}": {problem}')
        return [(name, number) for name in names for number in sorted(metadata.topics[name].partitions)]

    def _check_kept(self) -> None:
        lows = offsets_at(self._consumer, self._reading, OFFSET_BEGINNING)
        self._highs = offsets_at(self._consumer, self._reading, OFFSET_END)
        for each in self._reading:
            wanted, low, high = self._next[each], lows[each], self._highs[each]
            if low <= wanted <= high:
                continue
            place = f"topic {each[0]}, partition {each[1]}"
            problem = f"offset {wanted} is not there: the broker has the offsets from {low} up to {high}"
            if not self._skips_lost:
                raise Fatal(f"{place}: {problem}. To go on without them, set '{LOST_OFFSETS}' to 'skip'")
            self._next[each], self._news = low, [*(self._news or ()), Rejected(problem, place, b"")]

    def _assign(self, partitions: list[Partition]) -> None:
        if partitions:
            self._consumer.incremental_assign(
                [TopicPartition(*each, self._next[each]) for each in partitions]
            )

    def _discover(self, metadata: Any | None = None) -> None:
        self._discovered_at = time.monotonic()
        if self._ends:
            return
        metadata = metadata or self._consumer.list_topics(self._only_topic(), timeout=REQUEST_SECONDS)
        if added := [each for each in self._partitions_in(metadata) if each not in self._next]:
            self._next |= offsets_at(self._consumer, added, OFFSET_BEGINNING)
            self._reading += added
            self._assign(added)
            self._news = self._news or []

    def _has_ended(self, partition: Partition) -> bool:
        return partition in self._ends and self._next[partition] >= self._ends[partition]

    def read(self, timeout: float) -> Delivery | None:
        self._commit_group()
        if time.monotonic() - self._discovered_at > self._discovery_interval:
            self._discover()
        before, parts = dict(self._next), self._news
        if decoding := self._fetch_and_decode(timeout if self._news is None else 0):
            parts = [*(parts or ()), *(part for each in decoding for part in each.result())]
        if ended := [each for each in self._reading if self._has_ended(each)]:
            self._consumer.incremental_unassign([TopicPartition(*each) for each in ended])
            self._reading = [each for each in self._reading if each not in ended]
        self._news, self.finished = None, bool(self._ends) and not self._reading
        if parts is None and self._next == before:
            return None
        return Delivery(parts or (), [[*each, at, self._ends.get(each)] for each, at in self._next.items()])

    def _fetch_and_decode(self, timeout: float) -> list[Future[list[Part]]]:
        """Fetching needs the GIL and decoding mostly does not, so a backlog's pieces do both at once."""
        decoding: list[Future[list[Part]]] = []
        rows, size = max(Sizes.batch_rows // _PIECES, 1), Sizes.batch_bytes // _PIECES
        for piece in range(_PIECES):
            messages, events = self._fetch(0 if piece else timeout, rows, size)
            self._troubles.check()
            is_full = len(messages) >= rows or messages.size >= size
            if messages and len(numbers := self._take(messages)):
                decoding.append(self._decoder.submit(self._reader.parts, messages, numbers))
            for event in events:
                self._note(event)
            if not is_full:
                break
        return decoding

    def _fetch(self, timeout: float, rows: int, size: int) -> tuple[Fetched, list[Message]]:
        """Also the events, such as reaching the end of a partition."""
        fetched, events = Fetched(self._reader.needs, self._only_topic()), []
        messages = self._consumer.consume(1, timeout)  # It would wait for all that it is asked for.
        while messages:
            if any(map(Message.error, messages)):
                events += [each for each in messages if each.error()]
                messages = [each for each in messages if not each.error()]
            fetched.add(messages)
            room = min(rows - len(fetched), _MESSAGES_AT_ONCE)
            messages = self._consumer.consume(room, 0) if room and fetched.size < size else []
        return fetched, events

    def _take(self, messages: Fetched) -> Ints:
        """Moves past them, and drops any beyond the end. Returns the partition's number for each."""
        known, numbers = list(self._next), self._numbers(messages)
        last = np.full(len(known), -1)
        np.maximum.at(last, numbers, np.arange(len(messages)))
        for number in np.flatnonzero(last >= 0).tolist():
            self._next[known[number]] = messages.columns["offset"][last[number]] + 1
            self._drained.discard(known[number])
        if any(self._next[each] > end for each, end in self._ends.items()):
            offsets = np.array(messages.columns["offset"])
            within = np.flatnonzero(offsets < np.array([self._ends[each] for each in known])[numbers])
            messages.keep(within.tolist())
            numbers = numbers[within]
            self._next = {each: min(at, self._ends[each]) for each, at in self._next.items()}
        return numbers

    def _numbers(self, messages: Fetched) -> Ints:
        places: dict[Any, int] = {each: number for number, each in enumerate(self._next)}
        keys: Any = messages.columns["partition"]
        if (topic := self._only_topic()) is None:
            keys = zip(messages.columns["topic"], keys, strict=True)
        else:
            places = {each[1]: number for each, number in places.items() if each[0] == topic}
        return np.fromiter(map(places.__getitem__, keys), np.int64, len(messages))

    def _note(self, event: Message) -> None:
        error, partition = event.error(), (event.topic() or "", event.partition() or 0)
        assert error is not None
        if error.code() != KafkaError._PARTITION_EOF:
            # If offsets were lost, opening it again finds out which.
            lost = "the broker no longer has the next offset: " * (error.code() in _OUT_OF_RANGE)
            raise ConnectionError(f"topic {partition[0]}: {lost}{error.str()}")
        if (end := event.offset() or 0) >= self._next[partition]:  # It may be past transaction markers.
            self._next[partition] = min(end, self._ends.get(partition, end))
            self._drained.add(partition)

    def catch_up(self) -> Callable[[], bool]:
        self._discover()
        self._highs = highs = offsets_at(self._consumer, self._reading, OFFSET_END)
        return lambda: (
            self._news is None
            and all(self._next[each] >= high or self._has_ended(each) for each, high in highs.items())
        )

    def partitions(self) -> Mapping[int, bool]:
        reading = set(self._reading)
        return {at: each not in self._drained for at, each in enumerate(self._next) if each in reading}

    def lag(self) -> int:
        total = 0
        for each in set(self._reading) - self._drained:
            cached = self._consumer.get_watermark_offsets(TopicPartition(*each), cached=True)
            high = max(cached[1] if cached else 0, self._highs.get(each, 0))
            total += max(min(high, self._ends.get(each, high)) - self._next[each], 0)
        return total

    def describe(self, position: Position) -> str:
        return ", ".join(f"{topic}:{number}={at}" for topic, number, at, _ in position)

    def stored(self, position: Position) -> None:
        self._uncommitted = position

    def _commit_group(self, *, at_once: bool = False) -> None:
        if self._uncommitted and (at_once or time.monotonic() - self._committed_at > _GROUP_COMMIT_SECONDS):
            offsets = [TopicPartition(topic, number, at) for topic, number, at, _ in self._uncommitted]
            self._uncommitted, self._committed_at = None, time.monotonic()
            self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        try:
            self._troubles.check()
            self._commit_group(at_once=True)
        except ConnectionError:
            pass
        finally:
            self._decoder.shutdown(cancel_futures=True)
            self._consumer.close()
