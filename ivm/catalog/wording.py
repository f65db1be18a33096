"""What the names in a stored query's text stood for when it was written."""

from __future__ import annotations

from msgspec import Struct

from ivm.environment import Locale


class Named(Struct, frozen=True, omit_defaults=True):
    id: int
    space: str  # "relation", "type", "function" or "model".
    schema: str
    name: str
    visible: bool  # Without its schema.
    columns: tuple[str, ...] = ()
    places: tuple[int, ...] = ()  # Where each of those is now, or -1.
    query: tuple[str, Wording] | None = None  # Of a plain view that a job has copied, and so does not keep.


class Wording(Struct, frozen=True, omit_defaults=True):
    named: tuple[Named, ...] = ()
    locale: Locale = Locale()
