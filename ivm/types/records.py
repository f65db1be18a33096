"""Records. The working value is a tuple, and the type holds the fields' names and types."""

import re
from collections.abc import Sequence
from typing import Any

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types import parts
from ivm.types.base import SPACE, TypeDefinition
from ivm.types.keys import part_key
from storage.kinds import Kind

_FIELD = re.compile(r'((?:[^,)"\\]++|\\.|"(?:[^"\\]++|\\.|"")*+")*+)([,)])', re.DOTALL)
_QUOTING = re.compile(r'\\(.)|"((?:[^"\\]++|\\.|"")*+)"', re.DOTALL)
_ESCAPE = re.compile(r'\\(.)|"(")', re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[\s(),"\\]|\A\Z', re.ASCII)


def _unquoted(written: str) -> str:
    return _QUOTING.sub(lambda match: match[1] or _ESCAPE.sub(r"\1\2", match[2]), written)


def _quoted(text: str) -> str:
    return '"' + parts.backslashed(text).replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


class Record(TypeDefinition):
    name, sql_name, oid, array_oid = "record", "record", 2249, 2287
    size, category, kind = -1, "P", Kind.BYTES

    def __init__(self, forms: Sequence[TypeDefinition] | None = None) -> None:
        """Without forms, it stands for any record."""
        self._anonymous = forms is None
        self._forms = forms or ()
        self._keys = [part_key(form) for form in self._forms]
        self.sortable = all(form.sortable for form in self._forms)
        self.pack, self.unpack, self.sort_key = self._pack, self._unpack, self._sort_key

    def _paired(self, values: Sequence[Any]) -> "zip[tuple[TypeDefinition, Any]]":
        return zip(self._forms, values, strict=True)

    def _pack(self, value: tuple[Any, ...]) -> bytes:
        return parts.encode([parts.unless_null(form.pack, part) for form, part in self._paired(value)])

    def _unpack(self, data: bytes) -> tuple[Any, ...]:
        return tuple(parts.unless_null(form.unpack, part) for form, part in self._paired(parts.decode(data)))

    def _sort_key(self, data: bytes) -> bytes:
        return b"".join([key(part) for key, part in zip(self._keys, parts.decode(data), strict=True)])

    def _require_fields(self) -> None:
        if self._anonymous:
            message = "input of anonymous composite types is not implemented"
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, message)

    def parse(self, text: str, locale: Locale) -> tuple[Any, ...]:
        self._require_fields()

        def malformed(detail: str) -> SqlError:
            message = f'malformed record literal: "{text}"'
            return SqlError(SqlState.INVALID_TEXT_REPRESENTATION, message, detail=detail)

        body = text.strip(SPACE)
        if not body.startswith("("):
            raise malformed("Missing left parenthesis.")
        at, values = 1, []
        for place, form in enumerate(self._forms, 1):
            field = _FIELD.match(body, at)
            if field is None:
                raise malformed("Unexpected end of input.")
            values.append(form.parse(_unquoted(field[1]), locale) if field[1] else None)
            if (field[2] == ")") != (place == len(self._forms)):
                raise malformed("Too few columns." if field[2] == ")" else "Too many columns.")
            at = field.end()
        if body[at:] != ("" if values else ")"):
            raise malformed("Junk after right parenthesis.")
        return tuple(values)

    def format(self, value: tuple[Any, ...], locale: Locale) -> str:
        texts = (
            "" if part is None else _quoted(form.format(part, locale)) for form, part in self._paired(value)
        )
        return f"({','.join(texts)})"

    def receive(self, data: bytes) -> tuple[Any, ...]:
        self._require_fields()
        receiver, values = parts.Receiver(data), []
        if (count := receiver.integer()) != len(self._forms):
            message = f"wrong number of columns: {count}, expected {len(self._forms)}"
            raise SqlError(SqlState.DATATYPE_MISMATCH, message)
        for form in self._forms:
            receiver.expect_type(form, "column")
            values.append(receiver.part(form))
        receiver.finish()
        return tuple(values)

    def send(self, value: tuple[Any, ...]) -> bytes:
        fields = (
            parts.sent_integers(form.oid) + parts.sent_part(form, part) for form, part in self._paired(value)
        )
        return parts.sent_integers(len(value)) + b"".join(fields)


DEFINITIONS: tuple[TypeDefinition, ...] = (Record(),)
