import json
import threading
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from ivm import types
from ivm.batches.zset import as_list
from ivm.environment import Locale
from server.connectors.base import Field
from server.connectors.formats import format_named
from server.connectors.formats.cells import formatted
from server.connectors.options import Options
from storage.kinds import Kind

ID, NAME = Field("id", types.INT4), Field("Name", types.TEXT)


def decode(format, fields, messages, options=None):
    """For each message, its rows as text with a weight first, or else its failure."""
    decoded = format_named(format).decoder(fields, Options(options or {}), Locale()).decode(messages)
    pairs = zip(decoded.batch.columns, fields, strict=True)
    columns = [
        as_list(formatted(each, types.definition(field.type), Locale()), Kind.TEXT) for each, field in pairs
    ]
    results = [decoded.failures.get(place, []) for place in range(len(messages))]
    origins = range(len(messages)) if decoded.origins is None else decoded.origins
    for origin, *row in zip(origins, decoded.batch.weights.tolist(), *columns, strict=True):
        results[origin].append(tuple(row))
    return results


def check(format, fields, cases, options=None):
    """Each message alone, and all together. A str is a part of the expected failure."""
    messages = list(cases)
    alone = [decode(format, fields, [message], options)[0] for message in messages]
    assert decode(format, fields, messages * 100, options) == alone * 100
    for result, (message, expected) in zip(alone, cases.items(), strict=True):
        assert expected in result if isinstance(expected, str) else result == expected, (message, result)


def test_json():
    inner = types.record_of([("a", types.type_named("numeric", (3, 1))), ("b", types.array_of(types.TEXT))])
    fields = [ID, NAME, Field("at", types.TIMESTAMP), Field("inner", inner)]
    at = [(1, None, None, "2023-11-14 22:13:20.5", None)]
    cases = {
        b'{"ID": "7", "name": "\\u00e9\\n", "extra": [{}]}': [(1, "7", "é\n", None, None)],
        b'{"id": 1, "id": 2.0, "name": {"k": 1}}': [(1, "2", '{"k": 1}', None, None)],
        b'{"inner": {"A": 1.25, "b": ["x", null]}}': [(1, None, None, None, '(1.3,"{x,NULL}")')],
        b'{"at": "2023-11-14T22:13:20.5"}': at,
        b'{"at": 1700000000.5}': at,
        b'{"at": "1700000000500"}': at,
        b'{"at": 1700000000500000000}': at,
        b'{"at": 1000}': "set 'json.epoch-unit'",
        b'{"at": "01/02/2024"}': "write YYYY-MM-DD",
        b'{"id": 1.5}': 'column "id": invalid input syntax',
        b'{"inner": {"a": 100}}': "numeric field overflow",
        b'{"name": "\xff"}': "not valid UTF-8",
        b'{"name": "\\u0000"}': "cannot be converted",
        b'{"x": ' + b"[" * 2000: "levels deep",
        b"{} {}": "invalid input syntax for type json",
        b"": "ended unexpectedly",
        b"null": "not an object",
    }
    check("json", fields, cases)
    check("json", fields[2:3], {b'{"at": 1000}': [(1, "1970-01-01 00:00:01")]}, {"json.epoch-unit": "ms"})
    check(
        "json", [ID], {b"{}": "missing", b'{"id": null}': [(1, None)]}, {"json.fail-on-missing-field": "true"}
    )
    check(
        "json",
        [ID, NAME],
        {b'{"id": "x", "name": 1}': [(1, None, "1")]},
        {"json.ignore-parse-errors": "true"},
    )


