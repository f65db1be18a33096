"""rank(x) WITHIN GROUP (ORDER BY k) and its kin: counts of the rows that sort before a given one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ivm.errors import SqlError, SqlState
from ivm.expr.aggregates.folds import Folds
from ivm.expr.functions.collectors import ROW_COUNT
from ivm.expr.nodes import Case, Coalesce, Const, Expr, IsNull, Not
from ivm.types import BOOL, FLOAT8, INT8, describe

NAMES = ("rank", "dense_rank", "percent_rank", "cume_dist")
_ZERO, _ONE = Const(INT8, 0), Const(INT8, 1)


def place(name: str, folds: Folds, values: Sequence[Expr], order: Sequence[tuple[Expr, bool, bool]]) -> Expr:
    resolver = folds.work.resolver
    if len(values) != len(order):
        listed = ", ".join(describe(each.type) for each in (*values, *(key for key, _, _ in order)))
        hint = f"The direct arguments of {name} must be as many as its ordering columns."
        raise SqlError(SqlState.UNDEFINED_FUNCTION, f"function {name}({listed}) does not exist", hint=hint)
    keys = []
    before: Expr = Const(BOOL, name == "cume_dist")  # Whether a row counts if it ties on the remaining keys.
    for given, (ordered, descending, nulls_first) in reversed(list(zip(values, order, strict=True))):
        key, value = map(folds.argument, resolver.unify([ordered, given], "WITHIN GROUP"))
        keys.append(key)
        earlier = folds.operator(">" if descending else "<", key, value)
        if_null = IsNull(BOOL, (key if nulls_first else value,))
        ties = Not(BOOL, (resolver.function("is_distinct_from", [key, value]),))
        before = Case(BOOL, (ties, before, Coalesce(BOOL, (earlier, if_null))))
    ahead = folds.where(before)
    if name == "dense_rank":
        count = replace(ahead, distinct=True).collect(ROW_COUNT, INT8, *keys)
        return folds.operator("+", Coalesce(INT8, (count, _ZERO)), _ONE)
    part: Expr = ahead.count()
    if name == "rank":
        return folds.operator("+", part, _ONE)
    if name == "cume_dist":
        part, whole = folds.operator("+", part, _ONE), folds.operator("+", folds.count(), _ONE)
    else:
        whole = resolver.function("greatest", [folds.count(), _ONE])
    return folds.operator("/", folds.cast(part, FLOAT8), folds.cast(whole, FLOAT8))
