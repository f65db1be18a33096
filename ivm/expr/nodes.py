"""Bound, typed scalar expressions. Immutable, comparable, and stored as they are inside a view's plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from ivm.types import FLOAT4, FLOAT8, SqlType, definition

_FLOAT_OIDS = (FLOAT4.oid, FLOAT8.oid)


class _Node(Struct, frozen=True, tag=True, tag_field="node", cache_hash=True):
    type: SqlType


class Column(_Node, frozen=True):
    """Names one column of a plan node's output, and refers to it. The id is unique within a statement."""

    id: int
    name: str


class Const(_Node, frozen=True):
    stored: Any  # The physical value. A float is kept as text, so that 0 and -0 differ and NaN equals itself.

    @staticmethod
    def of(value: Any, type: SqlType) -> Const:
        """From a working value."""
        form = definition(type)
        if value is None:
            return Const(type, None)
        if type.oid in _FLOAT_OIDS:
            return Const(type, repr(float(value)))
        return Const(type, form.pack(value) if form.pack else value)

    @property
    def physical(self) -> Any:
        if self.type.oid in _FLOAT_OIDS and self.stored is not None:
            return float(self.stored)
        return self.stored

    @property
    def value(self) -> Any:
        unpack = definition(self.type).unpack
        return unpack(self.stored) if unpack and self.stored is not None else self.physical


class Param(_Node, frozen=True):
    index: int  # $1 is 0.


class Call(_Node, frozen=True):
    """A function, operator or cast. The arguments already have the types that it declares."""

    function: str  # Its key in the registry, such as "+(int4,int4)".
    args: tuple[Expr, ...]


class And(_Node, frozen=True):
    """Left to right: an argument is evaluated only for rows that no earlier one made false."""

    args: tuple[Expr, ...]


class Or(_Node, frozen=True):
    args: tuple[Expr, ...]


class Not(_Node, frozen=True):
    args: tuple[Expr]


class IsNull(_Node, frozen=True):
    args: tuple[Expr]


class Case(_Node, frozen=True):
    args: tuple[Expr, ...]  # condition, result, condition, result, ..., otherwise


class Coalesce(_Node, frozen=True):
    args: tuple[Expr, ...]


class Try(_Node, frozen=True):
    """The first argument, or the second for rows where that fails."""

    args: tuple[Expr, Expr]


class Relabel(_Node, frozen=True):
    """The same physical value under another type, as from varchar to text."""

    args: tuple[Expr]


Expr: TypeAlias = Column | Const | Param | Call | And | Or | Not | IsNull | Case | Coalesce | Try | Relabel
_LEAVES = (Column, Const, Param)


def walk(expr: Expr) -> Iterator[Expr]:
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _LEAVES):
            pending.extend(node.args)


def columns_in(*exprs: Expr) -> set[Column]:
    found, pending = set(), list(exprs)
    for node in pending:
        if isinstance(node, Column):
            found.add(node)
        elif not isinstance(node, _LEAVES):
            pending += node.args
    return found


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies the rule to every node, arguments first."""
    if not isinstance(expr, _LEAVES):
        expr = replace(expr, args=tuple(rewrite(arg, rule) for arg in expr.args))
    return rule(expr)
