"""What a format provides: messages to rows and back, a batch at a time, whatever carries them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from ivm.batches.zset import Ints, ZSet
from ivm.environment import Locale
from server.connectors.base import Field
from server.connectors.options import Options


class Decoded(NamedTuple):
    batch: ZSet  # In the order of the messages. Weights are +1, and may be -1 if the format carries changes.
    origins: Ints | None  # For each row, the place of its message. None if each message gave just one row.
    failures: Mapping[int, str]  # By place: why that message gave no row.


class Decoder:
    def decode(self, messages: Sequence[bytes]) -> Decoded:
        """A bad message costs only itself. An exception means that none can be read now, and is retried."""
        raise NotImplementedError


class Encoder:
    def encode(self, batch: ZSet) -> list[bytes]:
        """One message for each row. The weights only matter to a format that carries changes."""
        raise NotImplementedError


class Format:
    """Its module is imported on first use, and has an instance called FORMAT.

    Making a decoder or an encoder asks nobody, and raises a SqlError for options or types that do not suit:
    that is also how a definition is checked. `subject` names the schema in a registry: "orders-value".
    """

    options: ClassVar[tuple[str, ...]] = ()  # Patterns, with the format's name: "json.ignore-parse-errors".
    carries_changes: ClassVar[bool] = False

    def decoder(self, fields: Sequence[Field], options: Options, locale: Locale) -> Decoder:
        raise NotImplementedError

    def encoder(self, fields: Sequence[Field], options: Options, locale: Locale, subject: str) -> Encoder:
        raise NotImplementedError
