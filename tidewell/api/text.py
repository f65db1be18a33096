"""SQL under construction. Values stay apart from its text until it is sent."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from psycopg import sql
from psycopg.types.json import Jsonb
from psycopg.types.numeric import Int4

_TYPE = re.compile(r'(?:"[^"\0]++"|[\w .,<>\[\]]|\([\d, ]++\))++')


@dataclass(frozen=True, eq=False)
class Value:
    value: object

    @property
    def adapted(self) -> object:
        """With the type that its literal has, so that a view computes what the query does."""
        value = self.value
        if type(value) is int and abs(value) < 2**31:
            return Int4(value)
        return Jsonb(value) if isinstance(value, dict) else value


class ColumnRef(NamedTuple):
    name: str
    owner: object = None  # Stands for the table that it was taken from, if any.


class Sql:
    """A str among its parts is SQL, so a user's text gets in only through `quoted` or a `Value`."""

    __slots__ = ("parts",)

    def __init__(self, *parts: Sql | str | Value | ColumnRef) -> None:
        self.parts: list[str | Value | ColumnRef] = []
        for part in parts:
            self.parts += part.parts if isinstance(part, Sql) else [part]

    def resolved(self, find: Callable[[ColumnRef], Sql]) -> Sql:
        return Sql(*(find(part) if isinstance(part, ColumnRef) else part for part in self.parts))

    def bound(self) -> tuple[str, list[object]]:
        numbers: dict[Value, int] = {}
        text = self._text(lambda value: f"${numbers.setdefault(value, len(numbers) + 1)}")
        return text, [value.adapted for value in numbers]

    def inlined(self) -> str:
        """For a definition, which takes no parameters."""
        return self._text(lambda value: literal(value.value))

    def _text(self, spell: Callable[[Value], str]) -> str:
        return "".join(
            spell(part) if isinstance(part, Value) else part if isinstance(part, str) else quoted(part.name)
            for part in self.parts
        )


def listed(items: Iterable[Sql | str], separator: str = ", ") -> Sql:
    return Sql(*[part for item in items for part in (separator, item)][1:])


def quoted(*parts: str | None) -> str:
    """A name, after its schema if that is not None."""
    names = [part for part in parts if part is not None]
    for name in names:
        if not isinstance(name, str) or not name or "\0" in name:
            raise ValueError(f"{name!r} is not a name")
    return sql.Identifier(*names).as_string()


def literal(value: object) -> str:
    if isinstance(value, float):  # A bare 1.5 would be a numeric.
        return f"{literal(repr(float(value)))}::float8"
    text = sql.Literal(Jsonb(value) if isinstance(value, dict) else value).as_string().strip()
    return f"({text})" if text.startswith("-") else text


def type_name(text: str) -> str:
    if not _TYPE.fullmatch(text):
        raise ValueError(f"{text!r} is not the name of a type")
    return text


def with_options(options: Mapping[str, object]) -> str:
    pairs = (f"{quoted(name)} = {literal(str(value))}" for name, value in options.items())
    return f" WITH ({', '.join(pairs)})" if options else ""
