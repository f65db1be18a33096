"""What every SQL type provides.

A value has two Python forms. The *physical* one is its storage kind's (see `storage.kinds`), and is what
columns hold. The *working* one is what functions take and return: the same, unless the type has `unpack`
(a numeric is a Decimal, an interval an Interval). None is NULL, and never reaches a method here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa
from msgspec import Struct

from ivm.environment import Locale
from storage.kinds import Kind


class SqlType(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """A type as plans and the catalog store it. `ivm.types.definition` gives its behaviour."""

    oid: int
    typmod: int = -1  # As PostgreSQL encodes it.


class TypeDefinition:
    name: str  # In pg_type: "int4".
    sql_name: str  # In messages: "integer".
    oid: int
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
