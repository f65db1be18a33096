"""What a connector provides: a `Connector` that checks definitions, and opens a `Source` or a `Sink`.

Each source and each sink has a thread to itself, which alone calls it, so its methods may block: but for
seconds, not minutes, because DROP and shutdown wait for them. After any exception it is closed, and opened
again from what was stored, with back-off and for ever. Only `Fatal` ends that. An exception's text is shown,
after `Options.scrub`.

Batches are Z-sets of physical values (`storage.kinds`), with columns as lists or Arrow arrays: see `as_array`
and `as_list` in `ivm.batches.zset`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, TypeAlias

from ivm.batches.layout import kinds_of
from ivm.batches.zset import Ints, Mask, ZSet
from ivm.catalog import Relation
from ivm.environment import Locale
from ivm.errors import unsupported
from ivm.types import SqlType
from ivm.types.calendar import INFINITY
from server.connectors.options import Options
from storage.kinds import Kind

Position: TypeAlias = Any  # Whatever JSON can hold. It is written whole with each commit, so keep it small.


class Fatal(Exception):
    """Trying again cannot help. The source or job shows as failed until START JOB, or the next start."""


class Mode(StrEnum):
    """What the weights of a batch mean."""

    APPEND = "append"  # All are +1.
    UPSERT = "upsert"  # +1 sets the row under its key, and -1 deletes whatever is under its key.
    RETRACT = "retract"  # +1 adds a copy of the row, and -1 takes one away.

    @staticmethod
    def of_table(table: Relation) -> Mode:
        """One that has no connector."""
        return Mode.APPEND if table.append_only else Mode.RETRACT if table.numbered else Mode.UPSERT


class Field(NamedTuple):
    name: str  # As the column was spelled. Outside names match it in any letter case.
    type: SqlType
    not_null: bool = False
    wanted: bool = True  # Otherwise nothing reads it, and a source may give nulls.


@dataclass(frozen=True, slots=True)
class Table:
    """A connector table as its connector sees it. A batch has the `fields`, and then the `metadata`.

    Computed columns, casts to type modifiers, NOT NULL and watermarks are the runtime's business. So is
    `tw_diff`: unless `Connector.signs_rows`, a retract table comes as an append table with that field.
    """

    name: str
    fields: tuple[Field, ...]
    options: Options
    metadata: tuple[Field, ...] = ()  # Named by their keys, with the types of `Connector.metadata`.
    key: tuple[int, ...] = ()  # The primary key's places among the fields.
    mode: Mode = Mode.APPEND
    locale: Locale = field(default_factory=Locale)
    server: str = ""  # Twelve hex digits that name this data directory in the world,
    id: int = 0  # and within it this table, if it is read, or the job that writes it. Neither ever changes.

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return kinds_of([each.type for each in self.fields + self.metadata])


# What a source delivers. `table` is a place among the tables that it was opened for.


class Rows(NamedTuple):
    """They apply in order. With a key the last write wins, and a deletion needs only its key columns."""

    batch: ZSet
    table: int = 0
    partitions: Ints | None = None  # Each row's, if the source has `partitions`.
    unchanged: Mapping[int, Mask] | None = None  # By field: the rows that keep the value under their key.
    former_keys: ZSet | None = None  # The key that each row had: it moves from there, and leaves nothing.
    origin: Callable[[int], tuple[str, bytes]] | None = None  # A row's place and message, if it is refused.


class Rejected(NamedTuple):
    """A message that could not be decoded. It goes to tidewell.errors."""

    problem: str
    place: str  # "topic orders, partition 2, offset 17", or "orders.csv, line 3".
    data: bytes
    table: int = 0


class Truncated(NamedTuple):
    """Views get the net change, so this and then all the rows again is also how to reload a table."""

    table: int = 0


class Widened(NamedTuple):
    """The table gains columns, and later batches have them after its other fields."""

    fields: tuple[Field, ...]
    defaults: tuple[str | None, ...]  # What the rows that are already there get, in text form.
    table: int = 0


Part: TypeAlias = Rows | Rejected | Truncated | Widened


class Delivery(NamedTuple):
    """All its parts go into one tick, along with the position."""

    parts: Sequence[Part]
    position: Position  # Where to go on from, once they are stored. It is ignored unless `whole`.
    whole: bool = True  # False keeps the transaction open for the next delivery. It spills to disk.


class Source:
    finished = False  # Set once a bounded source has delivered its last. That closes all its windows.

    def read(self, timeout: float) -> Delivery | None:
        """What is ready, up to about `Sizes.batch_rows` or `batch_bytes`. Waits for the first of it."""
        raise NotImplementedError

    def catch_up(self) -> Callable[[], bool]:
        """Looks where the input ends now. The result says whether `read` has delivered up to there.

        FLUSH and previews wait for that.
        """
        raise NotImplementedError

    def stored(self, position: Position) -> None:
        """All up to this position is durable, so the other side may forget it. Some may be skipped."""

    def partitions(self) -> Mapping[int, bool]:
        """Those that have not ended, each with whether it has unread input. Asked after each `read`.

        The table's watermark is the least of theirs. One with nothing unread is left out of that once it has
        been silent for `scan.watermark.idle-timeout`. Without any, all rows count as one partition.
        """
        return {}

    def follow_time(self, mark_of: Callable[[Rows], int], *, in_any_order: bool) -> None:
        """Called first, if there is a watermark. `mark_of` gives the least that any of the rows would set.

        That is INFINITY if none has a time. `in_any_order` says that no row replaces or retracts another.
        """

    def ceiling(self) -> int:
        """How far unread input that is not a partition, such as a file, lets the watermark go."""
        return INFINITY

    def lag(self) -> int | None:
        """How many messages, files or bytes are unread. It is called often, and asks nobody."""
        return None

    def describe(self, position: Position) -> str:
        """For tidewell.sources."""
        return str(position)

    def close(self) -> None:
        pass


class Sink:
    """It gets `write` for one or more ticks, then `commit`, and so on. Closing abandons the uncommitted."""

    def delivered(self) -> int | None:
        """The time of the last `commit` that took effect, if the other side stores it. Called once, first.

        The job goes on from the later of this and its own record, which trails it. So a sink that stores the
        time atomically with the rows is exactly-once, and any other is at-least-once.
        """
        return None

    def write(self, batch: ZSet, time: int) -> None:
        """Some of one tick's net change, never empty, with weights of +1 and -1. Retractions come first.

        In upsert mode a tick has each key at most once, and a deletion has the whole of the old row.
        """
        raise NotImplementedError

    def commit(self, time: int) -> None:
        """Returns once all that was written is safely on the other side."""
        raise NotImplementedError

    def settle(self) -> None:
        """Returns once the other side shows its readers what was committed, if that may come later."""

    def hurry(self) -> None:
        """The job is stopping, so a call that is stuck may give up. This alone comes from another thread."""

    def close(self) -> None:
        pass


class Lookup:
    """Finds a table's rows by some of its fields."""

    def find(self, fields: Sequence[int], types: Sequence[SqlType], keys: ZSet) -> Iterable[ZSet]:
        """The rows with these values, each once. Others may come too. No key is null or repeated."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class Mirrored(NamedTuple):
    """A table that `CREATE SOURCE` without columns makes, in a schema with the source's name."""

    name: str
    fields: tuple[Field, ...]
    key: tuple[int, ...]
    options: Mapping[str, str | None]  # They are added to the source's own. None takes one away.


