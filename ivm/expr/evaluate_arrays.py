"""Evaluates an expression a whole column at a time. It raises if any row would, without saying which."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import repeat as endless
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import Ints, Mask, Vector, as_array, as_list, concat, is_true, present, repeat
from ivm.expr.analysis import call_blocks, can_raise, implementation_of
from ivm.expr.evaluate_rows import Bindings
from ivm.expr.implementation import Implementation, Volatility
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
from ivm.types import SqlType, definition
from storage.kernel.columns import to_array


class Uniform(NamedTuple):
    """One working value for every row."""

    value: Any


def working_values(vector: Vector, type: SqlType) -> list[Any]:
    form = definition(type)
    values, unpack = as_list(vector, form.kind), form.unpack
    return values if unpack is None else [None if value is None else unpack(value) for value in values]


def physical_values(values: list[Any], type: SqlType) -> list[Any]:
    pack = definition(type).pack
    return values if pack is None else [None if value is None else pack(value) for value in values]


class Frame:
    """Some rows, and what has been computed for them."""

    def __init__(self, column: Callable[[Column], pa.Array], count: int, bindings: Bindings) -> None:
        self._column = column
        self._count = count
        self._bindings = bindings
        self._known: dict[Expr, pa.Array | Uniform] = {}
        self._repeatable = True

    def array(self, expr: Expr) -> pa.Array:
        return self._spread(self.value(expr), expr.type)

    def value(self, expr: Expr) -> pa.Array | Uniform:
        if (known := self._known.get(expr)) is None:
            known = self._compute(expr)
            if self._repeatable:
                self._known[expr] = known
        return known

    def _compute(self, expr: Expr) -> pa.Array | Uniform:
        match expr:
            case Column():
                return self._column(expr)
            case Const():
                return Uniform(expr.value)
            case Param():
                return Uniform(self._bindings.params[expr.index])
            case Relabel() | Try():  # After a failure the caller goes row by row, and there Try catches it.
                return self.value(expr.args[0])
            case Not():
                return pc.invert(self.array(expr.args[0]))
            case IsNull():
                return self.array(expr.args[0]).is_null()
            case And() | Or():
                return self._connective(expr)
            case Case():
                return self._case(expr)
            case Coalesce():
                return self._coalesce(expr)
            case Call():
                return self._call(expr)

    def _spread(self, value: pa.Array | Uniform, type: SqlType) -> pa.Array:
        if not isinstance(value, Uniform):
            return value
        kind = definition(type).kind
        return as_array(repeat(physical_values([value.value], type)[0], self._count, kind), kind)

    def _only(self, rows: Ints) -> Frame:
        if len(rows) == self._count:
            return self
        return Frame(lambda column: self.array(column).take(rows), len(rows), self._bindings)

    def _connective(self, expr: And | Or) -> pa.Array:
        decisive = isinstance(expr, Or)
        combine = pc.or_kleene if decisive else pc.and_kleene
        result = self.array(expr.args[0])
        for arg in expr.args[1:]:
            if not can_raise(arg):
                result = combine(result, self.array(arg))
                continue
            undecided = ~is_true(result if decisive else pc.invert(result))
            if not undecided.any():
                break
            rest = self._only(undecided.nonzero()[0]).array(arg)
            result = combine(result, pc.replace_with_mask(result, undecided, rest))
        return result

    def _case(self, expr: Case) -> pa.Array:
        rows, parts = np.arange(self._count), []
        for condition, result in zip(expr.args[:-1:2], expr.args[1::2], strict=True):
            if not len(rows):
                break
            chosen = is_true(self._only(rows).array(condition))
            if chosen.any():
                parts.append((rows[chosen], self._only(rows[chosen]).array(result)))
                rows = rows[~chosen]
        if len(rows):
            parts.append((rows, self._only(rows).array(expr.args[-1])))
        return self._interleave(parts, expr.type)

    def _coalesce(self, expr: Coalesce) -> pa.Array:
        rows, parts = np.arange(self._count), []
        for place, arg in enumerate(expr.args, 1):
            values = self._only(rows).array(arg)
            found: Mask | None = present(values)
            if found is None or place == len(expr.args):
                parts.append((rows, values))
                break
            parts.append((rows[found], values.filter(found)))
            rows = rows[~found]
        return self._interleave(parts, expr.type)

    def _interleave(self, parts: list[tuple[Ints, pa.Array]], type: SqlType) -> pa.Array:
        if len(parts) == 1:
            return parts[0][1]
        kind = definition(type).kind
        order = np.empty(self._count, np.int64)
        order[np.concatenate([rows for rows, _ in parts])] = np.arange(self._count)
        return as_array(concat([values for _, values in parts], kind), kind).take(order)

    def _call(self, call: Call) -> pa.Array | Uniform:
        return self._apply(call, [self.value(arg) for arg in call.args])

    def _apply(self, call: Call, args: list[pa.Array | Uniform]) -> pa.Array | Uniform:
        found = implementation_of(call)
        if found.strict and any(isinstance(arg, Uniform) and arg.value is None for arg in args):
            return Uniform(None)
        if call_blocks(call):
            self._bindings.expect_delay()
        leading = [self._bindings.environment] if found.uses_environment else []
        plain = [arg.value if isinstance(arg, Uniform) else arg for arg in args]
        if found.volatility is Volatility.VOLATILE:
            self._repeatable = False
        if all(isinstance(arg, Uniform) for arg in args):
            if found.volatility is not Volatility.VOLATILE:
                return Uniform(found.row(*leading, *plain))
            if found.repeated and self._count:
                return found.repeated(*leading, *plain, self._count)
        elif (result := try_vector(found, [*leading, *plain])) is not None:
            return result
        return self._call_by_row(call, found, leading, args)

    def _call_by_row(
        self, call: Call, found: Implementation, leading: list[Any], args: list[pa.Array | Uniform]
    ) -> pa.Array:
        columns: list[Iterable[Any]] = [
            endless(arg.value, self._count) if isinstance(arg, Uniform) else working_values(arg, expr.type)
            for arg, expr in zip(args, call.args, strict=True)
        ]
        rows = zip(*columns, strict=True) if columns else endless((), self._count)
        function = found.row
        if found.strict and any(not isinstance(arg, Uniform) and arg.null_count for arg in args):
            results = [None if None in row else function(*leading, *row) for row in rows]
        else:
            results = [function(*leading, *row) for row in rows]
        return to_array(physical_values(results, call.type), definition(call.type).kind)


def try_vector(found: Implementation, args: list[Any]) -> Any:
    """None if the function has no vector form, or it declines these arguments."""
    try:
        return found.vector(*args) if found.vector else None
    except pa.ArrowInvalid:
        return None
