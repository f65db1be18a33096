import numpy as np
from numpy.typing import NDArray

from ivm.batches.zset import Ints, Mask
from storage.kernel.rows import Rows

def key_changes(rows: Rows) -> Mask:
    """Whether each row's key differs from that of the row before it. True for the first."""

def search(rows: Rows, targets: Rows, starts: Ints, stops: Ints, past_equal: bool) -> Ints:
    """Where each target belongs among the rows from its start up to its stop, which are in order."""

def add_in_order(
    terms: NDArray[np.float64], starts: Ints, stops: Ints, totals: NDArray[np.float64], budget: int
) -> int:
    """Adds each range's terms to its total, in place and from left to right.

    It stops after about `budget` additions, and returns how many totals are done.
    """

def differing(left: Rows, right: Rows) -> Mask:
    """Whether the bytes of the two rows at each place differ."""
