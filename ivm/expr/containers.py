"""The calls behind the syntax of arrays and records: constructors, subscripts, fields, ANY and ALL."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Call, Column, Const, Expr
from ivm.expr.overloads import plain
from ivm.expr.registry import declaration
from ivm.expr.resolve import CastContext, Resolver
from ivm.types import BOOL, INT4, JSONB, TEXT, UNKNOWN, SqlType, array_of, definition, describe, record_of
from ivm.types.arrays import NO_LOWER_BOUND, NO_UPPER_BOUND, check_dimensions

_MAKE_RECORD = "make_record(any...)"


class Subscript(NamedTuple):
    """A plain index is `upper`. A slice's omitted bound is None."""

    lower: Expr | None
    upper: Expr | None
    is_slice: bool


def _mismatch(message: str, hint: str | None = None) -> SqlError:
    return SqlError(SqlState.DATATYPE_MISMATCH, message, hint=hint)


def _name(type: SqlType) -> str:
    return describe(plain(type))


def _element_type(array: SqlType) -> SqlType | None:
    element = definition(array).element
    return element and replace(element, typmod=array.typmod)


def make_array(resolver: Resolver, exprs: Sequence[Expr], target: SqlType | None = None) -> Expr:
    """ARRAY[...], of elements or of arrays. `target` is the array type that it is being cast to."""
    nested = any(definition(expr.type).element for expr in exprs)
    element = target and _element_type(target)
    if target and element:
        wanted, items = target if nested else element, []
        for expr in exprs:
            item = resolver.coerce(expr, wanted, CastContext.EXPLICIT)
            if item is None:
                raise SqlError(
                    SqlState.CANNOT_COERCE, f"cannot cast type {_name(expr.type)} to {_name(wanted)}"
                )
            items.append(item)
    elif exprs:
        items = resolver.unify(exprs, "ARRAY")
        target = items[0].type if nested else array_of(items[0].type)
    else:
        hint = "Explicitly cast to the desired type, for example ARRAY[]::integer[]."
        raise SqlError(SqlState.INDETERMINATE_DATATYPE, "cannot determine type of empty array", hint=hint)
    return Call(target, "nest_arrays(any...)" if nested else "make_array(any...)", tuple(items))


def make_record(named: Sequence[tuple[str, Expr]]) -> Expr:
    type = record_of([(name, expr.type) for name, expr in named])
    return Call(type, _MAKE_RECORD, tuple(expr for _, expr in named))


def _field_at(record: Expr, place: int, type: SqlType) -> Expr:
    if isinstance(record, Call) and record.function == _MAKE_RECORD and type != UNKNOWN:
        return record.args[place]
    return Call(TEXT if type == UNKNOWN else type, "field(record,int4)", (record, Const(INT4, place)))


def fields(record: Expr) -> list[tuple[str, Expr]]:
    if record.type.fields is None or definition(record.type).element:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f"type {_name(record.type)} is not composite")
    return [(each.name, _field_at(record, place, each.type)) for place, each in enumerate(record.type.fields)]


def field(record: Expr, name: str) -> Expr:
    if record.type.fields is None or definition(record.type).element:
        message = (
            f"column notation .{name} applied to type {_name(record.type)}, which is not a composite type"
        )
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, message)
    for place, each in enumerate(record.type.fields):
        if each.name == name:
            return _field_at(record, place, each.type)
    raise SqlError(SqlState.UNDEFINED_COLUMN, f'could not identify column "{name}" in record data type')


def _array_indexes(resolver: Resolver, subscripts: Sequence[Subscript]) -> list[Expr]:
    """One for each dimension, or two if any subscript is a slice."""

    def index(expr: Expr | None, default: int) -> Expr:
        found = Const(INT4, default) if expr is None else resolver.coerce(expr, INT4, CastContext.ASSIGNMENT)
        if found is None:
            raise _mismatch("array subscript must have type integer")
        return found

    check_dimensions(len(subscripts))
    slices, indexes = any(each.is_slice for each in subscripts), []
    for lower, upper, is_slice in subscripts:
        if slices:
            indexes.append(index(lower, NO_LOWER_BOUND if is_slice else 1))
        indexes.append(index(upper, NO_UPPER_BOUND))
    return indexes


def _jsonb_steps(resolver: Resolver, subscripts: Sequence[Subscript]) -> list[Expr]:
    steps = []
    for _, step, is_slice in subscripts:
        if is_slice or step is None:
            raise _mismatch("jsonb subscript does not support slices")
        found = resolver.coerce(step, TEXT, CastContext.IMPLICIT) or resolver.coerce(
            step, INT4, CastContext.IMPLICIT
        )
        if found is None:
            hint = "jsonb subscript must be coercible to either integer or text."
            raise _mismatch(f"subscript type {_name(step.type)} is not supported", hint)
        steps.append(found)
    return steps


def subscript(resolver: Resolver, container: Expr, subscripts: Sequence[Subscript]) -> Call:
    if container.type == JSONB:
        return Call(JSONB, "member(jsonb,any...)", (container, *_jsonb_steps(resolver, subscripts)))
    element = _element_type(container.type)
    if element is None:
        raise _mismatch(
            f"cannot subscript type {_name(container.type)} because it does not support subscripting"
        )
    args = (container, *_array_indexes(resolver, subscripts))
    if any(each.is_slice for each in subscripts):
        return Call(container.type, "slice(anyarray,int4...)", args)
    return Call(element, "element(anyarray,int4...)", args)


def assign_subscript(
    resolver: Resolver, container: Expr, subscripts: Sequence[Subscript], value: Expr
) -> Expr:
    """The container, with the value in place of what the subscripts select."""
    read = subscript(resolver, container, subscripts)
    converted = resolver.coerce(value, read.type, CastContext.ASSIGNMENT)
    if converted is None:
        wanted, given = _name(read.type), _name(value.type)
        raise _mismatch(
            f"subscripted assignment requires type {wanted} but expression is of type {given}",
            "You will need to rewrite or cast the expression.",
        )
    function = f"set_{declaration(read.function).name}(any...)"
    return Call(container.type, function, (container, converted, *read.args[1:]))


def quantified(resolver: Resolver, operator: str, value: Expr, array: Expr, *, every: bool) -> Expr:
    """value operator ANY (array), or ALL. The call's last argument is the key of the elements' operator."""

    def refused(problem: str) -> SqlError:
        return SqlError(SqlState.WRONG_OBJECT_TYPE, f"op ANY/ALL (array) requires {problem}")

    array = resolver.settled(array)
    element = _element_type(array.type)
    if element is None and array.type != UNKNOWN:
        raise refused("array on right side")
    test = resolver.operator(operator, [value, Column(element, 0, "") if element else Const(UNKNOWN, None)])
    if test.type != BOOL or not isinstance(test, Call):
        raise refused("operator to yield boolean")
    converted = resolver.coerce(array, array_of(plain(test.args[1].type)), CastContext.IMPLICIT)
    assert converted
    function = f"{'all' if every else 'any'}(any,anyarray,text)"
    return Call(BOOL, function, (test.args[0], converted, Const(TEXT, test.function)))
