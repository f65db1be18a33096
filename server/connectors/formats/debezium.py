"""The debezium-json format: {"before", "after", "op"}, alone or as a "payload" beside its "schema"."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import Ints, ZSet, as_array, as_list, is_true
from ivm.environment import Locale
from ivm.types.buffers import join_texts
from server.connectors.base import Field
from server.connectors.formats.base import Decoded, Decoder, Encoder
from server.connectors.formats.cells import Cells, mask_of
from server.connectors.formats.files import FileFormat
from server.connectors.formats.json import SHARED_OPTIONS, JsonDecoder, messages_of, writer_for
from server.connectors.formats.json_input import Members, Read, value_reader
from server.connectors.formats.names import Names
from server.connectors.options import Options
from storage.kinds import Kind

_UNITS = {
    f"{package}.{prefix}{name}": unit
    for package in ("io.debezium.time", "org.apache.kafka.connect.data")
    for prefix, unit in (("", "ms"), ("Micro", "us"), ("Nano", "ns"))
    for name in ("Time", "Timestamp")
}
_DECIMALS = ("org.apache.kafka.connect.data.Decimal", "io.debezium.data.VariableScaleDecimal")
_NO_BEFORE = '"before" is null: give the upstream table REPLICA IDENTITY FULL'


def _decimals(read: Read, scale: Any, data: pa.Array) -> Cells:
    """Base64 of two's complement. Without a scale in the schema, each value is an object that has its own."""
    texts: list[bytes | None] = []
    for value in as_list(data, Kind.BYTES):
        try:
            given = json.loads(value) if scale is None else {"value": value, "scale": scale}
            units = int.from_bytes(base64.b64decode(given["value"], validate=True), signed=True)
            texts.append(str(Decimal(f"{units}e{-int(given['scale'])}")).encode())
        except (ValueError, TypeError, KeyError, ArithmeticError):
            texts.append(value)
    return read(as_array(texts, Kind.BYTES))


class _Decoder(Decoder):
    def __init__(self, fields: Sequence[Field], options: Options, locale: Locale) -> None:
        options.switch("debezium-json.schema-include")  # Each message shows by itself whether it has one.
        self._fields = fields
        self._json = JsonDecoder(fields, options, locale, "debezium-json")
        self._envelope = Members(("op", "before", "after", "payload", "schema"), (False, *[True] * 4))

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        data = messages if isinstance(messages, pa.Array) else list(messages)
        (*event, payload, schemas), failures = self._envelope.split(data)
        if payload.null_count < len(payload):
            inner, inner_failures = self._envelope.split(payload)
            event = [pc.coalesce(*pair) for pair in zip(inner[:3], event, strict=True)]
            failures |= inner_failures
        op, before, after = event

        def among(*letters: bytes) -> Any:
            return is_true(pc.is_in(op, pa.array(letters, op.type)))

        removes, adds = among(b"u", b"d"), among(b"c", b"r", b"u")
        has_before = is_true(before.is_valid())
        for mask, problem in (
            (among(b"t"), "a truncation is not supported"),
            (~(removes | adds | among(b"m")), '"op" is not one of c, r, u and d'),
            (adds & is_true(after.is_null()), '"after" is null'),
            (removes & ~has_before, _NO_BEFORE),
        ):
            failures = dict.fromkeys(mask.nonzero()[0].tolist(), problem) | failures
        # Message n's old row is image 2n, and its new one 2n + 1.
        images = np.stack([removes, adds], axis=1).ravel().nonzero()[0]
        documents = pa.concat_arrays([before, after]).take(images // 2 + images % 2 * len(op))
        batch, kept = self._rows(documents, schemas.take(images // 2), images // 2, failures)
        good = ~mask_of(failures, len(op))[images[kept] // 2]
        images = images[kept][good]
        return Decoded(batch.filter(good).with_weights(images % 2 * 2 - 1), images // 2, failures)

    def _rows(
        self, documents: pa.Array, schemas: pa.Array, origins: Ints, failures: dict[int, str]
    ) -> tuple[ZSet, Ints]:
        """And the place of each row's document. Adds to `failures`."""
        groups = schemas.fill_null(b"null").dictionary_encode()
        batches, kept = [self._json.decode([]).batch], [np.empty(0, np.int64)]
        for number, schema in enumerate(groups.dictionary.to_pylist()):
            places = (groups.indices.to_numpy() == number).nonzero()[0]
            columns, problems = self._json.objects.members.split(documents.take(places))
            cells = [read(column) for read, column in zip(self._readers(schema), columns, strict=True)]
            decoded = self._json.rows(cells, problems, len(places))
            failures.update({int(origins[places[at]]): why for at, why in decoded.failures.items()})
            batches.append(decoded.batch)
            kept.append(places if decoded.origins is None else places[decoded.origins])
        order = np.argsort(places := np.concatenate(kept))
        return ZSet.concat(batches).take(order), places[order]

    def _readers(self, schema: bytes) -> list[Read]:
        """A schema gives the units of times, and the scales of decimals."""
        readers, names = list(self._json.objects.readers), Names([field.name for field in self._fields])
        try:
            row = next(each for each in json.loads(schema)["fields"] if each["field"] == "after")
            described = [
                (names.place(each["field"]), str(each.get("name")), each.get("parameters", {}).get("scale"))
                for each in row["fields"]
            ]
        except (ValueError, TypeError, KeyError, AttributeError, StopIteration, RecursionError):
            return readers
        for place, name, scale in described:
            if place >= 0 and name in _UNITS:
                rules = replace(self._json.rules, epoch_unit=_UNITS[name])
                readers[place] = value_reader(self._fields[place].type, rules)
            elif place >= 0 and name in _DECIMALS:
                readers[place] = partial(_decimals, readers[place], scale)
        return readers


class _Encoder(Encoder):
    """An update goes as a deletion and an insertion."""

    def __init__(self, fields: Sequence[Field], options: Options) -> None:
        self._fields = fields
        self._writer = writer_for(options.within("debezium-json."))

    def encode(self, batch: ZSet) -> list[bytes]:
        rows = self._writer.objects(self._fields, batch.columns, len(batch))
        created = join_texts(['{"before":null,"after":', rows, ',"op":"c"}'])
        deleted = join_texts(['{"before":', rows, ',"after":null,"op":"d"}'])
        return messages_of(pc.if_else(pa.array(batch.weights > 0), created, deleted))


class DebeziumJson(FileFormat):
    extension = "json"
    options = tuple(f"debezium-json.{name}" for name in (*SHARED_OPTIONS, "schema-include"))
    carries_changes = True

    def decoder(self, fields: Sequence[Field], options: Options, locale: Locale) -> Decoder:
        return _Decoder(fields, options, locale)

    def encoder(self, fields: Sequence[Field], options: Options, locale: Locale, subject: str) -> Encoder:
        return _Encoder(fields, options)


FORMAT = DebeziumJson()
