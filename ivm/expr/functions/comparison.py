"""Comparisons, and the conditionals that rest on them. NaN equals itself and is above every number."""

import operator
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any, Unpack

import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.vector_loops import compare_values
from ivm.errors import SqlError, SqlState
from ivm.expr.functions.vectors import anywhere, as_column, row_count
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family, Form, Options, implementation
from ivm.types import BOOL, SqlType, definition, interval, scaled, type_named
from ivm.types.buffers import typed
from ivm.types.decimals import Operation
from storage.kernel.columns import numeric_as_text
from storage.kinds import Kind

family = Family("Comparisons and conditionals")

OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], Form]] = {
    "=": (operator.eq, pc.equal),
    "<>": (operator.ne, pc.not_equal),
    "<": (operator.lt, pc.less),
    "<=": (operator.le, pc.less_equal),
    ">": (operator.gt, pc.greater),
    ">=": (operator.ge, pc.greater_equal),
}


def declare(
    left: str,
    right: str,
    row: Callable[[Form], Form],
    vector: Callable[[Form], Form],
    **options: Unpack[Options],
) -> None:
    """All six operators. `row` and `vector` each make a form from the plain comparison."""
    for name, (compare, kernel) in OPERATORS.items():
        options["can_raise"] = False
        family.add(f"{name}({left}, {right}) -> bool", "Comparison.", row(compare), vector(kernel), **options)


def _plain(compare: Form) -> Form:
    return compare


def _by(key: Form) -> Callable[[Form], Form]:
    return lambda compare: lambda left, right: compare(key(left), key(right))


def _in_one_pass(left: str, right: str) -> Callable[[Form], Form]:
    forms = [definition(type_named(name)) for name in (left, right)]

    def make(kernel: Form) -> Form:
        compare = next(plain for plain, each in OPERATORS.values() if each is kernel)
        answers = tuple(compare(order, 0) for order in (-1, 0, 1))

        def vector(*operands: Any) -> pa.Array | None:
            one, other = (
                each if isinstance(each, pa.Array) else [form.pack(each) if form.pack else each]
                for each, form in zip(operands, forms, strict=True)
            )
            return compare_values(one, forms[0].kind, other, forms[1].kind, answers, left == "bpchar")

        return vector

    return make


def _nan_last(compare: Form) -> Form:
    return lambda a, b: compare(a, b) if a == a and b == b else compare(a != a, b != b)


def _float_columns(compare: Form) -> Form:
    def vector(left: Any, right: Any) -> pa.Array:
        a, b = typed(left, pa.float64()), typed(right, pa.float64())
        a_nan, b_nan = pc.is_nan(a), pc.is_nan(b)
        if anywhere(a_nan) or anywhere(b_nan):
            return pc.if_else(pc.or_(a_nan, b_nan), compare(a_nan, b_nan), compare(a, b))
        return compare(a, b)

    return vector


def _numeric_columns(compare: Form) -> Form:
    of_short_values = _in_one_pass("numeric", "numeric")(compare)

    def vector(left: Any, right: Any) -> pa.Array:
        if (found := of_short_values(left, right)) is not None:
            return found
        return compare(scaled.compute(Operation.COMPARE, left, right).view(pa.int64()), 0)

    return vector


for _type in ("bool", "oid", "char", "bytea", "uuid", "date", "time", "timestamp", "timestamptz"):
    declare(_type, _type, _plain, _in_one_pass(_type, _type))
for _pair in product(("int2", "int4", "int8"), repeat=2):
    declare(_pair[0], _pair[1], _plain, _in_one_pass(_pair[0], _pair[1]))
for _pair in product(("text", "name"), repeat=2):
    declare(_pair[0], _pair[1], _plain, _in_one_pass(_pair[0], _pair[1]))
for _pair in product(("float4", "float8"), repeat=2):
    declare(_pair[0], _pair[1], _nan_last, _float_columns)
declare("numeric", "numeric", _nan_last, _numeric_columns)
_unpadded = _by(lambda text: text.rstrip(" "))
declare("bpchar", "bpchar", _unpadded, _in_one_pass("bpchar", "bpchar"))
declare("interval", "interval", _by(interval.span), _by(interval.spans))
for _type, _name in product(("text", "bpchar"), ("<", "<=", ">", ">=")):
    _compare, _kernel = OPERATORS[_name]
    family.add(
        f"~{_name}~({_type}, {_type}) -> bool",
        "Comparison by code point, as the plain operators make it.",
        _unpadded(_compare) if _type == "bpchar" else _compare,
        _in_one_pass(_type, _type)(_kernel),
        can_raise=False,
    )


