"""The avro-confluent format: a zero byte, a schema's number in a registry, and then the record."""

from __future__ import annotations

import base64
import json
import struct
import urllib.request
from collections.abc import Sequence
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit

import fastavro

from ivm.batches.zset import ZSet
from ivm.environment import Locale
from server.connectors.base import Fatal, Field
from server.connectors.formats.avro import AvroDecoder, AvroEncoder, RecordReader, read_record, schema_for
from server.connectors.formats.base import Decoded, Decoder, Encoder, Format
from server.connectors.options import Options

_HEADER = struct.Struct(">BI")
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT_SECONDS = 10
_LONGEST_ANSWER = 16 << 20
_MOST_REFERENCES = 1000
_NO_SUCH_SCHEMA = 40403


class _Refusal(OSError):
    def __init__(self, error: HTTPError) -> None:
        try:
            answer = dict(json.loads(error.read(_LONGEST_ANSWER)))
        except (ValueError, TypeError):
            answer = {}
        super().__init__(f"the schema registry answered {error.code}: {answer.get('message', error.reason)}")
        self.status, self.code = error.code, answer.get("error_code")


class _Registry:
    def __init__(self, options: Options) -> None:
        self._options = options = options.within("avro-confluent.")
        name = "schema-registry.url" if "schema-registry.url" in options else "url"
        self._url = options.text(name).rstrip("/")
        if not self._url.startswith(("http://", "https://")) or "@" in urlsplit(self._url).netloc:
            raise options.invalid(name, "an http or https URL without a user name")
        options.choice("basic-auth.credentials-source", ("user_info",), "user_info")
        options.choice("bearer-auth.credentials-source", ("static_token",), "static_token")

    def ask(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, {"Content-Type": _MEDIA_TYPE})
        if user := self._options.get("basic-auth.user-info"):
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(user.encode()).decode()}"
            )
        if token := self._options.get("bearer-auth.token"):
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return json.loads(response.read(_LONGEST_ANSWER))
        except HTTPError as error:
            raise _Refusal(error) from None
        except (OSError, ValueError) as error:  # Not the fault of any message.
            raise OSError(f"the schema registry at {self._url} gave no answer: {error}") from None

    def schema(self, number: int) -> Any:
        """Parsed, or else a text that says why no message of this number can be read."""
        try:
            answer = self.ask(f"/schemas/ids/{number}")
        except _Refusal as refusal:
            if refusal.code == _NO_SUCH_SCHEMA:
                return f"the registry has no schema {number}"
            raise
        if answer.get("schemaType", "AVRO") != "AVRO":
            return f"schema {number} is {answer['schemaType']}, not Avro"
        try:
            parsed = self._parsed(answer, {}, set())
        except (ValueError, fastavro.schema.SchemaParseException) as error:
            return f"schema {number} cannot be read: {error}"
        return parsed if isinstance(parsed, dict | list) else f"schema {number} is not a record"

    def _parsed(self, answer: Any, named: dict[str, Any], seen: set[str]) -> Any:
        for each in answer.get("references") or ():
            path = f"/subjects/{quote(each['subject'], safe='')}/versions/{each['version']}"
            if path not in seen and len(seen) < _MOST_REFERENCES:
                seen.add(path)
                self._parsed(self.ask(path), named, seen)
        return fastavro.parse_schema(json.loads(answer["schema"]), named)


class _Decoder(AvroDecoder):
    def __init__(self, fields: Sequence[Field], options: Options, locale: Locale) -> None:
        super().__init__(RecordReader(fields, options, locale, "avro-confluent"))
        self._registry = _Registry(options)
        self._schemas: dict[int, Any] = {}

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        # A number that was unknown may have been registered since.
        self._schemas = {number: each for number, each in self._schemas.items() if not isinstance(each, str)}
        return super().decode(messages)

    def record(self, message: bytes) -> dict[str, Any]:
        if len(message) < _HEADER.size or message[0]:
            raise ValueError("the message does not start with a zero byte and a schema's number")
        number = _HEADER.unpack_from(message)[1]
        if number not in self._schemas:
            self._schemas[number] = self._registry.schema(number) if number < 1 << 31 else "no such schema"
        if isinstance(schema := self._schemas[number], str):
            raise ValueError(schema)
        return read_record(message[_HEADER.size :], schema)


class _Encoder(AvroEncoder):
    def __init__(self, fields: Sequence[Field], options: Options, locale: Locale, subject: str) -> None:
        schema = schema_for(fields, options, "avro-confluent.schema")
        self._text = json.dumps(schema)
        super().__init__(fields, schema, locale)
        self._registry = _Registry(options)
        self._subject = options.text("avro-confluent.subject", subject)
        self._header = b""

    def encode(self, batch: ZSet) -> list[bytes]:
        if not self._header:
            try:
                path = f"/subjects/{quote(self._subject, safe='')}/versions"
                self._header = _HEADER.pack(0, self._registry.ask(path, {"schema": self._text})["id"])
            except _Refusal as refusal:
                if refusal.status in (409, 422):  # Incompatible, or invalid.
                    raise Fatal(str(refusal)) from None
                raise
        return [self._header + message for message in super().encode(batch)]


class AvroConfluent(Format):
    options = tuple(
        f"avro-confluent.{name}"
        for name in (
            *("url", "schema-registry.url", "subject", "schema", "epoch-unit"),
            *("basic-auth.credentials-source", "basic-auth.user-info"),
            *("bearer-auth.credentials-source", "bearer-auth.token"),
        )
    )

    def decoder(self, fields: Sequence[Field], options: Options, locale: Locale) -> Decoder:
        return _Decoder(fields, options, locale)

    def encoder(self, fields: Sequence[Field], options: Options, locale: Locale, subject: str) -> Encoder:
        return _Encoder(fields, options, locale, subject)


FORMAT = AvroConfluent()
