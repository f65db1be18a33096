"""How the evaluator sees a Python function: a whole column goes to a child process in one request."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from ivm.batches.zset import Vector
from ivm.expr.implementation import Implementation, Outside, Volatility
from ivm.python.code import Code, Shape
from ivm.python.host import Python, run
from ivm.python.keys import callee_of
from ivm.types import SqlType

if TYPE_CHECKING:
    from ivm.expr.evaluate_rows import Bindings

_HANDLERS = {
    Shape.SCALAR: "server.python.child.functions:scalar",
    Shape.VECTORIZED: "server.python.child.functions:vectorized",
    Shape.TABLE: "server.python.child.functions:table",
    Shape.AGGREGATE: "server.python.child.aggregates:collect",
    Shape.RETRACTING_AGGREGATE: "server.python.child.aggregates:collect",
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
    if callee.code.shape in (Shape.ASYNC, Shape.ASYNC_TABLE):
        return Implementation(  # Whatever it declares, the planner must not repeat a call of it.
            _no_row_form,
            batch=lambda *given: Python.awaited.call(callee, types, result, *given),
            strict=callee.strict,
            volatility=Volatility.VOLATILE,
            blocks=True,
            outside=Outside.LATER,
        )
    return Implementation(
        _no_row_form,
        batch=partial(_batch, callee.code, types, result),
        strict=callee.strict,
        volatility=Volatility.IMMUTABLE if callee.immutable else Volatility.VOLATILE,
        blocks=True,
        outside=None if callee.immutable else Outside.NOW,
    )
