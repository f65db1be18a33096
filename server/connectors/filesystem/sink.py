"""Writes a file for each commit, exactly once.

Rows go to a hidden file. Renaming an empty marker to the commit's time is the commit, and the file then gets
its real name. After a crash, a hidden file from up to the marker's time is renamed too, and any other is
removed. So readers may take finished files away at any moment.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress

import pyarrow as pa
from pyarrow import fs

from ivm.batches.zset import ZSet
from server.connectors.base import Sink, Table
from server.connectors.filesystem.location import Location
from server.connectors.formats.files import FileWriter, file_format


class FileSink(Sink):
    def __init__(self, table: Table) -> None:
        self._table = table
        self._format = file_format(table.options.text("format"))
        self._location = Location(table.options.text("path"))
        self._system, self._directory = self._location.system, self._location.path
        self._stem = f"part-{table.server}-{table.id}"
        self._committed: int | None = None
        self._open: tuple[int, pa.NativeFile, FileWriter] | None = None

    def _hidden(self, time: int, state: str) -> str:
        return f"{self._directory}/.{self._stem}-{time}.{state}"

    def _left(self, state: str) -> list[int]:
        listed = self._system.get_file_info(fs.FileSelector(self._directory, allow_not_found=True))
        matches = (re.fullmatch(rf"\.{self._stem}-([0-9]+)\.{state}", each.base_name) for each in listed)
        return sorted(int(match[1]) for match in matches if match)

    def delivered(self) -> int | None:
        self._system.create_dir(self._directory)
        self._recover()
        return self._committed

    def _recover(self) -> None:
        self._committed = max(self._left("committed"), default=None)
        for time in self._left("inprogress"):
            if self._committed is not None and time <= self._committed:
                self._publish(time)
            else:
                self._system.delete_file(self._hidden(time, "inprogress"))

    def write(self, batch: ZSet, time: int) -> None:
        if self._open is None:
            table = self._table
            stream = self._system.open_output_stream(self._hidden(time, "inprogress"), buffer_size=1 << 20)
            self._open = time, stream, self._format.writer(stream, table.fields, table.options, table.locale)
        self._open[2].write(batch)

    def commit(self, time: int) -> None:
        if self._open is None:
            return
        (first, stream, writer), self._open = self._open, None
        writer.finish()
        stream.close()
        self._sync(self._hidden(first, "inprogress"))
        self._sync(self._directory)
        if self._committed is None:
            self._system.open_output_stream(self._hidden(time, "committed")).close()
        else:
            self._system.move(self._hidden(self._committed, "committed"), self._hidden(time, "committed"))
        self._sync(self._directory)
        self._committed = time
        self._publish(first)

    def _publish(self, first: int) -> None:
        name = f"{self._directory}/{self._stem}-{first}.{self._format.extension}"
        self._system.move(self._hidden(first, "inprogress"), name)

    def _sync(self, path: str) -> None:
        if self._location.is_local:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def close(self) -> None:
        if self._open is not None:
            (first, stream, writer), self._open = self._open, None
            with suppress(OSError):  # The next start removes it otherwise.
                writer.finish()
                stream.close()
                self._system.delete_file(self._hidden(first, "inprogress"))

    def forget(self) -> None:
        self._recover()
        for time in self._left("committed"):
            self._system.delete_file(self._hidden(time, "committed"))
