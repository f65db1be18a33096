import numpy as np
from numpy.typing import NDArray

from storage.kernel.rows import Rows
from storage.kernel.segment import Run

def scan(
    runs: tuple[Run, ...],
    negated: tuple[Run, ...],
    start: bytes,
    stop: bytes | None,
    max_rows: int,
    max_bytes: int,
) -> tuple[Rows, bool]:
    """The first rows of `runs` minus `negated` from `start` up to `stop`, and whether more may follow."""

def lookup(
    runs: tuple[Run, ...], keys: Rows, whole_keys: bool, limit: int | None, max_rows: int
) -> tuple[Rows, NDArray[np.int64]]:
    """The rows that start with each key, up to a total weight of `limit` under each.

    Key i's are from starts[i] to starts[i + 1]. Once there are `max_rows` the later keys are left out, and
    `starts` is shorter. With `whole_keys` the filters are used, so a key must not be a shorter prefix.
    """

def weights_of(runs: tuple[Run, ...], rows: Rows) -> NDArray[np.int64]: ...
