from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from storage.kernel.rows import Rows

_Description: TypeAlias = tuple[int, int, bytes, bytes, int, int, int, int]

class Pages:
    size: int  # How much of a segment each holds.
    def __init__(
        self,
        find: Callable[[int, list[int]], Iterable[Any]],
        fault: Callable[[Segment, bool], Exception],
        stored_size: int,
    ) -> None:
        """`find(name, numbers)` must give views of memory that stays put while the named segment lives.

        `fault(segment, revoked)` gives the error for one that is damaged, or else revoked.
        """
    def release(self) -> None:
        """Takes the pages out of the resident set. Only if `find` gives views of one shared map of a file."""
    def distrust(self) -> None:
        """A lookup checks a page only once from one call of this to the next. A scan always does."""
    def close(self, owner: object) -> None:
        """Later reads fail. The owner of the memory is let go when those under way have ended."""

class Segment:
    rows: int
    weight: int  # Of all its rows together.
    retractions: int
    size: int
    first: bytes  # The start of its first row, and of its last.
    last: bytes
    data: Any  # A buffer of its bytes; None once they are only in pages.
    home: Any  # The store's record of it, if it has one.
    def __init__(self, description: _Description, data: bytes | None) -> None: ...
    @staticmethod
    def build(rows: Rows, limit: int) -> Segment:
        """From as many of these consolidated rows as fill about `limit` bytes."""
    @property
    def skipped(self) -> int:
        """How often reads have stepped over one of its rows in a long stretch of cancelled ones."""
    @property
    def damaged(self) -> bool:
        """Whether a read has found it so."""
    @property
    def description(self) -> _Description: ...
    def move_to(self, pages: Pages, name: int) -> None:
        """Gives up `data`, and reads the pages that are stored under this name instead."""
    def revoke(self) -> None:
        """Later reads of its pages fail. Its home is let go when those under way have ended."""
    def copy(self) -> Segment:
        """In memory, and with no home. Every page is checked."""

class Run:
    """Segments in order, each wholly before the next."""

    segments: tuple[Segment, ...]
    rows: int
    weight: int
    retractions: int
    size: int
    first: bytes
    last: bytes
    def __init__(self, segments: Iterable[Segment]) -> None: ...
    @property
    def damaged(self) -> bool: ...
    @staticmethod
    def of(rows: Rows, limit: int) -> Run:
        """From consolidated rows, in segments of about `limit` bytes."""
    @staticmethod
    def after(runs: tuple[Run, ...], rows: Rows, tiny: int, limit: int) -> tuple[Run, ...]:
        """The runs, then one of the rows. A few take the last run in, if it is under `tiny` bytes."""
    def in_place(self) -> Rows:
        """The rows of a tiny run, with no copy."""
