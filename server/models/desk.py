"""Takes one operator's questions to a caller, and brings the answers back as they come."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ivm.batches.zset import ZSet
from ivm.catalog import Catalog
from ivm.errors import SqlError
from ivm.expr.evaluate import UNBOUND, Evaluator
from ivm.operators.questions import first_rows
from ivm.operators.remember import RememberLater
from ivm.python.keys import callee_of
from server.models.callers import Callers, rows_of
from server.models.schedule import Item, Order
from server.snapshot import Snapshot
from storage.kernel.rows import Rows
from storage.trace import EMPTY

if TYPE_CHECKING:
    from server.connectors.answerer import Commit

_COMMIT_SECONDS = 0.02  # Answers gather for up to this long, so that writes seldom find a tick in their way.


class Unusable(SqlError):
    """The model or function cannot be loaded. Its rows go on waiting."""


class CallDesk:
    """A token is a waiting row: its bytes, the size of its key, and a weight."""

    def __init__(
        self, operator: RememberLater, callers: Callers, catalog: Catalog, wake: Callable[[], None]
    ) -> None:
        call = operator.node.call
        self._operator = operator
        self._caller = callers.get(
            callee_of(call.function), tuple(arg.type for arg in call.args), call.type, catalog
        )
        self._arguments = Evaluator(call.args, operator.node.arguments)
        self._order = Order(wake)
        self._answers: dict[Any, Any] = {}  # By token, until they are committed.
        self._committed = 0.0

    @property
    def is_full(self) -> bool:
        return len(self._order.wanted) >= self._caller.window

    def serve(self, snapshot: Snapshot, commit: Commit) -> float | None:
        order = self._order
        if order.broken:
            raise Unusable(**vars(order.broken))
        while order.finished:
            token, result = order.finished.popleft()
            if token in order.wanted:
                order.wanted.remove(token)
                self._answers[token] = result
        wait = self._committed + _COMMIT_SECONDS - time.monotonic()
        if wait > 0 and self._answers and 4 * len(order.wanted) > 3 * self._caller.window:
            return wait
        unwanted = self._order_more(snapshot)
        if not self._answers and not unwanted:
            return None
        if wait > 0 and order.wanted and not unwanted:
            return wait
        answered, results = Rows.of(self._answers), list(self._answers.values())
        settled = Rows.concat([answered, *unwanted])
        commit(settled, [self._operator.answers(answered, results)] if results else [])
        self._answers, self._committed = {}, time.monotonic()
        return 0.0

    def _order_more(self, snapshot: Snapshot) -> list[Rows]:
        """Returns the questions, if any, whose rows have gone since they asked."""
        operator, order, window = self._operator, self._order, self._caller.window
        waiting = snapshot.traces.get(operator.questions.waiting, EMPTY)
        if (rows := first_rows(waiting, window + len(self._answers))) is None:
            return []
        arguments = operator.questions.arguments(rows)
        wanted = operator.still_wanted(snapshot.traces, arguments)
        tokens = [rows[at] for at in range(len(rows))]
        is_new = [each not in order.wanted and each not in self._answers for each in tokens]
        if len(new := (wanted & is_new).nonzero()[0]):
            batch = arguments.take(new)
            given = rows_of(ZSet(self._arguments(batch, UNBOUND), self._arguments.kinds, batch.weights))
            items = [Item(order, tokens[at], each) for at, each in zip(new.tolist(), given, strict=True)]
            order.wanted.update(each.token for each in items)
            self._caller.submit(items)
        if wanted.all():
            return []
        gone = (~wanted).nonzero()[0]
        order.wanted.difference_update(tokens[at] for at in gone.tolist())
        return [rows.take(gone)]

    def close(self) -> None:
        self._order.wanted.clear()
