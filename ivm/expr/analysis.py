"""What can be known about an expression without any rows."""

from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.nodes import Call, Expr, walk
from ivm.expr.registry import implementation


def implementation_of(call: Call) -> Implementation:
    return implementation(call.function, tuple(arg.type for arg in call.args), call.type)


def _implementations(expr: Expr) -> list[Implementation]:
    return [implementation_of(node) for node in walk(expr) if isinstance(node, Call)]


def can_raise(expr: Expr) -> bool:
    return any(each.can_raise for each in _implementations(expr))


def volatility(expr: Expr) -> Volatility:
    return max((each.volatility for each in _implementations(expr)), default=Volatility.IMMUTABLE)
