"""How the evaluator sees a Python function: a whole column goes to a child process in one request."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from ivm.expr.implementation import Implementation, Outside, Volatility
from ivm.python.code import Code, Shape
from ivm.python.host import run
from ivm.python.keys import callee_of
from ivm.types import SqlType
from ivm.zset import Vector

if TYPE_CHECKING:
    from ivm.expr.evaluate_rows import Bindings

_HANDLERS = {
    Shape.SCALAR: "server.python.child.functions:scalar",
    Shape.VECTORIZED: "server.python.child.functions:vectorized",
    Shape.TABLE: "server.python.child.functions:table",
    Shape.AGGREGATE: "server.python.child.aggregates:collect",
    Shape.RETRACTING_AGGREGATE: "server.python.child.aggregates:collect",
    Shape.ASYNC: "server.python.child.awaiting:call",
}


def _batch(
    code: Code,
    types: tuple[SqlType, ...],
    result: SqlType,
    bindings: Bindings,
    args: Sequence[Vector],
    rows: Any,
) -> Any:
    return run(code, bindings.expect_delay, _HANDLERS[code.shape], code.name, types, result, list(args), rows)


def _no_row_form(*values: Any) -> NoReturn:
    raise AssertionError("a Python function is only called in batches")


def python_implementation(key: str, types: tuple[SqlType, ...], result: SqlType) -> Implementation:
    callee = callee_of(key)
    outside = None if callee.immutable else Outside.NOW
    return Implementation(
        _no_row_form,
        batch=partial(_batch, callee.code, types, result),
        strict=callee.strict,
        volatility=Volatility.IMMUTABLE if callee.immutable else Volatility.VOLATILE,
        blocks=True,
        outside=Outside.LATER if callee.code.shape is Shape.ASYNC else outside,
    )