class Connector:
    """Its module is imported on first use (see `registry`), and has an instance called CONNECTOR."""

    options: ClassVar[tuple[str, ...]] = ()  # Patterns. With "format" or "*.format" come that format's own.
    reads: ClassVar[bool] = False
    writes: ClassVar[tuple[Mode, ...]] = ()
    metadata: ClassVar[Mapping[str, SqlType]] = {}
    writable_metadata: ClassVar[tuple[str, ...]] = ()
    portable: ClassVar[bool] = True  # Another server can go on from a source's position.
    holds_upstream: ClassVar[bool] = False  # A source keeps something on the other side, until it is told.
    takes_old_rows: ClassVar[bool] = False  # Even in upsert mode. `Table.key` is then any key of the query.
    commit_interval: ClassVar[float] = 0.0  # The least seconds between a sink's commits, unless FLUSH waits.

    def check(self, table: Table) -> None:
        """Raises a SqlError for a definition that cannot work. It runs on the event loop, and asks nobody."""

    def check_sink(self, table: Table) -> None:
        """Likewise, when something is to write to it."""

    def signs_rows(self, options: Options) -> bool:
        """Whether it can tell retractions by itself. A format's `carries_changes` counts without this."""
        return False

    def looks_up(self, options: Options) -> bool:
        """Whether a join AS OF PROCTIME() asks `open_lookup` for each key, and does not ingest the table."""
        return False

    def preloads(self, options: Options) -> bool:
        """For a lookup table: the statement that first reads it loads it, before any row is joined."""
        return False

    def group(self, table: Table) -> Hashable | None:
        """Tables with the same one share a source, which is opened again when one joins or leaves."""
        return None

    def discover(self, options: Options) -> list[Mirrored]:
        """It runs on a worker."""
        raise unsupported("a source of this connector without columns")

    def open_source(self, tables: Sequence[Table], positions: Sequence[Position], preview: bool) -> Source:
        """A table's position is that of the last delivery since it joined, or None.

        A preview must leave no mark on the other side. It gets no `stored`, and ends once it has caught up.
        """
        raise NotImplementedError

    def open_sink(self, table: Table) -> Sink:
        raise NotImplementedError

    def open_lookup(self, table: Table) -> Lookup:
        """If it `looks_up`."""
        raise NotImplementedError

    def forget_source(self, table: Table) -> None:
        """If it `holds_upstream`: cleans up once its group's last table is dropped. It is retried."""

    def forget_sink(self, table: Table) -> None:
        """Likewise, for a job."""
