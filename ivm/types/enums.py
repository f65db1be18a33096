"""Enums. A value is its rank, a space and its label, so it sorts and prints without the catalog.

A rank is the digits of a fraction between 0 and 1. There is always another between two of them, so adding a
label changes no stored value.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types.base import Enum, SqlType, TypeDefinition, invalid_parameter
from ivm.types.strings import as_name, decode_utf8
from storage.kinds import Kind

_Stored = TypeVar("_Stored")


class EnumType(TypeDefinition):
    size, category, kind = 4, "E", Kind.TEXT

    def __init__(self, enum: Enum) -> None:
        self.name, self.sql_name, self.oid, self.array_oid = enum.name, enum.name, enum.oid, enum.array_oid
        self.values = {label: f"{rank} {label}" for rank, label in zip(enum.ranks, enum.labels, strict=True)}
        self._labels = pa.array(enum.labels, pa.large_string())
        self._values = pa.array(self.values.values(), pa.large_string())

    def parse(self, text: str, locale: Locale) -> str:
        if text not in self.values:
            message = f'invalid input value for enum {self.sql_name}: "{text}"'
            raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, message)
        return self.values[text]

    def format(self, value: str, locale: Locale) -> str:
        return value.partition(" ")[2]

    def receive(self, data: bytes) -> str:
        return self.parse(decode_utf8(data), Locale())

    def send(self, value: str) -> bytes:
        return self.format(value, Locale()).encode()

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        return _translated(texts, self._labels, self._values)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array | None:
        return _translated(values, self._values, self._labels)


def _translated(texts: pa.Array, known: pa.Array, results: pa.Array) -> pa.Array | None:
    places = pc.index_in(texts.cast(pa.large_string()), known)
    return results.take(places) if places.null_count == texts.null_count else None


def _check_label(label: str) -> None:
    if as_name(label) != label:
        detail = "Labels must be 63 bytes or less."
        raise SqlError(SqlState.INVALID_NAME, f'invalid enum label "{label}"', detail=detail)


def new_enum(oid: int, array_oid: int, name: str, labels: Sequence[str]) -> SqlType:
    for label in labels:
        _check_label(label)
    if len(set(labels)) < len(labels):
        raise SqlError(SqlState.UNIQUE_VIOLATION, f'enum "{name}" lists a label more than once')
    width = len(str(len(labels)))
    ranks = tuple(f"{place + 1:0{width}}".rstrip("0") for place in range(len(labels)))
    return SqlType(oid, enum=Enum(name, oid, array_oid, tuple(labels), ranks))


def _rank_between(low: str, high: str | None) -> str:
    width = max(len(low), len(high or "")) + 1
    bottom, top = int(low.ljust(width, "0")), int(high.ljust(width, "0")) if high else 10**width
    middle = f"{(bottom + top) // 2:0{width}}"
    return next(middle[:length] for length in range(1, width + 1) if middle[:length].rstrip("0") > low)


def with_label(type: SqlType, label: str, before: str | None = None, after: str | None = None) -> SqlType:
    """ALTER TYPE ... ADD VALUE. With no neighbour, the label goes last."""
    assert type.enum
    labels, ranks = list(type.enum.labels), list(type.enum.ranks)
    _check_label(label)
    if label in labels:
        raise SqlError(SqlState.DUPLICATE_OBJECT, f'enum label "{label}" already exists')
    neighbour = after if before is None else before
    if neighbour is not None and neighbour not in labels:
        raise invalid_parameter(f'"{neighbour}" is not an existing enum label')
    at = len(labels) if neighbour is None else labels.index(neighbour) + (before is None)
    ranks.insert(at, _rank_between(ranks[at - 1] if at else "", ranks[at] if at < len(ranks) else None))
    labels.insert(at, label)
    return replace(type, enum=replace(type.enum, labels=tuple(labels), ranks=tuple(ranks)))


def retyped(stored: _Stored, type: SqlType) -> _Stored:
    """A relation, plan or expression, with this version of the enum wherever it has another."""
    assert type.enum
    enum, done = type.enum, dict[int, Any]()

    def visit(node: Any) -> Any:
        if isinstance(node, Enum):
            return enum if node.oid == enum.oid else node
        if isinstance(node, Struct):
            if id(node) not in done:  # Plans share subtrees.
                done[id(node)] = replace(node, **{name: visit(part) for name, part in asdict(node).items()})
            return done[id(node)]
        return tuple(map(visit, node)) if isinstance(node, tuple) else node

    result: _Stored = visit(stored)
    return result


def uses(stored: object, type: SqlType) -> bool:
    pending, seen = [stored], set()
    while pending:
        node = pending.pop()
        if isinstance(node, Enum) and node.oid == type.oid:
            return True
        if isinstance(node, Struct) and id(node) not in seen:
            seen.add(id(node))
            pending += astuple(node)
        elif isinstance(node, tuple):
            pending += node
    return False
