"""Enums. Their values are text that sorts in the labels' order."""

import pyarrow as pa

from ivm.errors import SqlError, SqlState
from ivm.expr.functions import comparison
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family, Form
from ivm.types import SqlType, definition
from ivm.types.arrays import Array
from ivm.types.buffers import typed
from ivm.types.enums import EnumType

family = Family("Enums")


def _on_texts(kernel: Form) -> Form:
    return lambda *operands: kernel(*[typed(operand, pa.large_string()) for operand in operands])


comparison.declare("anyenum", "anyenum", lambda compare: compare, _on_texts)


def _values(type: SqlType) -> list[str]:
    form = definition(type)
    assert isinstance(form, EnumType)
    return list(form.values.values())


def _end(type: SqlType, place: int) -> Implementation:
    values = _values(type)
    if not values:
        message = f"enum {definition(type).name} contains no values"
        raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    return Implementation(lambda _: values[place], strict=False, can_raise=False)


@family.generic("enum_first(anyenum) -> anyenum")
def enum_first(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """The first value of the argument's type."""
    return _end(result, 0)


@family.generic("enum_last(anyenum) -> anyenum")
def enum_last(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """The last value of the argument's type."""
    return _end(result, -1)


@family.generic("enum_range(anyenum) -> anyarray")
def all_values(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """Every value of the argument's type, in order."""
    values = Array.of(_values(args[0]))
    return Implementation(lambda _: values, strict=False, can_raise=False)


@family.generic("enum_range(anyenum, anyenum) -> anyarray")
def values_between(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """The values from one to the other. A null bound is the type's first or last value."""
    values = _values(args[0])

    def row(low: str | None, high: str | None) -> Array:
        return Array.of(value for value in values if (low or value) <= value <= (high or value))

    return Implementation(row, strict=False, can_raise=False)
