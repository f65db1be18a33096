"""Integer arithmetic. Operands of two sizes give the larger."""

import math
import operator
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.expr.functions.vectors import kernel
from ivm.expr.registry import Family, Form
from ivm.types.base import division_by_zero
from ivm.types.buffers import column, numbers, require
from ivm.types.integers import BIGINT, INTEGER, SMALLINT, Integer

family = Family("Mathematics")


def quotient(dividend: int, divisor: int) -> int:
    """Truncated towards zero."""
    if not divisor:
        raise division_by_zero()
    return dividend // divisor if (dividend < 0) == (divisor < 0) else -(-dividend // divisor)


def remainder(dividend: int, divisor: int) -> int:
    if not divisor:
        raise division_by_zero()
    return dividend % abs(divisor) if dividend >= 0 else -(-dividend % abs(divisor))


def _is_safe_divisor(dividend: int | None, divisor: int | None) -> bool:
    return divisor not in (None, 0, -1)


def _remainders(dividends: Any, divisors: Any) -> pa.Array:
    return pc.subtract(dividends, pc.multiply(pc.divide_checked(dividends, divisors), divisors))


def _checked(operation: Form, type: Integer) -> Form:
    least, greatest = type.least, type.greatest

    def row(left: int, right: int) -> int:
        result: int = operation(left, right)
        if least <= result <= greatest:
            return result
        raise type.overflow()

    return row


def _declare_shift(name: str, shift: Form, type: Integer) -> None:
    """As the machine shifts: the count wraps round, and so does the result."""
    mask = max(8 * type.size, 32) - 1

    def row(value: int, count: int) -> int:
        shifted: int = shift(value, count & mask)
        return (shifted - type.least) % (1 << 8 * type.size) + type.least

    def vector(values: Any, counts: Any) -> pa.Array:
        require(isinstance(values, pa.Array))
        shifted = shift(numbers(values).astype(np.int64), numbers(counts) & mask)
        return column(shifted.astype(type.native), values, counts)

    family.add(f"{name}({type.name}, int4) -> {type.name}", "Bitwise shift.", row, vector, can_raise=False)


def _declare_for(type: Integer) -> None:
    name = type.name
    one, two = f"({name}) -> {name}", f"({name}, {name}) -> {name}"
    family.add(f"+{one}", "The value itself.", operator.pos, lambda values: values, can_raise=False)
    family.add(f"-{one}", "Negation.", lambda value: type.checked(-value), pc.negate_checked)
    family.add(f"~{one}", "Bitwise not.", operator.invert, pc.bit_wise_not, can_raise=False)
    for label in ("abs", "@"):
        family.add(label + one, "Absolute value.", lambda value: type.checked(abs(value)), pc.abs_checked)
    for label in ("mod", "%"):
        family.add(
            label + two,
            "Remainder, with the dividend's sign.",
            remainder,
            kernel(_remainders, name),
            safe_with=_is_safe_divisor,
        )
    family.add(f"&{two}", "Bitwise and.", operator.and_, kernel(pc.bit_wise_and, name), can_raise=False)
    family.add(f"|{two}", "Bitwise or.", operator.or_, kernel(pc.bit_wise_or, name), can_raise=False)
    family.add(f"#{two}", "Bitwise xor.", operator.xor, kernel(pc.bit_wise_xor, name), can_raise=False)
    _declare_shift("<<", operator.lshift, type)
    _declare_shift(">>", operator.rshift, type)
    if type is not SMALLINT:
        family.add(f"gcd{two}", "Greatest common divisor.", _checked(math.gcd, type))
        family.add(f"lcm{two}", "Least common multiple.", _checked(math.lcm, type))


for _type in (SMALLINT, INTEGER, BIGINT):
    _declare_for(_type)
for _left, _right in product((SMALLINT, INTEGER, BIGINT), repeat=2):
    _type = _left if _left.size > _right.size else _right
    for _name, _doc, _row, _vector in (
        ("+", "Addition.", operator.add, pc.add_checked),
        ("-", "Subtraction.", operator.sub, pc.subtract_checked),
        ("*", "Multiplication.", operator.mul, pc.multiply_checked),
    ):
        _signature = f"{_name}({_left.name}, {_right.name}) -> {_type.name}"
        family.add(_signature, _doc, _checked(_row, _type), kernel(_vector, _type.name))
    family.add(
        f"/({_left.name}, {_right.name}) -> {_type.name}",
        "Division. Of integers, it truncates.",
        _checked(quotient, _type),
        kernel(pc.divide_checked, _type.name),
        safe_with=_is_safe_divisor,
    )
