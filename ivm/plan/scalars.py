"""Building scalar expressions, and reading them as the rewrites need to."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.expr.analysis import call_can_raise, implementation_of, volatility
from ivm.expr.implementation import Outside, Volatility
from ivm.expr.nodes import (
    And,
    Call,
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
    columns_in,
    rewrite,
    walk,
)
from ivm.expr.registry import display_name
from ivm.expr.resolve import CastContext, Resolver
from ivm.plan.nodes import Filter, Plan
from ivm.types import BOOL, INT2, INT4, INT8, TEXT, VARCHAR, SqlType, definition

TRUE, FALSE, UNKNOWN_TRUTH = Const(BOOL, True), Const(BOOL, False), Const(BOOL, None)
NOT_DISTINCT = "is not distinct from"
INTEGERS = frozenset({INT2.oid, INT4.oid, INT8.oid})
_STRINGS = frozenset({TEXT.oid, VARCHAR.oid})
_MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<=", NOT_DISTINCT: NOT_DISTINCT}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}

# Everything that it sees is typed already, so it parses no literal and infers no parameter.
RESOLVER = Resolver(Locale(), [])


def bigint(value: int) -> Const:
    return Const(INT8, value)


def null(type: SqlType) -> Const:
    return Const(type, None)


def negate(expr: Expr) -> Expr:
    return Not(BOOL, (expr,))


def not_true(expr: Expr) -> Expr:
    return negate(Coalesce(BOOL, (expr, FALSE)))


def is_null(expr: Expr) -> Expr:
    return IsNull(BOOL, (expr,))


def cast(expr: Expr, type: SqlType) -> Expr:
    result = RESOLVER.coerce(expr, type, CastContext.EXPLICIT)
    assert result is not None
    return result


def operate(operator: str, left: Expr, right: Expr) -> Expr:
    if operator == NOT_DISTINCT:
        return negate(
            RESOLVER.function("is_distinct_from", RESOLVER.unify([left, right], "IS DISTINCT FROM"))
        )
    return RESOLVER.operator(operator, [left, right])


def substitute(expr: Expr, values: Mapping[Column, Expr]) -> Expr:
    if isinstance(expr, Column):
        return values.get(expr, expr)
    return rewrite(expr, lambda node: values.get(node, node) if isinstance(node, Column) else node)


def operands(expr: Expr | None, connective: type[And | Or] = And) -> list[Expr]:
    if expr is None:
        return []
    if not isinstance(expr, connective):
        return [expr]
    return [operand for arg in expr.args for operand in operands(arg, connective)]


def connect(exprs: Iterable[Expr], connective: type[And | Or] = And) -> Expr | None:
    args = tuple(exprs)
    return connective(BOOL, args) if len(args) > 1 else next(iter(args), None)


def filtered(plan: Plan, predicates: Iterable[Expr]) -> Plan:
    predicate = connect(predicates)
    return plan if predicate is None else Filter(plan, predicate)


def is_volatile(expr: Expr) -> bool:
    return not isinstance(expr, Column | Const | Param) and volatility(expr) is Volatility.VOLATILE


def may_fail(expr: Expr) -> bool:
    """Whether it matters which rows this is evaluated for.

    It does not for a part like `now() - interval '1 day'`, which PostgreSQL may compute ahead of any row.
    """
    if isinstance(expr, Column | Const | Param | Try):
        return False
    if isinstance(expr, Call) and call_can_raise(expr) and _varies(expr):
        return True
    return any(map(may_fail, expr.args))


def _varies(expr: Expr) -> bool:
    return any(isinstance(part, Column) for part in walk(expr))


def is_movable(expr: Expr) -> bool:
    """Whether evaluating it for other rows, or more than once, changes nothing."""
    return not is_volatile(expr) and not may_fail(expr)


class Conjunct(NamedTuple):
    expr: Expr
    columns: set[Column]
    fails: bool
    volatile: bool

    @staticmethod
    def of(expr: Expr) -> Conjunct:
        return Conjunct(expr, columns_in(expr), may_fail(expr), is_volatile(expr))


def conjuncts(predicate: Expr | None) -> list[Conjunct]:
    return [Conjunct.of(expr) for expr in operands(predicate) if expr != TRUE]


def comparable(one: SqlType, other: SqlType) -> bool:
    """Whether keys of the two types can be matched without a cast."""
    oids = {one.oid, other.oid}
    return len(oids) == 1 or oids <= INTEGERS or oids <= _STRINGS


class Comparison(NamedTuple):
    operator: str
    left: Expr
    right: Expr

    @property
    def is_equality(self) -> bool:
        return self.operator in ("=", NOT_DISTINCT)

    def mirrored(self) -> Comparison:
        return Comparison(_MIRRORED[self.operator], self.right, self.left)


def comparison(expr: Expr) -> Comparison | None:
    """Reads =, <, <=, >, >=, NOT before an inequality, and IS NOT DISTINCT FROM."""
    match expr:
        case Call(function=function, args=(left, right)) if display_name(function) in _MIRRORED:
            return Comparison(display_name(function), bare(left), bare(right))
        case Not(args=(Call(function=function, args=(left, right)),)):
            if display_name(function) == "is_distinct_from":
                return Comparison(NOT_DISTINCT, bare(left), bare(right))
            if display_name(function) in _NEGATED:
                return Comparison(_NEGATED[display_name(function)], bare(left), bare(right))
    return None


def of_one_type(test: Comparison) -> list[Expr] | None:
    """Its operands, in forms whose keys compare as they do."""
    pair = [test.left, test.right]
    if comparable(test.left.type, test.right.type):
        return pair
    try:
        return RESOLVER.unify(pair, "JOIN")
    except SqlError:
        return None


def membership(expr: Expr) -> tuple[Expr, Expr] | None:
    """Reads value = ANY (array), where the value's key is comparable with the elements'."""
    match expr:
        case Call(function=function, args=(value, array, Const(stored=operator))):
            if display_name(function) == "any" and display_name(operator) == "=":
                element = definition(array.type).element
                return (value, array) if element and comparable(value.type, element) else None
    return None


def bare(expr: Expr) -> Expr:
    match expr:
        case Relabel(args=(inner,)) if comparable(inner.type, expr.type):
            return inner
    return expr


def equality_between(expr: Expr, left: Collection[Column], right: Collection[Column]) -> Comparison | None:
    found = comparison_between(expr, left, right)
    return found if found and found.is_equality else None


def comparison_between(expr: Expr, left: Collection[Column], right: Collection[Column]) -> Comparison | None:
    """As a comparison of something that reads only `left` and something that reads only `right`."""
    return None if is_volatile(expr) else _between(comparison(expr), left, right)


def join_equality(expr: Expr, left: Collection[Column], right: Collection[Column]) -> Comparison | None:
    """As `equality_between`, but a side may call outside the tick, where equal arguments share a result."""
    calls = (implementation_of(part) for part in walk(expr) if isinstance(part, Call))
    if any(each.volatility is Volatility.VOLATILE and each.outside is not Outside.LATER for each in calls):
        return None
    found = _between(comparison(expr), left, right)
    return found if found and found.is_equality else None


def _between(
    found: Comparison | None, left: Collection[Column], right: Collection[Column]
) -> Comparison | None:
    for each in (found, found.mirrored()) if found else ():
        sides = (columns_in(each.left), left), (columns_in(each.right), right)
        if all(read and all(column in side for column in read) for read, side in sides):
            return each
    return None


def nulled_by(expr: Expr) -> set[Column]:
    """The columns that, when null, make this null."""
    match expr:
        case Column():
            return {expr}
        case Call():
            if not implementation_of(expr).strict:
                return set()
            return set[Column]().union(*map(nulled_by, expr.args))
        case Not() | Relabel():
            return nulled_by(expr.args[0])
        case And() | Or() | Coalesce():
            return set.intersection(*map(nulled_by, expr.args))
    return set()


def required_by(predicate: Expr) -> set[Column]:
    """The columns that are not null wherever this is true."""
    match predicate:
        case And():
            return set[Column]().union(*map(required_by, predicate.args))
        case Or():
            return set.intersection(*map(required_by, predicate.args))
        case Not(args=(IsNull(args=(tested,)),)):
            return nulled_by(tested)
    return nulled_by(predicate)
