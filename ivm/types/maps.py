"""Flink's MAP: a jsonb object whose keys are of one type, and whose values are of another."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types import TEXT, SqlType, definition, describe, json
from ivm.types.buffers import all_match
from ivm.types.json_input import read_value
from ivm.types.json_output import json_writer, key_writer

_STORED = Locale()  # So that equal instants have one text.
_STRING = r'"(?:[^"\\]|\\.)*"'
_PLAIN_VALUES = {"text": _STRING, "int4": r"-?\d{1,9}", "int8": r"-?\d{1,18}", "bool": "true|false"}


class Map(json.Jsonb):
    def __init__(self, key: SqlType, value: SqlType) -> None:
        super().__init__()
        self.sql_name = f"map<{describe(key)}, {describe(value)}>"
        self._key, self._value = key, value
        self._write_key, self._write_value = key_writer(key), json_writer(value)

    def parse(self, text: str, locale: Locale) -> str:
        document = super().parse(text, locale)
        if not document.startswith("{"):
            raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, f"a {self.sql_name} must be a JSON object")
        return self.written(self.entries(document, locale))

    def entries(self, document: str, locale: Locale) -> Iterator[tuple[Any, Any]]:
        for key, value in json.pairs(document):
            yield read_value(self._key, json.quote(key), locale), read_value(self._value, value, locale)

    def written(self, entries: Iterable[tuple[Any, Any]]) -> str:
        members = (
            f"{self._write_key(key, _STORED)}:{self._write_value(value, _STORED)}" for key, value in entries
        )
        return json.to_jsonb("{" + ",".join(members) + "}")

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        """Only where every value is plainly as it should be."""
        plain = _PLAIN_VALUES.get(definition(self._value).name) if self._value.typmod < 0 else None
        documents = super().parse_column(texts, locale) if plain and self._key == TEXT else None
        entry = f"{_STRING}: (?:{plain}|null)"
        return (
            documents if documents and all_match(documents, rf"^\{{(?:{entry}(?:, {entry})*)?\}}$") else None
        )
