"""Documents come as a BYTES vector, and members go out as binary arrays whose UTF-8 is not checked.

A string loses its quotes and escapes unless its column is verbatim, and null is NULL. Each bad document gives
no members, and a BadJson under its place. Two more reasons are "shape", for another kind of value, and
"missing", with the column's number.
"""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from ivm.types.json_text import BadJson

class Objects:
    """For one thread. `column_of` gets a key as written, with its quotes, and gives its column or -1."""

    def __init__(
        self, column_of: Callable[[bytes], int], verbatim: Sequence[bool], requires_all: bool
    ) -> None: ...
    def split(self, documents: pa.Array | list[Any]) -> tuple[list[pa.Array], dict[int, BadJson]]: ...

def split_arrays(
    documents: pa.Array | list[Any], verbatim: bool
) -> tuple[NDArray[Any], pa.Array, dict[int, BadJson]]:
    """Where each array's elements start, and all the elements."""
