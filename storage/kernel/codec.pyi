from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from storage.kernel.rows import Rows
from storage.kinds import Kind

class RowTooLarge(Exception): ...

class Codec:
    def __init__(
        self, fields: Sequence[tuple[int, Kind, bool, bool, bool]], key_count: int, widened: bool = False
    ) -> None:
        """Each field is (column, kind, descending, nulls first, folded). The key is the first few.

        If it may have been `widened` since a row was stored, the fields after that row's end are null.
        """
    def encode(self, columns: Sequence[Any], weights: NDArray[np.int64]) -> Rows:
        """Each column is an Arrow array or a list."""
    def decode(self, rows: Rows, wanted: Sequence[int], as_lists: bool) -> list[Any]:
        """The fields at these places, none of them folded."""
