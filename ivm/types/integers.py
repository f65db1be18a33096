"""smallint, integer, bigint and oid."""

import re

import numpy as np
import pyarrow as pa

from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.types.base import SPACE, TypeDefinition, out_of_range
from ivm.types.fixed import FixedWidth
from ivm.types.plain_columns import parse_integers
from storage.kinds import Kind

_INTEGER = re.compile(r"([+-]?)([0-9]++)")
_MOST_DIGITS = 20


class Integer(FixedWidth):
    category = "N"

    def __init__(self, name: str, sql_name: str, oid: int, array_oid: int, kind: Kind, code: str) -> None:
        super().__init__(code, code)
        self.name, self.sql_name, self.oid, self.array_oid, self.kind = name, sql_name, oid, array_oid, kind
        self.greatest = (1 << (8 * self.size - 1)) - 1
        self.least = -self.greatest - 1

    def overflow(self) -> SqlError:
        return out_of_range(f"{self.sql_name} out of range")

    def checked(self, value: int) -> int:
        if self.least <= value <= self.greatest:
            return value
        raise self.overflow()

    def parse(self, text: str, locale: Locale) -> int:
        if len(text) < 20 and text.isdigit() and text.isascii() and (value := int(text)) <= self.greatest:
            return value
        stripped = text.strip(SPACE)
        match = _INTEGER.match(stripped)
        if match is None:
            raise self.invalid(text)
        value = int(match[1] + (match[2].lstrip("0")[:_MOST_DIGITS] or "0"))
        if not self.least <= value <= self.greatest:
            raise out_of_range(f'value "{text}" is out of range for type {self.sql_name}')
        if match.end() != len(stripped):
            raise self.invalid(text)
        return value

    def format(self, value: int, locale: Locale) -> str:
        return str(value)

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        return parse_integers(texts, self.kind, self.least, self.greatest)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        return values.cast(pa.large_string())


class Oid(Integer):
    """Unsigned, but its input also takes a negative integer, as its two's complement."""

    preferred = True

    def __init__(self) -> None:
        FixedWidth.__init__(self, "I", np.int64)
        self.name, self.sql_name, self.oid, self.array_oid, self.kind = "oid", "oid", 26, 1028, Kind.INT64
        self.least, self.greatest = -(1 << 31), (1 << 32) - 1

    def parse(self, text: str, locale: Locale) -> int:
        return super().parse(text, locale) & self.greatest

    def parse_column(self, texts: pa.Array, locale: Locale) -> None:
        return None


SMALLINT = Integer("int2", "smallint", 21, 1005, Kind.INT16, "h")
INTEGER = Integer("int4", "integer", 23, 1007, Kind.INT32, "i")
BIGINT = Integer("int8", "bigint", 20, 1016, Kind.INT64, "q")
OID = Oid()
DEFINITIONS: tuple[TypeDefinition, ...] = (SMALLINT, INTEGER, BIGINT, OID)
