"""regclass and its kin: an object's OID, which reads and prints as its name."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from ivm.environment import Locale
from ivm.errors import unsupported
from ivm.types.base import TypeDefinition
from ivm.types.integers import OID
from storage.kinds import Kind


class ObjectName(NamedTuple):
    """The name goes with the value, so that it prints without a catalog."""

    oid: int
    name: str


class Directory(Protocol):
    """One kind of object, as a session sees them."""

    def find(self, text: str) -> int:
        """Raises if there is no such object."""

    def name(self, oid: int) -> str | None: ...


class ObjectNameType(TypeDefinition):
    size, category, kind = 4, "N", Kind.TEXT

    def __init__(self, name: str, oid: int, array_oid: int, directory: Directory | None = None) -> None:
        self.name, self.sql_name, self.oid, self.array_oid = name, name, oid, array_oid
        self._directory = directory
        self.pack = lambda value: f"{value.oid:010} {value.name}"
        self.unpack = lambda text: ObjectName(int(text[:10]), text[11:])
        self.sort_key = lambda text: text[:10].encode()

    def within(self, directory: Directory) -> ObjectNameType:
        """Without a directory, the type only knows numbers."""
        return ObjectNameType(self.name, self.oid, self.array_oid, directory)

    def of_oid(self, oid: int) -> ObjectName:
        name = self._directory.name(oid) if oid and self._directory else None
        return ObjectName(oid, name or str(oid or "-"))

    def parse(self, text: str, locale: Locale) -> ObjectName:
        if text == "-" or (text.isascii() and text.isdigit()):
            return self.of_oid(OID.parse(text.replace("-", "0"), locale))
        if self._directory is None:
            raise unsupported(f"reading a {self.name} by name here", hint="Read it as text, and cast that.")
        return self.of_oid(self._directory.find(text))

    def format(self, value: ObjectName, locale: Locale) -> str:
        return value.name

    def receive(self, data: bytes) -> ObjectName:
        return self.of_oid(OID.receive(data))

    def send(self, value: ObjectName) -> bytes:
        return OID.send(value.oid)


DEFINITIONS = (
    ObjectNameType("regproc", 24, 1008),
    ObjectNameType("regprocedure", 2202, 2207),
    ObjectNameType("regclass", 2205, 2210),
    ObjectNameType("regtype", 2206, 2211),
    ObjectNameType("regnamespace", 4089, 4090),
    ObjectNameType("regrole", 4096, 4097),
)
