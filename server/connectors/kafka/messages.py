"""A table's rows as Kafka's keys, values and metadata, and back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from confluent_kafka import Message

from ivm.batches.zset import Ints, Vector, ZSet, as_list, concat, nulls, take
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types import BYTEA, INT4, INT8, JSONB, TEXT, TIMESTAMPTZ, definition
from ivm.types.calendar import UNIX_EPOCH
from server.connectors.base import Field, Mode, Part, Rejected, Rows, Table
from server.connectors.formats import format_named
from server.connectors.formats.base import Decoder, Encoder

METADATA = {
    "topic": TEXT,
    "partition": INT4,
    "offset": INT8,
    "timestamp": TIMESTAMPTZ,
    "timestamp-type": TEXT,
    "leader-epoch": INT4,
    "headers": JSONB,
    "key": BYTEA,
}
_TIMESTAMP_TYPES = ("NoTimestampType", "CreateTime", "LogAppendTime")
_LATEST_MILLISECONDS = 253_402_300_800_000  # The year 10000.


def _invalid(message: str) -> SqlError:
    return SqlError(SqlState.INVALID_PARAMETER_VALUE, message)


class Side:
    """The key or the value: its format, and the places of its fields."""

    def __init__(self, table: Table, name: str, places: Sequence[int]) -> None:
        self.places = list(places)
        own = f"{name}.format" in table.options or name == "key"
        self._options = table.options.within(f"{name}." if own else "")
        self.format = format_named(self._options.text("format"))
        prefix = table.options.text("key.fields-prefix", "") if name == "key" else ""
        fields = (table.fields[at] for at in places)
        self._fields = [
            Field(each.name.removeprefix(prefix), each.type, wanted=each.wanted) for each in fields
        ]
        self._locale, self._subject = table.locale, f"{table.options.text('topic', '')}-{name}"

    def decoder(self) -> Decoder:
        return self.format.decoder(self._fields, self._options, self._locale)

    def encoder(self) -> Encoder:
        return self.format.encoder(self._fields, self._options, self._locale, self._subject)


def sides(table: Table) -> tuple[Side | None, Side]:
    options, names = table.options, [each.name.lower() for each in table.fields]
    if "format" in options and "value.format" in options:
        raise _invalid('the options "format" and "value.format" mean the same: give one')
    key: list[int] = []
    for name in filter(None, (each.strip() for each in options.text("key.fields", "").split(";"))):
        if name.lower() not in names:
            raise _invalid(f'column "{name}" named in key.fields does not exist')
        key.append(names.index(name.lower()))
    if table.mode is Mode.UPSERT and "key.format" in options:
        if key and set(key) != set(table.key):
            raise _invalid("in upsert mode, key.fields must be the primary key")
        key = key or list(table.key)
    if bool(key) != ("key.format" in options):
        raise _invalid('the options "key.format" and "key.fields" need each other')
    apart = options.choice("value.fields-include", ("all", "except_key"), "all") == "except_key"
    value = Side(table, "value", [at for at in range(len(names)) if not (apart and at in key)])
    if table.mode is Mode.UPSERT and not key and not value.format.carries_changes:
        raise _invalid('option "key.format" is required, since a deletion is a key with no value')
    return Side(table, "key", key) if key else None, value


def deletes_by_tombstone(table: Table, value: Side) -> bool:
    return table.mode is Mode.UPSERT and not value.format.carries_changes


class Fetched:
    """Messages by column. Freeing each while it is still in the cache halves its cost."""

    def __init__(self, parts: Iterable[str], only_topic: str | None) -> None:
        names = {"value", "partition", "offset", *parts, *(() if only_topic else ["topic"])}
        self.columns: dict[str, list[Any]] = {name: [] for name in names}
        self.size = 0
        self._only_topic = only_topic

    def __len__(self) -> int:
        return len(self.columns["value"])

    def add(self, messages: list[Message]) -> None:
        for name, column in self.columns.items():
            column += map(getattr(Message, name), messages)
        self.size += sum(map(len, filter(None, self.columns["value"][len(self) - len(messages) :])))

    def keep(self, places: list[int]) -> None:
        self.columns = {name: [column[at] for at in places] for name, column in self.columns.items()}

    def origin(self, at: int) -> tuple[str, bytes]:
        found = {name: column[at] for name, column in self.columns.items()}
        place = f"topic {self._only_topic or found['topic']}, partition {found['partition']}"
        return f"{place}, offset {found['offset']}", found["value"] or found.get("key") or b""


class MessageReader:
    def __init__(self, table: Table) -> None:
        self._table = table
        key, self._value = sides(table)
        self._values = self._value.decoder()
        self._tombstones = deletes_by_tombstone(table, self._value)
        needs_key = key and (self._tombstones or not set(key.places) <= set(self._value.places))
        self._key = (key.places, key.decoder()) if key and needs_key else None
        self.needs = [_getter(field) for field in table.metadata] + ["key"] * bool(self._key)

    def parts(self, messages: Fetched, partitions: Ints) -> list[Part]:
        values = messages.columns["value"]
        batch, origins, failures = _decoded(self._values, values)
        if self._tombstones and len(empty := np.flatnonzero([each is None for each in values])):
            blanks = [nulls(len(empty), kind) for kind in batch.kinds]
            batch = ZSet.concat([batch, ZSet(blanks, batch.kinds, np.full(len(empty), -1))])
            order = np.argsort(origins := np.append(origins, empty), kind="stable")
            batch, origins = batch.take(order), origins[order]
        columns = dict(zip(self._value.places, batch.columns, strict=True))
        if self._key is not None:
            columns |= self._keys(messages, origins, failures)
        width, kinds = len(self._table.fields), self._table.kinds
        metadata = (
            take(_metadata(messages.columns[_getter(field)], field), origins, kind)
            for field, kind in zip(self._table.metadata, kinds[width:], strict=True)
        )
        batch = ZSet([*map(columns.__getitem__, range(width)), *metadata], kinds, batch.weights)
        if failures:
            sound = ~np.isin(origins, list(failures))
            batch, origins = batch.filter(sound), origins[sound]
        rejected = (Rejected(failures[at], *messages.origin(at)) for at in sorted(failures))
        rows = Rows(batch, partitions=partitions[origins], origin=lambda row: messages.origin(origins[row]))
        return [rows, *rejected]

    def _keys(self, messages: Fetched, origins: Ints, failures: dict[int, str]) -> dict[int, Vector]:
        """Null where a message has none."""
        assert self._key is not None
        places, decoder = self._key
        keys, known, bad = _decoded(decoder, messages.columns["key"])
        failures.update((at, f"in its key: {problem}") for at, problem in bad.items())
        rows = np.full(len(messages), len(keys))
        rows[known] = np.arange(len(keys))
        return {
            at: take(concat([column, [None]], kind), rows[origins], kind)
            for at, column, kind in zip(places, keys.columns, keys.kinds, strict=True)
        }


def _decoded(decoder: Decoder, data: list[Any]) -> tuple[ZSet, Ints, dict[int, str]]:
    """The rows, the place of each one's message, and the failures. Nothing comes of a missing part."""
    places = np.arange(len(data))
    if None in data:
        places = np.flatnonzero([each is not None for each in data])
        data = [each for each in data if each is not None]
    batch, origins, failures = decoder.decode(data)
    located = {int(places[at]): problem for at, problem in failures.items()}
    return batch, places if origins is None else places[origins], located