def test_csv_and_raw():
    cases = {
        b"1,a": [(1, "1", "a")],
        b'2,"b\n,c"\r\n': [(1, "2", "b\n,c")],
        b',""': [(1, None, "")],
        b'"3,a': "quote is not closed",
        b'3,"a': "quote is not closed",
        b"4,a\n5,b": "not one row",
        b"6": "expected 2 fields",
        b"x,a": "invalid input syntax",
    }
    check("csv", [ID, NAME], cases)
    check("raw", [NAME], {b"a,b": [(1, "a,b")], b"\xff": "not valid UTF-8"})
    check("raw", [ID], {b"\1\0\0\0": [(1, "1")], b"1": "4 bytes"}, {"raw.endianness": "little-endian"})


def test_debezium():
    def event(op, before=None, after=None):
        return json.dumps({"before": before, "after": after, "op": op, "source": {}}).encode()

    described = [
        {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "at", "name": "io.debezium.time.MicroTimestamp"},
    ]
    schema = json.dumps({"fields": [{"field": "after", "fields": described}]}).encode()
    wrapped = b'{"schema": %s, "payload": %s}' % (schema, event("r", None, {"price": "/2o=", "at": 5}))
    cases = {
        event("c", None, {"price": "1.5", "day": 1}): [(1, "1.5", None, "1970-01-02")],
        event("u", {"price": 1}, {"price": 2}): [(-1, "1", None, None), (1, "2", None, None)],
        event("d", {"price": 1}): [(-1, "1", None, None)],
        wrapped: [(1, "-1.50", "1970-01-01 00:00:00.000005", None)],
        event("u", {"price": 1}, {"price": "x"}): "invalid input syntax",
        event("u", None, {"price": 2}): "REPLICA IDENTITY FULL",
        event("t"): "truncation",
        b"{}": '"op" is not',
    }
    fields = [Field("price", types.NUMERIC), Field("at", types.TIMESTAMP), Field("day", types.DATE)]
    check("debezium-json", fields, cases)


@pytest.fixture
def registry():
    """A stand-in for two calls of a schema registry's API."""
    schemas = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            schemas.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["schema"])
            self.answer(200, {"id": len(schemas)})

        def do_GET(self):
            number = int(self.path.partition("?")[0].removeprefix("/schemas/ids/"))
            if number > len(schemas):
                self.answer(404, {"error_code": 40403, "message": "Schema not found"})
            else:
                self.answer(200, {"schema": schemas[number - 1]})

        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_avro_with_confluents_client(registry):
    url = f"http://127.0.0.1:{registry.server_port}"
    client, context = SchemaRegistryClient({"url": url}), SerializationContext("t", MessageField.VALUE)
    strategy = {"subject.name.strategy.type": "TOPIC"}
    price = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}
    written = {
        "ID": "long",
        "price": price,
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "x": "int",
    }
    schema = {"type": "record", "name": "r", "fields": [{"name": k, "type": v} for k, v in written.items()]}
    row = {"price": Decimal("1.50"), "at": datetime(2024, 1, 5, tzinfo=UTC)}
    message = AvroSerializer(client, json.dumps(schema), conf=strategy)(row | {"ID": 1, "x": 0}, context)
    fields = [ID, NAME, Field("price", types.type_named("numeric", (5, 2))), Field("at", types.TIMESTAMPTZ)]
    options, good = {"avro-confluent.url": url}, [(1, "1", None, "1.50", "2024-01-05 00:00:00+00")]
    cases = {message: good, message[:-2]: "does not fit", b"\0\0\0\0\x09": "no schema 9", b"{}": "zero byte"}
    check("avro-confluent", fields, cases, options)
    check("avro", fields, {message[5:]: good}, {"avro.schema": json.dumps(schema)})

    format = format_named("avro-confluent")
    batch = format.decoder(fields, Options(options), Locale()).decode([message]).batch
    (ours,) = format.encoder(fields, Options(options), Locale(), "t-value").encode(batch)
    assert AvroDeserializer(client, conf=strategy)(ours, context) == row | {"id": 1, "Name": None}

    registry.shutdown()
    registry.server_close()
    with pytest.raises(OSError, match="gave no answer"):  # So the source tries again, and loses nothing.
        decode("avro-confluent", fields, [message], options)
