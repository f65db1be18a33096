"""Each aggregate's signatures, and its value in terms of folds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeAlias

from ivm.errors import unsupported
from ivm.expr.aggregates.folds import Folds
from ivm.expr.functions import collectors, statistics, totals
from ivm.expr.nodes import And, Call, Column, Expr, IsNull, Not
from ivm.expr.overloads import PLACEHOLDERS, Types, plain, specialise
from ivm.expr.registry import CastContext
from ivm.expr.resolve import Resolver
from ivm.plan.nodes import Fold
from ivm.types import (
    BOOL,
    FLOAT4,
    FLOAT8,
    INT2,
    INT4,
    INT8,
    INTERVAL,
    JSON,
    JSONB,
    NUMERIC,
    TEXT,
    UNKNOWN,
    SqlType,
    array_of,
    definition,
    type_named,
)

Define: TypeAlias = Callable[..., Expr]  # From the Folds and a column for each argument.


class Definition(NamedTuple):
    signatures: tuple[str, ...]  # Each has the parameters' types, separated by commas.
    define: Define
    doc: str


_INTEGERS = ("int2", "int4", "int8")
_NUMBERS = (*_INTEGERS, "float4", "float8", "numeric")
_TIMES = ("date", "time", "timestamp", "timestamptz", "interval")
_ORDERED = (*_NUMBERS, *_TIMES, "text", "bpchar", "oid", "anyarray", "anyenum")
_PAIR = ("float8,float8",)


def _total(folds: Folds, value: Column) -> Expr:
    if value.type.oid == INTERVAL.oid:
        parts = (folds.sum(Call(INT8, field, (value,))) for field in totals.INTERVAL_FIELDS)
        return Call(INTERVAL, totals.INTERVAL_OF, tuple(parts))
    return folds.sum(folds.cast(value, FLOAT8) if value.type == FLOAT4 else value)


def _sum(folds: Folds, value: Column) -> Expr:
    total = _total(folds, value)
    return folds.cast(total, FLOAT4) if value.type == FLOAT4 else total


def _avg(folds: Folds, value: Column) -> Expr:
    total = _total(folds, value)
    type = NUMERIC if total.type == INT8 else total.type
    count = folds.cast(folds.count(value), NUMERIC if type == NUMERIC else FLOAT8)
    return Call(type, totals.MEAN, (folds.cast(total, type), count))


def _sum_of_products(folds: Folds, one: Expr, other: Expr) -> Expr:
    if one.type != FLOAT8:
        return folds.exact_sum(folds.operator("*", one, other))
    high, low = (folds.exact_sum(Call(FLOAT8, part, (one, other))) for part in statistics.PRODUCT_PARTS)
    return Call(NUMERIC, statistics.BOTH_PARTS, (high, low))


def _spread(name: str, folds: Folds, value: Column) -> Expr:
    type = FLOAT8 if value.type in (FLOAT4, FLOAT8) else NUMERIC
    wide = folds.cast(value, INT8 if value.type in (INT2, INT4) else type)  # Its square cannot overflow.
    sums = folds.exact_sum(wide), _sum_of_products(folds, wide, wide)
    return Call(type, statistics.SPREADS[name], (folds.count(value), *sums))


def _regression(name: str, folds: Folds, y: Column, x: Column) -> Expr:
    folds = folds.where(And(BOOL, tuple(Not(BOOL, (IsNull(BOOL, (each,)),)) for each in (y, x))))
    products = (_sum_of_products(folds, *pair) for pair in ((x, x), (y, y), (x, y)))
    sums = folds.exact_sum(x), folds.exact_sum(y), *products
    return Call(FLOAT8, statistics.REGRESSIONS[name], (folds.count(y, x), *sums))


def _extreme(fold: Fold, folds: Folds, value: Column) -> Expr:
    return folds.extreme(fold, value)


def _bitwise(name: str, folds: Folds, value: Column) -> Expr:
    """Only xor cares how often a value comes."""
    folds = replace(folds, distinct=folds.distinct or name != "bit_xor", order=())
    return folds.collect(collectors.BITWISE[name], value.type, value)


def _collecting(function: str, type: SqlType | None = None) -> Define:
    """Its result has the type of the first argument, unless one is given."""
    return lambda folds, *args: folds.collect(function, type or plain(args[0].type), *args)


def _array_agg(folds: Folds, value: Column) -> Expr:
    type = plain(value.type)
    return folds.collect(collectors.ARRAY_AGG, type if definition(type).element else array_of(type), value)


def _percentile(function: str, folds: Folds, fraction: Column, value: Column) -> Expr:
    type = plain(value.type)
    if definition(fraction.type).element and not definition(type).element:
        type = array_of(type)
    return folds.collect(function, type, fraction, value)


_min, _max = partial(_extreme, Fold.MIN), partial(_extreme, Fold.MAX)

DEFINITIONS: dict[str, Definition] = {
    "count": Definition(("", "any"), Folds.count, "How many rows, or how many values are not null."),
    "sum": Definition((*_NUMBERS, "interval"), _sum, "The total."),
    "avg": Definition((*_NUMBERS, "interval"), _avg, "The mean."),
    "min": Definition(_ORDERED, _min, "The least value."),
    "max": Definition(_ORDERED, _max, "The greatest value."),
    "bool_and": Definition(("bool",), _min, "Whether all are true."),
    "every": Definition(("bool",), _min, "Whether all are true."),
    "bool_or": Definition(("bool",), _max, "Whether any is true."),
    "bit_and": Definition(_INTEGERS, partial(_bitwise, "bit_and"), "The bits set in all values."),
    "bit_or": Definition(_INTEGERS, partial(_bitwise, "bit_or"), "The bits set in any value."),
    "bit_xor": Definition(_INTEGERS, partial(_bitwise, "bit_xor"), "The bits set an odd number of times."),
    "string_agg": Definition(
        ("text,text", "bytea,bytea"), _collecting(collectors.STRING_AGG), "The values, with a delimiter."
    ),
    "array_agg": Definition(("anynonarray", "anyarray"), _array_agg, "An array of the values, nulls too."),
    **{
        f"{name}_agg": Definition(("anyelement",), _collecting(collectors.JSON_AGG, type), "A JSON array.")
        for name, type in (("json", JSON), ("jsonb", JSONB))
    },
    **{
        f"{name}_object_agg": Definition(
            ("any,any",), _collecting(collectors.JSON_OBJECT_AGG, type), "An object of keys and values."
        )
        for name, type in (("json", JSON), ("jsonb", JSONB))
    },
    "mode": Definition(("anyelement",), _collecting(collectors.MODE), "The commonest value WITHIN GROUP."),
    "percentile_cont": Definition(
        ("float8,float8", "float8,interval", "float8[],float8", "float8[],interval"),
        partial(_percentile, collectors.PERCENTILE_CONT),
        "The value at a fraction of the order WITHIN GROUP, between two if need be.",
    ),
    "percentile_disc": Definition(
        ("float8,anyelement", "float8[],anyelement"),
        partial(_percentile, collectors.PERCENTILE_DISC),
        "The first value at or past a fraction of the order WITHIN GROUP.",
    ),
    "regr_count": Definition(_PAIR, Folds.count, "How many pairs (y, x) have no null."),
    **{
        name: Definition(_NUMBERS, partial(_spread, name), statistics.DOCS[name])
        for name, key in statistics.SPREADS.items()
    },
    **{
        name: Definition(_PAIR, partial(_regression, name), statistics.DOCS[name])
        for name, key in statistics.REGRESSIONS.items()
    },
}
_UNSUPPORTED = ("range_agg", "range_intersect_agg", "xmlagg")


def is_aggregate(name: str) -> bool:
    return name in DEFINITIONS or name in _UNSUPPORTED


@cache
def _parameters(name: str) -> list[Types]:
    listed = (each.split(",") if each else () for each in DEFINITIONS[name].signatures if each != "anyenum")
    return [
        tuple(type_named(each.removesuffix("[]"), array="[" in each) for each in names) for names in listed
    ]


def resolve(name: str, args: Sequence[Expr], resolver: Resolver) -> tuple[Define, list[Expr]]:
    """An aggregate's definition, and its arguments under the types of the overload that they choose."""
    if name not in DEFINITIONS:
        raise unsupported(f"the aggregate {name}()")
    signatures, define, _ = DEFINITIONS[name]
    if "anyenum" in signatures and [definition(arg.type).category for arg in args] == ["E"]:
        return define, list(args)
    candidates = _parameters(name)
    parameters = candidates[resolver.choose(name, args, candidates)]
    given = tuple(plain(arg.type) for arg in args)
    typed: list[Expr] = []
    for arg, parameter in zip(args, parameters, strict=True):
        target = specialise(parameter, given, parameters)
        if target in PLACEHOLDERS:
            target = TEXT if arg.type == UNKNOWN else arg.type
        same = arg.type.oid == target.oid
        converted = arg if same else resolver.coerce(arg, target, CastContext.IMPLICIT)
        assert converted is not None
        typed.append(converted)
    return define, typed
