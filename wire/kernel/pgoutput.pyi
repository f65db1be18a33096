from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

# The size and the buffer of the next CopyData message. The size is 0 if none is ready, and -1 at the end.
Read: TypeAlias = Callable[[], tuple[int, Any]]

def gather(read: Read, pieces: list[Any], most: int, most_bytes: int) -> int:
    """Adds messages until there are `most`, or `most_bytes` were added. Returns the last size."""

class Run(NamedTuple):
    """One Relation or Truncate message, or one table's changes with neither of those between them."""

    tag: str  # "R", "T", or "" for changes.
    oid: int  # Not of a Truncate.
    messages: list[bytes]  # Each starts at its tag.
    commits: list[int]  # Where each one's transaction committed.

class Inbox:
    """Sorts what a logical WAL sender sends in version 1 of pgoutput's protocol."""

    position: int  # Every transaction that committed before this has arrived whole, and no later one.
    server_end: int
    reply_wanted: bool
    whole: int  # How many of the messages that it holds are of whole transactions.
    size: int  # The bytes that it holds.

    def __init__(self, position: int) -> None: ...
    def __len__(self) -> int: ...
    def add(self, messages: list[Any]) -> None: ...
    def take(self, count: int) -> list[Run]:
        """Removes the first messages. Each table's stay in order."""

class Changes(NamedTuple):
    rows: int
    # For each column: validity bitmap, int64 offsets, data. This is Arrow's large_binary layout.
    columns: list[tuple[bytes, bytes, bytes]]
    weights: bytes  # An int8 for each row: -1 for an old one, +1 for a new one.
    unchanged: bytes | None  # Row by row, a byte for each field: 1 where a TOAST value was not sent.
    moves: list[int]  # The new rows that lack such a value, and follow their own old row.

def split_changes(messages: list[bytes], key: bytes) -> Changes:
    """Inserts, updates and deletions as rows. `key` has a byte for each column, 1 for those of the key.

    If there is a key, an update that leaves its text alone gives only its new row.
    """