def _getter(field: Field) -> str:
    return field.name.removesuffix("-type").replace("-", "_")


def _metadata(given: list[Any], field: Field) -> Vector:
    if field.name == "timestamp":
        times = np.fromiter(map(itemgetter(1), given), np.int64, len(given))
        return pa.array(times * 1000 + UNIX_EPOCH, mask=(times < 0) | (times >= _LATEST_MILLISECONDS))
    if field.name == "timestamp-type":
        return [_TIMESTAMP_TYPES[kind] for kind, _ in given]
    return _headers(given, field) if field.name == "headers" else given


def _holds_bytes(field: Field) -> bool:
    return field.type.entries is not None and field.type.entries[1] == BYTEA


def _headers(given: list[Any], field: Field) -> Vector:
    def text(value: Any) -> str:
        if _holds_bytes(field):
            return "\\x" + bytes(value).hex()
        return bytes(value).decode(errors="backslashreplace").replace("\0", "\\x00")

    def document(headers: Any) -> Any:
        pairs = {name: None if value is None else text(value) for name, value in headers or ()}
        return definition(JSONB).parse(msgspec.json.encode(pairs).decode(), Locale())

    return list(map(document, given))


class MessageWriter:
    def __init__(self, table: Table) -> None:
        self._table = table
        key, self._value = sides(table)
        self._key = key and (key.places, key.encoder())
        self._values = self._value.encoder()
        self._tombstones = deletes_by_tombstone(table, self._value)

    def fields(self, batch: ZSet) -> dict[str, Sequence[Any]]:
        """One list for each argument of `produce` that the table has."""
        found: dict[str, Sequence[Any]] = {"value": self._values.encode(batch.select(self._value.places))}
        if self._tombstones and batch.weights.min() < 0:
            signed = zip(found["value"], batch.weights.tolist(), strict=True)
            found["value"] = [value if weight > 0 else None for value, weight in signed]
        found["key"] = self._key[1].encode(batch.select(self._key[0])) if self._key else [None] * len(batch)
        for at, field in enumerate(self._table.metadata, len(self._table.fields)):
            values = as_list(batch.columns[at], batch.kinds[at])
            if field.name == "timestamp":  # Zero stands for the present.
                values = [0 if each is None else max((each - UNIX_EPOCH) // 1000, 0) for each in values]
            else:
                values = [_header_list(each, field) for each in values]
            found[field.name] = values
        return found


def _header_list(document: str | None, field: Field) -> list[tuple[str, bytes | None]]:
    def data(value: Any) -> bytes | None:
        if not isinstance(value, str):
            return None if value is None else msgspec.json.encode(value)
        return bytes.fromhex(value[2:]) if _holds_bytes(field) else value.encode()

    headers = msgspec.json.decode(document or "{}", type=dict[str, Any])
    return [(name, data(value)) for name, value in headers.items()]
