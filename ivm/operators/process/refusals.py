"""The rows of an updating table on which the function has raised.

It has not taken such a row in, so when the row is retracted its error goes, and the function is not told.
"""

from collections.abc import Mapping

import numpy as np

from ivm.batches.zset import Mask, ZSet
from ivm.errors import SqlError, error_from, error_text
from ivm.operators.step import NewTrace, Step, layout_of
from ivm.plan.nodes import Columns
from storage.kernel.rows import Rows


class Refusals:
    def __init__(self, columns: Columns, new_trace: NewTrace) -> None:
        self._columns = columns
        self._layout = layout_of(columns)
        self._trace = new_trace()  # Each row as a key, and then its error.

    def any(self, step: Step) -> bool:
        return bool(step.state[self._trace].runs)

    def note(self, step: Step, rows: ZSet, failures: Mapping[int, SqlError]) -> None:
        keys = self._as_keys(rows)
        noted = ((keys[at][0] + error_text(error).encode(), keys[at][1], 1) for at, error in failures.items())
        step.state.add(self._trace, Rows.of(noted))

    def withdraw(self, step: Step, retracted: ZSet) -> Mask:
        """Which of the rows had been refused."""
        keys, groups, _ = self._as_keys(retracted).group()
        found, starts = step.state[self._trace].lookup(keys)
        unused, failures = found.weights.copy(), dict[int, SqlError]()
        for row in np.diff(starts)[groups].nonzero()[0].tolist():
            own = range(starts[groups[row]], starts[groups[row] + 1])
            if (at := next((at for at in own if unused[at]), None)) is not None:
                unused[at] -= 1
                data, key_size, _ = found[at]
                failures[row] = error_from(data[key_size:].decode())
        withdrawn = np.zeros(len(retracted), np.bool_)
        if failures:
            step.state.add(self._trace, found.with_weights(unused - found.weights))
            step.fail(retracted, self._columns, failures)
            withdrawn[list(failures)] = True
        return withdrawn

    def _as_keys(self, rows: ZSet) -> Rows:
        return self._layout.encode(rows).under(b"\0").after_key()
