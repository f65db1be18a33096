"""void, and the placeholders that stand for many types in a function's signature."""

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types.base import TypeDefinition
from storage.kinds import Kind


class Void(TypeDefinition):
    name, sql_name, oid = "void", "void", 2278
    size, category, kind, sortable = 4, "P", Kind.TEXT, False

    def parse(self, text: str, locale: Locale) -> str:
        return ""

    def format(self, value: str, locale: Locale) -> str:
        return ""

    def receive(self, data: bytes) -> str:
        return ""

    def send(self, value: str) -> bytes:
        return b""


class Placeholder(TypeDefinition):
    size, category, kind, sortable = 4, "P", Kind.TEXT, False

    def __init__(self, name: str, oid: int) -> None:
        self.name, self.sql_name, self.oid = name, name, oid

    def parse(self, text: str, locale: Locale) -> str:
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, f"cannot accept a value of type {self.name}")

    def receive(self, data: bytes) -> str:
        return self.parse("", Locale())


DEFINITIONS: tuple[TypeDefinition, ...] = (
    Void(),
    Placeholder("any", 2276),
    Placeholder("trigger", 2279),
    Placeholder("event_trigger", 3838),
    Placeholder("anyarray", 2277),
    Placeholder("anyelement", 2283),
    Placeholder("anynonarray", 2776),
    Placeholder("anyenum", 3500),
    Placeholder("anycompatible", 5077),
    Placeholder("anycompatiblearray", 5078),
    Placeholder("anycompatiblenonarray", 5079),
)
