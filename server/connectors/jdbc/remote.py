"""What the sink, the scan and the lookup need of a table in another database."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import ZSet
from ivm.types import SqlType
from server.connectors.base import Table
from server.connectors.foreign_rows import name_among

PROGRESS = (
    "tidewell_progress"  # Beside the target: for each job, the time of the last tick that it delivered.
)


class Unfit(Exception):
    """The table there does not suit the one here. It is tried again, since someone may alter it."""


class Remote:
    """A connection in autocommit mode. Fields are given by their places."""

    progress: str  # The quoted name of that table.

    def __init__(self, table: Table) -> None:
        self.table = table
        self.title = table.options.text("table-name")

    def execute(self, statement: str) -> int:
        """Returns how many rows it matched."""
        raise NotImplementedError

    def value(self, query: str) -> int:
        raise NotImplementedError

    def describe(self) -> None:
        """Finds the table's columns. It comes before all that follow."""
        raise NotImplementedError

    def unique_keys(self) -> list[set[str]]:
        raise NotImplementedError

    def prepare_progress(self, job: str) -> None:
        """Makes the table, and a row for the job, unless they exist."""
        raise NotImplementedError

    def has_progress(self) -> bool:
        raise NotImplementedError

    def insert(self, batch: ZSet, *, replace: bool) -> None:
        raise NotImplementedError

    def delete(self, keys: ZSet) -> None:
        raise NotImplementedError

    def scan(self) -> Iterator[ZSet | None]:
        """None comes while it waits."""
        raise NotImplementedError

    def find(self, fields: Sequence[int], types: Sequence[SqlType], keys: ZSet) -> Iterator[ZSet | None]:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def match_columns(self, columns: Collection[str]) -> None:
        if not columns:
            raise Unfit(f"table {self.title} does not exist in the other database")
        self.names: list[str] = []
        for field in self.table.fields:
            if (name := name_among(field.name, columns)) is None:
                raise Unfit(f'table {self.title} has no column "{field.name}" in the other database')
            self.names.append(name)


def large(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def enclosed(before: str, texts: pa.Array, after: str) -> pa.Array:
    return pc.binary_join_element_wise(large(before), texts, large(after), large(""))


def listed(texts: pa.Array) -> str:
    """With commas between them."""
    joined: str = pc.binary_join(pa.LargeListArray.from_arrays([0, len(texts)], texts), large(","))[0].as_py()
    return joined
