"""How a debug run tells what happens: by default, as text for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import click

Row: TypeAlias = tuple[str | None, ...]


def shown(row: Row) -> str:
    return f"[{', '.join('null' if value is None else value for value in row)}]"


class Report:
    def line(self, text: str) -> None:
        click.echo(text)

    def warning(self, text: str) -> None:
        self.line(text)

    def script(self, statements: Iterable[str]) -> None:
        self.line("\n".join(["== Script", *statements, "", "== Log"]))

    def output(self, name: str, columns: Mapping[str, int], rows: Counter[Row]) -> None:
        """`columns` has the OID of each one's type."""
        count = rows.total()
        self.line(f"\n== {name} ({', '.join(columns)}): {count} {'row' if count == 1 else 'rows'}")
        for row in rows.elements():
            self.line(shown(row))
