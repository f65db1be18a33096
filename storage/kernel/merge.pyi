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

def small_difference(
    later: tuple[Run, ...], earlier: tuple[Run, ...], max_bytes: int, max_rows: int
) -> tuple[list[tuple[bytes, int, int]], int, int] | None:
    """The rows of `later` minus `earlier`; then the segments, and their bytes, of the runs that are new.

    None if the runs that they do not share take more than `max_bytes`, or there are over `max_rows`.
    """

def lookup(
    runs: tuple[Run, ...],
    keys: Rows,
    whole_keys: bool,
    limit: int | None,
    max_rows: int,
    max_bytes: int = ...,
    in_part: bool = False,
) -> tuple[Rows, NDArray[np.int64]]:
    """The rows that start with each key, up to a total weight of `limit` under each.

    Key i's are from starts[i] to starts[i + 1]. Once there are `max_rows` the later keys are left out, and
    `starts` is shorter. With `whole_keys` the filters are used, so a key must not be a shorter prefix.

    Passing `max_bytes` is a MemoryError, unless a key may be read `in_part`: it then stops at either limit.
    """

def weights_of(runs: tuple[Run, ...], rows: Rows) -> NDArray[np.int64]: ...
def around(
    runs: tuple[Run, ...], points: Rows, before: NDArray[np.int64], after: NDArray[np.int64], max_rows: int
) -> tuple[Rows, NDArray[np.int64]]:
    """The rows near each point, in order and each once. A point is a prefix, and its key is its partition.

    From bounds[3i] come up to before[i] rows of the partition that precede point i and were not given yet;
    from bounds[3i + 1] those that start with it; from bounds[3i + 2] up to after[i] more that precede the
    next point. Once there are `max_rows` the later partitions are left out, and `bounds` is shorter.
    """
