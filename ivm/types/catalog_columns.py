"""The types that only the columns of system relations have."""

import re

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState, unsupported
from ivm.types.arrays import Array, ArrayType
from ivm.types.base import SqlType, TypeDefinition
from ivm.types.integers import OID, SMALLINT, Oid
from ivm.types.parts import bad_binary
from ivm.types.strings import Text

_C_INTEGER = re.compile(r"\s*+([+-]?)(?:0[xX]([0-9a-fA-F]++)|(0[0-7]*+)|([0-9]++))", re.ASCII)
_MOST_DIGITS = 30  # In any base, so many are beyond 64 bits.


class Vector(ArrayType):
    """An array that starts at 0, and is written as its elements with spaces between."""

    def __init__(self, form: TypeDefinition, oid: int, array_oid: int) -> None:
        super().__init__(SqlType(form.oid), form)
        self.name = self.sql_name = f"{form.name}vector"
        self.oid, self.array_oid = oid, array_oid

    def parse(self, text: str, locale: Locale) -> Array:
        return Array.of((self._form.parse(item, locale) for item in text.split()), lower=0)

    def parse_at(self, text: str, locale: Locale, now: int) -> Array:
        return self.parse(text, locale)

    def format(self, value: Array, locale: Locale) -> str:
        return " ".join(str(item or 0) for item in value.items)

    def receive(self, data: bytes) -> Array:
        value = super().receive(data)
        if value.lower not in ((), (0,)) or None in value.items:
            raise bad_binary(f"invalid {self.name} data")
        return value

    def parse_column(self, texts: object, locale: Locale) -> None:
        return None

    def format_column(self, values: object, locale: Locale) -> None:
        return None


class TransactionId(Oid):
    preferred, category = False, "U"

    def __init__(self) -> None:
        super().__init__()
        self.name, self.sql_name, self.oid, self.array_oid = "xid", "xid", 28, 1011

    def parse(self, text: str, locale: Locale) -> int:
        """PostgreSQL 15 keeps the low half of what C's strtoul() reads, and refuses nothing."""
        if (match := _C_INTEGER.match(text)) is None:
            return 0
        digits = (match[2] or match[3] or match[4]).lstrip("0")[:_MOST_DIGITS]
        value = int(digits or "0", 16 if match[2] else 8 if match[3] else 10)
        return self.greatest if value >> 64 else (-value if match[1] == "-" else value) & self.greatest


class NodeTree(Text):
    """Says where in the catalog an expression is, for pg_get_expr()."""

    name, sql_name, oid, array_oid, category, preferred = "pg_node_tree", "pg_node_tree", 194, 0, "Z", False

    def parse(self, text: str, locale: Locale) -> str:
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, f"cannot accept a value of type {self.name}")

    def parse_column(self, texts: object, locale: Locale) -> None:
        return None

    def receive(self, data: bytes) -> str:
        return self.parse("", Locale())


class AclItem(NodeTree):
    """One grantee's privileges from one grantor: reader=r*w/owner."""

    name, sql_name, oid, array_oid, category, size = "aclitem", "aclitem", 1033, 1034, "U", 12

    def parse(self, text: str, locale: Locale) -> str:
        raise unsupported("writing an aclitem")


DEFINITIONS: tuple[TypeDefinition, ...] = (
    Vector(SMALLINT, 22, 1006),
    Vector(OID, 30, 1013),
    TransactionId(),
    NodeTree(),
    AclItem(),
)
