"""The filesystem connector."""

from __future__ import annotations

from collections.abc import Sequence

from server.connectors.base import Connector, Mode, Position, Sink, Source, Table
from server.connectors.filesystem.sink import FileSink
from server.connectors.filesystem.source import METADATA, FileSource
from server.connectors.formats.files import file_format


class Filesystem(Connector):
    options = ("path", "format", "source.monitor-interval")
    reads = True
    writes = (Mode.APPEND, Mode.RETRACT)
    metadata = METADATA
    commit_interval = 1.0

    def check(self, table: Table) -> None:
        if not table.options.text("path"):
            raise table.options.invalid("path", "a file, a directory or a pattern")
        table.options.flink_seconds("source.monitor-interval")
        file_format(table.options.text("format")).check(table.fields, table.options, table.locale)

    def open_source(self, tables: Sequence[Table], positions: Sequence[Position], preview: bool) -> Source:
        return FileSource(tables[0], positions[0])

    def open_sink(self, table: Table) -> Sink:
        return FileSink(table)

    def forget_sink(self, table: Table) -> None:
        FileSink(table).forget()


CONNECTOR = Filesystem()
