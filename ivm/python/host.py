"""How operators and expressions reach the processes that run users' code, which the server provides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from ivm.batches.zset import Vector
from ivm.errors import SqlError
from ivm.python.code import Code
from ivm.python.keys import Callee
from ivm.types import SqlType

if TYPE_CHECKING:
    from ivm.expr.evaluate_rows import Bindings


class Stopped(SqlError):
    """A user's code ran past its deadline or ended its process. No one row is to blame, so the step fails."""


class Runner(Protocol):
    def __call__(self, handler: str, *arguments: Any) -> Any:
        """Calls `package.module:function` in the child, with the user's object and then the arguments."""


class Host(Protocol):
    def running(self, code: Code, check: Callable[[], None]) -> AbstractContextManager[Runner]: ...


class Awaited(Protocol):
    def call(
        self,
        callee: Callee,
        types: tuple[SqlType, ...],
        result: SqlType,
        bindings: Bindings,
        args: Sequence[Vector],
        count: int,
    ) -> tuple[Vector, dict[int, SqlError]]:
        """An async function or a model, for a statement that waits for it."""


class Python:
    host: ClassVar[Host]  # Both are set as the server starts.
    awaited: ClassVar[Awaited]


def running(code: Code, expect_delay: Callable[[], None]) -> AbstractContextManager[Runner]:
    """Borrows a process for several requests.

    `expect_delay` is the step's. It takes the work off the event loop, and while the child is busy it is
    called again and again, so that it can cancel.
    """
    expect_delay()
    return Python.host.running(code, expect_delay)


def run(code: Code, expect_delay: Callable[[], None], handler: str, *arguments: Any) -> Any:
    """One request."""
    with running(code, expect_delay) as runner:
        return runner(handler, *arguments)
