"""What can be known about an expression without any rows."""

from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.nodes import Call, Const, Expr, walk
from ivm.expr.registry import implementation
from ivm.python.keys import is_python


def implementation_of(call: Call) -> Implementation:
    return implementation(call.function, tuple(arg.type for arg in call.args), call.type)


def _implementations(expr: Expr) -> list[Implementation]:
    return [implementation_of(node) for node in walk(expr) if isinstance(node, Call)]


def _constants(call: Call) -> list[object]:
    return [arg.value if isinstance(arg, Const) else None for arg in call.args]


def call_can_raise(call: Call) -> bool:
    """Whatever its arguments do."""
    found = implementation_of(call)
    if not found.can_raise or found.safe_with is None:
        return found.can_raise
    return not found.safe_with(*_constants(call))


def call_blocks(call: Call) -> bool:
    found = implementation_of(call)
    return found.blocks and not (found.quick_with and found.quick_with(*_constants(call)))


def calls_users_code(expr: Expr) -> bool:
    return any(isinstance(node, Call) and is_python(node.function) for node in walk(expr))


def can_raise(expr: Expr) -> bool:
    return any(call_can_raise(node) for node in walk(expr) if isinstance(node, Call))


def volatility(expr: Expr) -> Volatility:
    return max((each.volatility for each in _implementations(expr)), default=Volatility.IMMUTABLE)
