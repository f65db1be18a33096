"""Floating-point arithmetic. Finite operands never give infinity, nor a product zero: those are errors."""

import math
import operator
from itertools import product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ivm.expr.functions.vectors import anywhere, kernel
from ivm.expr.registry import Family, Form
from ivm.types.base import division_by_zero
from ivm.types.floats import overflow, to_single, underflow

family = Family("Mathematics")


def _divide(dividend: float, divisor: float) -> float:
    if divisor:
        return dividend / divisor
    if dividend == dividend:
        raise division_by_zero()
    return dividend


def _row(operation: Form, single: bool, can_underflow: bool) -> Form:
    def row(left: float, right: float) -> float:
        result: float = to_single(operation(left, right)) if single else operation(left, right)
        if result and result - result == 0:
            return result
        if math.isfinite(left) and math.isfinite(right):
            if result:
                raise overflow()
            if can_underflow and left and right:
                raise underflow()
        return result

    return row


def _vector(operation: Form, can_underflow: bool) -> Form:
    def vector(left: Any, right: Any) -> pa.Array | None:
        result = operation(left, right)
        if anywhere(pc.is_inf(result)):
            return None
        if can_underflow and anywhere(zeros := pc.equal(result, 0)):
            operands_not_zero = pc.and_(pc.not_equal(left, 0), pc.not_equal(right, 0))
            return None if anywhere(pc.and_(zeros, operands_not_zero)) else result
        return result

    return vector


for _pair in product(("float4", "float8"), repeat=2):
    _type = max(_pair)
    for _name, _doc, _operation, _kernel in (
        ("+", "Addition.", operator.add, pc.add),
        ("-", "Subtraction.", operator.sub, pc.subtract),
        ("*", "Multiplication.", operator.mul, pc.multiply),
        ("/", "Division. Of integers, it truncates.", _divide, pc.divide_checked),
    ):
        family.add(
            f"{_name}({_pair[0]}, {_pair[1]}) -> {_type}",
            _doc,
            _row(_operation, _type == "float4", _name in "*/"),
            kernel(_vector(_kernel, _name in "*/"), _type),
        )
for _type in ("float4", "float8"):
    family.add(
        f"+({_type}) -> {_type}", "The value itself.", operator.pos, lambda values: values, can_raise=False
    )
    family.add(f"-({_type}) -> {_type}", "Negation.", operator.neg, pc.negate, can_raise=False)
    for _name in ("abs", "@"):
        family.add(f"{_name}({_type}) -> {_type}", "Absolute value.", abs, pc.abs, can_raise=False)
