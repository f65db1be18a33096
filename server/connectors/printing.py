"""The connector `print`, which writes each change as a line of the server's output."""

from __future__ import annotations

import sys

from ivm.batches.zset import ZSet
from ivm.expr.evaluate_arrays import working_values
from ivm.types import BOOL, definition
from server.connectors.base import Connector, Mode, Sink, Table
from server.connectors.options import Options

_MOST_HELD = 100_000  # Beyond this many in one tick, an update shows as a deletion and an insertion.


class _Printer(Sink):
    def __init__(self, table: Table) -> None:
        self._table = table
        identifier = table.options.get("print-identifier")
        self._prefix = f"{identifier}> " if identifier else ""
        self._stream = sys.stderr if table.options.switch("standard-error") else sys.stdout
        self._time = 0
        self._held: dict[object, list[str]] = {}  # A tick's retractions by key, until it shows what they are.

    def write(self, batch: ZSet, time: int) -> None:
        if time != self._time or len(self._held) > _MOST_HELD:
            self.commit(time)
        lines = []
        for row, weight in zip(self._texts(batch), batch.weights.tolist(), strict=True):
            text, key = ", ".join(row), tuple(row[at] for at in self._table.key)
            if weight < 0:
                self._held.setdefault(key, []).append(text)
            elif old := self._held.pop(key, None):
                lines += [f"-U[{each}]" for each in old if self._table.mode is not Mode.UPSERT]
                lines.append(f"+U[{text}]")
            else:
                lines.append(f"+I[{text}]")
        self._print(lines)

    def commit(self, time: int) -> None:
        self._print([f"-D[{text}]" for texts in self._held.values() for text in texts])
        self._time, self._held = time, {}

    def _texts(self, batch: ZSet) -> list[tuple[str, ...]]:
        def texts(at: int) -> list[str]:
            type = self._table.fields[at].type
            values, form = working_values(batch.columns[at], type), definition(type)
            if type == BOOL:
                return ["null" if each is None else str(each).lower() for each in values]
            return ["null" if each is None else form.format(each, self._table.locale) for each in values]

        return list(zip(*map(texts, range(len(batch.columns))), strict=True)) or [()] * len(batch)

    def _print(self, lines: list[str]) -> None:
        self._stream.write("".join(f"{self._prefix}{line}\n" for line in lines))
        self._stream.flush()


class Print(Connector):
    options = ("print-identifier", "standard-error")
    writes = tuple(Mode)
    takes_old_rows = True

    def check(self, table: Table) -> None:
        table.options.switch("standard-error")

    def signs_rows(self, options: Options) -> bool:
        return True

    def open_sink(self, table: Table) -> Sink:
        return _Printer(table)


CONNECTOR = Print()
