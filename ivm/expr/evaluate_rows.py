"""Evaluates an expression one row at a time. This defines its result, and which rows fail."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from ivm.batches.zset import as_list
from ivm.environment import Environment
from ivm.errors import SqlError
from ivm.expr.analysis import call_blocks, implementation_of
from ivm.expr.nodes import (
    And,
    Call,
    Case,
    Coalesce,
    Column,
    Const,
    Expr,
    IsNull,
    Not,
    Or,
    Param,
    Relabel,
    Try,
)
from ivm.types import definition
from ivm.types.parts import unless_null


class Bindings(Protocol):
    """What an expression sees besides its row."""

    params: Sequence[Any]
    environment: Environment

    def expect_delay(self) -> None:
        """Called before a function that may take long."""


# Takes a row of physical values.
RowFunction: TypeAlias = Callable[[Sequence[Any], Bindings], Any]


def compile_physical(expr: Expr, positions: Mapping[int, int]) -> RowFunction:
    working = compile_working(expr, positions)
    pack = definition(expr.type).pack
    if pack is None:
        return working
    return lambda row, bindings: None if (value := working(row, bindings)) is None else pack(value)


def compile_working(expr: Expr, positions: Mapping[int, int]) -> RowFunction:
    """`positions` has the place in the row of each column id."""
    match expr:
        case Column():
            return _column(expr, positions[expr.id])
        case Const():
            constant = expr.value
            return lambda row, bindings: constant
        case Param(index=index):
            return lambda row, bindings: bindings.params[index]
        case Relabel(args=(inner,)) if definition(expr.type).pack is None:
            return compile_physical(inner, positions)
    args = [compile_working(arg, positions) for arg in expr.args]
    match expr:
        case Call():
            return _call(expr, args)
        case And() | Or():
            return _connective(args, decisive=isinstance(expr, Or))
        case Case():
            return _case(args)
        case Coalesce():
            return _coalesce(args)
        case Try():
            return _try(*args)
    (arg,) = args
    match expr:
        case Not():
            return lambda row, bindings: None if (value := arg(row, bindings)) is None else not value
        case IsNull():
            return lambda row, bindings: arg(row, bindings) is None
        case Relabel():
            return arg


def _column(column: Column, position: int) -> RowFunction:
    unpack = definition(column.type).unpack
    if unpack is None:
        return lambda row, bindings: row[position]
    return lambda row, bindings: None if (value := row[position]) is None else unpack(value)


def _call(call: Call, args: list[RowFunction]) -> RowFunction:
    found = implementation_of(call)
    if found.batch is not None:
        return _batch_of_one(call, found.batch, found.strict, args)
    function, blocks = found.row, call_blocks(call)
    plain = found.strict and not found.uses_environment and not blocks
    if plain and len(args) == 1:
        (only,) = args
        return lambda row, bindings: None if (value := only(row, bindings)) is None else function(value)
    if plain and len(args) == 2:
        first, second = args

        def binary(row: Sequence[Any], bindings: Bindings) -> Any:
            left, right = first(row, bindings), second(row, bindings)
            return None if left is None or right is None else function(left, right)

        return binary

    def general(row: Sequence[Any], bindings: Bindings) -> Any:
        values = [arg(row, bindings) for arg in args]
        if found.strict and any(value is None for value in values):
            return None
        if blocks:
            bindings.expect_delay()
        return function(bindings.environment, *values) if found.uses_environment else function(*values)

    return general


def _batch_of_one(
    call: Call, batch: Callable[..., Any], strict: bool, args: list[RowFunction]
) -> RowFunction:
    form, packs = definition(call.type), [definition(arg.type).pack for arg in call.args]

    def one(row: Sequence[Any], bindings: Bindings) -> Any:
        values = [unless_null(pack, arg(row, bindings)) for pack, arg in zip(packs, args, strict=True)]
        if strict and any(value is None for value in values):
            return None
        results, failures = batch(bindings, [[value] for value in values], 1)
        if failures:
            raise failures[0]
        return unless_null(form.unpack, as_list(results, form.kind)[0])

    return one


def _connective(args: list[RowFunction], *, decisive: bool) -> RowFunction:
    def connective(row: Sequence[Any], bindings: Bindings) -> bool | None:
        result: bool | None = not decisive
        for arg in args:
            value = arg(row, bindings)
            if value is None:
                result = None
            elif value == decisive:
                return decisive
        return result

    return connective


def _case(args: list[RowFunction]) -> RowFunction:
    branches, otherwise = list(zip(args[:-1:2], args[1::2], strict=True)), args[-1]

    def case(row: Sequence[Any], bindings: Bindings) -> Any:
        for condition, result in branches:
            if condition(row, bindings):
                return result(row, bindings)
        return otherwise(row, bindings)

    return case


def _coalesce(args: list[RowFunction]) -> RowFunction:
    def coalesce(row: Sequence[Any], bindings: Bindings) -> Any:
        for arg in args:
            if (value := arg(row, bindings)) is not None:
                return value
        return None

    return coalesce


def _try(attempt: RowFunction, otherwise: RowFunction) -> RowFunction:
    def guarded(row: Sequence[Any], bindings: Bindings) -> Any:
        try:
            return attempt(row, bindings)
        except SqlError:
            return otherwise(row, bindings)

    return guarded
