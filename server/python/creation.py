"""CREATE FUNCTION ... LANGUAGE python loads the code, to see that it works and how it is to be called."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from ivm.catalog import Routine
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.aggregates import is_aggregate
from ivm.expr.registry import overloads
from ivm.options import check_known
from ivm.python.code import Shape
from ivm.python.host import run
from ivm.sql.scalars.windows import FUNCTIONS as WINDOW_FUNCTIONS
from server.models.services import FUNCTION_SETTINGS, function_service
from server.python.child.loading import Found

_SETTINGS = ("timeout",)


def _invalid(message: str, hint: str | None = None) -> SqlError:
    return SqlError(SqlState.INVALID_FUNCTION_DEFINITION, message, hint=hint)


def examined(routine: Routine, check: Callable[[], None]) -> Routine:
    assert routine.code
    found = run(routine.code, check, "server.python.child.loading:examine", len(routine.parameters))
    shape = _process(routine, check) if routine.takes_tables else _shape(routine, found)
    is_async = shape in (Shape.ASYNC, Shape.ASYNC_TABLE)
    check_known(dict(routine.code.settings), FUNCTION_SETTINGS if is_async else _SETTINGS)
    if is_async:
        function_service(routine.code, (), routine.result)
    return replace(routine, code=replace(routine.code, shape=shape))


def _shape(routine: Routine, found: Found) -> Shape:
    if found.is_class and "accumulate" in found.members:
        return _aggregate(routine, found)
    if found.is_class:
        raise _invalid(
            f'the class of function "{routine.name}" has no method "accumulate"',
            "A class is an aggregate, unless the function has a TABLE parameter.",
        )
    if not found.takes_arguments:
        count = len(routine.parameters)
        raise _invalid(
            f'the Python code of function "{routine.name}" does not take {count} argument{"s" * (count != 1)}'
        )
    if found.is_vectorized:
        if found.is_async:
            raise unsupported(
                "a vectorized async function", hint="A model with the provider python takes batches."
            )
        if routine.returns_set or found.is_generator:
            raise unsupported("a vectorized function that returns a set")
        if not routine.parameters:
            raise _invalid("a vectorized function needs a parameter")
        return Shape.VECTORIZED
    if found.is_generator and not routine.returns_set:
        raise _invalid(
            f'function "{routine.name}" is a generator', "Declare it RETURNS TABLE or RETURNS SETOF."
        )
    if found.is_async:
        return Shape.ASYNC_TABLE if routine.returns_set else Shape.ASYNC
    return Shape.TABLE if routine.returns_set else Shape.SCALAR


def _process(routine: Routine, check: Callable[[], None]) -> Shape:
    assert routine.code
    methods = ["eval", *["retract"] * any(each.retractions for each in routine.parameters)]
    run(routine.code, check, "server.python.child.process:check_class", len(routine.parameters), methods)
    return Shape.PROCESS


def _aggregate(routine: Routine, found: Found) -> Shape:
    if "result" not in found.members:
        raise _invalid(f'the class of aggregate "{routine.name}" has no method "result"')
    if routine.returns_set or not routine.parameters:
        raise unsupported(
            "an aggregate that returns a set" if routine.returns_set else "an aggregate without a parameter"
        )
    if is_aggregate(routine.name) or overloads(routine.name) or routine.name in WINDOW_FUNCTIONS:
        raise unsupported("an aggregate with the name of a built-in function")
    return Shape.RETRACTING_AGGREGATE if "retract" in found.members else Shape.AGGREGATE
