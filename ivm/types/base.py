"""What every SQL type provides.

A value has two Python forms. The *physical* one is its storage kind's (see `storage.kinds`), and is what
columns hold. The *working* one is what functions take and return: the same, unless the type has `unpack`
(a numeric is a Decimal, an interval an Interval). None is NULL, and never reaches a method here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from msgspec import Struct

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from storage.kinds import Kind


class Field(Struct, frozen=True):
    name: str
    type: SqlType


class Enum(Struct, frozen=True, cache_hash=True):
    name: str
    oid: int
    array_oid: int
    labels: tuple[str, ...]
    ranks: tuple[str, ...]  # See `ivm.types.enums`.


class SqlType(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """A type as plans and the catalog store it. `ivm.types.definition` gives its behaviour."""

    oid: int
    typmod: int = -1  # As PostgreSQL encodes it.
    # An array type has those of its element.
    fields: tuple[Field, ...] | None = None  # Of a record. None stands for any record.
    enum: Enum | None = None
    entries: tuple[SqlType, SqlType] | None = None  # Of a MAP, which is jsonb: its keys and its values.


class TypeDefinition:
    name: str  # In pg_type: "int4".
    sql_name: str  # In messages: "integer".
    oid: int
    array_oid: int = 0  # pg_type.typarray
    element: SqlType | None = None  # Of an array type.
    size: int  # pg_type.typlen
    category: str  # pg_type.typcategory
    preferred: bool = False
    kind: Kind
    pack: Callable[[Any], Any] | None = None
    unpack: Callable[[Any], Any] | None = None
    # Physical value to bytes whose order and equality are SQL's, where the kind's own are not.
    sort_key: Callable[[Any], bytes] | None = None
    sortable: bool = True  # False where PostgreSQL has no equality, as for json.

    def parse(self, text: str, locale: Locale) -> Any:
        raise NotImplementedError

    def parse_at(self, text: str, locale: Locale, now: int) -> Any:
        """For text on which `parse` raises NeedsClock. `now` is a timestamptz."""
        return self.parse(text, locale)

    def format(self, value: Any, locale: Locale) -> str:
        raise NotImplementedError

    def receive(self, data: bytes) -> Any:
        raise NotImplementedError

    def send(self, value: Any) -> bytes:
        raise NotImplementedError

    # The whole-column forms keep nulls. They return None for any column that they cannot handle exactly,
    # bad input included; the caller then goes value by value.

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        return None

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        return None

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        return None

    def send_column(self, values: pa.Array) -> pa.Array | None:
        return None

    def sort_key_column(self, values: pa.Array) -> pa.Array | None:
        return None

    # Type modifiers, for the types that take them.

    def typmod(self, modifiers: Sequence[int]) -> int:
        raise SqlError(SqlState.SYNTAX_ERROR, f'type modifier is not allowed for type "{self.name}"')

    def describe(self, typmod: int) -> str:
        return self.sql_name

    def modified(self, typmod: int) -> TypeDefinition:
        """The definition under a modifier. It differs only where the modifier changes what text means."""
        return self

    def fit(self, value: Any, typmod: int, explicit: bool) -> Any:
        """Rounds, pads or cuts a value as the modifier demands. An explicit cast may cut more."""
        return value

    def fit_column(self, values: pa.Array, typmod: int, explicit: bool) -> pa.Array | None:
        return None

    def invalid(self, text: str) -> SqlError:
        return SqlError(
            SqlState.INVALID_TEXT_REPRESENTATION, f'invalid input syntax for type {self.sql_name}: "{text}"'
        )


SPACE = " \t\n\r\v\f"  # What input functions skip around a value.


def check_length(data: bytes, expected: int) -> None:
    """For a value's binary form."""
    if len(data) < expected:
        raise SqlError(SqlState.PROTOCOL_VIOLATION, "insufficient data left in message")
    if len(data) > expected:
        raise SqlError(SqlState.INVALID_BINARY_REPRESENTATION, "incorrect binary data format")


def out_of_range(message: str, detail: str | None = None) -> SqlError:
    return SqlError(SqlState.NUMERIC_VALUE_OUT_OF_RANGE, message, detail=detail)


def invalid_parameter(message: str) -> SqlError:
    return SqlError(SqlState.INVALID_PARAMETER_VALUE, message)


def division_by_zero() -> SqlError:
    return SqlError(SqlState.DIVISION_BY_ZERO, "division by zero")


def only_modifier(modifiers: Sequence[int]) -> int:
    if len(modifiers) != 1:
        raise invalid_parameter("invalid type modifier")
    return modifiers[0]


class NeedsClock(SqlError):
    """The text says "now" or "today", which a type cannot read by itself."""

    def __init__(self, text: str) -> None:
        super().__init__(SqlState.FEATURE_NOT_SUPPORTED, f'the relative time "{text}" is not supported here')
