"""regtype: a type's OID, which reads and prints as its name."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types.base import TypeDefinition
from ivm.types.integers import OID
from storage.kinds import Kind

_ALIASES = {"int": "int4", "dec": "numeric", "decimal": "numeric", "float": "float8", "char": "bpchar"}
_NAME = re.compile(r"(?:pg_catalog\.)?(.*?)((?: ?\[\d*\])*)", re.DOTALL)
_LONGEST_NAME = 256


class TypeName(NamedTuple):
    """The name goes with the value, since only the catalog knows those of the user's types."""

    oid: int
    name: str


class RegType(TypeDefinition):
    name, sql_name, oid, array_oid = "regtype", "regtype", 2206, 2211
    size, category, kind = 4, "N", Kind.TEXT

    def __init__(self, built_in: Mapping[int, TypeDefinition]) -> None:
        self._built_in = built_in
        self.pack = lambda value: f"{value.oid:010} {value.name}"
        self.unpack = lambda text: TypeName(int(text[:10]), text[11:])
        self.sort_key = lambda text: text[:10].encode()

    def of_oid(self, oid: int) -> TypeName:
        return TypeName(oid, self._built_in[oid].sql_name if oid in self._built_in else str(oid or "-"))

    def find(self, text: str) -> TypeName | None:
        match = _NAME.fullmatch(" ".join(re.sub(r"\([\d\s,]*\)", " ", text[:_LONGEST_NAME]).lower().split()))
        assert match
        name = _ALIASES.get(match[1], match[1]).strip('"')
        for form in self._built_in.values():
            if name in (form.name, form.sql_name):
                return self.of_oid(form.array_oid if match[2] else form.oid)
        return None

    def parse(self, text: str, locale: Locale) -> TypeName:
        if text.isdigit() or text == "-":
            return self.of_oid(OID.parse(text.replace("-", "0"), locale))
        found = self.find(text)
        if found is None:
            raise SqlError(SqlState.UNDEFINED_OBJECT, f'type "{text}" does not exist')
        return found

    def format(self, value: TypeName, locale: Locale) -> str:
        return value.name

    def receive(self, data: bytes) -> TypeName:
        return self.of_oid(OID.receive(data))

    def send(self, value: TypeName) -> bytes:
        return OID.send(value.oid)