def ordering(type: SqlType) -> Callable[[Any], Any]:
    """A key that orders a type's working values, and equates them, as SQL does."""
    form = definition(type)
    sort_key, pack = form.sort_key, form.pack
    if not form.sortable:
        message = f"could not identify a comparison function for type {form.sql_name}"
        raise SqlError(SqlState.UNDEFINED_FUNCTION, message)
    if sort_key:
        return (lambda value: sort_key(pack(value))) if pack else sort_key
    if form.kind in (Kind.FLOAT32, Kind.FLOAT64, Kind.NUMERIC):
        return lambda value: (False, value) if value == value else (True, 0)
    return interval.span if form.kind is Kind.INTERVAL else lambda value: value


def _column_comparison(name: str, type: SqlType) -> Form | None:
    """The vector form of one of the six operators, if the type has its own."""
    label = "text" if definition(type).name == "varchar" else definition(type).name
    try:
        return implementation(f"{name}({label},{label})", (type, type), BOOL).vector
    except KeyError:
        return None


def _columnwise(comparison: str, type: SqlType, combine: Form) -> Form | None:
    """A vector form that hands `combine` a comparison and whole columns, for constants too."""
    compare = _column_comparison(comparison, type)

    def vector(*operands: Any) -> pa.Array:
        count = row_count(*operands)
        return combine(compare, *[as_column(operand, type, count) for operand in operands])

    return vector if compare else None


def _either(condition: pa.Array, first: pa.Array, second: pa.Array) -> pa.Array:
    if first.type != second.type:  # Numerics of two scales.
        first, second = numeric_as_text(first), numeric_as_text(second)
    if scaled.is_scaled(first):  # Arrow would widen them.
        return pc.if_else(condition, first.view(pa.int64()), second.view(pa.int64())).view(first.type)
    return pc.if_else(condition, first, second)


def _extreme(pick: Form, comparison: str, type: SqlType) -> Implementation:
    key = ordering(type)

    def row(*values: Any) -> Any:
        return pick((value for value in values if value is not None), key=key, default=None)

    def better(compare: Form, best: pa.Array, other: pa.Array) -> pa.Array:
        replaced = pc.coalesce(compare(other, best), best.is_null())
        return _either(replaced, other, best)

    def combine(compare: Form, *columns: pa.Array) -> pa.Array:
        return reduce(lambda best, other: better(compare, best, other), columns)

    return Implementation(row, _columnwise(comparison, type, combine), strict=False, can_raise=False)


@family.generic("greatest(anycompatible...) -> anycompatible")
def greatest(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """The greatest argument that is not null."""
    return _extreme(max, ">", result)


@family.generic("least(anycompatible...) -> anycompatible")
def least(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """The least argument that is not null."""
    return _extreme(min, "<", result)


@family.generic("nullif(anycompatible, anycompatible) -> anycompatible")
def nullif(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """Null if the two are equal, otherwise the first."""
    key = ordering(result)

    def row(value: Any, other: Any) -> Any:
        return None if value is None or (other is not None and key(value) == key(other)) else value

    def combine(equal: Form, values: pa.Array, others: pa.Array) -> pa.Array:
        return _either(equal(values, others).fill_null(False), pa.nulls(len(values), values.type), values)

    return Implementation(row, _columnwise("=", result, combine), strict=False, can_raise=False)


@family.generic("is_distinct_from(anycompatible, anycompatible) -> bool")
def is_distinct_from(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """IS DISTINCT FROM: `<>`, with null as an ordinary value."""
    key = ordering(args[0])

    def row(left: Any, right: Any) -> bool:
        return left is not right if left is None or right is None else bool(key(left) != key(right))

    def combine(differ: Form, left: pa.Array, right: pa.Array) -> pa.Array:
        return pc.coalesce(differ(left, right), pc.xor(left.is_null(), right.is_null()))

    return Implementation(row, _columnwise("<>", args[0], combine), strict=False, can_raise=False)


@family("num_nulls(any...) -> int4", strict=False, can_raise=False)
def num_nulls(*values: Any) -> int:
    """How many arguments are null."""
    return sum(value is None for value in values)


@family("num_nonnulls(any...) -> int4", strict=False, can_raise=False)
def num_nonnulls(*values: Any) -> int:
    """How many arguments are not null."""
    return len(values) - num_nulls(*values)
