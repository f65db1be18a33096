"""Calls of LANGUAGE python functions."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.catalog import Routine
from ivm.errors import SqlError, SqlState
from ivm.expr.aggregates.definitions import Define
from ivm.expr.aggregates.folds import Folds
from ivm.expr.nodes import And, Call, Column, Expr, IsNull, Not
from ivm.python.keys import Callee, key_of
from ivm.sql.binder import Binder
from ivm.types import BOOL, array_of, definition, record_of

SHOW_FUNCTIONS = """
    SELECT proname AS name, nspname AS schema, pg_get_function_arguments(p.oid) AS arguments,
           pg_get_function_result(p.oid) AS result, lanname AS language,
           CASE WHEN prokind = 'a' THEN 'aggregate' WHEN proretset THEN 'table' ELSE 'scalar' END AS kind,
           CASE provolatile WHEN 'i' THEN 'immutable' WHEN 's' THEN 'stable' ELSE 'volatile' END AS volatility
    FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace
         JOIN pg_catalog.pg_language l ON l.oid = prolang
    WHERE lanname <> 'internal' ORDER BY 1, 2, 3"""


def _key(binder: Binder, routine: Routine) -> str:
    assert routine.code is not None
    binder.dependencies[routine.id] = None
    callee = Callee(routine.code, routine.strict, routine.volatility == "immutable", routine=routine.id)
    return key_of(f"{binder.catalog.schemas[routine.schema].name}.{routine.name}", callee)


def is_boxed(routine: Routine) -> bool:
    """There is no array of arrays, so each array of a set comes in a record of one field."""
    return routine.code is not None and routine.returns_set and definition(routine.result).element is not None


def python_value(binder: Binder, routine: Routine, args: Sequence[Expr]) -> Expr:
    """A set is an array that is then unnested, so a view can store it as it does any result."""
    key, result = _key(binder, routine), routine.result
    if routine.is_aggregate:
        raise SqlError(SqlState.GROUPING_ERROR, f"aggregate function {routine.name} is not allowed here")
    if not routine.returns_set:
        return Call(result, key, tuple(args))
    if is_boxed(routine):
        result = record_of([(next((each.name for each in routine.outputs), None) or routine.name, result)])
    return binder.function("unnest", [Call(array_of(result), key, tuple(args))])


def python_aggregate(binder: Binder, routine: Routine) -> Define:
    key = _key(binder, routine)

    def define(folds: Folds, *args: Column) -> Expr:
        if routine.strict:
            given = tuple(Not(BOOL, (IsNull(BOOL, (each,)),)) for each in args)
            folds = folds.where(And(BOOL, given) if len(given) > 1 else given[0])
        return folds.collect(key, routine.result, *args)

    return define
