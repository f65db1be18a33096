"""What every entry of a catalog has, and the schemas that hold them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from msgspec import Struct

from ivm.catalog.access import PUBLIC_SCHEMA

FIRST_ID = 16384  # Ids double as OIDs, and PostgreSQL keeps the lower ones.
PRIVILEGES_ID = 1
CATALOG_SCHEMA = 11
INFORMATION_SCHEMA = 13000
TIDEWELL_SCHEMA = 13001


class BaseEntry(Struct, frozen=True, omit_defaults=True, tag=True, tag_field="entry"):
    """Entries are stored, locked and dropped one by one, by what these methods say of them."""

    id: int
    name: str

    def describe(self) -> str:
        """As messages do: "table orders"."""
        raise NotImplementedError

    def names(self) -> Iterable[Hashable]:
        """What no other entry may be called."""
        return ()

    def needs(self) -> Iterable[int]:
        """The entries that cannot be dropped without it."""
        return ()

    def part_of(self) -> int | None:
        """The entry that takes it along when dropped, even without CASCADE."""
        return None

    def traces(self) -> Iterable[int]:
        return ()


class Commented(BaseEntry, frozen=True, kw_only=True):
    comment: str | None = None


class Schema(Commented, frozen=True):
    temporary: bool = False  # It is one session's, and is dropped when that ends.
    mirror: bool = False  # CREATE SOURCE made it.

    def describe(self) -> str:
        return f"schema {self.name}"

    def names(self) -> Iterator[Hashable]:
        yield "schema", self.name


class Member(Commented, frozen=True, kw_only=True):
    """An entry within a schema, where it has a relation's kind of name unless it says otherwise."""

    schema: int = PUBLIC_SCHEMA

    def names(self) -> Iterator[Hashable]:
        yield "relation", self.schema, self.name

    def needs(self) -> Iterable[int]:
        return (self.schema,)
